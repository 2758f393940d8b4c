"""`roc_auc_score` and `average_precision_score`."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import gpuauc
from gpuauc import UndefinedMetricWarning, average_precision_score, roc_auc_score
from gpuauc._metrics import one_vs_one, segments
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
from tests.oracles import exact_auc

each_score = pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score"])
AVERAGES = ["macro", "weighted", "micro", "samples", None]
THREE = [[0.8, 0.1, 0.1], [0.1, 0.1, 0.8], [0.7, 0.2, 0.1], [0.2, 0.2, 0.6]]


def assert_same_score(target, name, labels, scores, /, **options):
    with quietly():
        found = call(target, getattr(gpuauc, name), labels, scores, **options)
        expected = getattr(metrics, name)(labels, scores, **options)
    assert_close(target, found, expected)
    assert options.get("average", "macro") is None or type(found) is float


def classes_and_probabilities(rng, n_classes):
    """Every class has a row. The probabilities are sixteenths, so many tie."""
    n_rows = rng.integers(n_classes, 40)
    labels = rng.permutation(np.r_[:n_classes, rng.integers(0, n_classes, n_rows - n_classes)])
    return labels, rng.multinomial(16, np.full(n_classes, 1 / n_classes), n_rows) / 16


@each_score
@properties
@given(seed=seeds)
def test_binary(target, name, seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(2, 40)
    options = {"sample_weight": some_weights(rng, n_rows)}
    if name == "roc_auc_score":
        options["max_fpr"] = rng.choice([None, 1, 0.5, rng.random()])
    labels = (
        some_labels(rng, n_rows) if options["sample_weight"] is None else both_labels(rng, n_rows)
    )
    assert_same_score(target, name, labels, tied_scores(rng, n_rows), **options)


@each_score
@pytest.mark.parametrize("average", AVERAGES)
@properties
@given(seed=seeds)
def test_multilabel(target, name, average, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 9), rng.integers(2, 5)
    labels = some_labels(rng, shape)
    labels[0, 0] = 1
    options = {"sample_weight": some_weights(rng, shape[0]), "average": average}
    if name == "roc_auc_score" and options["sample_weight"] is None:
        options["max_fpr"] = rng.choice([None, rng.random()])
    assert_same_score(target, name, labels, tied_scores(rng, shape), **options)


@properties
@given(seed=seeds)
def test_weighted_multilabel_partial_areas(target, seed):
    rng = np.random.default_rng(seed)
    labels = np.stack([both_labels(rng, 20) for _ in range(3)], axis=1)
    options = {"sample_weight": rng.random(20), "max_fpr": rng.random(), "average": None}
    assert_same_score(target, "roc_auc_score", labels, tied_scores(rng, (20, 3)), **options)


@properties
@given(seed=seeds)
def test_one_vs_rest(target, seed):
    rng = np.random.default_rng(seed)
    n_classes = rng.integers(3, 6)
    labels, scores = classes_and_probabilities(rng, n_classes)
    names = np.array([list("abcde"), [-7, 0, 2, 3, 2**40]][rng.integers(2)])[:n_classes]
    options = {"sample_weight": some_weights(rng, len(labels)), "average": rng.choice(AVERAGES)}
    assert_same_score(target, "average_precision_score", names[labels], scores, **options)
    if options["average"] != "samples":
        labels[labels == rng.integers(1, 2 * n_classes)] = 0
        options |= {"multi_class": "ovr", "labels": names}
        assert_same_score(target, "roc_auc_score", names[labels], scores, **options)


@properties
@given(seed=seeds)
def test_one_vs_one(target, seed):
    rng = np.random.default_rng(seed)
    n_classes = rng.integers(3, 6)
    labels, scores = classes_and_probabilities(rng, n_classes)
    labels[labels == rng.integers(1, 2 * n_classes)] = 0
    options = {"labels": np.arange(n_classes), "average": rng.choice(["macro", "weighted"])}
    assert_same_score(target, "roc_auc_score", labels, scores, multi_class="ovo", **options)


@pytest.mark.parametrize("method", ["rank", "trapezoid"])
def test_a_column_has_the_exact_auc_of_its_rows(target, rng, method):
    labels, scores = rng.integers(0, 2, (300, 5)), tied_scores(rng, (300, 5))
    found = call(target, roc_auc_score, labels, scores, average=None, method=method)
    expected = [exact_auc(*column) for column in zip(labels.T, scores.T, strict=True)]
    assert to_host(target, found).tolist() == expected


@pytest.mark.parametrize("weight", [None, 1e-300, 1e-25, 1e20, 1e300, np.float16(0.1)])
def test_the_scale_of_the_weights_changes_nothing(target, weight):
    labels, scores = np.array([0, 1, 0, 0, 1, 1, 0, 1]), np.arange(8) / 10
    uneven = np.array([1, 2, 0, 1, 3, 1, 0, 0]) * float(weight or 1)
    matrix = np.stack([labels, labels], axis=1), np.stack([scores, scores], axis=1)
    for function, expected in [(roc_auc_score, 5 / 6), (average_precision_score, 20 / 21)]:
        assert_close(target, call(target, function, labels, scores, sample_weight=uneven), expected)
        found = call(target, function, *matrix, sample_weight=uneven, average="weighted")
        assert_close(target, found, expected)
        equal = np.full(8, weight or 1)
        found = call(target, function, labels, scores, sample_weight=equal)
        assert_close(target, found, getattr(metrics, function.__name__)(labels, scores))


def test_rough_weights_leave_a_perfect_or_reversed_auc_exact(target, rng):
    labels, weights = np.arange(2000) // 700 > 0, rng.lognormal(0, 3, 2000)
    scores = np.arange(2000.0)
    assert call(target, roc_auc_score, labels, scores, sample_weight=weights) == 1
    assert call(target, roc_auc_score, labels, -scores, sample_weight=weights) == 0


def test_an_absent_class_is_named_or_skipped(target):
    labels, scores = np.array(["cat", "fox", "cat", "fox"]), np.array(THREE)
    options = {"labels": ["cat", "dog", "fox"]}
    ovr = {"multi_class": "ovr", **options}
    with pytest.warns(UndefinedMetricWarning, match="class 'dog' has no positives") as caught:
        assert np.isnan(call(target, roc_auc_score, labels, scores, **ovr))
    assert [warning.filename.rpartition("/")[2] for warning in caught] == ["samples.py"]
    with pytest.warns(UndefinedMetricWarning, match="class 'dog'"):
        assert call(target, average_precision_score, labels, scores, **options) == 2 / 3
    for function, given_options in [(roc_auc_score, ovr), (average_precision_score, options)]:
        skipping = {"skip_undefined": True, **given_options}
        assert call(target, function, labels, scores, **skipping) == 1
        each = call(target, function, labels, scores, average=None, **skipping)
        assert_close(target, each, [1, np.nan, 1])


def test_a_warning_names_the_first_few_columns_and_both_causes():
    labels = np.zeros((2, 9))
    labels[:, 8] = 1
    message = "columns 0, 1, 2, 3, 4 and 3 more have no positives, and column 8 has no negatives"
    with pytest.warns(UndefinedMetricWarning, match=message):
        roc_auc_score(labels, labels)


@pytest.mark.parametrize(
    ("function", "labels", "options"),
    [
        (roc_auc_score, np.zeros((4, 3)), {"average": "weighted"}),
        (roc_auc_score, np.zeros((4, 3)), {"skip_undefined": True}),
        (average_precision_score, np.ones((4, 3)), {"skip_undefined": True}),
        (roc_auc_score, np.ones(4), {"multi_class": "ovo", "labels": [0, 1, 2]}),
    ],
)
def test_an_average_of_nothing_is_nan(target, function, labels, options):
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(call(target, function, labels, np.array(THREE), **options))


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_multiclass_scores_need_not_sum_to_one(rng, multi_class):
    import torch

    labels, scores = classes_and_probabilities(rng, 4)
    expected = metrics.roc_auc_score(labels, scores, multi_class=multi_class)
    logits = torch.tensor(scores * 16 - 5, dtype=torch.bfloat16)
    found = roc_auc_score(labels, logits, multi_class=multi_class, normalization="none")
    assert found == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_a_missing_value_drops_its_whole_row(target, rng, multi_class):
    labels, scores = np.arange(30) % 3.0, rng.dirichlet(np.ones(3), 30)
    expected = metrics.roc_auc_score(labels[2:], scores[2:], multi_class=multi_class)
    scores[0, 1] = np.nan
    with pytest.raises(ValueError, match="y_score has 1 NaN"):
        call(target, roc_auc_score, labels, scores, multi_class=multi_class)
    labels[1] = np.nan
    with pytest.raises(ValueError, match="y_true has 1 NaN"):
        call(target, roc_auc_score, labels, scores, multi_class=multi_class)
    found = call(target, roc_auc_score, labels, scores, multi_class=multi_class, nan_policy="omit")
    assert_close(target, found, expected)


@each_score
def test_pixel_maps_are_pooled_by_micro(target, rng, name):
    labels, scores = rng.integers(0, 2, (2, 3, 4)) * 255, rng.random((2, 3, 4))
    found = call(target, getattr(gpuauc, name), labels, scores, average="micro", pos_label=255)
    assert_close(target, found, getattr(metrics, name)(labels.ravel() > 0, scores.ravel()))


@each_score
def test_every_columns_value_comes_back_where_the_scores_are(target, name):
    scores = target.place(np.array(THREE, np.float32))
    found = getattr(gpuauc, name)(np.eye(4, 3), scores, average=None, backend=target.name)
    assert (type(found), found.device) == (type(scores), scores.device)


@each_score
def test_all_columns_take_one_call_of_the_backend(target, rng, monkeypatch, name):
    calls = []
    for primitive in ("segment_count", "tie_table", "rank_count"):
        real = getattr(target.backend, primitive)

        def counting(rows, real=real):
            calls.append(rows.n_segments)
            return real(rows)

        monkeypatch.setattr(target.backend, primitive, counting, raising=False)
    short_cuts = target.backend.short_cuts

    def counting_columns(rows, *arguments):
        calls.append(rows.n_segments)
        return short_cuts.column_count.kernel(rows, *arguments)

    counted = replace(short_cuts.column_count, kernel=counting_columns)
    monkeypatch.setattr(target.backend, "short_cuts", replace(short_cuts, column_count=counted))
    call(target, getattr(gpuauc, name), np.tile(np.eye(40), (2, 1)), rng.random((80, 40)))
    assert set(calls) == {40}
    assert len(calls) <= 2  # One primitive may be built on another.


@each_score
@pytest.mark.parametrize("average", [None, "samples"])
def test_batches_and_memory_limits_change_nothing(target, rng, monkeypatch, name, average):
    monkeypatch.setattr(segments, "_HOST_BATCH", 20)
    labels, scores = rng.integers(0, 2, (30, 12)), rng.random((30, 12))
    options = {"average": average, "sample_weight": rng.random(30)}
    for limit in (None, 30_000):
        with gpuauc.config_context(memory_limit=limit):
            assert_same_score(target, name, labels, scores, **options)


@pytest.mark.parametrize("options", [{}, {"average": "samples"}, {"multi_class": "ovr"}])
def test_an_error_counts_the_nans_of_every_batch(target, rng, options):
    labels, scores = np.arange(36) % 12, rng.random((36, 12))
    if "multi_class" not in options:
        labels = np.eye(12)[labels]
    scores[[0, 17, 35], [0, 5, 11]] = np.nan
    with gpuauc.config_context(memory_limit=30_000), pytest.raises(ValueError, match="has 3 NaN"):
        roc_auc_score(target.place(labels), target.place(scores), backend=target.name, **options)


@pytest.mark.parametrize(
    ("multi_class", "message"), [("ovr", "One column of y_score"), ("ovo", "Use multi_class='ovr'")]
)
def test_a_matrix_that_cannot_fit_is_refused(multi_class, message):
    with gpuauc.config_context(memory_limit=10_000), pytest.raises(MemoryError, match=message):
        roc_auc_score(np.arange(900) % 3, np.ones((900, 3)), multi_class=multi_class)


def test_one_vs_one_refuses_more_pairs_than_segments():
    n_classes = one_vs_one.MAX_CLASSES + 1
    with pytest.raises(ValueError, match="takes 46,340 classes"):
        roc_auc_score([0, 1], np.ones((2, n_classes)), multi_class="ovo", labels=range(n_classes))


@pytest.mark.parametrize(
    ("function", "classes", "options"),
    [
        (roc_auc_score, ["no", "yes"], {}),
        (roc_auc_score, [1, 2], {}),
        (roc_auc_score, [0, 1, 2], {"multi_class": "ovr"}),
        (roc_auc_score, ["a", "b", "c"], {"multi_class": "ovo"}),
        (average_precision_score, [0, 1], {}),
        (average_precision_score, [1, 2], {}),
        (average_precision_score, [0, 1, 2], {}),
    ],
)
def test_cross_validation_gives_scikit_learns_scores(function, classes, options):
    x, y = make_classification(90, 6, n_informative=3, n_classes=len(classes), random_state=0)
    scorer = metrics.make_scorer(function, response_method="predict_proba", **options)
    peer = getattr(metrics, function.__name__)
    theirs = metrics.make_scorer(peer, response_method="predict_proba", **options)
    found, expected = (
        cross_val_score(
            LogisticRegression(), x, np.array(classes)[y], scoring=s, cv=3, error_score="raise"
        )
        for s in (scorer, theirs)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-12, equal_nan=False)


OVR, OVO = {"multi_class": "ovr"}, {"multi_class": "ovo"}
CLASSES, INDICATORS = [0, 1, 2, 2], np.eye(4, 3)


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        ([0, 1], [0, 1], {"average": "mean"}, "average must be one of 'macro'"),
        ([0, 1], [0, 1], {"multi_class": "ova"}, "multi_class must be one of 'raise'"),
        ([0, 1], [0, 1], {"max_fpr": 1.5}, r"max_fpr must be in \(0, 1\], got 1.5"),
        ([0, 1], [0, 1], {"max_fpr": np.nan}, "max_fpr must be in"),
        ([0, 1], [0, 1], {"max_fpr": 0.5, "method": "pairwise"}, "with max_fpr use 'trapezoid'"),
        ([0, 1], [0, 1], {"sample_weight": [0, 0]}, "0 in every row"),
        ([0, 1, 1], [0, 1, 2], {"sample_weight": [1e308] * 3}, "more than float64 holds"),
        ([0, 1], np.eye(2), {}, r"y_score\[:, 1\]"),
        (np.ones((2, 2, 2)), np.ones((2, 2, 2)), {}, "pass average='micro'"),
        (np.ones((0, 3)), np.ones((0, 3)), {}, "no rows"),
        (INDICATORS, THREE, {"method": "pairwise"}, "one column of scores"),
        (INDICATORS, THREE, {"method": "rank", "sample_weight": [1] * 4}, "use 'trapezoid'"),
        (INDICATORS, THREE, {"sample_weight": [1, 1, 1, -1]}, "has 1 negative"),
        (INDICATORS, THREE, {"sample_weight": [1, 1, 1, None]}, "has 1 negative"),
        (INDICATORS, THREE, {"sample_weight": [0] * 4}, "0 in every row"),
        (INDICATORS, THREE, {"sample_weight": [1] * 3}, r"sample_weight has shape \(3,\)"),
        (INDICATORS / 2, THREE, {}, "soft label 0.5"),
        (INDICATORS * np.nan, THREE, {"nan_policy": "omit"}, "no rows without a missing value"),
        (np.eye(4, 2), THREE, {}, r"y_score has shape \(4, 3\)"),
        (CLASSES, THREE, {}, "pass multi_class='ovr' or 'ovo'"),
        (CLASSES[:3], THREE, OVR, r"y_score has shape \(4, 3\)"),
        ([0, 1, 1], [[1, 2, 3]], {}, r"y_true has shape \(3,\) but y_score has shape \(1, 3\)"),
        ([0, 1, 2, 2.5], THREE, OVR, "y_true has the value 2.5"),
        ([0, 2, 2, 2], THREE, OVR, "2 classes but y_score has 3 columns; pass labels="),
        ([0, 1, 2, 3], THREE, OVR, "4 classes but y_score has 3 columns"),
        (CLASSES, THREE, OVR | {"labels": [0, 1]}, "labels has 2 items"),
        (CLASSES, THREE, OVR | {"labels": [0, 1, None]}, "labels has a missing value"),
        (CLASSES, THREE, OVR | {"labels": [0, 2, 1]}, "1 follows 2"),
        (CLASSES, THREE, OVR | {"labels": [0, 1, 3]}, "class 2, which is not among labels"),
        (CLASSES, THREE, OVR | {"max_fpr": 0.5}, "max_fpr is for binary"),
        (CLASSES, THREE, OVR | {"pos_label": 2}, "pos_label is for binary"),
        (CLASSES, THREE, OVR | {"average": "samples"}, "is for multilabel"),
        (CLASSES, THREE, OVO | {"average": "micro"}, "'macro', 'weighted', got 'micro'"),
        (CLASSES, THREE, OVO | {"sample_weight": [1] * 4}, "takes no sample_weight"),
    ],
)
def test_bad_input_to_roc_auc_score(backend, labels, scores, options, message):
    with pytest.raises(ValueError, match=message):
        roc_auc_score(labels, scores, backend=backend, **options)


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        ([0, 1], [0, 1], {"average": "mean"}, "average must be one of"),
        ([0, 1], [0, 1], {"sample_weight": [0, 0]}, "0 in every row"),
        ([1, 0.5], [0, 1], {}, "soft label 0.5"),
        (["a", "b"], [0, 1], {}, "pos_label=1 is not a label"),
        (INDICATORS, THREE, {"pos_label": 0}, "pos_label must be 1"),
        (INDICATORS * 2, THREE, {}, "pos_label=1 is not a label"),
    ],
)
def test_bad_input_to_average_precision_score(labels, scores, options, message):
    with pytest.raises(ValueError, match=message):
        average_precision_score(labels, scores, **options)
