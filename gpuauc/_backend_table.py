"""The table of backends. Each one's module has ``create()``, which gives it or raises."""

from typing import NamedTuple


class Entry(NamedTuple):
    module: str
    uses_gpu: bool
    install: str


BACKENDS: dict[str, Entry] = {  # Fastest first.
    "cupy": Entry(
        "gpuauc._backends.cupy",
        True,
        'pip install "cupy-cuda12x>=14.1" "cuda-toolkit[cudart,nvrtc]==12.*"',
    ),
    "numba-cuda": Entry(
        "gpuauc._backends.numba_cuda", True, 'pip install "numba-cuda[cu12]>=0.30" "numpy<2.5"'
    ),
    "numba": Entry("gpuauc._backends.numba_cpu", False, "pip install numba"),
    "numpy": Entry("gpuauc._backends.numpy", False, "pip install numpy"),
}
