"""Each argument of the metrics is described once, and added to the docstrings that need it."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterable
from typing import TypeVar

from gpuauc._storage.pickling import public
from gpuauc._validation.docstrings import shared_parameters

Class = TypeVar("Class", bound=type)

# An argument's type, and its meaning.
_ARGUMENTS = {
    "preds": (
        "Tensor",
        "Real scores, of shape ``(N, ...)``, or ``(N, C, ...)`` for C classes or labels.",
    ),
    "target": (
        "Tensor",
        "Labels of the same shape; for multiclass, classes of shape ``(N, ...)``.",
    ),
    "sample_weight": (
        "Tensor, optional",
        "Finite weights of at least 0, by sample or by position; for multilabel, also by label.",
    ),
    "task": ('{"binary", "multiclass", "multilabel"}', "Which metric to make; in any letter case."),
    "num_classes": ("int", "For a multiclass task."),
    "num_labels": ("int", "For a multilabel task."),
    "average": (
        "str or None",
        'How classes or labels are combined: "macro" equally, "micro" by pooling them, and None '
        'not at all. An area may also be "weighted" by their positives.',
    ),
    "max_fpr": ("float, optional", "The standardised area up to this false positive rate."),
    "fpr_range": ("(float, float)", "The false positive rates between which the area is taken."),
    "min_specificity": ("float", "The least specificity that a threshold may have."),
    "min_sensitivity": ("float", "The least sensitivity that a threshold may have."),
    "min_precision": ("float", "The least precision that a threshold may have."),
    "min_recall": ("float", "The least recall that a threshold may have."),
    "thresholds": (
        "int, list of float or Tensor, optional",
        "Keep only totals between thresholds, in constant memory. Scores between the same two "
        "count as tied. A count is spread evenly over [0, 1], and beyond it as their logits. "
        "A list within [0, 1] is of probabilities. Warns if the result is in doubt by over 0.01.",
    ),
    "ignore_index": ("int, optional", "Targets with this value are left out."),
    "validate_args": (
        "bool",
        "If false, bad values on the host are raised by `compute`, as on a GPU, not by `update`.",
    ),
    "normalization": (
        '{"softmax", "sigmoid", "none"}, optional',
        'Whether scores are logits: "softmax" for multiclass, and otherwise "sigmoid". By default '
        "multiclass scores are logits if any, in any batch, is outside [0, 1], and so are scores "
        'that meet a list of thresholds within [0, 1]. "none" takes scores as given.',
    ),
    "empty_target_action": (
        '{"neg", "pos", "skip", "error"}, optional',
        "As in torchmetrics, a query with no positives then counts as 0 or as 1, is left out, or "
        "raises, and any other that lacks a class counts as 0.",
    ),
    "top_k": ("int, optional", "Keep each query's k highest scores, and any that tie with those."),
    "aggregation": (
        '{"mean", "median", "min", "max"} or callable',
        "Combines the queries' values. A callable is given them by rising index, and ``dim=None``.",
    ),
    "weighting": (
        '{"size", "uniform", "positives", "pairs"}, optional',
        "Gives the mean of `gpuauc.grouped_auc`: queries that lack a class are left out, and the "
        "others weigh ``n_pos + n_neg``, 1, ``n_pos`` or ``n_pos * n_neg``.",
    ),
    "skip_undefined": (
        "bool, optional",
        "Whether classes with no positives or no negatives are left out of an average. By default "
        "only average precision and its curve leave out any: those with no positives.",
    ),
    "dataset_size": (
        "int, optional",
        "The length of the dataset, to drop the samples that `DistributedSampler` repeats.",
    ),
    "pos_label": ("number, optional", "The positive label, if it is not 1. Not for multiclass."),
}
SHARED = ("normalization", "skip_undefined", "pos_label")


def with_parameters(docstring: str | None, names: Iterable[str], last: str = "") -> str:
    """The docstring with a section on these arguments, for `shared_parameters` to complete."""
    lines = ["Parameters", "----------"]
    for name in dict.fromkeys(names):
        if name in _ARGUMENTS:
            kind, meaning = _ARGUMENTS[name]
            lines += [f"{name} : {kind}", textwrap.indent(textwrap.fill(meaning, 92), "    ")]
    lines.append("{nan_policy, decimals, backend}")
    text, title, examples = inspect.cleandoc(docstring or "").partition("\n\nExamples")
    return "\n".join([text, "", *lines, last]) + title + examples


def public_metric(cls: Class) -> Class:
    """`public`, for a metric, whose docstring then lists the arguments of its constructor."""
    constructor = cls.__new__ if "__new__" in vars(cls) else cls.__init__  # type: ignore[misc]
    names = [*inspect.signature(constructor).parameters, *SHARED, "dataset_size"]
    last = "**kwargs\n    The options of `torchmetrics.Metric`, except ``dist_sync_fn``."
    cls.__doc__ = with_parameters(cls.__doc__, names, last)
    return public(shared_parameters(cls))
