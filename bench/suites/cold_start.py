"""The first calls of a new process, which in CI or a script are the only ones."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

import gpuauc
from bench.harness import Bench
from gpuauc import _backends
from gpuauc._backends import cupy
from gpuauc._backends.contract import Backend, Route
from gpuauc._backends.cupy.source import OPTIONS, kernel_sources
from gpuauc._backends.records import Rows
from gpuauc._dispatch import choose, selfcheck
from gpuauc._dispatch.reference import REFERENCE
from gpuauc._inputs.read import read_numbers

# The library's import is left out, to scikit-learn's advantage. What a call imports is timed.
_FIRST_CALLS = """
import time, numpy as np
from {library} import average_precision_score, roc_auc_score
rng = np.random.default_rng(0)
labels = rng.integers(0, 2, {n_rows})
scores = (rng.normal(size=labels.size) + labels).astype(np.float32)
for metric in (roc_auc_score, average_precision_score)[:{n_metrics}]:
    start = time.perf_counter()
    value = metric(labels, scores)
    print(time.perf_counter() - start, value)
"""


def run(bench: Bench) -> None:
    for n_rows in sorted({bench.rows(10**power) for power in (4, 5, 6, 7)}):
        _against_scikit_learn(bench, n_rows)
    _cost_of_compiled_code(bench)
    _self_checks(bench, REFERENCE, "with NumPy in the place of a GPU")
    _nvrtc_seconds(bench)


def _first_calls(library: str, n_rows: int, n_metrics: int = 2, **environment: str) -> np.ndarray:
    """The seconds and the value of each metric."""
    script = _FIRST_CALLS.format(library=library, n_rows=n_rows, n_metrics=n_metrics)
    command, environment = [sys.executable, "-c", script], {"GPUAUC_BACKEND": "", **environment}
    printed = subprocess.check_output(command, env=os.environ | environment, text=True)
    return np.array(printed.split(), float).reshape(-1, 2).T


def _against_scikit_learn(bench: Bench, n_rows: int) -> None:
    ours, theirs = [], []
    for _ in range(1 if bench.quick or n_rows > 10**6 else 3):
        with tempfile.TemporaryDirectory() as cache:
            seconds, values = _first_calls("gpuauc", n_rows, NUMBA_CACHE_DIR=cache)
        their_seconds, expected = _first_calls("sklearn.metrics", n_rows)
        np.testing.assert_allclose(values, expected, rtol=1e-9)
        ours.append(seconds.sum())
        theirs.append(their_seconds.sum())
    work = f"AUC and then average precision, {n_rows:,} rows, empty cache"
    bench.figure(work, "ms", 1e3 * np.median(ours))
    ratio = np.median(theirs) / np.median(ours)
    bench.figure(work, "times faster than scikit-learn", ratio, at_least=1)


def _cost_of_compiled_code(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as cache:
        named = {"NUMBA_CACHE_DIR": cache, "GPUAUC_BACKEND": "numba"}
        cold, warm = (_first_calls("gpuauc", bench.rows(10**6), 1, **named)[0, 0] for _ in range(2))
    work = 'the first AUC with backend="numba"'
    bench.figure(work, "seconds with the cache of an earlier process", warm)
    bench.figure(work, "more seconds to compile, with none", cold - warm, at_most=4)


def run_gpu(bench: Bench) -> None:
    _self_checks(bench, choose("cupy", 0), "beyond compiling")


def _self_checks(bench: Bench, backend: Backend, how: str) -> None:
    labels, scores = (read_numbers(np.zeros(1, dtype), "") for dtype in (np.uint8, np.float32))
    for primitive in ("rank_count", "precision_sum", "tie_table", "select"):
        check = partial(selfcheck.check, primitive, Route("", backend), (Rows(labels, scores),))
        bench.figure(f"the check of {primitive}", f"ms {how}", 1e3 * bench.time(check), at_most=50)


def _nvrtc_seconds(bench: Bench) -> None:
    """What a GPU's first AUC compiles is found on the mock device, and compiled for an H100."""
    import pytest

    from tests import mock_device
    from tests.mock_device.requirements import why_not

    if why_not():
        return
    # A few rows stand for each size, under limits that give them its route.
    sizes = {
        "up to 16,384 rows": {},
        "10⁵ rows": {"batch_rows": 0},
        "10⁶ rows": {"batch_rows": 0, "search_keys": 0},
        "10⁹ rows": {"partition_rows": 0, "large_bucket_rows": 8000, "spilled_share": 1},
    }
    labels, scores = np.arange(16_000) % 3 == 0, np.linspace(1, 1.1, 16_000, dtype=np.float32)
    for size, limits in list(sizes.items())[: 1 if bench.quick else None]:
        with pytest.MonkeyPatch.context() as patch:
            mock_device.plug_in(patch)
            patch.setitem(_backends._loaded, "cupy", backend := cupy.create())
            backend.gpu.limits = backend.gpu.limits._replace(**limits)
            gpuauc.roc_auc_score(*map(mock_device.place, (labels, scores)))
            modules = [names for _, names in backend.gpu._modules]
        seconds = min(
            sum(map(_compile_for_an_h100, modules)) for _ in range(1 if bench.quick else 3)
        )
        bench.figure(f"a GPU's first float32 AUC, {size}", "seconds in NVRTC", seconds, at_most=3)


def _compile_for_an_h100(names: tuple[str, ...]) -> float:
    from cupy._core.core import assemble_cupy_compiler_options
    from cupy.cuda import compiler

    added = ("-ftz=true", "-arch=sm_90", "--device-as-default-execution-space")  # As CuPy does.
    source = kernel_sources()[names[0].partition("<")[0]]
    start = time.process_time()
    program = compiler._NVRTCProgram(source, name_expressions=names, method="cubin")
    program.compile((*assemble_cupy_compiler_options(OPTIONS), *added))
    print(f"{time.process_time() - start:5.2f} s  {', '.join(names)}")
    return time.process_time() - start
