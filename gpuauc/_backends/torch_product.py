"""torch's matrix product at full precision, for the backends that take tensors."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gpuauc._inputs.dtypes import Array

_lock = threading.Lock()  # The precision is a setting of the whole process.


def dot_products(torch: Any, left: Array, right: Array, out: Array) -> None:
    with _lock, _full_precision(torch), torch.autocast(out.device.type, enabled=False):
        torch.mm(left, right.T, out=out)


@contextmanager
def _full_precision(torch: Any) -> Iterator[None]:
    """Without TF32 or bfloat16. From torch 2.9, each library has a flag beside the one setting."""
    libraries = torch.backends
    has_flags = hasattr(libraries, "fp32_precision")
    flags = (libraries.cuda.matmul, libraries.mkldnn.matmul) if has_flags else ()
    before = [flag.fp32_precision for flag in flags]
    try:
        setting = torch.get_float32_matmul_precision()
    except RuntimeError:  # It refuses to answer a program that uses the flags.
        setting = "highest"
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(setting)
        for flag, value in zip(flags, before, strict=True):
            flag.fp32_precision = "none"  # It then follows its library's own flag.
            if flag.fp32_precision != value:
                flag.fp32_precision = value
