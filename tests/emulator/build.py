"""Builds CUDA source with g++. Libraries are kept in ``build/emulator`` under a hash of it all."""

import ctypes
import fcntl
import functools
import hashlib
import re
import subprocess
from pathlib import Path

_HERE = Path(__file__).parent
_CACHE = _HERE.parents[1] / "build" / "emulator"
_COMMAND = ("g++", "-std=c++17", "-fPIC")
_KERNEL_FLAGS = (
    "-O1",
    "-fsanitize=thread,shift,bounds,signed-integer-overflow,integer-divide-by-zero",
    "--param=tsan-instrument-func-entry-exit=0",
    "-fno-strict-aliasing",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-Werror=conversion",  # No 64-bit index is cut to 32 bits unless the source says so.
)
_INCLUDE = re.compile(r'#include "(.+)"')
_DYNAMIC_SHARED = re.compile(r"extern __shared__ (\w+) (\w+)\[\];")
_STATIC_SHARED = re.compile(r"__shared__ ([^;\[]+) (\w+)(\[[^;]+\])?;")


@functools.cache
def runtime():
    # The headers are pasted in, so that the hash covers them.
    text = _INCLUDE.sub(lambda found: _header(found[1]), (_HERE / "runtime.cpp").read_text())
    path = _built(text, ("-O2",), ())
    # A PyDLL keeps the GIL, which is the lock around the runtime's global state.
    return ctypes.PyDLL(str(path))


@functools.cache
def kernels(source, options, expressions):
    """A library with ``emu_entry_i`` and ``emu_signature_i`` for the i-th name expression."""
    exports = "".join(f"EMU_EXPORT({i}, {name})\n" for i, name in enumerate(expressions))
    text = f"{_header('cuda.h')}\n#line 1\n{_with_shared_memory(source)}\n{exports}"
    return ctypes.PyDLL(str(_built(text, (*_KERNEL_FLAGS, *options), (runtime()._name,))))


def _header(name):
    return (_HERE / name).read_text().replace("#pragma once", "")


def _with_shared_memory(source):
    """C++ has no storage class like ``__shared__``, so each declaration asks the runtime.

    It is known by the address of a static variable, of which each instantiation has its own.
    """

    def static(found):
        item, name, extent = found.groups("")
        return (
            f"using {name}_type = {item}{extent}; static char {name}_id; auto& {name} = "
            f"*static_cast<{name}_type*>(emu_static_shared(&{name}_id, sizeof({name}_type)));"
        )

    source = _DYNAMIC_SHARED.sub(r"\1* const \2 = static_cast<\1*>(emu_dynamic_shared());", source)
    return _STATIC_SHARED.sub(static, source)


def _built(text, flags, libraries):
    digest = hashlib.sha256(repr((text, _COMMAND, flags, libraries)).encode()).hexdigest()[:20]
    library = _CACHE / f"{digest}.so"
    _CACHE.mkdir(parents=True, exist_ok=True)
    with open(library.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            source, compiled, linked = map(library.with_suffix, (".cpp", ".o", ".tmp"))
            source.write_text(text)
            _run(*_COMMAND, *flags, "-c", source, "-o", compiled)
            _run("g++", "-shared", "-Wl,--no-undefined", compiled, *libraries, "-o", linked)
            linked.rename(library)
    return library


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"g++ failed:\n{done.stderr}")
