import re

import numpy as np
import pytest

import gpuauc
from gpuauc._compute import tables
from gpuauc._metrics import pairwise
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample
from tests.compute import cases
from tests.oracles import midrank_counts


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", ["rounded", "one huge tie", "float16", "edges of float32"])
def test_a_small_table_of_many_rows_is_built_by_ranges(kind, weighted, target, rng):
    y, s = cases.make("logits" if kind == "rounded" else kind, rng, 10_000)
    s = s.round(2) if kind in ("rounded", "one huge tie", "float16") else s
    w = rng.integers(0, 4, 10_000) if weighted else np.ones(10_000)
    with gpuauc.config_context(memory_limit=100_000):
        table = gpuauc.tie_table(y, s, sample_weight=w if weighted else None, backend=target.name)
    distinct, index = np.unique(s[w > 0], return_inverse=True)
    assert table.scores.dtype == s.dtype
    assert table.scores.tolist() == distinct[::-1].tolist()
    assert table.pos.tolist() == np.bincount(index, (w * y)[w > 0])[::-1].tolist()
    assert table.neg.tolist() == np.bincount(index, (w * ~y)[w > 0])[::-1].tolist()


@pytest.mark.parametrize("function", ["tie_table", "roc_curve", "precision_recall_curve"])
def test_a_result_that_cannot_fit_is_refused_before_any_sort(function, monkeypatch, rng):
    y, s = rng.random(10**6) < 0.5, rng.random(10**6)
    monkeypatch.setattr(tables, "Shards", lambda *_: pytest.fail("went on to plan"))
    with gpuauc.config_context(memory_limit=2**23), pytest.raises(MemoryError) as caught:
        getattr(gpuauc, function)(y, s, backend="numpy")
    assert re.fullmatch(
        r"y_score has at least [\d,]{7} distinct values, and the result would take [\d.]+ MiB, "
        r"but memory_limit is 8 MiB\. Round the scores with decimals=, .*raise memory_limit\.",
        str(caught.value),
    )


def test_the_way_out_works(rng):
    y, s = rng.random(10**6) < 0.5, rng.random(10**6)
    with gpuauc.config_context(memory_limit=2**23):
        assert len(gpuauc.tie_table(y, s, decimals=3, backend="numpy")) == 1001


def test_a_refusal_under_the_default_limit_says_what_is_free(monkeypatch, rng):
    monkeypatch.setattr("gpuauc._backends.host.available_host_memory", lambda: 10 * 2**20)
    with pytest.raises(MemoryError, match=r"only 9 MiB is free.*free more memory"):
        gpuauc.tie_table(rng.random(10**6) < 0.5, rng.random(10**6), backend="numpy")


def test_a_result_that_the_estimate_lets_through_is_still_refused(monkeypatch, rng):
    monkeypatch.setattr(tables, "fewest_distinct", lambda sample, budget: 0)
    with gpuauc.config_context(memory_limit=10**5), pytest.raises(MemoryError, match="distinct"):
        gpuauc.tie_table(*cases.make("logits", rng, 20_000))


@pytest.mark.parametrize(
    ("shape", "least_share"),
    [
        (lambda rng, n: rng.random(n), 0.5),
        (lambda rng, n: np.arange(n) // 2, 0.5),
        (lambda rng, n: np.arange(n) // 100, 0.5),
        (lambda rng, n: np.arange(n) % 50_000, 0.5),
        (lambda rng, n: np.where(rng.random(n) < 0.8, 0, rng.random(n)), 0.3),
        (lambda rng, n: np.where(rng.random(n) < 0.8, np.nan, rng.random(n)), 0.3),
        # The bound is tight only where the rare scores are about equally rare.
        (lambda rng, n: rng.zipf(1.1, n), 0.1),
    ],
)
def test_the_estimate_of_distinct_scores_is_low_but_not_by_much(shape, least_share, rng):
    scores = shape(rng, 500_000)
    sample = Sample.read(np.ones(scores.size, bool), scores, None, InputPolicy(), "numpy")
    assert least_share < tables.fewest_distinct(sample, 10**8) / len(np.unique(scores)) <= 1


def test_pairwise_refuses_more_than_a_trillion_pairs():
    y, s = np.arange(2_200_000) % 2, np.zeros(2_200_000, np.float32)
    message = "compare 1,210,000,000,000 pairs, and max_pairs is 1,000,000,000,000.*'rank'"
    with pytest.raises(ValueError, match=message):
        gpuauc.roc_auc_score(y, s, method="pairwise", backend="numpy")


def test_max_pairs_is_exact_and_adjustable(backend):
    y, s = np.arange(100) < 3, np.arange(100.0)
    with gpuauc.config_context(max_pairs=291):
        assert gpuauc.roc_auc_score(y, s, method="pairwise", backend=backend) == 0.0
    with gpuauc.config_context(max_pairs=290), pytest.raises(ValueError, match="compare 291 pairs"):
        gpuauc.pair_counts(y, s, method="pairwise", backend=backend)


@pytest.mark.parametrize("positives", [0, 0.3, 0.7])
def test_pairwise_steps_add_up(positives, backend, monkeypatch, rng):
    monkeypatch.setattr(pairwise, "CPU_STEP_PAIRS", 1000)
    monkeypatch.setattr(pairwise, "GPU_STEP_PAIRS", 1000)
    y, s = rng.random(900) < positives, rng.integers(0, 50, 900).astype(np.float32)
    s[::9] = np.nan
    counts = gpuauc.pair_counts(y, s, method="pairwise", nan_policy="omit", backend=backend)
    assert counts == gpuauc.PairCounts(*midrank_counts(y[s == s], s[s == s]))


def test_rows_that_all_weigh_nothing_are_refused_at_any_limit(rng):
    y, s = cases.make("logits", rng, 3000)
    with gpuauc.config_context(memory_limit=1), pytest.raises(ValueError, match="0 in every row"):
        gpuauc.tie_table(y, s, sample_weight=np.zeros(3000))
