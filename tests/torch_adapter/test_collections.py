"""The metrics in a `MetricCollection`, which holds one copy of the rows and ranks them once."""

import gc
import weakref

import pytest
import torch
import torchmetrics
from torch.utils._pytree import tree_leaves
from torchmetrics import MetricCollection

import gpuauc
import gpuauc.torch as gt
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc.torch import BinaryAUROC, BinaryAveragePrecision
from tests.oracles import exact_auc
from tests.torch_adapter.data import TASKS, both_states, cut, family, fed, sample
from tests.torch_adapter.reference import assert_close, assert_same, reference

t = torch.tensor
EVERY_ORDER = pytest.mark.parametrize("calls", ["uuuu", "ffff", "ufuf", "fuff", "uffu"])


@pytest.fixture
def columns(rng):
    return sample(rng, "binary", 400)


@pytest.fixture
def rankings(monkeypatch):
    """The rows of each call of a primitive that orders them."""
    sizes = []

    def counted(primitive):
        return lambda self, rows, *args: sizes.append(rows.size) or primitive(self, rows, *args)

    for name in ("tie_table", "rank_count", "segment_count"):
        monkeypatch.setattr(NumpyBackend, name, counted(getattr(NumpyBackend, name)))
    with gpuauc.config_context(backend="numpy"):
        yield sizes


def feed(collection, calls, columns):
    for call, batch in zip(calls, cut(columns, 50, 120, 300), strict=True):
        collection.update(*batch) if call == "u" else collection(*batch)


@both_states
@EVERY_ORDER
def test_every_member_sees_every_row_once(columns, thresholds, calls):
    members = {
        "a": BinaryAveragePrecision(thresholds),
        "b": BinaryAUROC(None, thresholds),
        "c": BinaryAUROC(0.5, thresholds),
        "d": torchmetrics.classification.BinaryAccuracy(),
    }
    collection = MetricCollection(members)
    for epoch in (columns, (-columns[0], columns[1])):
        feed(collection, calls, epoch)
        assert members["b"].compute().item() == exact_auc(*epoch[::-1])
        values = collection.compute()
        assert_close(values["a"], reference("AveragePrecision", *epoch))
        assert values["b"].item() == exact_auc(*epoch[::-1])
        assert_close(values["c"], reference("AUROC", *epoch, max_fpr=0.5))
        collection.reset()
    if "u" in calls:
        assert collection.compute_groups == {0: ["a", "b", "c"], 1: ["d"]}


@EVERY_ORDER
@pytest.mark.parametrize("task", TASKS)
def test_the_family_keeps_one_copy_and_ranks_it_once(rng, rankings, task, calls):
    columns = sample(rng, task, 400)
    collection = MetricCollection(family(task))
    feed(collection, calls, columns)
    rankings.clear()
    values = collection.compute()
    members = [collection[name] for name in values]  # This copies what states can be copied.
    if task == "binary":
        assert members[-1].table().auc() == values["AUROC"]
    assert rankings == [columns[0].numel()]
    pieces = {piece.data_ptr(): piece.numel() for member in members for piece in member.scores}
    assert sum(pieces.values()) == columns[0].numel()
    for name, alone in family(task).items():
        assert_same(values[name], alone(*columns))


def test_each_batch_of_forward_is_ranked_once(columns, rankings):
    collection = MetricCollection(family("binary"))
    feed(collection, "ffff", columns)
    assert rankings[-3:] == [70, 180, 100]
    assert len(rankings) <= 5  # The first member does not know of the others at first.


def test_metrics_that_are_called_in_turn_keep_their_own_rows():
    first, second = BinaryAUROC(), BinaryAUROC()
    preds, target = t([0.0, 1.0]), t([0, 1])
    assert first(preds, target) == 1
    preds.numpy()[:] = 1, 0  # torch does not see this.
    assert second(preds, target) == 0
    assert first(preds, target) == second(preds, target) == 0
    assert (first.compute(), second.compute()) == (0.5, 0)


def test_a_table_too_large_for_the_limit_is_not_shared(rng):
    columns = t(rng.random(40_000)), t(rng.integers(0, 2, 40_000))
    members = {name: m for name, m in family("binary").items() if name not in ("ROC", "PRC")}
    collection = fed(MetricCollection(members), [columns])
    with gpuauc.config_context(memory_limit=2**19):
        values = collection.compute()
        with pytest.raises(MemoryError, match="distinct values"):
            collection["AUROC"].table()
    for name, value in values.items():
        assert_same(value, family("binary")[name](*columns))


def test_a_reset_frees_the_rows_and_the_table_at_once(columns):
    collection = MetricCollection(family("binary"))
    feed(collection, "ufuf", columns)
    collection.compute()
    kept = [weakref.ref(piece) for piece in tree_leaves(collection["ROC"].metric_state["scores"])]
    kept.append(weakref.ref(collection["ROC"].scores.cache))
    gc.disable()
    try:
        collection.reset()
        assert [ref() for ref in kept] == [None] * 5
    finally:
        gc.enable()


@pytest.mark.parametrize("option", [{"ignore_index": -1}, {"normalization": "sigmoid"}])
def test_members_that_read_rows_differently_share_no_state(option):
    collection = MetricCollection({"a": BinaryAUROC(**option), "b": BinaryAUROC()})
    collection.update(t([99.0]), t([1]))
    collection.update(t([98.0]), t([-1]))
    assert collection["b"].compute() == 1.0


def test_members_that_round_differently_share_no_table():
    collection = MetricCollection({"a": BinaryAUROC(decimals=0), "b": BinaryAUROC()})
    collection.update(t([0.1, 0.2]), t([0, 1]))
    assert collection.compute() == {"a": 0.5, "b": 1.0}


def test_resetting_one_member_leaves_the_other(columns):
    first, second = BinaryAUROC(), BinaryAUROC()
    MetricCollection({"a": first, "b": second}).update(*columns)
    first.reset()
    assert second.compute() == exact_auc(*columns[::-1])


def test_arguments_reach_the_members_that_take_them(columns, rng):
    weights, indexes = t(rng.random(400)), torch.zeros(400, dtype=torch.int64)
    members = [BinaryAUROC(), gt.RetrievalAUROC(), torchmetrics.classification.BinaryAccuracy()]
    collection = MetricCollection(members)
    for _ in range(2):
        of_batch = collection(*columns, sample_weight=weights, indexes=indexes)
        collection.update(*columns, sample_weight=weights, indexes=indexes)
    for values in (of_batch, collection.compute()):
        for name in ("BinaryAUROC", "RetrievalAUROC"):
            assert_close(values[name], reference("AUROC", *columns, weights))
