"""Builds libraries with gcc, and keeps each in ``build/mock_device`` under its source's hash."""

import ctypes
import fcntl
import functools
import hashlib
import re
import subprocess
from pathlib import Path

CACHE = Path(__file__).parents[2] / "build" / "mock_device"
_NATIVE = Path(__file__).with_name("native")
_HEADER = (_NATIVE / "device.h").read_text()
# Most kernels see a few thousand rows, so optimising them would cost more than it saved.
_KERNEL_FLAGS = ("-O0", "-fwrapv", "-frounding-math", "-Werror=implicit-function-declaration")


@functools.cache
def native():
    """The scheduler and its neighbours. Its calls keep the GIL."""
    from cuda.pathfinder import find_nvidia_header_directory

    sources = (path.read_text() for path in sorted(_NATIVE.glob("*.cpp")))
    text = _HEADER + "".join(sources).replace('#include "device.h"', "")
    headers = find_nvidia_header_directory("cudart")
    flags = (
        "-O2",
        "-std=c++17",
        f"-I{headers}",
        "-fno-semantic-interposition",
        "-fcf-protection=none",
    )
    return ctypes.PyDLL(str(library("g++", text, flags)))


def kernels(source):
    """The library of a translated module."""
    flags = (*_KERNEL_FLAGS, native()._name, "-lm")
    return ctypes.CDLL(str(library("gcc", _HEADER + source, flags)))


def library(compiler, text, flags):
    def make(target):
        source = target.with_suffix(".cpp" if compiler == "g++" else ".c")
        source.write_text(text)
        _run(compiler, "-shared", "-fPIC", "-pipe", source, *flags, "-o", target)

    return _cached((text, flags), ".so", make)


def registers(ptx, architecture):
    """For each kernel, the registers of a thread once ptxas has assembled it."""
    from cuda.pathfinder import find_nvidia_binary_utility

    def make(target):
        (source := target.with_suffix(".ptx")).write_text(ptx)
        ptxas = find_nvidia_binary_utility("ptxas")
        cubin = target.with_suffix(".cubin")
        target.write_text(_run(ptxas, "-v", f"-arch={architecture}", source, "-o", cubin))

    report = _cached((ptx, architecture), ".txt", make).read_text()
    found = re.findall(r"entry function '([^']+)'.*?Used (\d+) registers", report, re.S)
    return {name: int(count) for name, count in found}


def _cached(key, suffix, make):
    path = CACHE / (hashlib.sha256(repr(key).encode()).hexdigest()[:20] + suffix)
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with open(path.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(partial := path.with_suffix(".partial"))
                partial.rename(path)
    return path


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr[:2000]}")
    return done.stderr
