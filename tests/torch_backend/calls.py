"""Every public metric, to be run on tensors and compared with the ``numpy`` backend."""

import dataclasses
import pickle
import types

import numpy as np
import torch
from torch.utils._pytree import tree_map
from torchmetrics import MetricCollection

import gpuauc
import gpuauc.torch
from tests.torch_adapter.data import family

N_ROWS = 3000


def draw(dtype, device):
    generator = torch.Generator().manual_seed(0)

    def random(*shape):
        return torch.rand(N_ROWS, *shape, generator=generator, dtype=torch.float64)

    y = (random() < 0.4).long()
    scale = 1 if dtype.is_floating_point else 100
    columns = {
        "y": y,
        "s": (scale * (random() + y / 4) / 1.25).to(dtype),
        "other": (scale * random()).to(dtype),
        "p": random(),
        "w": random(),
        "ids": (random() * 7).to(torch.int64 if dtype.is_floating_point else dtype),
        "classes": (random() * 3).long(),
        "matrix": torch.softmax(random(3), 1),
        "wide": (scale * random(3)).to(dtype),
        "labels": (random(3) < 0.5).long(),
    }
    columns["holed"] = columns["wide"].clone()
    if dtype.is_floating_point:
        columns["holed"][::50, 1] = torch.nan
    return types.SimpleNamespace(**{name: x.to(device) for name, x in columns.items()})


def _fed(accumulator, d, **options):
    for part in (slice(0, 1000), slice(1000, None)):
        accumulator.update(d.y[part], d.s[part], **{k: v[part] for k, v in options.items()})
    return accumulator.compute(), pickle.loads(pickle.dumps(accumulator)).compute()


def _mixed(d):
    accumulator = gpuauc.Accumulator()
    for scores in (d.p.float(), d.s, d.p):
        accumulator.update(d.y, scores)
    return accumulator.compute()


def _of_table(d):
    table = gpuauc.tie_table(d.y, d.s).merged(gpuauc.tie_table(d.y, d.other))
    numbers = table.auc(), table.average_precision(), table.ks(), table.eer()
    return table.scores, table.pos, numbers, table.roc_band(fpr=[0.1], n_resamples=9, rng=0).tpr


def _verified(d):
    found = gpuauc.verification((d.matrix[:300] * 64).round(), d.ids[:300], similarity="dot")
    return found.auc(), found.operating_point(equal_error=True), found.det_curve()


def _retrieved(d):
    found = gpuauc.retrieval((d.matrix[:300] * 64).round(), d.ids[:300], similarity="dot")
    return found.mean_average_precision(), found.first_rank, found.cmc(5)


def _of_pixels(d):
    images = d.y.reshape(3, 25, 40), d.p.float().reshape(3, 25, 40)
    return gpuauc.aupro(*images), gpuauc.pro_curve(*images)


def _limited(d):
    with gpuauc.config_context(memory_limit=2**16):
        auc = gpuauc.roc_auc_score(d.y, d.s), gpuauc.roc_auc_score(d.y, d.s, sample_weight=d.w)
        return auc, gpuauc.average_precision_score(d.y, d.s)


def _in_a_loop(d):
    metrics = gpuauc.torch.BinaryAUROC(), gpuauc.torch.BinaryAveragePrecision()
    for metric in metrics:
        metric.to(d.p.device).update(d.p, d.y)
    return [float(metric.compute()) for metric in metrics]


def _the_family(d):
    together = MetricCollection(family("binary"), compute_groups=[list(family("binary"))])
    for part in (slice(0, 1000), slice(1000, None)):
        together.to(d.p.device).update(d.s[part], d.y[part])
    retrieval = gpuauc.torch.RetrievalAUROC(top_k=99, weighting="size")
    by_user = retrieval(d.s, d.y, (d.p * 7).long(), d.w)
    curves = gpuauc.torch.MultilabelPrecisionRecallCurve(3)(d.wide, d.labels)
    return tree_map(lambda x: x.cpu().numpy(), [together.compute(), by_user, curves])


CALLS = {
    "pairs": lambda d: [
        gpuauc.pair_counts(d.y, d.s, method=method) for method in ("rank", "pairwise", "trapezoid")
    ],
    "auc": lambda d: gpuauc.roc_auc_score(d.y, d.s, sample_weight=d.w, decimals=2),
    "precision": lambda d: gpuauc.average_precision_score(d.y, d.s),
    "multilabel": lambda d: [
        gpuauc.roc_auc_score(d.labels, d.wide, average=None),
        gpuauc.average_precision_score(d.labels, d.wide, sample_weight=d.w),
        gpuauc.roc_auc_score(d.labels, d.holed, nan_policy="omit"),
    ],
    "multiclass": lambda d: [
        gpuauc.roc_auc_score(d.classes, d.matrix, multi_class=way) for way in ("ovr", "ovo")
    ],
    "curves": lambda d: [
        curve(d.y, d.s, sample_weight=d.w, **options)
        for curve, options in [
            (gpuauc.roc_curve, {"drop_intermediate": False}),
            (gpuauc.precision_recall_curve, {}),
            (gpuauc.det_curve, {}),
            (gpuauc.confusion_matrix_at_thresholds, {}),
        ]
    ],
    "area": lambda d: gpuauc.auc(*gpuauc.roc_curve(d.y, d.s)[:2]),
    "partial": lambda d: gpuauc.partial_auc(d.y, d.s, fpr=(0.1, 0.3)),
    "point": lambda d: gpuauc.operating_point(d.y, d.s, max_fpr=0.1),
    "groups": lambda d: gpuauc.grouped_auc(d.y, d.s, d.ids, sample_weight=d.w),
    "intervals": lambda d: [
        gpuauc.auc_interval(d.y, d.s),
        gpuauc.auc_interval(d.y, d.s, clusters=d.ids),
        gpuauc.auc_interval(d.y, d.s, method="bootstrap", n_resamples=3, rng=0).estimate,
        gpuauc.compare_auc(d.y, d.s, d.other),
    ],
    "folds": lambda d: gpuauc.mean_roc(d.y, d.s, d.ids),
    "brier": lambda d: gpuauc.brier_score(d.y, d.p),
    "calibration": lambda d: [
        gpuauc.calibrate(d.y, d.s, method=method)(d.other) for method in ("isotonic", "platt")
    ],
    "shift": lambda d: gpuauc.score_shift(d.s, d.other),
    "table": _of_table,
    "exact stream": lambda d: _fed(gpuauc.Accumulator(), d, sample_weight=d.w),
    "mixed stream": _mixed,
    "binned stream": lambda d: _fed(gpuauc.BinnedAccumulator(50_000, (0, 100)), d),
    "window": lambda d: _fed(gpuauc.WindowAccumulator(1500), d),
    "report": lambda d: (
        gpuauc.evaluate(d.y, {"a": d.s, "b": d.other}).to_dict() | {"backend": "", "created": ""}
    ),
    "verification": _verified,
    "retrieval": _retrieved,
    "pixels": _of_pixels,
    "limited": _limited,
    "loop": _in_a_loop,
    "family": _the_family,
}


def assert_same(got, expected):
    """Integers and dtypes exactly, and floats up to the order of summation."""
    assert type(got) is type(expected)
    if dataclasses.is_dataclass(got):
        assert_same(vars(got), vars(expected))
    elif callable(got):  # The source of a point's clustered intervals.
        assert_same(got("tpr", 0.95), expected("tpr", 0.95))
    elif isinstance(got, dict):
        assert_same(list(got.items()), list(expected.items()))
    elif isinstance(got, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    elif isinstance(got, torch.Tensor):
        assert_same(got.cpu().numpy(), expected.numpy())
    elif np.asarray(got).dtype == np.float64:
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-13, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def expected_of(name, dtype):
    with gpuauc.config_context(backend="numpy"):
        return CALLS[name](draw(dtype, "cpu"))
