import numpy as np
import pytest
from hypothesis import given
from sklearn import metrics

import gpuauc
from gpuauc._metrics import running
from tests.metrics.samples import (
    assert_close,
    both_labels,
    call,
    quietly,
    some_labels,
    some_weights,
    tied_scores,
    to_host,
)
from tests.metrics.strategies import properties, seeds

CURVES = ["roc_curve", "precision_recall_curve", "det_curve", "confusion_matrix_at_thresholds"]
each_curve = pytest.mark.parametrize("name", CURVES)


def assert_same_curve(target, name, labels, scores, **options):
    found = call(target, getattr(gpuauc, name), labels, scores, **options)
    expected = getattr(metrics, name)(labels, scores, **options)
    for ours, theirs in zip(found, expected, strict=True):
        assert_close(target, ours, theirs)
        assert to_host(target, ours).dtype == theirs.dtype


@each_curve
@properties
@given(seed=seeds)
def test_a_curve_has_scikit_learns_points(target, name, seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(2, 40)
    labels = both_labels(rng, n_rows) if name == "det_curve" else some_labels(rng, n_rows)
    options = {"sample_weight": some_weights(rng, n_rows)}
    if name != "confusion_matrix_at_thresholds":
        options["drop_intermediate"] = bool(rng.integers(2))
    with quietly():
        assert_same_curve(target, name, labels, tied_scores(rng, n_rows), **options)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_length_of_a_block_changes_nothing(target, rng, monkeypatch, weighted):
    monkeypatch.setattr(running, "_HOST_BLOCK", 7)
    monkeypatch.setattr(running, "_GPU_BLOCK", 7)
    labels, scores = rng.integers(0, 2, 90), rng.integers(0, 50, 90) / 4
    weights = {"sample_weight": rng.integers(1, 4, 90) / 2 if weighted else None}
    for name in CURVES[:3]:
        for drop in (False, True):
            assert_same_curve(target, name, labels, scores, drop_intermediate=drop, **weights)
    for name, options in [
        ("average_precision_score", {}),
        ("roc_auc_score", {"max_fpr": 0.6}),
        ("roc_auc_score", {}),
    ]:
        expected = getattr(metrics, name)(labels, scores, **weights, **options)
        options = options or ({"method": "trapezoid"} if name == "roc_auc_score" else {})
        found = call(target, getattr(gpuauc, name), labels, scores, **weights, **options)
        assert_close(target, found, expected)


@each_curve
def test_arrays_come_back_where_the_scores_are(target, name):
    scores = target.place(np.array([0.5, 0.25, 0.75], np.float32))
    for array in getattr(gpuauc, name)([0, 1, 1], scores, backend=target.name):
        assert type(array) is type(scores)
        assert array.device == scores.device


@each_curve
def test_tensors_give_tensors(name):
    import torch

    labels, scores = [0, 1, 1, 0], [0.5, 0.25, 0.75, 0.125]
    tensor = torch.tensor(scores, dtype=torch.bfloat16, requires_grad=True)
    found = getattr(gpuauc, name)(torch.tensor(labels), tensor)
    for ours, theirs in zip(found, getattr(metrics, name)(labels, scores), strict=True):
        assert isinstance(ours, torch.Tensor)
        assert ours.tolist() == theirs.tolist()


@each_curve
def test_pos_label_stands_against_all_other_classes(target, name):
    labels, scores = np.array(["b", "a", "c", "b", "c"]), np.array([3.0, 1, 4, 2, 0])
    found = call(target, getattr(gpuauc, name), labels, scores, pos_label="b")
    for ours, theirs in zip(found, getattr(metrics, name)(labels == "b", scores), strict=True):
        assert_close(target, ours, theirs)


def test_infinities_zeros_and_subnormals_are_thresholds(target):
    tiny = float(np.float32(1e-45))
    scores = np.array([np.inf, tiny, 0.0, -0.0, -np.inf], np.float32)
    labels = np.array([1, 1, 0, 1, 0])
    fpr, _, thresholds = call(target, gpuauc.roc_curve, labels, scores, drop_intermediate=False)
    assert to_host(target, thresholds).tolist() == [np.inf, np.inf, tiny, 0, -np.inf]
    assert to_host(target, fpr).tolist() == [0, 0, 0, 0.5, 1]


def test_decimals_and_omitted_rows(target):
    labels, scores = np.array([0, 1, 1, 0]), np.array([0.14, 0.11, 0.26, np.nan], np.float32)
    *_, thresholds = call(target, gpuauc.roc_curve, labels, scores, decimals=1, nan_policy="omit")
    assert to_host(target, thresholds).tolist() == [np.inf, 0.3, 0.1]


def test_a_table_gives_the_same_curves_and_keeps_its_own_arrays(target, rng):
    labels, scores = both_labels(rng, 60), rng.integers(0, 20, 60) / 2
    table = call(target, gpuauc.tie_table, labels, scores)
    for name in ("precision_recall_curve", "roc_curve"):
        for _ in range(2):
            expected = getattr(metrics, name)(labels, scores)
            for ours, theirs in zip(getattr(table, name)(), expected, strict=True):
                assert_close(target, ours, theirs)
                ours[...] = -1.0
    expected = metrics.average_precision_score(labels, scores)
    assert_close(target, table.average_precision(), expected)


def test_a_table_with_no_entries_has_undefined_curves():
    """Release 0.1 made one of rows that all weigh nothing, and it may have been pickled."""
    table = object.__new__(gpuauc.TieTable)
    table.__setstate__({"version": 1} | dict.fromkeys(("scores", "pos", "neg"), np.empty(0)))
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        fpr, tpr, _ = table.roc_curve()
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        precision, recall, _ = table.precision_recall_curve()
    for found, expected in [(fpr, np.nan), (tpr, np.nan), (precision, 1), (recall, 0)]:
        np.testing.assert_array_equal(found, [expected])


def test_rates_never_fall_under_rough_weights(target, rng):
    labels, scores = rng.integers(0, 2, 3000), rng.random(3000)
    weights = rng.lognormal(0, 3, 3000)
    fpr, tpr, _ = call(target, gpuauc.roc_curve, labels, scores, sample_weight=weights)
    for rate in (to_host(target, fpr), to_host(target, tpr)):
        assert (np.diff(rate) >= 0).all()
        assert (rate[0], rate[-1]) == (0, 1)
    expected = metrics.roc_auc_score(labels, scores, sample_weight=weights)
    assert_close(target, gpuauc.auc(fpr, tpr, backend=target.name), expected)


def test_auc_runs_either_way_and_does_not_wrap_unsigned_steps(target):
    x, y = np.array([4, 2, 2, 0], np.uint8), np.array([200, 200, 100, 0], np.uint8)
    assert call(target, gpuauc.auc, x, y) == 500


@each_curve
@pytest.mark.parametrize(
    ("labels", "scores", "weights", "message"),
    [
        ([[0, 1], [1, 0]], [[1, 2], [3, 4]], None, r"shape \(2, 2\).*tie_table"),
        ([0, 1], [1, 2], [0, 0], "sample_weight is 0 in every row"),
        ([0, 1, 1], [1, 2, 3], [1e308] * 3, "more than float64 holds"),
        ([1, 2], [1, 2], None, "pass pos_label"),
    ],
)
def test_bad_input_to_a_curve(backend, name, labels, scores, weights, message):
    with pytest.raises(ValueError, match=message):
        getattr(gpuauc, name)(labels, scores, sample_weight=weights, backend=backend)


def test_a_det_curve_needs_weight_in_both_classes():
    with pytest.raises(ValueError, match="no negative rows"):
        gpuauc.det_curve([0, 1], [1, 2], sample_weight=[0, 1])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([0, 1], [0, 1, 2], r"one length, got \(2,\) and \(3,\)"),
        ([0], [0], "at least 2 points"),
        ([0, 2, 1], [0, 1, 2], "neither rises nor falls"),
        ([0, 1], [0, None], "y has missing values"),
    ],
)
def test_bad_input_to_auc(x, y, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.auc(x, y)
