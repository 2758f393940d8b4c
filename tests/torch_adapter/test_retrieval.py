import io
import itertools

import numpy as np
import pytest
import torch
import torchmetrics
from sklearn.metrics import roc_auc_score

import gpuauc
from gpuauc.torch import BinaryAUROC, RetrievalAUROC, functional
from tests.torch_adapter.data import cut, fed
from tests.torch_adapter.reference import assert_close

t = torch.tensor


@pytest.fixture
def queries(rng):
    """With no ties. Some lack positives, and some negatives."""
    indexes, target = t(rng.integers(0, 12, 150) * 3), t(rng.integers(0, 2, 150))
    target[indexes == 3], target[indexes == 9] = 0, 1
    return t(rng.permutation(150) + 40.5 * target.numpy()).float() / 200, target, indexes


@pytest.mark.parametrize("action", ["neg", "pos", "skip"])
@pytest.mark.parametrize("aggregation", ["mean", "median", "min", "max", lambda x, dim: x[2]])
def test_it_gives_what_torchmetrics_gives(queries, action, aggregation):
    preds, target, indexes = queries
    for ignore_index, top_k, max_fpr in itertools.product((None, -1), (None, 6), (None, 0.4)):
        if ignore_index:
            target[::9] = target[indexes == 15] = ignore_index
        arguments = action, ignore_index, top_k, max_fpr, aggregation
        ours = fed(RetrievalAUROC(*arguments), cut(queries, 40, 100)).compute()
        theirs = torchmetrics.retrieval.RetrievalAUROC(*arguments)(*queries)
        assert ours.dtype == torch.float64
        assert ours.item() == pytest.approx(theirs.item(), abs=1e-6)  # float32
    assert functional.retrieval_auroc(preds, target % 2, 50, 0.5).item() == pytest.approx(
        torchmetrics.functional.retrieval.retrieval_auroc(preds, target % 2, 50, 0.5).item(),
        abs=1e-6,
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("weighting", ["size", "uniform", "positives", "pairs"])
def test_weighting_gives_the_grouped_auc(backend, queries, rng, weighting, weighted):
    preds, target, indexes = queries
    preds, indexes = preds.round(decimals=1), indexes * 2**57 - 2**61
    weights = t(rng.random(150)) if weighted else torch.ones(150)
    aucs, shares = [], []
    for rows in (indexes == index for index in indexes.unique()):
        neg, pos = (weights[rows & (target == label)].sum().item() for label in (0, 1))
        if pos and neg:
            aucs.append(roc_auc_score(target[rows], preds[rows], sample_weight=weights[rows]))
            options = {"size": pos + neg, "uniform": 1, "positives": pos, "pairs": pos * neg}
            shares.append(options[weighting])
    columns = preds, target, indexes, *[weights] * weighted
    metric = fed(
        RetrievalAUROC(weighting=weighting, backend=backend), cut(columns, *range(2, 150, 2))
    )
    assert_close(metric.compute(), np.average(aucs, weights=shares))


@pytest.mark.parametrize("aggregation", ["mean", "min"])
def test_a_query_with_one_class_is_left_out(queries, aggregation):
    preds, target, indexes = queries
    own = [indexes == index for index in indexes.unique() if index not in (3, 9)]
    expected = getattr(np, aggregation)([roc_auc_score(target[k], preds[k]) for k in own])
    assert_close(RetrievalAUROC(aggregation=aggregation)(*queries), expected)
    batch = preds[indexes == 9], target[indexes == 9]
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert functional.retrieval_auroc(*batch).isnan()
    assert functional.retrieval_auroc(*batch, empty_target_action="neg") == 0


def test_top_k_keeps_ties_and_counts_rows_not_weights(backend):
    preds, target = t([5.0, 4.0, 3.0, 3.0, 1.0]), t([0, 1, 0, 1, 1])
    assert functional.retrieval_auroc(preds, target, 3, backend=backend) == 1.5 / 4
    weights = t([0, 9.0, 1, 3, 1])
    value = functional.retrieval_auroc(preds, target, 2, sample_weight=weights, backend=backend)
    assert value == (9 + 1.5) / 12


def test_an_index_may_stand_for_a_whole_sample():
    preds, target = t([[0.1, 0.2, 0.3], [0.9, 0.8, 0.7]]), t([[0, 0, 1], [0, 1, 0]])
    assert RetrievalAUROC()(preds, target, t([4, 2], dtype=torch.uint8)) == 0.75


def test_a_checkpoint_holds_the_indexes(queries):
    first, second = cut(queries, 70)
    metric, fresh = fed(RetrievalAUROC(), [first]), RetrievalAUROC()
    metric.persistent(True)
    torch.save(metric.state_dict(), file := io.BytesIO())
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert fed(fresh, [second]).compute() == RetrievalAUROC()(*queries)
    with pytest.raises(ValueError, match="has task='retrieval', but this metric has task='binary'"):
        BinaryAUROC().load_state_dict(metric.state_dict())


@pytest.mark.parametrize("options", [{}, {"weighting": "size"}, {"ignore_index": 0}])
def test_with_no_query_to_measure_it_is_undefined(options):
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no query has both"):
        assert RetrievalAUROC(**options)(t([0.1, 0.2]), t([0, 0]), t([1, 2])).isnan()


@pytest.mark.parametrize(
    ("options", "indexes", "error", "message"),
    [
        ({"empty_target_action": "error"}, t([8, 9]), ValueError, "index 8 has no positive"),
        ({}, None, TypeError, "indexes must be a tensor, got NoneType"),
        ({}, t([0.0, 1.0]), TypeError, "indexes must be integers, got float32"),
        ({}, t([0]), ValueError, r"indexes must have shape \(2,\), got \(1,\)"),
        ({"top_k": 0}, None, ValueError, "top_k must be at least 1"),
        ({"max_fpr": 2}, None, ValueError, "max_fpr must be in"),
        ({"aggregation": "sum"}, None, ValueError, "aggregation must be"),
        ({"empty_target_action": "drop"}, None, ValueError, "empty_target_action must be"),
        ({"weighting": "clicks"}, None, ValueError, "weighting must be"),
        ({"weighting": "size", "aggregation": "max"}, None, ValueError, "no other aggregation"),
    ],
)
def test_bad_input(options, indexes, error, message):
    with pytest.raises(error, match=message):
        RetrievalAUROC(**options)(t([0.1, 0.2]), t([0, 1]), indexes)
