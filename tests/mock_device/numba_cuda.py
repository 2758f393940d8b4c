"""Connects Numba CUDA to the mock machine, for good: this needs a process of its own.

Numba types and compiles each kernel as it does for a GPU, and launches it through the driver's API.
Only its last step is left out, the linker, which would turn the PTX into machine code.
"""

import functools
import os
import sys

from tests.mock_device import build
from tests.mock_device.machine import machine


@functools.cache
def install():
    assert "numba" not in sys.modules, "Numba has already looked for a driver, or read its settings"
    from tests.mock_device import numba_api

    machine.plugged_in = True
    numba_api.library()
    # A GPU must never be given these kernels from Numba's usual cache.
    os.environ["NUMBA_CACHE_DIR"] = str(build.CACHE / "numba")

    from cuda.core import ObjectCode
    from numba.cuda import codegen, decorators

    def unlinked(library, cc=None):
        (text,) = library.get_asm_strs(cc)
        return ObjectCode.from_ptx(text.encode())

    decorators._have_nvjitlink = lambda: False
    codegen.CUDACodeLibrary.get_cubin = unlinked
