"""The metrics within torchmetrics' and torch's machinery."""

import copy
import io
import pickle
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
import torchmetrics
from torch.utils._python_dispatch import TorchDispatchMode

from gpuauc.torch import BinaryAUROC, _metric, pairwise_auc_loss
from tests.oracles import exact_auc
from tests.torch_adapter.data import EDGES, TASKS, both_states, cut, fed, make, sample
from tests.torch_adapter.reference import assert_close, reference

t = torch.tensor


@pytest.fixture
def columns(rng):
    return sample(rng, "binary", 400)


def _auc(preds, target):
    return exact_auc(target, preds)


@both_states
def test_forward_gives_the_batch_and_keeps_the_epoch(columns, thresholds):
    metric = BinaryAUROC(thresholds=thresholds)
    for i, batch in enumerate(cut(columns, 50, 120, 300), 1):
        assert metric(*batch).item() == _auc(*batch)
        assert metric.update_count == i
        seen = int(metric.seen)
        assert metric.compute().item() == _auc(*(column[:seen] for column in columns))
    assert seen == 400


def test_forward_touches_only_its_batch(rng):
    metric = fed(BinaryAUROC(), [sample(rng, "binary", 100_000)] * 3)
    batch, sizes = sample(rng, "binary", 100), []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            sizes.extend(arg.numel() for arg in args if isinstance(arg, torch.Tensor))
            return function(*args, **(kwargs or {}))

    with Watch():
        metric(*batch)
    assert max(sizes) == 100


@pytest.mark.parametrize(("n_rows", "n_batches"), [(4, 3000), (2**13, 1200)])
def test_a_long_epoch_keeps_few_pieces(n_rows, n_batches):
    preds, target = torch.arange(n_rows, dtype=torch.int16), torch.arange(n_rows) % 2
    metric = fed(BinaryAUROC(), [(preds, target)] * n_batches)
    assert len(metric.scores) < 200
    assert metric.compute() == 0.5 + 1 / n_rows


def test_forward_goes_through_a_subclass(columns):
    class Negated(BinaryAUROC):
        def update(self, output):
            super().update(-output["preds"], output["target"])

    metric = Negated()
    assert (
        metric({"preds": -columns[0], "target": columns[1]}) == metric.compute() == _auc(*columns)
    )


@both_states
def test_nothing_refers_to_the_inputs_or_their_graph(columns, thresholds):
    leaf, weights = columns[0].clone().requires_grad_(), torch.ones(400, dtype=torch.float64)
    preds, target = leaf * 1, columns[1].to(torch.uint8)
    metric = BinaryAUROC(thresholds=thresholds)
    value = metric(preds, target, weights.requires_grad_())
    metric.update(preds, target)
    states = torch.utils._pytree.tree_leaves(metric.metric_state)
    assert not any(tensor.requires_grad for tensor in [value, *states])
    for tensor in (preds, target, weights):
        tensor.detach().zero_()
    graph = weakref.ref(leaf)
    del leaf, preds
    assert graph() is None
    assert_close(metric.compute(), _auc(*columns))


@both_states
@pytest.mark.parametrize("task", TASKS)
def test_update_never_reads_a_value_from_the_device(rng, task, thresholds):
    """Meta tensors have no values, so whatever would wait for a GPU raises."""
    batch = [tensor.to("meta") for tensor in (*sample(rng, task, 50), torch.ones(50))]
    metric = make("AUROC", task, thresholds=thresholds, ignore_index=-1, dataset_size=10_000)
    fed(metric, [batch[:2]] * 70 + [batch, (batch[0].half(), batch[1].float())])
    assert metric.device.type == metric.faults.device.type == metric.totals.device.type == "meta"
    assert metric.seen == 72 * 50


class Operations(TorchDispatchMode):
    """Counts those on the device, except for views, which launch nothing."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.count += getattr(result, "is_meta", False) and not function.is_view
        return result


@both_states
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("is_elaborate", [False, True])
def test_an_update_is_a_few_operations_on_a_device(rng, task, thresholds, is_elaborate):
    batch = [tensor.to("meta") for tensor in (*sample(rng, task, 50), torch.ones(50))]
    squash = "softmax" if task == "multiclass" else "sigmoid"
    options = {"ignore_index": -1, "dataset_size": 10**6, "normalization": squash}
    metric = make("AUROC", task, thresholds=thresholds, **options if is_elaborate else {})
    batch = batch[: 2 + is_elaborate]
    metric.update(*batch)
    counts = []
    for _ in range(128):
        with Operations() as operations:
            metric.update(*batch)
        counts.append(operations.count)
    assert sorted(counts)[-3] == len(batch)  # A copy of each, apart from the checks in bulk.
    assert sum(counts) / len(counts) <= len(batch) + 1.5
    assert len(metric.targets) == 1


@both_states
@pytest.mark.parametrize("task", TASKS)
def test_rows_that_are_checked_later_give_the_same(rng, monkeypatch, task, thresholds):
    """The way that a GPU's batches take, with the host's tensors."""
    monkeypatch.setattr(_metric, "_checks_at_once", lambda device: False)
    preds, target = sample(rng, task, 600)
    target[::7], weights = -1, t(rng.random(600))
    weights[:300] = 1
    metric = make("AUROC", task, thresholds=thresholds, ignore_index=-1)
    for i, (scores, labels, some) in enumerate(cut((preds, target, weights), *range(4, 600, 4))):
        scores, labels = scores.clone(), labels.to([torch.int8, torch.float32][i // 9 % 2])
        metric.update(scores.double() if i % 50 < 5 else scores, labels, some if i >= 75 else None)
        scores.zero_(), labels.zero_()
    assert len(metric.targets) == 150 % 64
    assert_close(metric.compute(), reference("AUROC", preds, target, weights, ignore_index=-1))
    metric.update(preds * torch.nan, target)
    with pytest.raises(ValueError, match=r"preds has [\d,]+ NaN"):
        metric.compute()


def test_a_metric_with_thresholds_keeps_few_rows(rng):
    small, large = sample(rng, "binary", 10), sample(rng, "binary", 100_000)
    metric = BinaryAUROC(thresholds=EDGES)
    for batch in [small] * 200 + [large] * 7:
        metric.update(*batch)
        assert len(metric.scores) < 64
        assert sum(map(len, metric.scores)) <= 2**18
    metric.persistent(True)
    assert metric.state_dict()["scores"] == []
    assert metric.totals.sum() == 702_000


@both_states
def test_a_models_dtype_does_not_reach_the_state(thresholds):
    model = torch.nn.ModuleDict({"auroc": BinaryAUROC(thresholds=thresholds)})
    model.auroc.update(t([5.01, 5.02, 5.03]), t([0, 1, 0]), t([1001.0, 1.0, 1.0]))
    model.to(torch.bfloat16).half().to("cpu")
    model.auroc.set_dtype(torch.float16)
    assert_close(model.auroc.compute(), 1001 / 1002)


@both_states
def test_autocast_and_inference_mode(columns, thresholds):
    metric = BinaryAUROC(thresholds=thresholds)
    first, second, third = cut(columns, 100, 200)
    with torch.inference_mode():
        metric.reset()
        metric.update(*first)
    with torch.autocast("cpu", torch.bfloat16):
        metric(*second)
        metric.update(*third)
        assert metric.compute().item() == _auc(*columns)


def test_many_small_batches_under_autocast_to_another_dtype(columns):
    preds, target = columns[0].half(), columns[1]
    with torch.autocast("cpu", torch.bfloat16):
        metric = fed(BinaryAUROC(), zip(preds.split(10), target.split(10), strict=True))
        assert len(metric.scores) < 40
        assert metric.compute().item() == _auc(preds, target)


def test_within_a_compiled_step(columns):
    metric = BinaryAUROC()

    @torch.compile(backend="eager")
    def step(preds, target):
        metric.update(2 * preds, target)
        return metric(2 * preds, target), metric.compute(), pairwise_auc_loss(2 * preds, target)

    for batch in cut(columns, 100, 200, 300):
        of_batch, so_far, loss = step(*batch)
        assert (of_batch, loss) == (_auc(*batch), pairwise_auc_loss(2 * batch[0], batch[1]))
    assert so_far == _auc(*columns)


def test_a_model_built_on_the_meta_device(columns):
    with torch.device("meta"):
        metric = BinaryAUROC(thresholds=EDGES)
    assert metric.to_empty(device="cpu")(*columns) == _auc(*columns)


def _through_a_checkpoint(metric):
    file, fresh = io.BytesIO(), BinaryAUROC(thresholds=metric.thresholds)
    metric.persistent(True)
    torch.save(torch.nn.Sequential(metric).state_dict(), file)
    fresh.update(t([1.0, 0.0]), t([0, 1]))
    assert fresh.compute() == 0
    torch.nn.Sequential(fresh).load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    return fresh


@both_states
@pytest.mark.parametrize(
    "restore", [_through_a_checkpoint, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_restored_metric_goes_on(columns, thresholds, restore):
    first, second = cut(columns, 150)
    metric = fed(BinaryAUROC(thresholds=thresholds), [first])
    restored = restore(metric)
    assert restored.compute() == _auc(*first)
    assert fed(restored, [second]).compute() == _auc(*columns)
    assert metric.compute() == _auc(*first)


def test_checkpoints_hold_nothing_by_default_as_with_torchmetrics(columns):
    assert fed(BinaryAUROC(), [columns]).state_dict() == {}


@pytest.mark.parametrize("thresholds", [None, 11])
def test_a_version_1_checkpoint_still_loads(thresholds):
    """Each was given scores .15 .45 .35 .85 with targets 0 0 1 1, then .95 and 0 with weight 2."""
    state = torch.load(Path(__file__).with_name("version_1.pt"))[str(thresholds)]
    metric = BinaryAUROC(thresholds=thresholds)
    metric.load_state_dict(state)
    assert_close(metric.compute(), 3 / 8)
    with pytest.raises(
        ValueError, match="has ignore_index=None, but this metric has ignore_index=2"
    ):
        BinaryAUROC(thresholds=thresholds, ignore_index=2).load_state_dict(state)
    state["layout"] = t(list(b'{"version": 4}'), dtype=torch.uint8)
    with pytest.raises(ValueError, match="from a newer gpuauc"):
        metric.load_state_dict(state)


@both_states
def test_merge_state(columns, thresholds):
    first, second, third = (
        fed(BinaryAUROC(thresholds=thresholds), [batch]) for batch in cut(columns, 100, 250)
    )
    first.compute()
    first.merge_state(second)
    first.merge_state(third.metric_state)
    assert first.compute() == _auc(*columns)
    with pytest.raises(ValueError, match=r"incoming_state has thresholds=5, but this metric has"):
        first.merge_state(BinaryAUROC(thresholds=5))
    with pytest.raises(ValueError, match="must be a gpuauc metric"):
        first.merge_state(torchmetrics.classification.BinaryAUROC())


def test_plot(columns):
    from matplotlib.figure import Figure

    axes = Figure().subplots()
    fed(BinaryAUROC(), [columns]).plot(ax=axes)
    assert axes.lines[0].get_ydata()[0] == _auc(*columns)


def test_a_missing_extra_gives_its_install_command():
    code = "import sys; sys.modules['torchmetrics'] = None; import gpuauc.torch"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith('pip install ".[torch]" in the checkout\n')
