"""Run on release f931d06, this wrote ``version_2.pt.xz``: metrics that have had the first batch."""

import io
import lzma
import pickle
import sys
import warnings
from pathlib import Path

import torch

import gpuauc.torch as gt

ROW = torch.arange(90)
CLASSES = ROW * ROW % 7 % 3
LOGITS = 3 * torch.sin(torch.arange(270.0).view(90, 3) ** 2) + 2 * torch.eye(3)[CLASSES]
BINARY = LOGITS[:, 1], (CLASSES == 1).long()
LISTED = [0.1, 0.5, 0.8]
EYE = torch.eye(3).expand(90, 3, 3)

# A class, its arguments, and its rows.
CASES = {
    "logits": ("MulticlassAUROC", {"num_classes": 3}, (LOGITS, CLASSES)),
    "as_given": ("MulticlassAUROC", {"num_classes": 3, "normalization": "none"}, (LOGITS, CLASSES)),
    "softmax": ("MulticlassROC", {"num_classes": 3, "normalization": "softmax"}, (LOGITS, CLASSES)),
    "sigmoid": ("BinaryROC", {"normalization": "sigmoid"}, BINARY),
    "binned_softmax": (
        "MulticlassAUROC",
        {"num_classes": 3, "thresholds": 9, "normalization": "softmax"},
        (LOGITS, CLASSES),
    ),
    "binned_probabilities": (
        "MulticlassAveragePrecision",
        {"num_classes": 3, "thresholds": 9},
        (LOGITS.softmax(1), CLASSES),
    ),
    "binned_logits": ("MulticlassAUROC", {"num_classes": 3, "thresholds": 9}, (LOGITS, CLASSES)),
    "listed": ("BinaryEER", {"thresholds": LISTED}, (BINARY[0].sigmoid(), BINARY[1], ROW % 3)),
    "retrieval": ("RetrievalAUROC", {"empty_target_action": "neg"}, (*BINARY, ROW % 11)),
    "aupro": ("AUPRO", {}, (LOGITS[:, None] + EYE, EYE * 255)),
}


def made(key):
    name, options, _ = CASES[key]
    metric = getattr(gt, name)(**options)
    metric.persistent(True)
    return metric


def batches(key):
    return [[column[rows] for column in CASES[key][2]] for rows in (slice(45), slice(45, None))]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    stored = {}
    for key in CASES:
        metric = made(key)
        metric.update(*batches(key)[0])
        value = metric.compute()
        stored[key] = pickle.dumps(metric), metric.state_dict(), value
    torch.save(stored, file := io.BytesIO())
    Path(sys.argv[1]).write_bytes(lzma.compress(file.getvalue()))
