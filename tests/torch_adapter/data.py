"""Metrics and batches for each task."""

import itertools

import numpy as np
import pytest
import torch

import gpuauc.torch

N_COLUMNS = 4
TASKS = ["binary", "multiclass", "multilabel"]
EDGES = (torch.arange(-600, 600) + 0.5) / 100
"""Thresholds with one between any two scores of `sample`."""
both_states = pytest.mark.parametrize("thresholds", [None, EDGES], ids=["exact", "binned"])


def make(name, task, n_columns=N_COLUMNS, module=gpuauc.torch, **options):
    return getattr(module, name)(task, num_classes=n_columns, num_labels=n_columns, **options)


def sample(rng, task, n_rows, n_columns=N_COLUMNS):
    """Scores with many ties that are ranked as given, and their targets."""
    preds, target = logits(rng, task, n_rows, n_columns)
    return preds.sigmoid().round(decimals=2) if task == "multiclass" else preds, target


def logits(rng, task, n_rows, n_columns=N_COLUMNS):
    if task == "multiclass":
        target = rng.integers(0, n_columns, n_rows)
        is_pos = target[:, None] == np.arange(n_columns)
    else:
        target = is_pos = rng.integers(0, 2, n_rows if task == "binary" else (n_rows, n_columns))
    preds = np.round(rng.standard_normal(is_pos.shape) + is_pos, 2)
    return torch.tensor(preds, dtype=torch.float32), torch.tensor(target)


def cut(columns, *edges):
    """Batches of the columns, which are cut at these rows."""
    spans = itertools.pairwise([0, *edges, None])
    return [tuple(column[start:stop] for column in columns) for start, stop in spans]


def fed(metric, batches):
    for batch in batches:
        metric.update(*batch)
    return metric


LIMITED = {
    "SensitivityAtSpecificity": "min_specificity",
    "SpecificityAtSensitivity": "min_sensitivity",
    "RecallAtFixedPrecision": "min_precision",
    "PrecisionAtFixedRecall": "min_recall",
}


def family(task, n_columns=N_COLUMNS, **options):
    """One of each metric."""
    names = ("AUROC", "AveragePrecision", "EER", "LogAUC", "ROC")
    members = {name: make(name, task, n_columns, **options) for name in names}
    members["PRC"] = make("PrecisionRecallCurve", task, n_columns, **options)
    for name, limit in LIMITED.items():
        members[name] = make(name, task, n_columns, **{limit: 0.6}, **options)
    return members
