"""The family beside torchmetrics, over a grid of arguments, and beside brute force."""

import functools
import inspect
import itertools
import math
import re
from fractions import Fraction

import numpy as np
import pytest
import torch
import torchmetrics
from matplotlib.figure import Figure
from sklearn.metrics import average_precision_score
from torchmetrics.functional import classification as their_functions

import gpuauc
import gpuauc.torch as gt
from gpuauc._metrics import running
from gpuauc.torch import functional
from tests.torch_adapter.data import LIMITED, TASKS, cut, family, fed, logits, make, sample
from tests.torch_adapter.reference import assert_close, assert_same

t = torch.tensor
CLASSES = [name for name in gt.__all__ if name[0].isupper() and name != "AUPRO"]
THRESHOLDS = {"exact": None, "count": 21, "list": [0.0, 0.1, 0.3, 0.45, 0.7, 1.0]}
_AREAS = [{"average": average} for average in ("macro", "weighted", "none")]
_CURVES = {"multiclass": [{"average": None}, {"average": "micro"}]}
GRID = {
    "AUROC": {"binary": [{}, {"max_fpr": 0.3}], "multiclass": _AREAS, "multilabel": _AREAS},
    "AveragePrecision": {"multiclass": _AREAS, "multilabel": [*_AREAS, {"average": "micro"}]},
    "ROC": _CURVES,
    "PrecisionRecallCurve": _CURVES,
    "LogAUC": {
        "binary": [{"fpr_range": (0.013, 0.31)}],
        "multiclass": [{"fpr_range": (0.013, 0.31), "average": a} for a in (None, "macro")],
        "multilabel": [{"fpr_range": (0.0513, 0.77), "average": a} for a in (None, "macro")],
    },
    **{
        name: {task: [{limit: value} for value in (0.0, 0.331, 0.907, 1.0)] for task in TASKS}
        for name, limit in LIMITED.items()
    },
}


def snake_case(name):
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.replace("LogAUC", "Logauc")).lower()


def probabilities(rng, task, n_rows=240):
    preds, target = logits(rng, task, n_rows, 3)
    return preds.softmax(1) if task == "multiclass" else preds.sigmoid(), target


def from_torchmetrics(name, task, batch, **options):
    if task == "multiclass" and options.get("average") == "micro":
        # Its class raises with thresholds.
        return getattr(their_functions, f"{task}_{snake_case(name)}")(*batch, 3, **options)
    return fed(make(name, task, 3, torchmetrics.classification, **options), [batch]).compute()


def as_with_torchmetrics(ours, theirs):
    """It has float32 rates."""
    assert type(ours) is type(theirs)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-6, check_dtype=False, equal_nan=True)


@pytest.mark.parametrize("thresholds", THRESHOLDS.values(), ids=THRESHOLDS)
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", GRID)
def test_probabilities_give_what_torchmetrics_gives(rng, monkeypatch, name, task, thresholds):
    # torchmetrics' LogAUC sorts points of equal FPR into any order before it interpolates.
    monkeypatch.setattr(torch, "argsort", functools.partial(torch.argsort, stable=True))
    for options, ignore_index in itertools.product(GRID[name].get(task, [{}]), (None, -1)):
        preds, target = probabilities(rng, task)
        if ignore_index:
            target[t(rng.random(target.shape) < 0.1)] = ignore_index
        options = options | {"thresholds": thresholds, "ignore_index": ignore_index}
        ours = fed(make(name, task, 3, **options), cut((preds, target), 99)).compute()
        as_with_torchmetrics(ours, from_torchmetrics(name, task, (preds, target), **options))
        counts = {"num_classes": 3, "num_labels": 3}
        by_task = getattr(functional, snake_case(name))(preds, target, task, **counts, **options)
        function = getattr(functional, f"{task}_{snake_case(name)}")
        assert_same(by_task, ours)
        assert_same(function(preds, target, *[3] * (task != "binary"), **options), ours)


@pytest.mark.parametrize("thresholds", THRESHOLDS.values(), ids=THRESHOLDS)
@pytest.mark.parametrize(
    ("task", "average"), [*zip(TASKS, [None] * 3, strict=True), ("multiclass", "micro")]
)
def test_the_eer_is_where_torchmetrics_curve_crosses(rng, task, average, thresholds):
    """torchmetrics' own EER is read at the nearest point, so is within a step of it."""
    batch, options = probabilities(rng, task), {"thresholds": thresholds}
    options |= {"average": average} if average else {}
    ours = make("EER", task, 3, **options)(*batch)
    theirs = from_torchmetrics("EER", task, batch, **options)
    assert ours.shape == theirs.shape
    fprs, tprs, _ = from_torchmetrics("ROC", task, batch, **options)
    curves = zip(fprs, tprs, strict=True) if ours.ndim else [(fprs, tprs)]
    for (fpr, tpr), value, other in zip(curves, ours.ravel(), theirs.ravel(), strict=True):
        assert value == pytest.approx(np.interp(1, fpr + tpr, fpr), abs=1e-6)
        assert abs(value - other) <= (fpr + tpr).diff().max() / 2


@pytest.mark.parametrize("thresholds", [None, 21])
def test_macro_curves(rng, thresholds):
    batch, options = probabilities(rng, "multiclass"), {"thresholds": thresholds}
    (fpr, tpr, cuts), theirs = (
        module.MulticlassROC(3, average="macro", **options)(*batch)
        for module in (gt, torchmetrics.classification)
    )
    inner = fpr < 1  # torchmetrics can miss a last vertical step.
    as_with_torchmetrics((fpr, tpr[inner], cuts), (theirs[0], theirs[1][inner], theirs[2]))
    assert tpr[-1] == 1
    eer = gt.MulticlassEER(3, average="macro", **options)(*batch)
    assert_close(eer, np.interp(1, fpr + tpr, fpr))

    (precision, recall, cuts), theirs = (
        module.MulticlassPrecisionRecallCurve(3, average="macro", **options)(*batch)
        for module in (gt, torchmetrics.classification)
    )
    assert (precision.shape, recall.shape) == (theirs[0].shape, theirs[1].shape)
    as_with_torchmetrics(cuts, theirs[2])
    scores = (
        batch[0] if thresholds is None else torch.bucketize(batch[0], cuts[::3].float(), right=True)
    )
    expected = average_precision_score(np.eye(3)[batch[1]], scores)
    assert_close(-(recall.diff() * precision[:-1]).sum(), expected)


def brute_force(name, limit, preds, target, weights):
    """Every threshold, in fractions. Rates are rounded once to meet the limit, as we do."""
    rows = list(zip(preds.tolist(), target.tolist(), map(Fraction, weights.tolist()), strict=True))
    n_neg, n_pos = (sum(w for _, y, w in rows if y == label) for label in (0, 1))
    candidates = []
    for threshold in [1.0 if preds.max() < 1 else math.inf, *preds.tolist()]:
        fp, tp = (sum(w for s, y, w in rows if y == i and s >= threshold) for i in (0, 1))
        recall, specificity, precision = tp / n_pos, 1 - fp / n_neg, tp and tp / (tp + fp)
        fixed, best, tiebreak = {
            "SensitivityAtSpecificity": (specificity, recall, 0),
            "SpecificityAtSensitivity": (recall, specificity, 0),
            "RecallAtFixedPrecision": (precision if tp else -1, recall, 0),
            "PrecisionAtFixedRecall": (recall if tp else -1, precision, recall),
        }[name]
        if float(fixed) >= limit:
            candidates.append((best, tiebreak, threshold))
    best, _, threshold = max(candidates, default=(0, 0, math.nan))
    return t(float(best), dtype=torch.float64), t(threshold, dtype=torch.float64)


@pytest.mark.parametrize("name", LIMITED)
def test_a_fixed_rate_beside_brute_force(rng, monkeypatch, name):
    """Alone, and from a table that is shared and read in blocks. Limits fall on the points."""
    monkeypatch.setattr(running, "_HOST_BLOCK", 4)
    for trial in range(30):
        target = t(rng.permutation(20) % 2)
        preds = t(rng.integers(0, 14, 20) + 3 * (trial % 3 - 1) * target.numpy()) / (12 + trial)
        weights = t(rng.integers(1, 4, 20) / 4) if trial % 2 else None
        limits = (0, 0.3, 0.5, 0.7, 0.9, 1)
        members = {str(i): getattr(gt, "Binary" + name)(x) for i, x in enumerate(limits)}
        shared = fed(torchmetrics.MetricCollection(members), [(preds, target, weights)]).compute()
        for i, limit in enumerate(limits):
            ones = torch.ones(20) if weights is None else weights
            expected = brute_force(name, limit, preds, target, ones)
            assert_same(shared[str(i)], expected)
            assert_same(getattr(gt, "Binary" + name)(limit)(preds, target, weights), expected)


@pytest.mark.parametrize("task", TASKS)
def test_on_every_backend_a_weight_counts_as_copies_of_its_row(backend, rng, task):
    columns, weights = sample(rng, task, 200), t(rng.integers(0, 4, 200))
    copies = [column.repeat_interleave(weights, 0) for column in columns]
    weighted, together = family(task, backend=backend), family(task, backend=backend)
    shared = fed(torchmetrics.MetricCollection(together), [copies]).compute()
    for name, metric in family(task, backend="numpy").items():
        expected = metric(*copies)
        assert_same(weighted[name](*columns, weights), expected)
        assert_same(shared[name], expected)


@pytest.mark.parametrize("task", ["binary", "multilabel"])
def test_single_figures_keep_to_the_memory_limit(rng, task):
    shape = (12_000,) if task == "binary" else (6_000, 2)
    target = t(rng.integers(0, 2, shape))
    columns = t(rng.standard_normal(shape)) + target, target
    for name in [*LIMITED, "EER", "LogAUC"][: 6 if task == "binary" else 4]:
        with gpuauc.config_context(memory_limit=2**17):
            limited = family(task, 2)[name](*columns)
        assert_same(limited, family(task, 2)[name](*columns))


def test_log_auc_of_a_known_curve():
    """TPR is 1/2 up to an FPR of 1/10, and 1 after it."""
    preds, target = torch.arange(12.0), t([0] * 9 + [1, 0, 1])
    assert_close(gt.BinaryLogAUC((0.01, 1))(preds, target), 0.75)
    assert_close(gt.BinaryLogAUC((0.1, 0.5))(preds, target), 1.0)


def test_the_first_threshold_of_a_roc_curve_predicts_nothing():
    assert functional.binary_roc(t([0.2, 0.9]), t([0, 1]))[2][0] == 1
    assert functional.binary_roc(t([0.2, 1.0]), t([0, 1]))[2][0] == math.inf
    assert functional.binary_roc(t([-3, 7]), t([0, 1]))[2].tolist() == [math.inf, 7, -3]


def test_a_count_of_thresholds_gives_as_many_true_points_for_logits(rng):
    preds, target = sample(rng, "binary", 500)
    fpr, tpr, thresholds = functional.binary_roc(preds, target, thresholds=50)
    predicted = (preds.double() >= thresholds[:, None]).double()
    assert_same((fpr, tpr), tuple(predicted[:, target == i].mean(1) for i in (0, 1)))
    theirs = their_functions.binary_roc(preds, target, thresholds=50)
    torch.testing.assert_close((fpr, tpr), theirs[:2], atol=0.02, rtol=0, check_dtype=False)


@pytest.mark.parametrize("thresholds", [None, 5])
@pytest.mark.parametrize("target", [[0, 0], [1, 1], [7, 7]])
def test_one_class_or_none_never_looks_like_a_result(target, thresholds):
    for name, metric in family("binary", thresholds=thresholds, ignore_index=7).items():
        if name not in ("AveragePrecision", "PRC") and not ("Precision" in name and target[0] == 1):
            with pytest.warns(gpuauc.UndefinedMetricWarning):
                result = metric(t([0.25, 0.5]), t(target))
            assert (result[0] + result[1] if isinstance(result, tuple) else result).isnan().all()


@pytest.mark.parametrize("name", ["RecallAtFixedPrecision", "PrecisionAtFixedRecall"])
def test_precision_and_recall_need_no_negatives(backend, rng, name):
    preds, ones = t(rng.normal(size=(5000, 2))), torch.ones(5000, 2)
    weights = (preds[:, 0] > preds[:, 0].min()).double()
    function = getattr(functional, "binary_" + snake_case(name))
    for options, lowest in [
        ({}, preds[:, 0].min()),
        ({"sample_weight": weights}, preds[:, 0].sort().values[1]),
        ({"thresholds": [-9.0, -8.0, 0.0]}, -8),
    ]:
        assert function(preds[:, 0], ones[:, 0], 0.9, backend=backend, **options) == (1, lowest)
    with gpuauc.config_context(memory_limit=2**17):
        assert function(preds[:, 0], ones[:, 0], 0.9) == (1, preds[:, 0].min())
    ones[::2, 1] = 0
    values, cuts = getattr(gt, "Multilabel" + name)(2, 0.9, backend=backend)(preds, ones)
    assert (values[0], cuts[0]) == (1, preds[:, 0].min())
    assert values[1] < 1


@pytest.mark.parametrize("thresholds", [None, 9])
def test_an_absent_class_is_named_or_skipped(rng, thresholds):
    preds, target = probabilities(rng, "multiclass")
    batch, options = (preds, target % 2), {"thresholds": thresholds}
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="class 2 has no positives"):
        values, cuts = gt.MulticlassSensitivityAtSpecificity(3, 0.5, **options)(*batch)
    assert values.isnan().tolist() == cuts.isnan().tolist() == [False, False, True]
    skipping = gt.MulticlassROC(3, average="macro", skip_undefined=True, **options)
    two = gt.MulticlassROC(2, average="macro", **options)
    assert_same(skipping(*batch), two(preds[:, :2], batch[1]))


@pytest.mark.parametrize("task", ["binary", "multilabel"])
def test_plots_show_the_results(rng, task):
    batch = probabilities(rng, task)
    for name, metric in family(task, 3).items():
        result, axes = fed(metric, [batch]).compute(), Figure().subplots()
        if name in ("ROC", "PRC"):
            metric.plot(score=True, ax=axes)
            x, y = (field if task == "binary" else field[0] for field in result[:2])
            drawn = axes.lines[0].get_xydata().T
            np.testing.assert_array_equal(drawn, (x, y) if name == "ROC" else (y, x))
            assert "AUC=0." in axes.get_legend().get_texts()[0].get_text()
        else:
            metric.plot(ax=axes)
            first = (result[0] if name in LIMITED else result).ravel()[0]
            assert axes.lines[0].get_ydata()[0] == first


def arguments(function):
    """Those that may be given by position. Two have defaults of our own, and any may normalize."""
    return [
        (name, name in ("task", "empty_target_action") or parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        and name not in ("self", "cls", "normalization")
    ]


@pytest.mark.parametrize("name", CLASSES)
def test_arguments_are_those_of_torchmetrics_in_its_order(name):
    is_retrieval = name == "RetrievalAUROC"
    ours = getattr(gt, name)
    theirs = getattr(torchmetrics.retrieval if is_retrieval else torchmetrics.classification, name)
    assert issubclass(ours, torchmetrics.Metric)
    constructor = "__new__" if "__new__" in vars(theirs) else "__init__"
    assert arguments(getattr(ours, constructor)) == arguments(getattr(theirs, constructor))
    theirs = torchmetrics.functional.retrieval if is_retrieval else their_functions
    function = getattr(functional, snake_case(name))
    assert arguments(function) == arguments(getattr(theirs, snake_case(name)))
    for documented in (ours, function):
        own = getattr(ours, constructor) if documented is ours else function
        assert [
            a
            for a, _ in arguments(own)
            if f"{a} :" not in documented.__doc__ and f"{a}, " not in documented.__doc__
        ] == []


@pytest.mark.parametrize(
    ("make_metric", "error", "message"),
    [
        (lambda: gt.BinaryLogAUC((0, 0.1)), ValueError, "fpr_range must have 0 < low < high <= 1"),
        (lambda: gt.BinaryLogAUC(0.1), TypeError, "fpr_range must be"),
        (lambda: gt.BinaryRecallAtFixedPrecision(90), ValueError, r"min_precision must be in \[0"),
        (lambda: gt.MulticlassROC(3, average="weighted"), ValueError, "average must be 'macro'"),
        (lambda: gt.MulticlassEER(3, normalization="sigmoid"), ValueError, "must be 'softmax'"),
        (lambda: gt.EER("multilabel"), ValueError, "A multilabel task needs num_labels"),
    ],
)
def test_bad_options_are_refused(make_metric, error, message):
    with pytest.raises(error, match=message):
        make_metric()
