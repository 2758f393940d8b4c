"""The CuPy backend: the CUDA kernels in ``kernels/``, and CuPy's radix sort.

Only `gpu`, `sharing` and `transfer` call CuPy, and only through the module that `create` hands
them. Tests hand them one whose kernels run on an emulator.
"""

import numpy as np

from gpuauc._backends.cupy.backend import CupyBackend
from gpuauc._backends.cupy.gpu import Gpu


def create() -> CupyBackend:
    import array_api_compat.cupy
    import cupy
    from cuda.pathfinder import find_nvidia_header_directory

    # Before 14.1, a sort that ran out of memory gave wrong values and no error.
    if np.lib.NumpyVersion(cupy.__version__) < "14.1.0":
        raise RuntimeError(f"CuPy {cupy.__version__} is older than 14.1")
    if cupy.cuda.runtime.is_hip:
        raise RuntimeError("this CuPy is built for ROCm, and the kernels are written for CUDA")
    # Each raises if its library is absent, and neither opens a context.
    cupy.cuda.runtime.getDeviceCount()
    cupy.cuda.nvrtc.getVersion()
    # CuPy would find this out at its first compile, too late for another backend to be chosen.
    if find_nvidia_header_directory("cudart") is None:
        raise RuntimeError("the CUDA runtime's headers, which CuPy compiles with, are not found")
    return CupyBackend(Gpu(cupy), array_api_compat.cupy)
