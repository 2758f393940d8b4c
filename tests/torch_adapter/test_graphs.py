"""CUDA graph capture, imitated on the host. `hardware_metrics` has a real graph."""

import contextlib
import pickle

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torchmetrics import MetricCollection

import gpuauc.torch as gt
from gpuauc.torch import BinaryAUROC, _metric
from tests.interrupts import assert_whole_or_not_at_all
from tests.torch_adapter.data import TASKS, cut, family, fed, logits, make
from tests.torch_adapter.reference import assert_same

t = torch.tensor
BATCH = t([0.1, 0.9]), t([0, 1])


class Graph(TorchDispatchMode):
    """As on a GPU, a capture changes no memory, and a replay runs the same operations on the same
    memory, with no other Python."""

    def __init__(self):
        super().__init__()
        self._steps = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert function is not torch.ops.aten._local_scalar_dense.default, "a value was read"
        if function.is_view:
            return function(*args, **kwargs)
        if function._schema.is_mutable:
            self._steps.append((function, args, kwargs, []))
            return kwargs.get("out", args[0])
        result = tree_map_only(torch.Tensor, torch.zeros_like, function(*args, **kwargs))
        self._steps.append((function, args, kwargs, tree_leaves(result)))
        return result

    def replay(self):
        for function, args, kwargs, places in self._steps:
            for place, value in zip(places, tree_leaves(function(*args, **kwargs)), strict=False):
                place.copy_(value)


@pytest.fixture(autouse=True)
def _any_device_is_a_gpu(monkeypatch):
    monkeypatch.setattr(_metric, "can_capture", lambda device: True)


@contextlib.contextmanager
def capturing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_initialized", lambda: True)
        patch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        yield


def captured(metric, example):
    """A function that replays the update with a batch."""
    static = [column.clone() for column in example]
    with capturing(), Graph() as graph:
        metric.update(*static)

    def replay(*batch):
        for place, column in zip(static, batch, strict=True):
            place.copy_(column)
        graph.replay()

    return replay


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("thresholds", [50, [0.1, 0.5, 0.7]])
@pytest.mark.parametrize("task", TASKS)
def test_replays_add_up_among_updates_computes_and_resets(rng, task, thresholds, weighted):
    preds, target = logits(rng, task, 300)
    preds[:100], target[::9] = preds[:100].sigmoid(), -1
    batches = cut((preds, target, *[t(rng.random(300))] * weighted), *range(50, 300, 50))
    with torch.inference_mode():
        metric, eager = (
            make("AUROC", task, thresholds=thresholds, ignore_index=-1).to("cpu") for _ in "ab"
        )
    replay = captured(metric, batches[-1])
    with pytest.raises(ValueError, match="no rows"):
        metric.compute()
    for _ in range(2):
        for batch, call in zip(
            batches, [replay, replay, metric.update, replay, metric, replay], strict=True
        ):
            call(*batch)
            assert_same(metric.compute(), fed(eager, [batch]).compute())
        assert (metric.update_count, metric.seen) == (6, 300)
        replay(*batches[3])
        metric.reset(), eager.reset()


@pytest.mark.parametrize("task", TASKS)
def test_a_capture_reads_no_value(rng, task):
    batch = [column.to("meta") for column in (*logits(rng, task, 50), torch.ones(50))]
    metric = make("AUROC", task, thresholds=[0.5], ignore_index=-1)
    metric.update(*batch)
    with capturing():
        metric.update(*batch)
    assert metric.update_count == 1


def test_every_member_of_a_collection_gets_each_replay_once(rng):
    first, *batches = cut(logits(rng, "binary", 200), 50, 100, 150)
    collection, eager = (
        fed(MetricCollection(family("binary", thresholds=20)).to("cpu"), [first]) for _ in "ab"
    )
    replay = captured(collection, first)
    assert len(collection.compute_groups) == 1
    for _ in range(2):
        for batch, name in zip(batches, ["ROC", "AUROC", "EER"], strict=True):
            replay(*batch)
            expected = fed(eager, [batch]).compute()
            assert_same(collection[name].compute(), expected[name])
            replay(*batch)
            assert_same(collection.compute(), fed(eager, [batch]).compute())
        replay(*first)
        collection.reset(), eager.reset()


def test_what_is_stored_or_merged_has_the_replays_so_far():
    metric, loaded, merged = (BinaryAUROC(thresholds=5).to("cpu") for _ in range(3))
    replay = captured(metric, BATCH)
    metric.persistent(True), loaded.persistent(True)
    replay(*BATCH)
    copied = pickle.loads(pickle.dumps(metric))
    replay(*BATCH)
    loaded.load_state_dict(metric.state_dict())
    replay(*BATCH)
    merged.merge_state(metric)
    replay(*BATCH)
    metric.load_state_dict(loaded.state_dict())
    assert [each.table().pos.sum() for each in (copied, loaded, merged, metric)] == [1, 2, 3, 2]
    captured(copied, BATCH)(*BATCH)
    assert (copied.table().pos.sum(), metric.table().pos.sum()) == (2, 2)


def test_bad_input_in_a_replay_is_raised_until_reset():
    metric = BinaryAUROC(thresholds=5).to("cpu")
    replay = captured(metric, BATCH)
    for batch, message in [
        ((BATCH[0] * torch.nan, BATCH[1]), "2 NaN"),
        ((BATCH[0], t([7, 1])), "7"),
    ]:
        replay(*batch), replay(*BATCH)
        with pytest.raises(ValueError, match=message):
            metric.compute()
        metric.reset()
    replay(*BATCH)
    assert metric.compute() == 1


def test_ctrl_c_loses_no_replay_and_repeats_none():
    def make_replayed():
        metric = BinaryAUROC(thresholds=3, backend="numpy").to("cpu")
        metric._tally.record(metric._reader.read(*BATCH, None, None, metric.device), 2)
        metric._tally.serve(metric)
        return metric

    def observe(metric):
        return int(metric.seen), int(metric.metric_state["totals"].sum())

    assert_whole_or_not_at_all(make_replayed, lambda metric: metric._tally.collect(), observe)


def test_all_else_is_refused_and_changes_nothing():
    binned, exact = (fed(BinaryAUROC(thresholds=n).to("cpu"), [BATCH]) for n in (5, None))
    padded, unmoved = BinaryAUROC(thresholds=5, dataset_size=9).to("cpu"), BinaryAUROC(thresholds=5)
    retrieval, aupro, eye = gt.RetrievalAUROC(), gt.AUPRO(), torch.eye(2)[None]
    binned.compute()
    for call, reason in [
        (lambda: exact.update(*BATCH), "BinaryAUROC.update .* without thresholds"),
        (lambda: retrieval.update(*BATCH, BATCH[1]), "RetrievalAUROC.update"),
        (lambda: aupro.update(eye, eye), "AUPRO.update"),
        (lambda: padded.update(*BATCH), "dataset_size"),
        (lambda: unmoved.update(*BATCH), "on one GPU before the capture"),
        (lambda: binned.update(BATCH[0], BATCH[1].to("meta")), "on one GPU"),
        (lambda: binned(*BATCH), "Calling a metric"),
        (binned.compute, "compute"),
        (binned.table, "table"),
        (binned.reset, "reset"),
        (binned.state_dict, "state_dict"),
        (binned.clone, "Copying"),
        (binned.cpu, "Moving"),
        (lambda: binned.merge_state(unmoved), "merge_state"),
        (lambda: gt.functional.binary_auroc(*BATCH, thresholds=5), "A function"),
        (lambda: gt.pairwise_auc_loss(*BATCH), "pairwise_auc_loss"),
    ]:
        with capturing(), pytest.raises(RuntimeError, match=reason) as caught:
            call()
        assert "cannot be captured in a CUDA graph" in str(caught.value)
    assert [(m.update_count, m.table().pos.sum()) for m in (binned, exact)] == [(1, 1)] * 2
