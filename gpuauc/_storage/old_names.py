"""The private names that pickles of release 472c77f hold, and what each one loads as today.

`pickle` imports a module and takes a name from it. Most of these modules still have those names.
One that is gone gets a stand-in in `sys.modules`, and one that has lost a name takes `old_names` as
its ``__getattr__``. Later pickles hold only public names, so this table never grows.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# Each of these is the attribute of that name in the public module.
_PUBLIC = {
    "gpuauc": {
        "_api.calibration": "Calibrator brier_score calibrate",
        "_api.curves": "auc confusion_matrix_at_thresholds det_curve precision_recall_curve "
        "roc_curve",
        "_api.folds": "MeanROC mean_roc",
        "_api.grouped": "GroupedAUC grouped_auc",
        "_api.pairs": "PairCounts pair_counts",
        "_api.scores": "average_precision_score roc_auc_score",
        "_api.shift": "score_shift",
        "_api.table": "TieTable tie_table",
        "_api.thresholds": "operating_point partial_auc",
        "_api.uncertainty": "auc_interval compare_auc",
        "_config": "config_context set_config",
        "_dispatch": "available_backends",
        "_metrics.thresholds": "OperatingPoint",
        "_report.report": "Report evaluate",
        "_stats.band": "ROCBand",
        "_stats.inference": "Comparison Interval",
        "_stats.shift": "Shift",
        "_streaming.binned": "BinnedAccumulator",
        "_streaming.exact": "Accumulator",
        "_streaming.window": "WindowAccumulator",
        "_warnings": "UndefinedMetricWarning",
    },
    "gpuauc.dask": {"_scores": "average_precision_score roc_auc_score"},
    "gpuauc.torch": {
        "_classes": "AUROC AveragePrecision BinaryAUROC BinaryAveragePrecision MulticlassAUROC "
        "MulticlassAveragePrecision MultilabelAUROC MultilabelAveragePrecision",
        "_loss": "pairwise_auc_loss",
    },
}


class _Fields(tuple[Any, ...]):
    """A private named tuple's values, which the `__setstate__` of its owner reads by position."""

    def __new__(cls, *values: Any) -> _Fields:
        return super().__new__(cls, values)


_PRIVATE: dict[str, dict[str, Any]] = {
    "gpuauc._metrics.partial": {"Span": _Fields},
    "gpuauc._report.contents": {"Contents": _Fields},
    "gpuauc._report.curves": {"Curve": _Fields, "Drawing": _Fields, "Histogram": _Fields},
    "gpuauc._sample.rule": {"Rule": _Fields},
    "gpuauc._sharding.budget": {"TooLargeError": MemoryError},
    "gpuauc._streaming.goal": {"Goal": _Fields},
    "gpuauc.torch._batch": {"Task": _Fields},
}

_EXPORTED = {
    f"{package}.{module}": (package, names.split())
    for package, modules in _PUBLIC.items()
    for module, names in modules.items()
}
_GONE = (
    *("_config", "_warnings", "_sample.rule", "_sharding.budget", "_streaming.goal"),
    "torch._classes",
)


def old_names(module: str) -> Callable[[str], Any]:
    def look_up(name: str) -> Any:
        if name in _PRIVATE.get(module, ()):
            return _PRIVATE[module][name]
        package, names = _EXPORTED.get(module, ("", []))
        if name not in names:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(package), name)

    return look_up


def add_stand_ins() -> None:
    """An import finds a module in `sys.modules` by its whole name, and needs no package for it."""
    for name in (f"gpuauc.{module}" for module in _GONE):
        sys.modules[name] = stand_in = ModuleType(name)
        vars(stand_in)["__getattr__"] = old_names(name)
