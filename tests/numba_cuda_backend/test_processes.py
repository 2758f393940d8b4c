"""Runs the tests that change Numba for good, each group in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import targets
from tests.numba_cuda_backend.target import SIMULATE

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
SIMULATED = {"GPUAUC_TEST_BACKENDS": "numba-cuda", SIMULATE: "1"}

declared = pytest.mark.skipif(
    "numba-cuda-simulated" not in targets.TOOLCHAINS, reason="not in GPUAUC_TEST_TOOLCHAINS"
)


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    return done.stdout


def run_tests(*arguments, **environment):
    """A skipped test fails the run."""
    output = run_python("-m", "pytest", "-q", "--tb=short", *arguments, **environment)
    summary = r"\d+ passed(, \d+ (deselected|warnings?))* in "
    assert re.match(summary, output.splitlines()[-1]), output[-2000:]


@declared
def test_the_contract_kernels_devices_and_public_calls_in_the_simulator():
    targets.require_mock_device()
    # The rest of the contract is short cuts, which it lacks, and work that it leaves to NumPy.
    names = ("test_counts.py", "test_passes.py", "test_tie_table.py")
    contract = (ROOT / "tests" / "contract" / name for name in names)
    run_tests(*contract, *sorted(HERE.glob("simulated_*.py")), **SIMULATED)


@declared
@pytest.mark.skipif("cupy-emulated" not in targets.DECLARED, reason="not in GPUAUC_TEST_BACKENDS")
def test_the_simulator_agrees_with_the_cupy_emulator():
    """Each meets the contract on every dtype, so one case shows that this file is fit for a GPU."""
    targets.require_mock_device()
    run_tests(HERE / "hardware_against_cupy.py", "-k", "float32-spread", **SIMULATED)


@declared
def test_every_kernel_compiles_and_some_run_on_the_mock_device():
    targets.require_mock_device()
    files = HERE / "compiled_kernels.py", HERE / "mocked_kernels.py"
    run_tests(*files, GPUAUC_TEST_BACKENDS="numba-cuda-mock")


@declared
def test_the_simulator_as_numba_ships_it():
    run_tests(HERE / "stock_simulator.py", NUMBA_ENABLE_CUDASIM="1")


@pytest.mark.parametrize(
    ("first", "environment", "cause"),
    [
        ("sys.modules['numba_cuda'] = None", {}, "ModuleNotFoundError: import of numba_cuda"),
        pytest.param("", {"NUMBA_DISABLE_CUDA": "1"}, "CUDA is disabled", marks=declared),
    ],
)
def test_an_unavailable_backend_says_why(first, environment, cause):
    code = f"""
import sys, gpuauc
{first}
try:
    gpuauc.roc_auc_score([0, 1], [0, 1], backend="numba-cuda")
except RuntimeError as error:
    print(error)
assert gpuauc.roc_auc_score([0, 1], [0, 1]) == 1
"""
    message = run_python("-c", code, **environment)
    assert cause in message
    assert 'pip install "numba-cuda[cu1' in message
