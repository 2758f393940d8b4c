"""Scores that are logits: when they are taken so, and that nothing saturates."""

import decimal

import array_api_compat.torch
import numpy as np
import pytest
import torch
import torchmetrics
from scipy.stats import rankdata
from torchmetrics import MetricCollection

import gpuauc.torch as gt
from gpuauc._metrics.softmax import log_odds
from gpuauc.torch import BinaryAUROC, MulticlassAUROC, functional
from tests.torch_adapter.data import TASKS, cut, family, fed, logits, make
from tests.torch_adapter.reference import assert_close, assert_same, reference

t = torch.tensor
LISTED = [0.0, 0.1, 0.3, 0.55, 0.9, 0.99, 1.0]


def drifting(rng, task, n_rows=240):
    """With no ties. The first third could pass for probabilities, and rows have offsets."""
    preds, target = logits(rng, task, n_rows)
    preds = preds + t(rng.random(preds.shape)) / 100
    if task == "multiclass":
        preds += t(rng.normal(0, 3, (n_rows, 1)))
    preds[: n_rows // 3] = preds[: n_rows // 3].sigmoid()
    return preds, target


def with_averages(**options):
    members = family("multiclass", **options)
    for name in ("AveragePrecision", "ROC", "PrecisionRecallCurve", "EER"):
        for average in ("macro", "micro"):
            members[name + average] = make(name, "multiclass", average=average, **options)
    return members


@pytest.mark.parametrize(
    "options", [{}, {"thresholds": 50}, {"thresholds": LISTED}, {"decimals": 2}]
)
def test_every_multiclass_metric_takes_one_softmax_of_all_batches(rng, options):
    preds, target = drifting(rng, "multiclass")
    batches = cut((preds, target), 40, 80)
    alone = {name: fed(m, batches).compute() for name, m in with_averages(**options).items()}
    shared = fed(MetricCollection(with_averages(**options)), batches[::-1]).compute()
    expected = {name: m(preds.softmax(1), target) for name, m in with_averages(**options).items()}
    assert_same(alone, expected)
    assert_same(shared, expected)


def test_on_every_backend_logits_give_scikit_learns_value_of_the_softmax(backend, rng):
    preds, target = drifting(rng, "multiclass")
    for name in ("AUROC", "AveragePrecision"):
        value = make(name, "multiclass", backend=backend)(preds, target)
        assert_close(value, reference(name, preds.softmax(1), target))


def test_a_gpus_namespace_gives_the_hosts_log_odds(rng):
    preds = drifting(rng, "multiclass")[0]
    assert_same(log_odds(array_api_compat.torch, preds), t(log_odds(np, preds.numpy())))


@pytest.mark.parametrize("thresholds", [None, 100])
def test_a_named_normalization_is_not_guessed(rng, thresholds):
    preds, target = drifting(rng, "multiclass")
    in_range = preds[:80], target[:80]
    named = MulticlassAUROC(4, None, thresholds, normalization="softmax")
    assert_same(
        named(*in_range), MulticlassAUROC(4, None, thresholds)(preds[:80].softmax(1), target[:80])
    )
    as_given = functional.multiclass_auroc(
        preds, target, 4, thresholds=thresholds, normalization="none"
    )
    assert as_given.item() == pytest.approx(
        reference("AUROC", preds, target), abs=0.01 if thresholds else 1e-12
    )


def test_a_step_is_on_the_scale_of_the_batches_before_it_until_reset(rng):
    preds, target = drifting(rng, "multiclass")
    in_range, rest = cut((preds, target), 80)
    metric = fed(MulticlassAUROC(4), [rest])
    assert_close(metric(*in_range), reference("AUROC", in_range[0].softmax(1), in_range[1]))
    metric.reset()
    assert_close(metric(*in_range), reference("AUROC", *in_range))


def test_ignored_rows_and_rounding_make_no_logits(rng):
    preds, target = (column[:80] for column in drifting(rng, "multiclass"))
    preds[0], target[0], preds[1, :2] = 50, -1, t([-1e-8, 1 + 1e-7])
    value = MulticlassAUROC(4, ignore_index=-1)(preds, target)
    assert_close(value, reference("AUROC", preds, target, ignore_index=-1))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("normalization", [None, "softmax"])
def test_a_saturated_softmax_makes_no_ties(rng, dtype, normalization):
    preds, target = logits(rng, "multiclass", 80, 3)
    preds = (preds * 60).to(dtype)
    assert (preds.double().softmax(1) == 1).sum() > 10
    with decimal.localcontext(prec=400):
        powers = np.array([[decimal.Decimal(z).exp() for z in row] for row in preds.tolist()])
        shares = powers / powers.sum(axis=1, keepdims=True)
    # Digits that float64's log-odds cannot tell apart count as equal.
    odds = np.array([[float((p / (1 - p)).ln()) for p in row] for row in shares])
    for name in ("AUROC", "AveragePrecision"):
        value = make(name, "multiclass", 3, normalization=normalization)(preds, target)
        assert_close(value, reference(name, t(rankdata(odds, axis=0)), target))
    curve = gt.MulticlassPrecisionRecallCurve(3, average="macro", normalization=normalization)
    precision, recall, _ = curve(preds, target)
    assert_close(-(recall.diff() * precision[:-1]).sum(), value.item())
    assert functional.multiclass_roc(preds, target, 3)[2][0][:2].tolist() == [np.inf, 1]


@pytest.mark.parametrize("thresholds", [None, 11])
def test_infinite_logits(thresholds):
    preds = t([[np.inf, 0, 1], [-np.inf, 3, -np.inf], [-2, -np.inf, 4]])
    assert MulticlassAUROC(3, thresholds=thresholds)(preds, t([0, 1, 2])) == 1


def test_a_named_sigmoid_makes_no_ties_and_gives_probabilities():
    preds, target = t([0.0, 50.0, 60.0, -1.0]), t([1, 0, 1, 0])
    assert BinaryAUROC(normalization="sigmoid")(preds, target) == 0.75
    assert functional.binary_specificity_at_sensitivity(
        preds, target, 1, normalization="sigmoid"
    ) == (0.5, 0.5)
    table = fed(BinaryAUROC(normalization="sigmoid"), [(preds / 20, target)]).table()
    assert_same(table.scores, (preds / 20).double().sigmoid().sort(descending=True).values)


@pytest.mark.parametrize("task", TASKS)
def test_listed_thresholds_are_probabilities_as_in_torchmetrics(rng, task):
    preds, target = drifting(rng, task)
    for name in ("AUROC", "ROC"):
        ours = fed(make(name, task, thresholds=LISTED), cut((preds, target), 40, 80)).compute()
        theirs = make(name, task, module=torchmetrics.classification, thresholds=LISTED)
        torch.testing.assert_close(
            ours, theirs(preds, target), check_dtype=False, atol=1e-6, rtol=0
        )
    as_given = make("AUROC", task, thresholds=LISTED, normalization="none")(preds, target)
    assert_close(as_given, reference("AUROC", t(np.digitize(preds, np.float32(LISTED))), target))
