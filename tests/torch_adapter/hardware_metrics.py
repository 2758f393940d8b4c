"""The torch adapter on a real GPU. The host's answers, checked elsewhere, are the reference."""

import os

import pytest
import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map
from torchmetrics import MetricCollection

from gpuauc.torch import BinaryAUROC, RetrievalAUROC, pairwise_auc_loss
from tests.torch_adapter.data import TASKS, both_states, cut, family, fed, logits, make, sample
from tests.torch_adapter.streams import busy_side_stream


def _on_gpu(batches):
    return [[column.cuda() for column in batch] for batch in batches]


def _assert_same(on_gpu, on_host):
    assert on_gpu.is_cuda
    torch.testing.assert_close(on_gpu.cpu(), on_host, rtol=0, atol=1e-12, equal_nan=True)


@both_states
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
def test_cuda_tensors(rng, name, task, dtype, weighted, thresholds):
    preds, target = sample(rng, task, 50_000)
    batches = cut((preds.to(dtype), target, *[torch.rand(50_000)] * weighted), 1000, 20_000)
    on_gpu = make(name, task, thresholds=thresholds).to("cuda")
    on_host = make(name, task, thresholds=thresholds, backend="numpy")
    for there, here in zip(_on_gpu(batches), batches, strict=True):
        with torch.autocast("cuda"):
            value = on_gpu(*there)
        _assert_same(value, on_host(*here))
    _assert_same(on_gpu.compute(), on_host.compute())
    torch.testing.assert_close(on_gpu.cpu().compute(), on_host.compute(), rtol=0, atol=1e-12)


@both_states
@pytest.mark.parametrize("task", TASKS)
def test_the_family_in_a_collection(rng, task, thresholds):
    batches = cut(sample(rng, task, 50_000), *range(500, 50_000, 500))
    on_gpu = MetricCollection(family(task, thresholds=thresholds)).to("cuda")
    on_host = MetricCollection(family(task, thresholds=thresholds, backend="numpy"))
    values = fed(on_gpu, _on_gpu(batches)).compute(), fed(on_host, batches).compute()
    tree_map(_assert_same, *values)


def test_retrieval(rng):
    batch = *sample(rng, "binary", 50_000), torch.arange(50_000) % 999
    options = {"top_k": 20, "weighting": "size"}
    _assert_same(RetrievalAUROC(**options)(*_on_gpu([batch])[0]), RetrievalAUROC(**options)(*batch))


@both_states
@pytest.mark.parametrize("task", TASKS)
def test_torch_sees_no_sync_in_update_and_compute_raises(rng, task, thresholds):
    preds, target = (column.cuda() for column in sample(rng, task, 1000))
    metric = make("AUROC", task, thresholds=thresholds, ignore_index=-1).to("cuda")
    bad = preds * torch.nan, target, torch.ones(1000, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        fed(
            metric,
            [(preds, target)] * 70 + [bad],
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    with pytest.raises(ValueError, match=r"preds has [\d,]+ NaN"):
        metric.compute()


@both_states
def test_update_is_queued_on_a_side_stream_and_does_not_wait(thresholds):
    target = (torch.arange(1000) % 2).cuda()

    def feed(metric):
        preds = torch.full((1000,), torch.nan, device="cuda")
        yield
        for _ in range(3):
            metric.update(preds.copy_(target), target)
            preds.fill_(torch.nan)

    assert busy_side_stream(lambda: BinaryAUROC(thresholds=thresholds).cuda(), feed) == 1.0


@pytest.mark.parametrize("task", TASKS)
def test_a_captured_update_adds_the_batch_of_each_replay(rng, task):
    batches = cut(logits(rng, task, 3000), 1000, 2000)
    static = [column.cuda() for column in batches[0]]
    metric, graph = make("AUROC", task, thresholds=200).cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        metric.update(*static)
    expected = fed(make("AUROC", task, thresholds=200), batches).compute()
    for _ in range(2):
        for batch in batches:
            for place, column in zip(static, batch, strict=True):
                place.copy_(column)
            graph.replay()
        _assert_same(metric.compute(), expected)
        metric.reset()


@both_states
@pytest.mark.parametrize("name", ["AUROC", "AveragePrecision"])
def test_torch_sees_no_sync_in_a_binary_forward(rng, name, thresholds):
    batch = sample(rng, "binary", 5000)
    metric, (there,) = make(name, "binary", thresholds=thresholds).cuda(), _on_gpu([batch])
    torch.cuda.set_sync_debug_mode("error")
    try:
        value = metric(*there)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    _assert_same(value, make(name, "binary", thresholds=thresholds)(*batch))


def test_the_softmax_of_logits(rng):
    batch = logits(rng, "multiclass", 50_000)
    batch = batch[0] + torch.rand(50_000, 4), batch[1]
    on_gpu, on_host = (make("AUROC", "multiclass")(*each) for each in (*_on_gpu([batch]), batch))
    _assert_same(on_gpu, on_host)


@pytest.fixture(scope="module")
def nccl(tmp_path_factory):
    """NCCL allows one rank a GPU. Even one shows that it takes what the exchange sends."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "NCCL_SOCKET_IFNAME", "lo")
        store = (tmp_path_factory.mktemp("nccl") / "store").as_uri()
        dist.init_process_group("nccl", store, world_size=1, rank=0)
        yield
        dist.destroy_process_group()


@both_states
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("task", TASKS)
def test_nccl(nccl, rng, task, dtype, thresholds):
    preds, target = sample(rng, task, 50_000)
    batches = [(preds.to(dtype), target, torch.rand(50_000))]
    alone = fed(make("AUROC", task, thresholds=thresholds, sync_on_compute=False), batches)
    together = fed(make("AUROC", task, thresholds=thresholds), _on_gpu(batches))
    _assert_same(together.compute(), alone.compute())


@pytest.mark.parametrize("surrogate", ["squared_hinge", "logistic"])
def test_the_loss(rng, surrogate):
    preds, target = sample(rng, "binary", 10_000)
    results = []
    for device in ("cuda", "cpu"):
        scores = preds.to(device, torch.float64).requires_grad_()
        loss = pairwise_auc_loss(scores, target, surrogate=surrogate)
        results.append((loss.detach(), *torch.autograd.grad(loss, scores)))
    for on_gpu, on_host in zip(*results, strict=True):
        _assert_same(on_gpu, on_host)
