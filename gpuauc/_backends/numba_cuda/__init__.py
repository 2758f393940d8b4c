"""The Numba CUDA backend: GPU kernels in Python, written apart from the CuPy backend's."""

from __future__ import annotations

from gpuauc._backends.contract import Backend


def create() -> Backend:
    from gpuauc._backends.numba_cuda.toolkit import cuda

    if not cuda.is_available():
        raise RuntimeError(cuda.cuda_error() or "Numba finds no CUDA driver, or no NVVM library")
    from gpuauc._backends.numba_cuda.backend import NumbaCudaBackend

    return NumbaCudaBackend()
