"""Logits, named columns, missing cells and weights by cell. The oracle is scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import softmax
from sklearn import metrics

import gpuauc
from gpuauc import UndefinedMetricWarning, average_precision_score, roc_auc_score
from tests.metrics.samples import assert_close, call

OVR = {"multi_class": "ovr"}
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
each_frame = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


def some_logits(rng, n_rows=120, n_classes=4):
    """Each row has an offset of its own, which changes no prediction."""
    y = np.arange(n_rows) % n_classes
    z = rng.normal(size=(n_rows, n_classes)) + np.eye(n_classes)[y]
    return y, z + rng.normal(0, 4, (n_rows, 1))


def some_labels(rng, n_rows=80):
    y = rng.random((n_rows, 3)) < [0.3, 0.5, 0.7]
    return y, rng.normal(size=y.shape) + y * [0.5, 1, 2] + [0, 3, 6]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roc_auc_score", {**OVR, "average": None, "sample_weight": np.arange(120.0)}),
        ("roc_auc_score", {**OVR, "average": "micro"}),
        ("roc_auc_score", {"multi_class": "ovo", "average": "weighted"}),
        ("average_precision_score", {}),
        ("average_precision_score", {"average": "samples"}),
    ],
)
def test_the_softmax_of_logits(target, rng, name, options):
    y, z = some_logits(rng)
    expected = getattr(metrics, name)(y, softmax(z, 1), **options)
    found = call(target, getattr(gpuauc, name), y, z, normalization="softmax", **options)
    assert_close(target, found, expected)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
@pytest.mark.parametrize("stray", [np.float32(-0.01), 1.5, 2, -np.inf])
def test_one_score_that_is_no_probability_is_ambiguous(target, multi_class, stray):
    y = np.arange(12) % 3
    scores = np.eye(3, dtype=np.asarray(stray).dtype)[y]
    assert call(target, roc_auc_score, y, scores, multi_class=multi_class) == 1
    scores[-1, 0] = stray
    with pytest.raises(ValueError, match=r"normalization='softmax'.*normalization='none'"):
        call(target, roc_auc_score, y, scores, multi_class=multi_class)


def test_what_scikit_learn_takes_keeps_its_value(rng):
    y, z = some_logits(rng)
    assert average_precision_score(y, z) == pytest.approx(metrics.average_precision_score(y, z))
    p = softmax(z, 1)
    p[0] = 0.8, 0.1, 0.1, 1 - 0.8 - 0.1 - 0.1
    assert p.min() < 0
    assert roc_auc_score(y, p, **OVR) == pytest.approx(metrics.roc_auc_score(y, p, **OVR))


def test_saturation_makes_no_ties():
    """Class 0 leads every row by over 100, and its own rows by more."""
    y, z = np.arange(9) % 3, np.zeros((9, 3), np.float32)
    z[:, 0] = 100 + np.arange(9) + 50 * (y == 0)
    assert (softmax(z.astype(float), 1)[:, 0] == 1).all()
    assert roc_auc_score(y, z, **OVR, normalization="softmax", average=None)[0] == 1


def test_logits_are_rounded_or_omitted_before_the_softmax(target, rng):
    y, z = some_logits(rng, 30, 3)
    z = np.tile(z[:10], (3, 1)) + rng.normal(0, 1e-6, z.shape)
    expected = metrics.roc_auc_score(y[1:], softmax(z[1:].round(2), 1), **OVR)
    z[0, 1] = np.nan
    options = {**OVR, "normalization": "softmax", "decimals": 2}
    with pytest.raises(ValueError, match="y_score has 1 NaN"):
        call(target, roc_auc_score, y, z, **options)
    assert_close(target, call(target, roc_auc_score, y, z, nan_policy="omit", **options), expected)


def test_the_softmax_keeps_to_the_memory_limit(rng):
    y, z = some_logits(rng, 6000, 100)
    options = {**OVR, "normalization": "softmax", "backend": "numpy"}
    expected, limit = roc_auc_score(y, z, **options), z.nbytes // 2
    with gpuauc.config_context(memory_limit=limit):
        tracemalloc.start()
        found = roc_auc_score(y, z, **options)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        with pytest.raises(MemoryError, match="softmax of all cells"):
            roc_auc_score(y, z, average="micro", **options)
    assert found == expected
    assert peak < limit


@pytest.mark.parametrize("function", [roc_auc_score, average_precision_score])
def test_a_softmax_is_only_for_classes(rng, function):
    y, s = some_labels(rng)
    for rows in [(y, s), (y[:, 0], s[:, 0])]:
        with pytest.raises(ValueError, match="is for multiclass input"):
            function(*rows, normalization="softmax")
        with pytest.raises(ValueError, match="normalization must be one of"):
            function(*rows, normalization="sigmoid")


@each_frame
@pytest.mark.parametrize(
    ("classes", "names"),
    [
        (["low", "medium", "high"], ["low", "medium", "high"]),
        (["low", "medium", "high"], ["P(Low)", "P(Medium)", "P(High)"]),
        (["cow", "crow", "cat"], ["p_cow", "p_crow", "p_cat"]),
        ([10.0, 2.0, 7.0], ["10", "2", "7"]),
        ([*map(str, range(11))], [*map(str, range(11))]),
        ([1, 2, 3], ["0", "1", "2"]),
        (["a", "b", "c"], ["z", "y", "x"]),
    ],
)
def test_columns_are_matched_with_classes_by_name_or_else_by_position(rng, frame, classes, names):
    y, z = some_logits(rng, 66, len(classes))
    p, truth = softmax(z, 1), np.array(classes)[y]
    scores = frame(dict(zip(names, p.T, strict=True)))
    for options in ({**OVR, "average": None}, {"multi_class": "ovo"}):
        expected = metrics.roc_auc_score(y, p, **options)
        np.testing.assert_allclose(roc_auc_score(truth, scores, **options), expected)
    found = average_precision_score(truth, scores, labels=sorted(classes))
    assert found == pytest.approx(metrics.average_precision_score(y, p))


def test_a_frame_names_an_absent_class_and_half_matching_names_are_refused():
    scores = pd.DataFrame(np.eye(3)[[0, 2, 0, 2]], columns=["fox", "dog", "cat"])
    animals = ["fox", "cat", "fox", "cat"]
    with pytest.warns(UndefinedMetricWarning, match="class 'dog' has no positives"):
        found = roc_auc_score(animals, scores, **OVR, average=None)
    np.testing.assert_equal(found, [1, np.nan, 1])
    assert roc_auc_score(animals, scores, **OVR, labels=scores.columns, skip_undefined=True) == 1
    with pytest.raises(ValueError, match="'fox' of y_score is in the place of 'cat'"):
        roc_auc_score(["fox", "cat", "dogs", "cat"], scores, **OVR)


@each_frame
@pytest.mark.parametrize("form", ["{}", "is_{}"])
def test_frames_of_labels_scores_and_weights_are_matched_by_name(rng, frame, form):
    y, s = some_labels(rng)
    w, names = rng.random(y.shape), ["red", "big", "old"]
    truth = frame({form.format(names[j]): y[:, j] for j in (2, 0, 1)})
    weights = frame({names[j]: w[:, j] for j in (1, 0, 2)})
    scores = frame({names[j]: s[:, j] for j in range(3)})
    expected = [metrics.roc_auc_score(y[:, j], s[:, j], sample_weight=w[:, j]) for j in range(3)]
    found = roc_auc_score(truth, scores, sample_weight=weights, average=None)
    np.testing.assert_allclose(found, expected)
    users = np.arange(80) // 8
    pooled = gpuauc.grouped_auc(truth, scores, users, average="micro")
    assert pooled.mean == gpuauc.grouped_auc(y, s, users, average="micro").mean


def test_frames_that_share_only_some_names(rng):
    y, s = some_labels(rng)
    truth = pd.DataFrame(y, columns=["red", "big", "old"])
    with pytest.raises(ValueError, match="'red' of y_true is in the place of 'big'"):
        roc_auc_score(truth, pd.DataFrame(s, columns=["big", "red", "aged"]))
    expected = roc_auc_score(y, s)
    assert roc_auc_score(truth, pd.DataFrame(s, columns=["red", "big", "aged"])) == expected
    assert roc_auc_score(pd.DataFrame(y), pd.DataFrame(s, columns=[1, 2, 3])) == expected


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
@pytest.mark.parametrize("mark", ["NaN label", "NaN score", "null label", "null score", "weight"])
def test_only_the_missing_cell_is_dropped(backend, rng, name, mark):
    y, s = some_labels(rng)
    s = (s * 1000).astype(np.int64) + 2**60 * (mark == "null score")
    gone, w = rng.random(y.shape) < 0.4, rng.random(80)
    rows, options = {
        "NaN label": ((np.where(gone, np.nan, y), s), {}),
        "NaN score": ((y, np.where(gone, np.nan, s)), {}),
        "null label": ((pd.DataFrame(y, dtype="boolean").mask(gone), s), {}),
        "null score": ((y, np.ma.array(s, mask=gone)), {}),
        "weight": ((y, s), {"sample_weight": w[:, None] * ~gone}),
    }[mark]
    options = {"sample_weight": w, "nan_policy": "omit", "backend": backend} | options
    ours, theirs, s = getattr(gpuauc, name), getattr(metrics, name), s - s.min()
    each = [theirs(y[k, j], s[k, j], sample_weight=w[k]) for j, k in enumerate(~gone.T)]
    np.testing.assert_allclose(ours(*rows, average=None, **options), each)
    pooled = theirs(y[~gone], s[~gone], sample_weight=np.repeat(w, 3)[~gone.ravel()])
    assert ours(*rows, average="micro", **options) == pytest.approx(pooled)


def test_null_text_labels_drop_their_cells(backend):
    y = [["yes", None], ["no", "no"], [None, "yes"], ["yes", "yes"]]
    options = {"pos_label": "yes", "average": None, "backend": backend}
    scores = [[3, 0], [2, 1], [0, 2], [1, 3]]
    assert roc_auc_score(y, scores, nan_policy="omit", **options).tolist() == [0.5, 1]
    with pytest.raises(ValueError, match="y_true has 2 NaN or missing"):
        roc_auc_score(y, scores, **options)


@pytest.mark.parametrize("limit", [None, 2100])
def test_a_row_or_column_with_no_cell_left(target, limit):
    nan = np.nan
    y = np.array([[1, 0, nan, nan], [nan, nan, nan, nan], [0, 1, 0, nan]])
    s, w = np.array([[2.0, 1, 9, 9], [1, 1, 1, 1], [1, 2, 3, 9]]), np.array([3.0, 5, 1])
    omit = {"nan_policy": "omit"}
    by_cell = {"sample_weight": w[:, None] * ~np.isnan(y)}
    with gpuauc.config_context(memory_limit=limit):
        for rows, options in [(y, {"sample_weight": w, **omit}), (np.nan_to_num(y), by_cell)]:
            found = call(target, roc_auc_score, rows, s, average="samples", **options)
            assert_close(target, found, 3.5 / 4)
        with pytest.warns(UndefinedMetricWarning, match="columns 2, 3 have no positives"):
            found = call(target, roc_auc_score, y, s, average=None, **omit)
        assert_close(target, found, [1, 1, nan, nan])
        with pytest.raises(ValueError, match="no rows without a missing value"):
            call(target, roc_auc_score, y * nan, s, **omit)


def test_bad_weights_by_cell_are_counted_in_every_batch(rng):
    y, w = np.eye(12)[np.arange(36) % 12], np.ones((36, 12))
    w[0, 0] = w[5, 11] = -1
    with gpuauc.config_context(memory_limit=30_000), pytest.raises(ValueError, match="has 2 neg"):
        roc_auc_score(y, rng.random(y.shape), sample_weight=w)


def test_a_label_matrix_is_averaged_or_refused_and_pooled_only_when_asked(rng):
    y, s = some_labels(rng)
    part = {"fpr": (0, 0.3), "standardize": True}
    for average in ("macro", "micro"):
        found = gpuauc.partial_auc(y, s, average=average, **part)
        assert found == pytest.approx(metrics.roc_auc_score(y, s, max_fpr=0.3, average=average))
    each = [gpuauc.partial_auc(y[:, j], s[:, j], tpr=(0.5, 0.9)) for j in range(3)]
    assert gpuauc.partial_auc(y, s, tpr=(0.5, 0.9)) == pytest.approx(np.mean(each))
    with pytest.raises(ValueError, match='average="micro"'):
        gpuauc.operating_point(y, s, max_fpr=0.1)
    pooled = gpuauc.operating_point(y.ravel(), s.ravel(), max_fpr=0.1)
    assert gpuauc.operating_point(y, s, max_fpr=0.1, average="micro") == pooled
    assert gpuauc.operating_point(y[None], s[None], max_fpr=0.1) == pooled
