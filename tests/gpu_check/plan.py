"""What is checked, most important first."""

import os
import shutil
import sys

from tests.gpu_check.steps import ROOT, Step

_PYTEST = ("-q", "-rs", "-p", "no:cacheprovider", "--junitxml={junit}")
_CUPY_TESTS = (
    "tests/contract",
    "tests/cupy_backend/test_paths.py",
    "tests/cupy_backend/test_partition.py",
)
# Within a pool's large blocks, an overrun would go unseen.
_PYTEST_WITHOUT_POOL = (
    "import sys, cupy, pytest; cupy.cuda.set_allocator(None); sys.exit(pytest.main(sys.argv[1:]))"
)
_TORCH_TESTS = "tests/torch_backend/hardware_torch.py"
_MAIN_SUITE = "cupy_auc"
_FILLING_THE_GPU = ("tests/cupy_backend/", "tests/numba_cuda_backend/")


def plan(no_numba_cuda):
    """Groups of steps. A group runs at once, so what is timed or fills the GPU has its own.

    `no_numba_cuda` says why that backend cannot load, or is None.
    """
    pytest = (sys.executable, "-m", "pytest", *_PYTEST)
    contracts = [
        Step("contract on cupy", (*pytest, *_CUPY_TESTS), 120),
        Step(
            "contract on numba-cuda", (*pytest, "tests/contract"), 120, "numba-cuda", no_numba_cuda
        ),
        _torch_contract(pytest),
        *map(_sanitizer, ("memcheck", "racecheck", "synccheck")),
    ]
    # CuPy compiles each of its own functions, for each dtype and layout, in about a second. So on a
    # first run these files wait mostly for the compiler, and gain by running side by side.
    filling = [path for path in hardware_tests() if path.startswith(_FILLING_THE_GPU)]
    layers = [Step(path, (*pytest, path), 180) for path in hardware_tests() if path not in filling]
    alone = Step(
        "tests that fill the GPU", (*pytest, "--continue-on-collection-errors", *filling), 180
    )
    main, *others = (
        [_benchmark(name)] for name in sorted(gpu_suites(), key=lambda name: name != _MAIN_SUITE)
    )
    return [contracts, main, layers, [alone], *others]


def plan_without_cupy(reason):
    """The torch backend alone, as on ROCm."""
    pytest = (sys.executable, "-m", "pytest", *_PYTEST)
    tests = [
        Step("everything on cupy", skipped=reason),
        _torch_contract(pytest),
        Step(_TORCH_TESTS, (*pytest, _TORCH_TESTS), 180, "torch-gpu"),
    ]
    return [tests, [_benchmark("torch_auc")]]


def _torch_contract(pytest):
    return Step("contract on torch", (*pytest, "tests/contract"), 120, "torch-gpu")


def _benchmark(name):
    command = (sys.executable, "-m", "bench", name, "--gpu", "--json={json}")
    return Step(f"benchmark {name}", command, 120)


def hardware_tests():
    return sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("tests/**/hardware_*.py"))


def gpu_suites():
    """Found without importing any, as the others need peers that a GPU host may lack."""
    paths = sorted(ROOT.glob("bench/suites/*.py"))
    return [path.stem for path in paths if "def run_gpu(" in path.read_text()]


def _sanitizer(tool):
    name = f"compute-sanitizer {tool}"
    toolkit = os.path.join(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    if program is None:
        return Step(name, skipped="compute-sanitizer is not installed")
    # CuPy asks for device attributes that may not exist, and handles those errors itself.
    options = (f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no")
    tests = (*_PYTEST, *_CUPY_TESTS, "-k", "not many_rows")
    return Step(name, (program, *options, sys.executable, "-c", _PYTEST_WITHOUT_POOL, *tests), 120)
