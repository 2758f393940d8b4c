"""When "auto" leaves NumPy for compiled code, and the host for a GPU."""

import math

import numpy as np
import pytest

import gpuauc
from gpuauc import _backends, _dispatch
from gpuauc._dispatch import payback
from gpuauc._inputs.read import read_numbers
from tests import targets
from tests.core.processes import run_script


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.delenv("GPUAUC_BACKEND", raising=False)
    monkeypatch.setitem(_backends._loaded, "numba-cuda", "ImportError: absent")
    with gpuauc.config_context(threads=2):
        yield


@pytest.fixture
def numba(monkeypatch):
    """The backend, as it is with nothing on disk."""
    backend = _backends.probe("numba")
    monkeypatch.setattr(backend, "is_cached", False)
    monkeypatch.setattr(payback, "may_have_a_cache", lambda: True)
    return backend


def chosen(n_rows, work="rank", dtype=np.float32, requested=None, **options):
    anchor = read_numbers(np.zeros(1, dtype), "")
    return _dispatch.choose(requested, n_rows, anchor, work=work, **options).name


def rows_that_save(seconds, work="rank"):
    return math.ceil(seconds / payback.Job(work, 32, 1).saved_by_compiling)


def test_with_a_cache_all_calls_together_repay_loading_it(numba):
    numba.is_cached = True
    works = ["rank", "table", "precision_sum", "segments"]
    share = 0.3 * payback.LOADING_NUMBA
    found = [chosen(rows_that_save(share, work), work) for work in works]
    assert found == ["numpy", "numpy", "numpy", "numba"]
    assert [chosen(60_000, dtype=np.float64), chosen(1_000)] == ["numba", "numpy"]


def test_without_one_each_kind_of_call_repays_its_own_compiling(numba):
    n_rows = rows_that_save(0.3 * payback.COMPILING)
    assert [chosen(n_rows) for _ in range(5)] == ["numpy"] * 3 + ["numba"] * 2
    later = [chosen(60_000), chosen(60_000, "table"), chosen(60_000, dtype=np.float64)]
    assert later == ["numba", "numpy", "numpy"]


def test_one_huge_call_repays_it_at_once(numba):
    assert chosen(rows_that_save(1.1 * payback.COMPILING), host_to_gpu=False) == "numba"


def test_kernels_that_a_named_call_has_compiled_are_used(numba):
    assert [chosen(60_000), chosen(5, requested="numba"), chosen(60_000)] == [
        "numpy",
        "numba",
        "numba",
    ]


def test_small_calls_never_add_up(numba, monkeypatch):
    monkeypatch.setattr(payback, "COMPILING", 0)
    monkeypatch.setattr(payback, "LOADING_NUMBA", 1e-9)
    assert {chosen(2_048) for _ in range(3)} == {"numpy"}


@pytest.mark.parametrize(
    ("work", "dtype", "least"),
    [
        ("rank", "f4", 2_049),
        ("rank", "i8", 2_049),
        ("rank", "f2", 10_000),
        ("table", "f4", 10_000),
    ],
)
def test_compiled_code_is_used_from_the_size_where_it_wins(numba, work, dtype, least):
    chosen(5, work, dtype, requested="numba")
    assert [chosen(n_rows, work, dtype) for n_rows in (least - 1, least)] == ["numpy", "numba"]


@pytest.fixture
def gpu(mock_device, monkeypatch, numba):
    targets.set_up("cupy-mock", monkeypatch)
    return mock_device


def test_host_data_goes_to_a_gpu_once_that_repays_its_start(gpu, monkeypatch):
    with gpu.watch() as usage:
        assert chosen(2**25) == "numpy"
        assert chosen(10**9) == "numba"
    assert not usage.devices
    assert [chosen(10**9), chosen(10**8), chosen(10**6)] == ["cupy", "cupy", "numba"]
    assert chosen(10**9, host_to_gpu=False) == "numba"
    monkeypatch.setattr(_dispatch, "_importing_process", -1)  # As in a forked child.
    assert chosen(10**9) == "numba"


def test_a_gpu_that_is_in_use_already_has_only_the_copy_to_repay(gpu):
    assert _dispatch.choose(None, 1, read_numbers(gpu.place([1.0]), "")).name == "cupy"
    assert chosen(10**8) == "cupy"
    with gpuauc.config_context(threads=64):
        assert chosen(10**9) == "numba"
    with gpu.memory_cap(10**8):
        assert chosen(10**8) == "numba"


def test_a_new_process_with_a_million_rows_imports_no_compiler():
    script = """
import sys, numpy as np, gpuauc
rows = np.arange(10**6)
labels, scores = rows % 2, (rows // 2).astype("f4")
assert gpuauc.roc_auc_score(labels, scores) == gpuauc.average_precision_score(labels, scores) == 0.5
print([name for name in ("numba", "cupy") if name in sys.modules])
"""
    assert run_script(script) == "[]"


def test_a_cache_counts_only_if_an_earlier_process_left_it_for_this_processor(tmp_path):
    script = """
import numpy as np
from gpuauc._backends import probe
from gpuauc._dispatch.payback import may_have_a_cache
print(may_have_a_cache(), (backend := probe("numba")).is_cached)
backend.segmented_cumsum(np.ones(3), np.array([0, 3]))
"""
    cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert [run_script(script, **cache) for _ in range(2)] == ["False False", "True True"]
    assert run_script(script, **cache, NUMBA_CPU_NAME="generic") == "True False"
