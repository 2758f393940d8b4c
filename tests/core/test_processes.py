"""Imports, threads, forks and installs."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuauc
from tests.core.processes import ROOT, run_script
from tests.oracles import midrank_counts

# Each score has one row of each class, so the AUC is a half.
LARGE_CALL = """
import numpy as np, gpuauc
rows = np.arange(2**19)
def call(**options):
    return gpuauc.roc_auc_score(rows % 2, (rows // 2).astype("f4"), **options)
"""


def test_importing_and_a_small_call_load_no_heavy_library():
    script = """
import sys, gpuauc
assert gpuauc.roc_auc_score([0, 1] * 500, range(1000)) > 0.5
heavy = "numba cupy scipy torch matplotlib jinja2 dask pandas duckdb tqdm".split()
print([name for name in heavy if name in sys.modules])
"""
    assert run_script(script) == "[]"


@pytest.mark.parametrize(
    ("prelude", "environment"),
    [("import sys; sys.modules['numba'] = None", {}), ("", {"NUMBA_DISABLE_JIT": "1"})],
)
def test_numpy_serves_where_numba_cannot(prelude, environment):
    script = f"{prelude}\n{LARGE_CALL}\nprint(call(), 'numba' in gpuauc.available_backends())"
    assert run_script(script, **environment) == "0.5 False"


def test_calls_from_several_threads_at_once(target):
    def check(seed):
        rng = np.random.default_rng(seed)
        n_rows = min(target.max_rows // 10, 150_000)
        labels, scores = rng.integers(0, 2, n_rows), rng.normal(size=n_rows).astype(np.float32)
        counts = gpuauc.pair_counts(labels, scores, backend=target.name)
        return counts == gpuauc.PairCounts(*midrank_counts(labels, scores))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(check, range(8)))


def test_calls_after_a_fork_and_at_exit():
    script = f"""{LARGE_CALL}
import atexit, multiprocessing
gpuauc.set_config(threads=3, backend="numba")
call()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print([pool.apply_async(call).get(120) for _ in range(2)])
atexit.register(lambda: print(call()))
"""
    assert run_script(script).split("\n") == ["[0.5, 0.5]", "0.5"]


def test_a_later_process_compiles_nothing():
    script = f"""{LARGE_CALL}
from numba.core import event
with event.install_recorder("numba:compile") as compiles:
    call(backend="numba")
print(len(compiles.buffer))
"""
    run_script(script)
    assert run_script(script) == "0"


def test_an_install_in_which_nothing_can_be_cached(tmp_path):
    """A file stands where each cache folder would go, since permissions do not stop root."""
    package = tmp_path / "gpuauc"
    shutil.copytree(ROOT / "gpuauc", package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    script = f"{LARGE_CALL}\nprint(call(backend='numba'), gpuauc.__path__[0])"
    printed = run_script(script, tmp_path, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR="")
    assert printed == f"0.5 {package}"
    assert not list(tmp_path.rglob("*.nbi"))
