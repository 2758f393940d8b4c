"""`forward` of a binary AUROC or average precision, in the way that it takes on a GPU."""

import itertools

import pytest
import torch
from torchmetrics import MetricCollection

from gpuauc.torch import BinaryAUROC, BinaryAveragePrecision, _metric
from tests.oracles import exact_auc
from tests.torch_adapter.data import EDGES, both_states, cut, fed, make, sample
from tests.torch_adapter.reference import assert_close, reference
from tests.torch_adapter.test_doubt import doubts

t = torch.tensor
FIGURES = [("AUROC", {}), ("AUROC", {"max_fpr": 0.3}), ("AveragePrecision", {})]


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(_metric, "_checks_at_once", lambda device: False)


@pytest.mark.parametrize("thresholds", [None, 200, [0.2, 0.5]])
def test_no_value_is_read(rng, thresholds):
    """Meta tensors have no values, so whatever would wait for a GPU raises."""
    batch = [column.to("meta") for column in (*sample(rng, "binary", 50), torch.ones(50))]
    options = {"thresholds": thresholds, "ignore_index": -1}
    members = {str(i): make(n, "binary", **own, **options) for i, (n, own) in enumerate(FIGURES)}
    collection = MetricCollection(members)
    for arguments in (batch[:2], batch[:2], batch):
        for value in collection(*arguments).values():
            assert (value.device.type, value.shape, value.dtype) == ("meta", (), torch.float64)


@both_states
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "options"), FIGURES)
def test_steps_and_the_epoch_match_scikit_learn(
    as_on_a_gpu, rng, name, options, weighted, thresholds
):
    preds, target = sample(rng, "binary", 400)
    target[::7] = -1
    columns = preds, target, *[t(rng.integers(0, 9, 400) / 7)] * weighted
    metric = make(name, "binary", thresholds=thresholds, ignore_index=-1, **options)
    for batch in cut(columns, 50, 200):
        value = metric(batch[0].masked_fill(batch[1] == -1, torch.nan), *batch[1:])
        assert_close(value, reference(name, *batch, ignore_index=-1, **options))
    assert_close(metric.compute(), reference(name, *columns, ignore_index=-1, **options))


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float64, torch.int64, torch.uint16, torch.bool]
)
def test_a_steps_auc_is_exact(as_on_a_gpu, rng, dtype):
    preds, target = sample(rng, "binary", 999)
    if dtype.is_floating_point:
        preds[:6] = t([torch.inf, torch.inf, -torch.inf, 0.0, -0.0, 0.0])
        preds = preds.to(dtype)
    else:
        preds = (preds * 9).long().clamp(min=0).to(dtype)
    offset = preds + 2**62 if dtype == torch.int64 else preds
    assert BinaryAUROC()(offset, target).item() == exact_auc(target, preds.double())


def test_listed_thresholds_meet_logits_as_on_the_host(rng, monkeypatch):
    preds, target = sample(rng, "binary", 300)
    batches = [(preds.sigmoid(), target), (preds, target), (preds.sigmoid(), target)]
    expected = list(itertools.starmap(BinaryAUROC(thresholds=[0.2, 0.6, 0.7]), batches))
    monkeypatch.setattr(_metric, "_checks_at_once", lambda device: False)
    assert list(itertools.starmap(BinaryAUROC(thresholds=[0.2, 0.6, 0.7]), batches)) == expected


@both_states
def test_one_class(as_on_a_gpu, thresholds):
    for label in (0, 1):
        batch = t([0.1, 0.2]), t([label] * 2)
        assert BinaryAUROC(None, thresholds)(*batch).isnan()
        assert BinaryAUROC(0.5, thresholds)(*batch).isnan()
        assert BinaryAveragePrecision(thresholds)(*batch) == label


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
@pytest.mark.parametrize(
    "options", [{}, {"pos_label": 2}, {"pos_label": 0.5}, {"nan_policy": "omit"}]
)
def test_a_step_is_nan_just_where_compute_refuses_the_input(as_on_a_gpu, options):
    preds, ones = t([0.1, 0.2, 0.3]), torch.ones(3)
    labels = itertools.combinations_with_replacement([0, 1, -1, 2, 0.5, 0.25, 1.5, torch.nan], 3)
    batches = [(preds, t(target)) for target in labels]
    batches += [(preds * t([1, 1, torch.nan]), t([0, 1, 1])), (preds, t([0, 1, 1]), -ones)]
    for batch in batches:
        metric = BinaryAveragePrecision(backend="numpy", **options)
        if metric(*batch).isnan():
            with pytest.raises(ValueError, match=r"target|preds|sample_weight"):
                metric.compute()
        else:
            assert metric.compute() >= 0


@pytest.mark.parametrize("later", ["compute", "reset"])
@pytest.mark.parametrize(("name", "options"), FIGURES)
def test_a_steps_doubt_is_told_of_later(as_on_a_gpu, name, options, later):
    target = torch.arange(4000) % 2
    metric = fed(make(name, "binary", thresholds=EDGES, **options), [(target * 2.0, target)])
    for _ in range(2):
        assert doubts(metric, t([2.0, 0.0]), t([1, 0])) == []
    assert doubts(getattr(metric, later)) == []
    assert (
        doubts(metric, t([1.0, 1.0]), t([1, 0])) == doubts(metric, t([2.0, 0.0]), t([1, 0])) == []
    )
    assert doubts(getattr(metric, later)) == [0.01]


@both_states
@pytest.mark.parametrize(("name", "options"), FIGURES)
def test_a_step_that_weighs_nothing_is_nan(as_on_a_gpu, rng, name, options, thresholds):
    batch, metric = (
        sample(rng, "binary", 50),
        make(name, "binary", thresholds=thresholds, **options),
    )
    assert metric(*batch, torch.zeros(50)).isnan()
    metric(*batch)
    assert_close(metric.compute(), reference(name, *batch, **options))
