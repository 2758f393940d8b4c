"""The table of backends. Each one's module has ``create()``, which gives it or raises."""

import ctypes
import importlib.util
import runpy
import sys
from pathlib import Path
from typing import Any, NamedTuple


class Entry(NamedTuple):
    module: str
    uses_gpu: bool
    command: str
    """That installs what it needs, with ``{cuda}`` for CUDA's major version."""

    @property
    def install(self) -> str:
        return self.command.format(cuda=_cuda_major()) if self.uses_gpu else self.command


def _cuda_major() -> int:
    """The CUDA to install: torch's, with which pip would find any other in conflict, or the
    driver's. With neither it is 12, which the most drivers run."""
    return 13 if (_torch_cuda_major() or _driver_cuda_major()) >= 13 else 12


def _torch_cuda_major() -> int:
    """From the one file that says it, as importing torch would take seconds."""
    try:
        package: Any = importlib.util.find_spec("torch")
        about = runpy.run_path(str(Path(package.origin).with_name("version.py")))
        return int(about["cuda"].partition(".")[0])
    except (AttributeError, TypeError, ValueError, OSError):  # No torch, or none for CUDA.
        return 0


def _driver_cuda_major() -> int:
    version = ctypes.c_int()
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000


BACKENDS: dict[str, Entry] = {  # Fastest first.
    "cupy": Entry(
        "gpuauc._backends.cupy",
        True,
        'pip install "cupy-cuda{cuda}x>=14.1" "cuda-toolkit[cudart,nvrtc]=={cuda}.*"'
        "  # as the cuda{cuda} extra does",
    ),
    "numba-cuda": Entry(
        "gpuauc._backends.numba_cuda", True, 'pip install "numba-cuda[cu{cuda}]>=0.30" "numpy<2.5"'
    ),
    "numba": Entry("gpuauc._backends.numba_cpu", False, "pip install numba"),
    "numpy": Entry("gpuauc._backends.numpy", False, "pip install numpy"),
    # It follows the data to any GPU, but on the host it is the slowest.
    "torch": Entry("gpuauc._backends.torch", False, 'pip install "torch>=2.4"'),
}
