"""One of everything that can be stored, and what a user can see of each.

``472c77f.zip`` holds these as that release stored them, with what it saw of them. It was written
from the root of that release's tree by ``python path/to/samples.py path/to/472c77f.zip``, and is
never written again.
"""

import dataclasses
import io
import json
import pickle
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import torch
import torchmetrics

import gpuauc
import gpuauc.dask
import gpuauc.torch as gt

ROW = np.arange(60)
LABELS = (ROW * 7 % 5 < 2).astype(np.int64)
SCORES = ((ROW * 37 % 23 + 9 * LABELS) / 32).astype(np.float32)
RIVAL = (ROW * 11 % 17 - 8 + 3 * LABELS).astype(np.float64)
WEIGHTS = 1 + ROW % 4 / 2
GROUPS = ROW % 3
MATRIX = np.stack([SCORES, SCORES[::-1], ROW * 5 % 16 / 16], 1).astype(np.float32)
TARGETS = {
    "Binary": LABELS,
    "Multiclass": ROW * ROW % 7 % 3,
    "Multilabel": np.stack([LABELS, ROW % 2, ROW % 7 < 3], 1),
}

METRICS = {
    f"{task}{name}{suffix}": (task + name, ([] if task == "Binary" else [3]), options)
    for task in TARGETS
    for name in ("AUROC", "AveragePrecision")
    for suffix, options in {"": {}, "-binned": {"thresholds": 33}}.items()
} | {
    "BinaryAUROC-max_fpr": ("BinaryAUROC", [], {"max_fpr": 0.3}),
    "BinaryAUROC-listed": ("BinaryAUROC", [], {"thresholds": [0.1, 0.25, 0.4, 0.5, 0.8]}),
    "BinaryAUROC-options": (
        "BinaryAUROC",
        [],
        {"pos_label": 0, "nan_policy": "omit", "decimals": 1, "backend": "numpy"},
    ),
    "BinaryAUROC-dataset_size": ("BinaryAUROC", [], {"dataset_size": 120, "ignore_index": -1}),
    "BinaryAUROC-weighted": ("BinaryAUROC", [], {}),
    "BinaryAUROC-binned-weighted": ("BinaryAUROC", [], {"thresholds": 33}),
    "MulticlassAUROC-each": ("MulticlassAUROC", [3], {"average": "none"}),
    "MulticlassAUROC-skip": ("MulticlassAUROC", [3], {"ignore_index": 2, "skip_undefined": True}),
    "MultilabelAUROC-micro": ("MultilabelAUROC", [3], {"average": "micro"}),
    "MultilabelAveragePrecision-mix": ("MultilabelAveragePrecision", [3], {"average": "weighted"}),
}


def new_metric(key):
    name, arguments, options = METRICS[key]
    metric = getattr(gt, name)(*arguments, **options)
    metric.persistent(True)
    return metric


def feed(metric, key, rows):
    task = next(task for task in TARGETS if key.startswith(task))
    batch = [(SCORES if task == "Binary" else MATRIX)[rows], TARGETS[task][rows]]
    metric.update(*map(torch.tensor, batch + [WEIGHTS[rows]] * key.endswith("-weighted")))
    return metric


def used_metric(key):
    return feed(feed(new_metric(key), key, ROW[:25]), key, ROW[25:])


def holding(preds, target):
    """A metric whose bad input is waiting for `compute`."""
    metric = gt.BinaryAUROC(validate_args=False)
    metric.update(torch.tensor([0.5, 0.75]), torch.tensor([0, 1]))
    metric.update(torch.tensor(preds), torch.tensor(target))
    return metric


def accumulators():
    made = {
        "Accumulator": gpuauc.Accumulator(),
        "Accumulator-options": gpuauc.Accumulator(pos_label=0, decimals=1, ignore_index=-1),
        "BinnedAccumulator": gpuauc.BinnedAccumulator(),
        "BinnedAccumulator-range": gpuauc.BinnedAccumulator(512, (0, 1)),
        "WindowAccumulator": gpuauc.WindowAccumulator(40, 512, (0, 1)),
    }
    for key, accumulator in made.items():
        accumulator.update(LABELS, SCORES, WEIGHTS if "-" in key else None)
    return made | {"Accumulator-empty": gpuauc.Accumulator()}


def refusal():
    with gpuauc.config_context(memory_limit=2**16):
        try:
            gpuauc.tie_table(np.arange(10**5) % 2, np.arange(10.0**5), backend="numpy")
        except MemoryError as error:
            return error
    raise AssertionError("The table was not refused.")


def objects():
    rows = LABELS, SCORES
    table = gpuauc.tie_table(*rows)
    collection = torchmetrics.MetricCollection([gt.BinaryAUROC(), gt.BinaryAveragePrecision()])
    return {
        "TieTable": table,
        "TieTable-weighted": gpuauc.tie_table(LABELS, RIVAL, sample_weight=WEIGHTS),
        "PairCounts": gpuauc.pair_counts(*rows),
        "OperatingPoint": gpuauc.operating_point(*rows, max_fpr=0.2),
        "GroupedAUC": gpuauc.grouped_auc(*rows, GROUPS),
        "Interval": gpuauc.auc_interval(*rows),
        "Comparison": gpuauc.compare_auc(*rows, RIVAL),
        "MeanROC": gpuauc.mean_roc(*rows, GROUPS),
        "ROCBand": table.roc_band(fpr=[0.1, 0.5], n_resamples=200, rng=0),
        "Shift": gpuauc.score_shift(SCORES[:30], SCORES[30:] * 0.9),
        "Calibrator-isotonic": gpuauc.calibrate(*rows, method="isotonic", decimals=1),
        "Calibrator-platt": gpuauc.calibrate(*rows, method="platt"),
        "Report": gpuauc.evaluate(LABELS, {"old": RIVAL, "new": SCORES}),
        "Report-groups": gpuauc.evaluate(*rows, groups=GROUPS),
        "Report-weighted": gpuauc.evaluate(*rows, sample_weight=WEIGHTS),
        "UndefinedMetricWarning": gpuauc.UndefinedMetricWarning("Only one class."),
        "MemoryError": refusal(),
        **accumulators(),
        **{key: used_metric(key) for key in METRICS},
        **{f"{key}-empty": new_metric(key) for key in METRICS},
        "BinaryAUROC-bad-label": holding([0.5], [7]),
        "BinaryAUROC-bad-score": holding([float("nan")], [1]),
        "BinaryCollection": feed(feed(collection, "Binary", ROW[:25]), "Binary", ROW[25:]),
    }


def public_names():
    """Functions and classes pickle by name, as within a fitted scikit-learn search."""
    return {
        f"{module.__name__}:{name}": getattr(module, name)
        for module in (gpuauc, gpuauc.dask, gt)
        for name in module.__all__
        if callable(getattr(module, name))
    }


def seen(key, thing):
    """What its public interface gives, before and after more rows if it takes any."""
    if isinstance(thing, BaseException):
        return list(thing.args)
    if dataclasses.is_dataclass(thing):
        return vars(thing)
    if isinstance(thing, gpuauc.TieTable):
        return [thing.scores, thing.pos, thing.neg, thing.auc(), repr(thing)]
    if isinstance(thing, gpuauc.Calibrator):
        return [thing.method, thing.parameters, thing(np.linspace(0, 1, 9))]
    if isinstance(thing, gpuauc.Report):
        return thing.to_dict()
    if "-bad-" in key:
        try:
            return thing.compute()
        except ValueError as error:
            return [word for word in ("7", "NaN") if word in str(error)]
    before = None if key.endswith("-empty") else thing.compute()
    if "Accumulator" in key:
        thing.update(LABELS[::2], SCORES[1::2])
    else:
        feed(thing, key.removesuffix("-empty"), ROW[:40])
    return [before, thing.compute()]


def as_json(value):
    return json.dumps(value, default=lambda array: array.tolist())


def write(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("names.pickle", pickle.dumps(public_names()))
        for key, thing in objects().items():
            archive.writestr(f"{key}.pickle", pickle.dumps(thing))
            if isinstance(thing, torch.nn.Module) and "-bad-" not in key:
                torch.save(thing.state_dict(), file := io.BytesIO())
                archive.writestr(f"{key}.pt", file.getvalue())
            if "Accumulator" in key:
                with tempfile.TemporaryDirectory() as folder:
                    thing.save(Path(folder, "saved"))
                    archive.write(Path(folder, "saved"), f"{key}.npz")
            archive.writestr(f"{key}.json", as_json(seen(key, thing)))


if __name__ == "__main__":
    write(sys.argv[1])
