"""AUC through the public functions, on every backend and by every method."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gpuauc
from tests.oracles import brute_force_counts, exact_auc

Y = np.array([0, 1, 0, 0, 1, 1, 0, 1])
K = np.arange(1, 9)


@pytest.fixture(params=["rank", "pairwise", "trapezoid"])
def auc(request, backend):
    return lambda *args, **options: gpuauc.roc_auc_score(
        *args, method=request.param, backend=backend, **options
    )


def test_small_examples(auc):
    falling = [0.92, 0.88, 0.75, 0.62, 0.55, 0.48, 0.41, 0.33, 0.27, 0.15]
    assert auc([1, 1, 0, 1, 0, 0, 1, 0, 0, 0], falling) == 20 / 24
    assert auc(Y, np.full(8, 0.3)) == 0.5
    assert auc([1, 1, 0], [3, 2, 1]) == 1
    assert auc([0, 1, 0, 0, 1, 1], [np.inf, np.inf, np.inf, 0.5, 0.7, 0.2]) == 1 / 3
    assert auc([0, 1], [0.0, -0.0]) == 0.5
    assert type(auc(Y, K)) is float


def test_hanley_and_mcneil(auc):
    """Table I of Hanley and McNeil (1982), Radiology 143: ratings of 109 CT images."""
    normal, abnormal = [33, 6, 6, 11, 2], [3, 2, 2, 11, 33]
    ratings = np.repeat([*range(5), *range(5)], [*normal, *abnormal])
    assert round(auc(np.repeat([0, 1], [58, 51]), ratings), 3) == 0.893


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        pytest.param(Y, (20 + K).astype(np.float32), id="large logits"),
        pytest.param(Y, torch.tensor(7 + K / 4, dtype=torch.bfloat16), id="bfloat16"),
        pytest.param(Y, K * 1e-14, id="tiny differences"),
        pytest.param(Y, 2**60 + K, id="large integers"),
        pytest.param(Y, pd.Series(2**60 + K, dtype="Int64"), id="pandas Int64"),
        pytest.param(Y, K.astype(np.uint32).view(np.float32), id="subnormals"),
        pytest.param(np.tile(Y, 1000).astype(np.float16), np.tile(K, 1000), id="float16 labels"),
    ],
)
def test_scores_are_ranked_as_given(auc, target, labels, scores):
    if len(labels) <= target.max_rows:
        assert auc(labels, scores) == 0.6875


def test_three_negatives_among_more_rows_than_float32_counts(target):
    n_rows = min(18_000_000, target.max_rows)
    labels, scores = np.ones(n_rows, np.uint8), np.arange(n_rows, dtype=np.int32)
    negatives = [5, n_rows // 2, n_rows - 2]
    labels[negatives] = 0
    wins = sum(n_rows - 1 - row for row in negatives) - 3
    got = gpuauc.roc_auc_score(labels, scores, backend=target.name)
    assert got == float(Fraction(wins, 3 * (n_rows - 3)))


def test_more_pairs_than_64_bits_count(target):
    labels, scores = [0, 1, 1, 0, 1, 0, 0], [1, 2, 2, 2, 5, 7, 1]
    table = gpuauc.tie_table(labels, scores, backend=target.name)
    for _ in range(36):
        table = table.merged(table)
    table = table.merged(gpuauc.tie_table([1], [9], backend=target.name))
    n_pos, n_neg, wins, ties = brute_force_counts(labels, scores)
    twice_u = (2 * wins + ties) * 2**72 + 2 * n_neg * 2**36
    assert table.auc() == float(Fraction(twice_u, 2 * (n_pos * 2**36 + 1) * n_neg * 2**36))


@settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.differing_executors],
)
@given(st.lists(st.tuples(st.booleans(), st.floats(allow_nan=False) | st.sampled_from([0.0, 1.0]))))
def test_any_floats_give_the_brute_force_fraction(auc, rows):
    labels, scores = map(np.array, zip(*rows, (True, 1.0), (False, -0.0), strict=True))
    assert auc(labels, scores) == exact_auc(labels, scores)
    assert auc(~labels[::-1], -scores[::-1]) == exact_auc(labels, scores)


def test_pair_counts(target):
    counts = gpuauc.pair_counts(*map(target.place, (Y, K // 2)), backend=target.name)
    assert (
        counts
        == gpuauc.PairCounts(4, 4, 10, 3)
        == gpuauc.PairCounts(*brute_force_counts(Y, K // 2))
    )
    assert (counts.auc, counts.u, counts.rank_sum, counts.gini) == (23 / 32, 11.5, 21.5, 14 / 32)


def test_a_tie_table_and_its_pickle(backend):
    table = gpuauc.tie_table(Y, K // 2, backend=backend)
    for each in (table, pickle.loads(pickle.dumps(table))):
        assert each.scores.tolist() == [4, 3, 2, 1, 0]
        assert (each.pos.tolist(), each.neg.tolist()) == ([1, 1, 1, 1, 0], [0, 1, 1, 1, 1])
        assert each.auc() == 23 / 32


def test_decimals_round_as_numpy_does(auc, rng):
    labels, scores = rng.integers(0, 2, 200), rng.normal(0, 30, 200).astype(np.float32)
    for decimals in (-1, 0, 1):
        rounded = scores.astype(np.float64).round(decimals)
        assert auc(labels, scores, decimals=decimals) == exact_auc(labels, rounded)


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_gives_nan_and_a_warning(auc, label):
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert np.isnan(auc([label] * 3, [1, 2, 3]))
