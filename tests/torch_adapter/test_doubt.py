"""The warning that thresholds hide the answer."""

import itertools
import re
import warnings

import numpy as np
import pytest
import torch
from sklearn import metrics

import gpuauc.torch as gt
from tests.torch_adapter.data import TASKS, family, fed, logits, make

t = torch.tensor


def doubts(call, *args):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*args)
    found = (re.search(r"in doubt by (over )?([\d.]+)", str(each.message)) for each in caught)
    return [float(match[2]) for match in found if match]


@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize("task", TASKS)
def test_every_metric_warns_of_scores_that_crowd_at_either_end(rng, task, end):
    preds, target = logits(rng, task, 200)
    crowded = (preds + (12 if end else -12)).sigmoid(), target
    for name, metric in family(task, thresholds=200).items():
        assert doubts(metric, *crowded) == [0.01], name
        (doubt,) = doubts(metric.compute)
        assert doubt > 0.1, name


@pytest.mark.parametrize("task", TASKS)
def test_bins_that_order_every_pair_leave_no_doubt(rng, task):
    preds, target = logits(rng, task, 40)
    spread = t(rng.permutation(preds.numel()).reshape(preds.shape) + 0.5) / preds.numel()
    for name, metric in family(task, thresholds=preds.numel() + 1).items():
        assert doubts(metric, spread, target) == doubts(metric.compute) == [], name


def _recall_at_precision(y, s):
    precision, recall, _ = metrics.precision_recall_curve(y, s)
    return recall[precision >= 0.6].max()


@pytest.mark.parametrize(
    ("metric", "exact"),
    [
        (gt.BinaryAUROC(thresholds=[0.5]), metrics.roc_auc_score),
        (gt.BinaryAveragePrecision([0.5]), metrics.average_precision_score),
        (gt.BinaryRecallAtFixedPrecision(0.6, [0.5]), _recall_at_precision),
    ],
)
def test_the_doubt_is_the_range_over_every_order_within_the_bins(metric, exact):
    y, bins = np.array([1, 0, 1, 0, 0, 1, 0]), np.array([0.6, 0.6, 0.6, 0.1, 0.1, 0.1, 0.1])
    orders = itertools.product(itertools.product((0, 1, 2), repeat=3), (0, 1, 2))
    values = [exact(y, bins + np.array([*high, 1, 1, low, 1]) / 10) for high, low in orders]
    (doubt,) = doubts(fed(metric, [(t(bins), t(y))]).compute)
    # It is shown to three places, and average precision's is a close upper bound.
    assert -5e-4 < doubt - np.ptp(values) < 2e-3


def test_one_doubtful_label_is_told_of_unless_an_average_dilutes_it():
    target = t([[0] * 200, [1] * 200])
    preds = target.double()
    preds[:, 0] = 0.5
    assert doubts(make("AUROC", "multilabel", 200, thresholds=5), preds, target) == []
    assert doubts(make("AUROC", "multilabel", 200, thresholds=5, average=None), preds, target)
