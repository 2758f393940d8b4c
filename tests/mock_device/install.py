"""Connects this process's CuPy to the mock machine. Nothing on disk is changed.

The wheel has CUDA's runtime linked into it, but keeps the names of its functions. So the first
instruction of each, in memory, becomes a jump to ours.
"""

import atexit
import ctypes
import functools
import mmap
import re
import subprocess
from pathlib import Path
from unittest import mock

from tests.mock_device import build, calls, sorts
from tests.mock_device.calls import address_of
from tests.mock_device.machine import Status

_redirected = []
"""The address of each function that now jumps, with its target, which must be kept alive."""


@functools.cache
def install():
    import cupy
    from cupy.cuda import compiler, thrust
    from cupy_backends.cuda.api import driver, runtime

    from tests.mock_device import driver_api, runtime_api  # noqa: F401  Both fill in CALLS.

    _replace_runtime(runtime)
    _replace_sorts(thrust)
    # Only CuPy gets this driver: torch and Numba, which look for libcuda.so.1, find none.
    stubs = driver_library()
    with mock.patch("ctypes.CDLL", return_value=stubs):
        if driver.ctxGetCurrent() != driver_api.context_of(0):
            raise RuntimeError("CuPy has used a real GPU here. The mock needs another process.")

    compiler._use_ptx = True
    compiler._set_kernel_cache_backend(compiler._DiskKernelCacheBackend(str(build.CACHE / "cupy")))
    # CUB's routines are machine code for GPUs, and each of its block reductions takes seconds to
    # compile. CuPy's own reductions take their place.
    cupy._core.set_routine_accelerators([])
    cupy._core.set_reduction_accelerators([])


def driver_library(*flags):
    """A library that exports each of our calls."""
    names = list(calls.CALLS)
    source = "".join(f"void {name}(void) {{}}\n" for name in names)
    # Each function has room for its jump.
    library = ctypes.CDLL(
        str(build.library("gcc", source, ("-fpatchable-function-entry=16", *flags)))
    )
    for name in names:
        _redirect(address_of(library[name]), calls.CALLS[name])
    return library


def _replace_runtime(runtime):
    texts = {status: str(runtime.CUDARuntimeError(status)).partition(": ")[2] for status in Status}
    describe = ctypes.CFUNCTYPE(calls.Address, calls.Int)(
        lambda status: calls.explained(texts.get(status, "unknown error"))
    )
    replacements = {**calls.CALLS, "cudaGetErrorString": describe}
    for name, address in _functions(runtime).items():
        if re.fullmatch(r"cuda[A-Z]\w+", name) and name != "cudaGetErrorName":
            _redirect(address, replacements.get(name) or calls.unsupported(name))


def _replace_sorts(thrust):
    native, sort = build.native(), sorts.sorter(ctypes.CDLL(thrust.__file__))
    ctypes.c_void_p.in_dll(native, "sort_in_python").value = address_of(sort)
    native.sort = sort  # To keep it alive.
    for mangled, address in _functions(thrust).items():
        if found := re.fullmatch(r"_Z\d+(thrust_sort|thrust_argsort)i\w+", mangled):
            _redirect(address, native[found[1]])


def _functions(extension):
    """The address of each function of a loaded extension module, exported or not."""
    listing = subprocess.check_output(["nm", "--defined-only", extension.__file__], text=True)
    offsets = {name: int(at, 16) for at, name in re.findall(r"^(\w+) [tT] (\w+)$", listing, re.M)}
    exported = "PyInit_" + Path(extension.__file__).name.partition(".")[0]
    base = address_of(ctypes.CDLL(extension.__file__)[exported]) - offsets[exported]
    return {name: base + offset for name, offset in offsets.items()}


def _redirect(address, target):
    _redirected.append((address, target))
    _write_jump(address, target)


def _write_jump(address, target):
    code = b"\x48\xb8" + address_of(target).to_bytes(8, "little") + b"\xff\xe0"  # mov rax; jmp rax
    page = address - address % mmap.PAGESIZE
    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    if _libc().mprotect(ctypes.c_void_p(page), ctypes.c_size_t(address + len(code) - page), access):
        raise OSError(ctypes.get_errno(), "CuPy's code cannot be made writable")
    ctypes.memmove(address, code, len(code))


@functools.cache
def _libc():
    return ctypes.CDLL(None, use_errno=True)


@atexit.register
def _disconnect():
    """The last calls, which free memory and modules, come when Python can no longer answer."""
    for address, _ in _redirected:
        _write_jump(address, build.native().succeed)
