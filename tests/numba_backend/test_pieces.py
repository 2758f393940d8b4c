"""Key ranges that the Numba backend counts as their rows come, without gathering them."""

import logging

import numpy as np
import pytest

import gpuauc
from gpuauc._backends.numba_cpu import pairs, partition, threads
from gpuauc._backends.numba_cpu.backend import NumbaBackend
from gpuauc._compute import passes
from tests import targets
from tests.compute import cases
from tests.oracles import midrank_counts

pytestmark = pytest.mark.skipif("numba" not in targets.DECLARED, reason="numba is not declared")
ROWS, LIMIT = 300_000, 400_000

SCORES = {
    "logits": lambda rng: rng.standard_normal(ROWS, np.float32),
    "sorted": lambda rng: np.sort(rng.random(ROWS, np.float32)),
    "two decimals": lambda rng: rng.random(ROWS, np.float32).round(2),
    "edges of float32": lambda rng: rng.choice(cases.INFINITIES[[0, 1, 2, 5]], ROWS),
    "all of uint32": lambda rng: rng.integers(0, 2**32, ROWS, np.uint32),
    "a bin to a range": lambda rng: rng.integers(-(2**17), 2**17, ROWS, np.int32),
}


@pytest.fixture(autouse=True)
def nothing_is_gathered(monkeypatch):
    monkeypatch.setattr(NumbaBackend, "rank_count", lambda *_: pytest.fail("Rows were gathered."))
    monkeypatch.setattr(threads, "ROWS_PER_THREAD", 100)


def count(y, s, n_threads=3, **options):
    with gpuauc.config_context(memory_limit=LIMIT, threads=n_threads):
        return gpuauc.pair_counts(y, s, backend="numba", **options)


@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("kind", SCORES)
def test_counts(kind, n_threads, rng):
    y, s = rng.random(ROWS) < 0.3, SCORES[kind](rng)
    assert count(y, s, n_threads) == gpuauc.PairCounts(*midrank_counts(y, s))


def test_large_buckets_and_wide_places(monkeypatch, rng):
    monkeypatch.setattr(pairs, "_SHARED_ROWS", (5000, 5000))
    monkeypatch.setattr(partition, "_NARROW_ROWS", 0)
    y, s = rng.random(ROWS) < 0.3, SCORES["a bin to a range"](rng)
    assert count(y, s) == gpuauc.PairCounts(*midrank_counts(y, s))


def test_options_and_layout_apply_in_every_pass(rng):
    y, s = rng.random(ROWS) < 0.3, SCORES["logits"](rng)
    s[::7] = np.nan
    kept = ~np.isnan(s)
    found = count(np.where(y, 2, 5)[::-1], s.astype(">f4")[::-1], pos_label=2, nan_policy="omit")
    assert found == gpuauc.PairCounts(*midrank_counts(y[kept], s[kept]))


def test_a_pass_takes_more_rows_than_the_limit_could_hold(caplog, rng):
    y, s = cases.make("logits", rng, ROWS)
    with caplog.at_level(logging.DEBUG, "gpuauc"):
        count(y, s)
    n_passes = caplog.records[-1].args[-1]
    assert 1 < n_passes < (y.nbytes + s.nbytes) / LIMIT


@pytest.mark.parametrize("new_score", [0.9, np.nan], ids=["more rows", "fewer rows"])
def test_data_that_changes_after_the_first_pass_is_refused(new_score, monkeypatch, rng):
    y, s = rng.random(ROWS) < 0.3, rng.random(ROWS, np.float32)
    survey = passes.survey

    def survey_then_write(*args):
        found = survey(*args)
        s[: ROWS // 2] = new_score
        return found

    monkeypatch.setattr("gpuauc._compute.engine.survey", survey_then_write)
    with pytest.raises(RuntimeError, match="changed between two passes"):
        count(y, s)
