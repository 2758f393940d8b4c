"""The weights' scale changes no metric. Powers of two scale whole weights without rounding."""

import dask.array as da
import numpy as np
import pytest
import torch

import gpuauc
import gpuauc.dask
import gpuauc.torch

SCALES = [2.0**power for power in (-1074, -1050, -540, 540, 1000)]
RNG = np.random.default_rng(0)
Y, WEIGHTS, IDS = RNG.integers(2, size=60), RNG.integers(1, 4, 60) * 1.0, np.arange(60) % 3
S = ((Y + 2 * RNG.random(60)) / 3).round(1)
YS, SS = RNG.integers(2, size=(60, 3)), RNG.random((60, 3)).round(1)
YS[:, :2] = np.stack([Y, 1 - Y], axis=1)
RULES = [
    {"max_fpr": 0.31},
    {"min_tpr": 0.61},
    {"min_precision": 0.71},
    {"costs": (0.3, 0.4)},
    {"costs": (0.011, 1)},
    {"maximize": "youden"},
    {"maximize": "f1"},
]


def binary(weights):
    rows, weighted = (Y, S), {"sample_weight": weights}
    return [
        gpuauc.roc_auc_score(*rows, **weighted),
        gpuauc.roc_auc_score(*rows, max_fpr=0.3, **weighted),
        gpuauc.partial_auc(*rows, tpr=(0.2, 0.9), **weighted),
        gpuauc.average_precision_score(*rows, **weighted),
        *(gpuauc.operating_point(*rows, **rule, **weighted).tpr for rule in RULES),
    ]


def probabilities(weights):
    fitted = gpuauc.calibrate(Y, S, method="isotonic", sample_weight=weights)
    return [gpuauc.brier_score(Y, S, sample_weight=weights), *fitted(S)]


def curves(weights):
    table = gpuauc.tie_table(Y, S, sample_weight=weights)
    functions = gpuauc.roc_curve, gpuauc.precision_recall_curve, gpuauc.det_curve
    points = [np.concatenate(curve(Y, S, sample_weight=weights)) for curve in functions]
    rates = table.ks(), table.eer(), table.min_dcf(), table.operating_point(equal_error=True).tpr
    return [*rates, table.average_precision(), *np.concatenate(points)]


def averages(weights):
    found = [
        score(YS, SS, average=average, sample_weight=weights)
        for score in (gpuauc.roc_auc_score, gpuauc.average_precision_score)
        for average in ("macro", "weighted", "micro", "samples")
    ]
    return found + [
        gpuauc.grouped_auc(Y, S, IDS, weighting=weighting, sample_weight=weights).mean
        for weighting in ("size", "positives", "pairs")
    ]


def streams(weights):
    accumulators = gpuauc.Accumulator(), gpuauc.BinnedAccumulator(7, (0, 1))
    for accumulator in accumulators:
        accumulator.update(Y, S, weights)
    return [accumulators[0].compute(), *accumulators[1].bounds()]


def report(weights):
    model = gpuauc.evaluate(Y, {"a": S}, sample_weight=weights).to_dict()["models"]["a"]
    return [model[name] for name in ("auc", "average_precision", "tied_pairs")]


def intervals(weights):
    options = {"sample_weight": weights, "weight_type": "sampling"}
    found = gpuauc.auc_interval(Y, S, method="delong-logit", **options)
    point = gpuauc.operating_point(Y, S, threshold=0.5, sample_weight=weights)
    test = gpuauc.compare_auc(Y, S, SS[:, 0], **options)
    return [found.low, found.high, test.pvalue, point.f1, point.specificity, point.npv]


def in_key_ranges(weights):
    with gpuauc.config_context(memory_limit=2**16):
        rows, tiled = (np.tile(Y, 60), np.tile(S, 60)), np.tile(weights, 60)
        return [
            gpuauc.roc_auc_score(*rows, sample_weight=tiled),
            gpuauc.average_precision_score(*rows, sample_weight=tiled),
            gpuauc.operating_point(*rows, costs=(0.3, 0.4), sample_weight=tiled).tpr,
        ]


@pytest.mark.parametrize(
    "figures", [binary, probabilities, curves, averages, streams, report, intervals]
)
def test_on_every_backend(backend, figures):
    with gpuauc.config_context(backend=backend):
        expected = figures(WEIGHTS)
        for scale in SCALES:
            assert figures(WEIGHTS * scale) == pytest.approx(expected, rel=1e-12), scale


@pytest.mark.parametrize("scale", SCALES)
def test_under_a_memory_limit(scale):
    assert in_key_ranges(WEIGHTS * scale) == pytest.approx(in_key_ranges(WEIGHTS), rel=1e-12)


@pytest.mark.parametrize("weight", [np.float64(5e-324), np.float32(1e-45), np.float16(6e-8)])
def test_the_least_weight_of_each_dtype(target, weight):
    y, scores, weights = map(target.place, ([1, 0, 1, 0, 1], [5, 4, 3, 2, 1], np.full(5, weight)))
    options = {"sample_weight": weights, "backend": target.name}
    assert gpuauc.average_precision_score(y, scores, **options) == pytest.approx(34 / 45)
    assert gpuauc.roc_auc_score(y, scores, **options) == 0.5


@pytest.mark.filterwarnings("ignore:.*lie between the same two thresholds")
@pytest.mark.parametrize("thresholds", [None, 11])
@pytest.mark.parametrize(
    "name",
    [
        "AUROC",
        "AveragePrecision",
        "EER",
        "LogAUC",
        "RecallAtFixedPrecision",
        "SensitivityAtSpecificity",
    ],
)
def test_in_torch_metrics(name, thresholds):
    def figures(weights):
        floor = [0.61] * ("At" in name)
        found = []
        for task, args, rows in (("Binary", [], (S, Y)), ("Multilabel", [3], (SS, YS))):
            metric = getattr(gpuauc.torch, task + name)(*args, *floor, thresholds=thresholds)
            value = metric(*map(torch.tensor, (*rows, weights)))
            found += (value[0] if floor else value).reshape(-1).tolist()
        return found

    for scale in SCALES:
        assert figures(WEIGHTS * scale) == pytest.approx(figures(WEIGHTS), rel=1e-12), scale


def test_on_dask():
    y, scores, weights = (da.from_array(column, 25) for column in (Y, S, WEIGHTS * SCALES[0]))
    found = gpuauc.dask.average_precision_score(y, scores, sample_weight=weights)
    assert found == pytest.approx(gpuauc.average_precision_score(Y, S, sample_weight=WEIGHTS))
