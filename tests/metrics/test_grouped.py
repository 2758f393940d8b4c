import importlib
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from sklearn import metrics

import gpuauc
from gpuauc import UndefinedMetricWarning, grouped_auc
from gpuauc._backends.records import RowCounts, SegmentCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64
from gpuauc._inputs.read import read_labels
from gpuauc._metrics.area import counted_aucs
from gpuauc._metrics.ids import _MULTIPLIERS, number_ids
from tests.metrics.samples import (
    assert_close,
    both_labels,
    call,
    some_weights,
    tied_scores,
    to_host,
)
from tests.metrics.strategies import properties, seeds

WEIGHTINGS = {
    "size": lambda pos, neg: pos + neg,
    "uniform": lambda pos, neg: np.ones(len(pos)),
    "positives": lambda pos, neg: pos,
    "pairs": lambda pos, neg: pos * neg,
}
IDS = [
    np.array([3, 0, 2, 1, 4]),
    np.array([2**63 - 1, -(2**63), 0, -1, 2**53 + 1]),
    np.array([2**64 - 1, 2**64 - 2, 2**63, 0, 7], np.uint64),
    np.array([-128, 127, 0, 1, 2], np.int8),
    np.array([7.0, -2, 0, 1e15, 3]),
    np.array(["u9", "", "u10", "é", "U9"]),
    np.array([True, False]),
]


@properties
@given(seed=seeds)
def test_groups_are_scored_as_scikit_learn_scores_each(target, seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(2, 50)
    labels, scores = both_labels(rng, n_rows), tied_scores(rng, n_rows)
    groups, given_weights = (
        rng.choice(IDS[rng.integers(len(IDS))], n_rows),
        some_weights(rng, n_rows),
    )
    groups[1] = groups[0]
    weighting = rng.choice(list(WEIGHTINGS))
    found = call(
        target,
        grouped_auc,
        labels,
        scores,
        groups,
        weighting=weighting,
        sample_weight=given_weights,
    )

    weights = np.ones(n_rows) if given_weights is None else given_weights
    members = [groups == group for group in np.unique(groups)]
    pos, neg = (np.array([weights[m] @ (labels[m] == y) for m in members]) for y in (1, 0))
    defined = pos * neg > 0
    aucs = np.full(len(members), np.nan)
    for i in np.flatnonzero(defined):
        m = members[i]
        aucs[i] = metrics.roc_auc_score(labels[m], scores[m], sample_weight=weights[m])
    mean = np.average(aucs[defined], weights=WEIGHTINGS[weighting](pos, neg)[defined])
    assert to_host(target, found.groups).tolist() == np.unique(groups).tolist()
    assert found.n_skipped == np.count_nonzero(~defined)
    for ours, theirs in [(found.mean, mean), (found.auc, aucs), (found.n_pos, pos)]:
        assert_close(target, ours, theirs)
    assert_close(target, found.n_neg, neg)


@pytest.mark.parametrize(
    "pool",
    [
        np.arange(3000) - 1000,
        np.arange(3000, dtype=np.uint64) * pow(_MULTIPLIERS[0], -1, 2**64),  # All in one slot.
        np.arange(3000, dtype=np.uint64) + np.uint64(2**63 - 1500),
        np.arange(-30_000, 30_000, 20, dtype=np.int16),
        np.random.default_rng(0).integers(0, 2**64, 20_000, np.uint64),
        np.random.default_rng(1).integers(-(2**63), 2**63, 20_000),
    ],
    ids=["dense", "colliding", "across 2**63", "int16", "hashes", "signed hashes"],
)
def test_many_ids_are_numbered_as_numpy_unique_does(target, rng, pool):
    ids = rng.permutation(np.concatenate([pool, rng.choice(pool, 2000)]))
    column = read_labels(target.place(ids), "groups")
    with target.backend.scope(column):
        numbered = number_ids(target.backend, column)
    distinct, inverse = np.unique(ids, return_inverse=True)
    assert np.array_equal(target.backend.to_host(numbered.ids), distinct)
    assert np.array_equal(target.backend.to_host(numbered.segments.values), inverse)


def test_a_segment_with_more_pairs_than_float64_counts_is_still_rounded_once(target, rng):
    n_pos, n_neg = rng.integers(2**29, 2**31, (2, 50))
    wins, ties = rng.integers(0, n_pos * n_neg // 2, (2, 50))
    backend = target.backend
    fields = [backend.asarray(Column(field, INT64)) for field in (n_pos, n_neg, wins, ties)]
    found = backend.to_host(counted_aucs(backend, SegmentCounts(*fields, RowCounts())).values)
    rows = zip(*(field.tolist() for field in (n_pos, n_neg, wins, ties)), strict=True)
    assert found.tolist() == [float(Fraction(2 * w + t, 2 * p * n)) for p, n, w, t in rows]


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("scales", [(1e-200, 1e-200), (1e200, 1e200), (1e-200, 1e200)])
def test_the_scale_of_a_groups_weights_does_not_change_its_auc(target, weighting, scales):
    labels, scores = np.tile([0, 1, 0, 1], 2), np.tile([1, 2, 3, 4], 2)
    options = {"sample_weight": np.repeat(scales, 4), "weighting": weighting}
    found = call(target, grouped_auc, labels, scores, np.arange(8) // 4, **options)
    assert_close(target, found.auc, [0.75, 0.75])
    assert_close(target, found.mean, 0.75)


def test_arrays_come_back_where_the_scores_are(target):
    scores = target.place(np.array([1, 2, 3], np.float32))
    found = grouped_auc([0, 1, 1], scores, [5, 5, 9], backend=target.name)
    for array in (found.groups, found.auc, found.n_pos, found.n_neg):
        assert (type(array), array.device) == (type(scores), scores.device)
    assert to_host(target, found.n_pos).dtype == np.int64
    assert isinstance(found, gpuauc.GroupedAUC)


def test_images_take_an_id_each_or_one_for_every_pixel(target, rng):
    labels, scores = rng.integers(0, 2, (3, 4, 5)), rng.random((3, 4, 5))
    expected = [metrics.roc_auc_score(labels[i].ravel(), scores[i].ravel()) for i in (2, 0, 1)]
    ids = np.array([5, 8, 1])
    for groups in (ids, np.tile(ids[:, None, None], (1, 4, 5))):
        assert_close(target, call(target, grouped_auc, labels, scores, groups).auc, expected)
    found = call(target, grouped_auc, labels, scores, ["b", None, "a"], nan_policy="omit")
    assert_close(target, found.auc, expected[:2])


def test_a_label_matrix_is_pooled_unasked_only_if_each_row_is_a_group(target, rng):
    labels, scores = np.tile([0, 1, 0, 1], (4, 1)), rng.random((4, 4))
    each = metrics.roc_auc_score(labels.T, scores.T, average=None)
    assert_close(target, call(target, grouped_auc, labels, scores, np.arange(4)).auc, each)
    found = call(target, grouped_auc, labels, scores, ["a", None, None, "b"], nan_policy="omit")
    assert_close(target, found.auc, each[::3])
    ids = np.array([0, 0, 1, 1])
    with pytest.raises(ValueError, match=r'y_true has 4 columns.*average="micro"'):
        call(target, grouped_auc, labels, scores, ids)
    pooled = metrics.roc_auc_score(labels.reshape(2, 8).T, scores.reshape(2, 8).T, average=None)
    assert_close(
        target, call(target, grouped_auc, labels, scores, ids, average="micro").auc, pooled
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_missing_values_drop_their_rows_from_every_column(backend, library):
    series = importlib.import_module(library).Series
    labels = series([0, 1, None, 1, 0, 1, 0])
    scores = series([1.0, 2, 3, np.nan, 9, 0, 3])
    groups = series(["a", "a", "a", "b", None, "c", "c"])
    options = {"nan_policy": "omit", "sample_weight": range(1, 8), "backend": backend}
    found = grouped_auc(labels, scores, groups, **options)
    assert (found.groups.tolist(), found.auc.tolist()) == (["a", "c"], [1, 0])
    assert (found.n_pos.tolist(), found.n_neg.tolist()) == ([2, 6], [1, 7])


def test_no_group_with_both_classes_gives_nan(backend):
    with pytest.warns(UndefinedMetricWarning, match="no group has both"):
        found = grouped_auc([0, 1], [1, 2], [1, 2], backend=backend)
    assert np.isnan(found.mean)
    assert found.n_skipped == 2


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([1, 1], {"weighting": "rows"}, "weighting must be one of 'size'"),
        ([1, 1, 1], {}, "groups has 3 rows but y_score has 2; pass one id"),
        ([1, None], {}, "groups has 1 NaN or missing value"),
        ([1, np.nan], {}, "groups has 1 NaN or missing value"),
        ([None, None], {"nan_policy": "omit"}, "no rows without a missing value"),
        ([1, 0.25], {}, "groups has the value 0.25"),
        ([1, np.inf], {}, "groups has the value inf"),
        ([1, 1], {"sample_weight": [1, -1]}, "sample_weight has 1 negative"),
    ],
)
def test_bad_input(backend, groups, options, message):
    with pytest.raises(ValueError, match=message):
        grouped_auc([0, 1], [1, 2], groups, backend=backend, **options)


def test_groups_that_cannot_fit_are_refused():
    rows = np.arange(5000)
    with (
        gpuauc.config_context(memory_limit=10_000),
        pytest.raises(MemoryError, match="groups at a"),
    ):
        grouped_auc(rows % 2, rows, rows // 5)
