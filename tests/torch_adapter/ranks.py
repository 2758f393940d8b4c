"""``python -m tests.torch_adapter.ranks FOLDER``: runs every case on two and on three processes.

They talk over gloo on the loopback interface. Each writes what it got to ``FOLDER/SIZE-RANK``.
"""

import datetime
import functools
import itertools
import multiprocessing
import os
import pickle
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torchmetrics
from torch.utils._pytree import tree_map
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc.torch import (
    AUPRO,
    BinaryAUROC,
    BinaryAveragePrecision,
    BinaryRecallAtFixedPrecision,
    BinaryROC,
    MulticlassAUROC,
    RetrievalAUROC,
    _group,
    functional,
)
from tests import targets
from tests.torch_adapter.data import EDGES, cut, family, fed, logits, make, sample

t = torch.tensor
SIZES = (2, 3)
N_ROWS = 1201


class Case(NamedTuple):
    name: str = "AUROC"
    task: str = "binary"
    n_columns: int = 4
    split: str = "uneven"
    scores: str = "logits"
    weighted: bool = False
    options: tuple = ()
    backend: str = "numpy"

    def columns(self):
        rng = np.random.default_rng(0)
        preds, target = sample(rng, self.task, N_ROWS, self.n_columns)
        preds = {
            "logits": preds,
            "distinct": preds.double() + t(rng.random(preds.shape)) / 100,
            "crowded": 1 + preds.double() * 1e-12,
            "mostly_tied": torch.where(preds.abs() < 1.5, 0.5, preds),
            "constant": preds * 0,
            "bfloat16": preds.bfloat16(),
            "mixed": preds.half().float(),
        }[self.scores]
        if self.split == "one_class":
            preds, target = preds[target.argsort()], target.sort().values
        weights = t(rng.random(N_ROWS))
        weights[:100] = 1
        return preds, target, *[weights] * self.weighted

    def share(self, rank, size):
        """One rank's batches."""
        edges = {"uneven": [100, 500], "empty": [0, 700], "one_class": [500, 900]}[self.split]
        preds, target, *weights = cut(self.columns(), *edges[: size - 1])[rank]
        if rank == 0 and self.split == "uneven":
            preds, weights = preds.half() if self.scores == "mixed" else preds, []
        return cut((preds, target, *weights), 30, 70) if len(preds) else []

    def metric(self):
        options = dict(self.options)
        options["thresholds"] = EDGES if options.pop("binned", False) else None
        return make(self.name, self.task, self.n_columns, backend=self.backend, **options)


_EACH, _BINNED, _MAX_FPR = ("average", "none"), ("binned", True), ("max_fpr", 0.6)
CASES = [
    case._replace(name=name, weighted=weighted)
    for name in ("AUROC", "AveragePrecision")
    for weighted in (False, True)
    for case in (
        *(Case(split=split) for split in ("uneven", "empty", "one_class")),
        *(Case(scores=s) for s in ("crowded", "mostly_tied", "constant", "bfloat16", "mixed")),
        Case(options=(_BINNED,)),
        Case(split="empty", options=(_BINNED,)),
        Case(task="multiclass", split="one_class", options=(_EACH,)),
        Case(task="multiclass", split="empty", options=(("average", "weighted"),)),
        Case(task="multiclass", scores="bfloat16"),
        Case(task="multiclass", options=(_EACH, _BINNED)),
        Case(task="multilabel", options=(("average", "micro"),)),
        Case(task="multilabel", n_columns=2, split="empty", options=(_EACH,)),
    )
]
CASES += [
    Case(scores=scores, weighted=weighted, options=(_MAX_FPR,))
    for scores in ("logits", "mostly_tied")
    for weighted in (False, True)
]
CASES += [
    case._replace(backend=backend)
    for backend in targets.FOR_METRICS
    if backend != "numpy"
    for case in (
        Case(split="empty"),
        Case(weighted=True, options=(_MAX_FPR,)),
        Case(task="multilabel", n_columns=2, split="empty"),
    )
]

FAMILY_CASES = [
    Case(),
    Case(split="one_class", scores="mostly_tied", weighted=True),
    Case(split="empty", scores="bfloat16"),
    Case(options=(_BINNED,), weighted=True),
    Case(task="multiclass", split="empty"),
    Case(task="multilabel", n_columns=2, weighted=True),
    *(Case(backend=backend) for backend in targets.FOR_METRICS if backend != "numpy"),
]
RETRIEVAL_CASES = [
    Case(split="empty", scores="bfloat16", options=(("aggregation", "median"), ("top_k", 8))),
    *(
        Case(weighted=True, options=(("weighting", "size"),), backend=backend)
        for backend in targets.FOR_METRICS
    ),
]

FAULTS = {
    "nan": (t([torch.nan]), t([1])),
    "label": (t([0.5]), t([7])),
    "shape": (t([0.5, 0.6]), t([1])),
    "type": ([0.5], t([1])),
}

EXHAUSTED = [
    Case(scores="crowded"),
    Case(task="multiclass"),
    Case(task="multilabel", n_columns=2),
    Case("ROC", scores="distinct"),
    Case("PrecisionRecallCurve", "multilabel", 2),
    Case(options=(_BINNED,)),
]
_ALLOCATING = [
    *((NumpyBackend, name) for name in ("load", "asarray", "histogram", "select", "rank_count")),
    *((torch, name) for name in ("empty", "tensor", "as_tensor")),
    (np, "concatenate"),
    (pickle, "loads"),
]
_NCCL_DTYPES = {torch.uint8, torch.int8, torch.int32, torch.int64, torch.float32, torch.float64}


def dataset(task):
    return sample(np.random.default_rng(1), task, 103)


def _outcome(call):
    try:
        return _plain(call())
    except (TypeError, ValueError, RuntimeError, MemoryError) as error:
        return error


def _values(rank, size):
    for case in CASES:
        with pytest.MonkeyPatch.context() as patch:
            named = case._replace(backend=targets.set_up(case.backend, patch).name)
            yield case, _outcome(fed(named.metric(), case.share(rank, size)).compute)


def _faults(rank, size):
    good, is_last = (t([0.0, 1.0]), t([0, 1])), rank == size - 1
    for name, bad in FAULTS.items():
        for thresholds in (None, 9):
            metric = fed(BinaryAUROC(thresholds=thresholds), [good])
            step = metric(*bad if is_last else good).item()
            metric.update(*good)
            error = _outcome(metric.compute)
            metric.reset()
            yield (name, thresholds), (step, error, fed(metric, [good]).compute().item())
    odd_one_out = {
        "labels": fed(BinaryAUROC(), [(good[0], t([-is_last, 1]))]),
        "dtypes": fed(BinaryAUROC(), [(good[0].long() if is_last else good[0], good[1])]),
        "options": fed(BinaryAUROC(0.5 if is_last else None), [good]),
        "backend": fed(BinaryAUROC(backend="numpy"), [good]),
        "no_rows": BinaryAUROC(),
    }
    if is_last:
        odd_one_out["backend"]._backend = "one that fails to load"
    for name, metric in odd_one_out.items():
        yield name, _outcome(metric.compute)
    with warnings.catch_warnings(record=True, action="always") as caught:
        value = fed(BinaryAUROC(), [(good[0], t([1, 1]))]).compute().item()
    yield "one_class_in_all", (value, [warning.category for warning in caught])


def _out_of_memory(rank, size):
    """The last rank fails at its first allocation, then at its second, until none is left."""

    def failing(function, countdown):
        def call(*args, **kwargs):
            is_ours = sys._getframe(1).f_globals["__name__"].startswith("gpuauc")
            if is_ours and not next(countdown) and rank == size - 1:
                raise MemoryError("no room")
            return function(*args, **kwargs)

        return call

    for case in EXHAUSTED if size == min(SIZES) else EXHAUSTED[2:3]:
        metric, outcomes = fed(case.metric(), case.share(rank, size)), []
        while not outcomes or isinstance(outcomes[-1], MemoryError):
            countdown = itertools.count(len(outcomes), -1)
            with pytest.MonkeyPatch.context() as patch:
                for owner, name in _ALLOCATING:
                    patch.setattr(owner, name, failing(getattr(owner, name), countdown))
                outcomes.append(_outcome(metric.compute))
        yield ("out_of_memory", case), outcomes


def _traffic(rank, size):
    calls = []

    def record(name, function, received, *args, **kwargs):
        result = function(received, *args, **kwargs)
        is_tensor = isinstance(received, torch.Tensor)
        calls.append((name, received.nbytes if is_tensor else len(pickle.dumps(received))))
        return result

    with pytest.MonkeyPatch.context() as patch:
        for name in ("all_gather_object", "broadcast", "all_reduce", "all_to_all_single"):
            patch.setattr(dist, name, functools.partial(record, name, getattr(dist, name)))
        for task, n_columns in (("binary", 1), ("multiclass", 6)):
            metric = make("AUROC", task, n_columns, backend="numpy")
            metric(*sample(np.random.default_rng(rank), task, 20_000, n_columns))
            in_forward = calls.copy()
            metric.compute()
            yield ("traffic", task), (in_forward, calls.copy(), 5 * 20_000 * n_columns * size)
            calls.clear()
        members = {name: m for name, m in family("binary").items() if name not in ("ROC", "PRC")}
        rng = np.random.default_rng(rank)
        batch = t(rng.random(20_000, np.float32)), t(rng.integers(0, 2, 20_000))
        fed(torchmetrics.MetricCollection(members), [batch]).compute()
        yield "shared_traffic", (calls.copy(), 5 * 20_000 * size)


def _padding(rank, size):
    for task in ("binary", "multiclass"):
        for n_samples in (103, 102):
            rows = TensorDataset(*(column[:n_samples] for column in dataset(task)))
            sampler = DistributedSampler(rows)
            metric, values = make("AUROC", task, dataset_size=n_samples), []
            for epoch, batch_size in enumerate((17, 100)):
                sampler.set_epoch(epoch)
                fed(metric, DataLoader(rows, batch_size, sampler=sampler))
                values.append(metric.compute().item())
                metric.reset()
            yield ("padding", task, n_samples), values
    images = TensorDataset(*(column[:100].reshape(1, 10, 10) for column in dataset("binary")))
    metric = BinaryAUROC(dataset_size=1)
    for preds, target in DataLoader(images, sampler=DistributedSampler(images)):
        metric.update(preds if rank == 0 else -preds, target)
    yield "one_image", metric.compute().item()


def _machinery(rank, size):
    batches = Case().share(rank, size)
    collection = torchmetrics.MetricCollection({"a": BinaryAveragePrecision(), "b": BinaryAUROC()})
    with torch.inference_mode():
        yield "collection", fed(collection, batches).compute()["b"].item()

    metric = fed(BinaryAUROC(), batches[1:] if rank == 0 else batches)
    metric.compute()
    yield "again", fed(metric, batches[:1] if rank == 0 else []).compute().item()

    yield "unsynced", fed(BinaryAUROC(sync_on_compute=False), batches).compute().item()
    whole = [torch.cat(column) for column in zip(*batches, strict=True)]
    yield "on_step", BinaryAUROC(dist_sync_on_step=True)(*whole).item()

    members = [size - 2, size - 1]
    group = dist.new_group(members)
    if rank in members:
        metric = MulticlassAUROC(4, process_group=group, dataset_size=103)
        rows = TensorDataset(*dataset("multiclass"))
        sampler = DistributedSampler(rows, 2, members.index(rank))
        yield "subgroup", fed(metric, DataLoader(rows, 20, sampler=sampler)).compute().item()
        own = cut(Case().columns(), 500)[members.index(rank)]
        yield "subgroup_curve", _plain(fed(BinaryROC(process_group=group), [own]).compute())


def family_of(case):
    options = dict(case.options)
    options["thresholds"] = EDGES if options.pop("binned", False) else None
    members = family(case.task, case.n_columns, backend=case.backend, **options)
    if case.task == "multiclass":
        for name in ("EER", "ROC"):
            members[f"macro {name}"] = make(
                name, case.task, case.n_columns, average="macro", **options
            )
    return members


def queries(case):
    preds, target, *weights = case.columns()
    return preds, target, torch.arange(N_ROWS) * 7 % 90 * 6 - 30, *weights


def _plain(result):
    return tree_map(torch.Tensor.numpy, result)


def _family(rank, size):
    if size < max(SIZES):  # Three ranks take every path that two do.
        return
    for case in FAMILY_CASES:
        batches = case.share(rank, size)
        with pytest.MonkeyPatch.context() as patch:
            named = case._replace(backend=targets.set_up(case.backend, patch).name)
            collection = fed(torchmetrics.MetricCollection(family_of(named)), batches)
            yield ("family", case), _plain(collection.compute())
            if case.backend == "numpy":
                alone = {name: fed(m, batches).compute() for name, m in family_of(case).items()}
                yield ("alone", case), _plain(alone)
            if case.task == "binary":
                table = collection["EER"].table()
                yield ("table", case), _plain([table.scores, table.pos, table.neg])
    for case in RETRIEVAL_CASES:
        edges = [0, 700] if case.split == "empty" else [100, 500]
        own = cut(queries(case), *edges[: size - 1])[rank]
        with pytest.MonkeyPatch.context() as patch:
            backend = targets.set_up(case.backend, patch).name
            metric = fed(RetrievalAUROC(**dict(case.options), backend=backend), [own])
            yield ("retrieval", case), _plain(metric.compute())

    # One rank has a batch more than when the ranking was last shared.
    batches = Case().share(rank, size)
    collection = torchmetrics.MetricCollection(family("binary"))
    fed(collection, batches[1:] if rank == 0 else batches).compute()
    fed(collection, batches[:1] if rank == 0 else [])
    yield "shared_again", _plain(collection.compute())
    step = {name: m(*FAULTS["nan"]) for name, m in family("multilabel", 1).items()}
    yield "bad_step", _plain(step)
    yield "functional", functional.binary_auroc(t([0.0, 1.0]), t([rank > 0, rank == 0])).item()


def drifting():
    """Logits, of which the first 500 rows could pass for probabilities."""
    preds, target = logits(np.random.default_rng(2), "multiclass", 900)
    return torch.cat([preds[:500].sigmoid(), preds[500:]]).double(), target


def _logits(rank, size):
    own = cut(drifting(), *[500, 500][: size - 1])[rank]
    for thresholds in (None, 200):
        yield (
            ("logits", thresholds),
            _plain(fed(MulticlassAUROC(4, None, thresholds), [own]).compute()),
        )
    preds = t([0.3 + rank, 0.7 - rank])
    yield (
        "no_negatives",
        _plain(fed(BinaryRecallAtFixedPrecision(0.5), [(preds, t([1, 1]))]).compute()),
    )


def images():
    rng = np.random.default_rng(0)
    masks = rng.random((6, 9, 9)) < 0.2
    masks[3:] = False
    return masks, rng.integers(0, 30, masks.shape) + 9.0 * masks


def _regions(rank, size):
    """The second rank has no defect, and a third has no image."""
    metric, (masks, maps) = AUPRO(), (t(each[3 * rank : 3 * rank + 3]) for each in images())
    if len(masks):
        metric.update(maps, masks)
    table = metric.table()
    yield "regions", (float(metric.compute()), table.aupro(), table.auc())
    metric.update(t([[[0.0, 1.0]]]), t([[[0, 1 if rank else 0.5]]]))
    with pytest.raises(ValueError, match=r"On rank 0: target has the value 0\.5"):
        metric.compute()
    metric.reset()
    metric.update(t([[[0.0, 1.0]]]), t([[[0, 255 if rank else 1]]]))
    with pytest.raises(ValueError, match="target has 1 and 255 beside 0"):
        metric.compute()


def _as_strict_as_nccl(collective, *args, **kwargs):
    """Gloo also takes int16, and tensors with gaps."""
    for tensor in filter(torch.is_tensor, args):
        assert tensor.dtype in _NCCL_DTYPES
        assert tensor.is_contiguous()
    return collective(*args, **kwargs)


def _work(rank, size, folder):
    torch.set_num_threads(1)
    _group._SMALL_BYTES = 2000  # So that these few rows make large items too.
    warnings.filterwarnings("ignore", ".*lie between the same two thresholds")
    for name in ("all_reduce", "all_to_all_single", "broadcast"):
        setattr(dist, name, functools.partial(_as_strict_as_nccl, getattr(dist, name)))
    store = (folder / f"store-{size}").as_uri()
    dist.init_process_group("gloo", store, datetime.timedelta(seconds=240), size, rank)
    results = {}
    for part in (
        _values,
        _faults,
        _out_of_memory,
        _traffic,
        _padding,
        _machinery,
        _family,
        _logits,
        _regions,
    ):
        results.update(part(rank, size))
    dist.destroy_process_group()
    (folder / f"{size}-{rank}").write_bytes(pickle.dumps(results))


def main(folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    fork = multiprocessing.get_context("fork")  # So that torch is imported only once.
    for size in SIZES:
        processes = [fork.Process(target=_work, args=(rank, size, folder)) for rank in range(size)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        if any(process.exitcode for process in processes):
            sys.exit(f"One of {size} ranks failed.")


if __name__ == "__main__":
    from tests.torch_adapter import ranks  # Its cases pickle under that name.

    ranks.main(Path(sys.argv[1]))
