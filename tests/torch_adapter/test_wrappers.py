"""The metrics within each of torchmetrics' wrappers, and in a model that is moved or exported."""

import copy
import io
import pickle

import pytest
import torch
import torchmetrics
from torch.utils._pytree import tree_leaves
from torchmetrics import wrappers
from torchmetrics.utilities.enums import ClassificationTask

import gpuauc.torch as gt
from gpuauc.torch import BinaryAUROC, MulticlassAUROC
from tests.oracles import exact_auc
from tests.torch_adapter.data import EDGES, TASKS, both_states, cut, family, fed, make, sample
from tests.torch_adapter.reference import assert_close, assert_same, reference

t = torch.tensor


@pytest.fixture
def columns(rng):
    return sample(rng, "binary", 400)


def _auc(preds, target):
    return exact_auc(target, preds)


@both_states
@pytest.mark.parametrize("call", ["update", "forward"])
@pytest.mark.parametrize("task", TASKS)
def test_running(rng, task, call, thresholds):
    columns = sample(rng, task, 400)
    running = wrappers.Running(make("AUROC", task, thresholds=thresholds), window=2)
    for _ in range(2):
        for i, batch in enumerate(cut(columns, 100, 200, 300), 1):
            getattr(running, call)(*batch)
            window = [column[max(i - 2, 0) * 100 : i * 100] for column in columns]
            assert_close(running.compute(), reference("AUROC", *window))
        running.reset()


def test_running_of_each_metric(columns):
    batches = cut(columns, 100, 250)
    for name, metric in family("binary").items():
        expected = family("binary")[name](*(column[100:] for column in columns))
        running = fed(wrappers.Running(metric, window=2), batches)
        assert_same(pickle.loads(pickle.dumps(running)).compute(), expected)
        running.clone().reset()
        assert_same(running.compute(), expected)


def test_running_beside_a_metric_that_took_the_same_batch(columns):
    metric, running = BinaryAUROC(), wrappers.Running(BinaryAUROC(), window=2)
    metric(*columns), running(*columns)
    running.reset()
    assert metric.compute() == _auc(*columns)


@pytest.mark.parametrize("own", [torch.float32, torch.float64])
def test_bootstrapper_takes_quantiles_of_either_dtype(columns, own):
    results = []
    for module, dtype in ((gt, own), (torchmetrics.classification, torch.float32)):
        torch.manual_seed(0)
        quantile = t([0.05, 0.95], dtype=dtype)
        wrapper = wrappers.BootStrapper(module.BinaryAUROC(), 5, quantile=quantile, raw=True)
        results.append(fed(wrapper, cut((columns[0].sigmoid(), columns[1]), 200)).compute())
    torch.testing.assert_close(*results, check_dtype=False, atol=1e-6, rtol=0)


def test_results_are_float32_where_the_model_is_on_mps(columns):
    """No tensor can be put there without the device, so the metric is only told that it is."""
    members = family("binary") | {"binned": gt.BinaryROC(EDGES)}
    for name, metric in members.items():
        expected = metric.clone()(*columns)
        metric._device = torch.device("mps")
        for result in (metric(*columns), metric.compute()):
            assert {leaf.dtype for leaf in tree_leaves(result)} == {torch.float32}, name
            torch.testing.assert_close(result, expected, check_dtype=False, equal_nan=True)


def test_wrappers_of_several_values(rng):
    batch = sample(rng, "multiclass", 200)
    expected = reference("AUROC", *batch, average=None)
    classwise = wrappers.ClasswiseWrapper(MulticlassAUROC(4, None))
    assert_close(torch.stack(list(classwise(*batch).values())), expected)
    tracker = wrappers.MetricTracker(MulticlassAUROC(4), maximize=True)
    for preds in (-batch[0], batch[0]):
        tracker.increment()
        tracker.update(preds, batch[1])
    assert tracker.best_metric(return_step=True) == (pytest.approx(expected.mean()), 1)
    assert_close((2 * MulticlassAUROC(4) - 1)(*batch), 2 * expected.mean() - 1)

    batch = sample(rng, "multilabel", 200)
    outputs = fed(wrappers.MultioutputWrapper(BinaryAUROC(), 4), cut(batch, 50))
    assert_close(outputs.compute(), reference("AUROC", *batch, average=None))


def test_wrappers_of_one_value(columns):
    (preds, target), expected = columns, _auc(*columns)
    extremes = fed(wrappers.MinMaxMetric(BinaryAUROC()), [columns])
    extremes.compute()
    extremes.update(-preds, target)
    assert extremes.compute()["max"] == expected > extremes.compute()["min"]
    tasks = wrappers.MultitaskWrapper({"a": BinaryAUROC(), "b": BinaryAUROC()})
    values = tasks({"a": preds, "b": -preds}, {"a": target, "b": target})
    assert values == tasks.compute() == {"a": expected, "b": _auc(-preds, target)}
    negated = wrappers.LambdaInputTransformer(BinaryAUROC(), transform_pred=torch.neg)
    assert negated(-preds, target) == negated.compute() == expected
    binarized = wrappers.BinaryTargetTransformer(BinaryAUROC(), threshold=2)
    assert binarized(preds, 5 * target) == binarized.compute() == expected


@pytest.mark.parametrize("task", ["Binary", "BINARY", ClassificationTask.BINARY])
def test_a_task_may_be_spelled_as_torchmetrics_allows(task):
    assert type(gt.AUROC(task=task)) is BinaryAUROC
    assert type(gt.ROC(task="MultiLabel", num_labels=2)) is gt.MultilabelROC


class Model(torch.nn.Module):
    def __init__(self, metrics):
        super().__init__()
        self.linear, self.metrics = torch.nn.Linear(2, 1), metrics

    def forward(self, x):
        return self.linear(x)


def _saved(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=False)


MOVES = {
    "meta": lambda model: model.to("meta").to_empty(device="cpu"),
    "to_empty": lambda model: model.to_empty(device="cpu"),
    "dtypes": lambda model: model.double().bfloat16().type(torch.float32).cpu(),
    "memory_format": lambda model: model.to(memory_format=torch.channels_last),
    "share_memory": lambda model: model.share_memory(),
    "modes": lambda model: model.eval().requires_grad_(False).train(),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "save": _saved,
    "averaged": lambda model: torch.optim.swa_utils.AveragedModel(model).module,
}


@both_states
@pytest.mark.parametrize("move", MOVES)
def test_a_model_that_is_moved_or_copied_keeps_its_metrics_rows(columns, thresholds, move):
    first, second = cut(columns, 150)
    model = MOVES[move](Model(fed(BinaryAUROC(thresholds=thresholds), [first])))
    assert model.metrics.device.type == "cpu"
    assert fed(model.metrics, [second]).compute() == _auc(*columns)


@both_states
def test_a_dry_run_on_the_meta_device_leaves_no_rows(columns, thresholds):
    model = Model(BinaryAUROC(thresholds=thresholds)).to("meta")
    assert model.metrics.device.type == "meta"
    model.metrics.update(*(column.to("meta") for column in columns))
    model.to_empty(device="cpu").metrics.update(*columns)
    assert model.metrics.compute() == _auc(*columns)


def _scripted(model, x):
    torch.jit.save(torch.jit.script(model), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


EXPORTS = {
    "script": _scripted,
    "trace": torch.jit.trace,
    "export": lambda model, x: torch.export.export(model, (x,)).module(),
    "fx": lambda model, x: torch.fx.symbolic_trace(model),
    "compile": lambda model, x: torch.compile(model, backend="eager", fullgraph=True),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("export", EXPORTS)
def test_a_model_that_holds_metrics_is_exported(columns, export):
    used = fed(BinaryAUROC(), [columns])
    others = [gt.MulticlassROC(3, thresholds=5), gt.RetrievalAUROC()]
    together = fed(torchmetrics.MetricCollection(family("binary")), [columns])
    model, x = Model(torch.nn.ModuleList([used, *others, together])), torch.ones(3, 2)
    assert torch.equal(EXPORTS[export](model, x)(x), model(x))
    assert used.compute() == _auc(*columns)
