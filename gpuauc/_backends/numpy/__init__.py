"""The NumPy backend: the readable reference, and the fallback that compiles nothing."""

from gpuauc._backends.numpy.backend import NumpyBackend


def create() -> NumpyBackend:
    return NumpyBackend()
