"""The kernels' source, as the compiler gets it."""

from __future__ import annotations

import functools
import re
from pathlib import Path

from gpuauc._backends.cupy.tuning import KERNEL_CONSTANTS

OPTIONS = ("--std=c++17", *(f"-D{name}={value}" for name, value in KERNEL_CONSTANTS.items()))

_FOLDER = Path(__file__).with_name("kernels")
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_KERNEL = re.compile(r"(template <.*>\n)?__global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\(")


@functools.cache
def kernel_sources() -> dict[str, str]:
    """For each kernel's name, the whole text of its file.

    Headers are pasted in, since CuPy's disk cache would not notice that one had changed.
    """
    texts = [_expanded(path.name, set()) for path in sorted(_FOLDER.glob("*.cu"))]
    return {name: text for text in texts for _, name in _KERNEL.findall(text)}


def plain_kernels(source: str) -> tuple[str, ...]:
    """The names of those that are not templates."""
    return tuple(name for template, name in _KERNEL.findall(source) if not template)


def _expanded(name: str, seen: set[str]) -> str:
    if name in seen:
        return ""
    seen.add(name)
    text = (_FOLDER / name).read_text("utf-8").replace("#pragma once", "")
    return _INCLUDE.sub(lambda found: _expanded(found[1], seen), text)
