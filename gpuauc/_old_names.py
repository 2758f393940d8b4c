"""The private names that pickles of release 472c77f hold, and what each one loads as today.

`pickle` imports a module and takes a name from it. For the modules listed here, `install` makes
both steps succeed whether or not the module still exists, or still has that name. Later pickles
hold only public names, so this table never grows.
"""

from __future__ import annotations

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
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
_MODULES = {*_EXPORTED, *_PRIVATE}
_PACKAGES = {module.rpartition(".")[0] for module in _MODULES} - _PUBLIC.keys()


def _look_up(module: str, name: str) -> Any:
    if name in _PRIVATE.get(module, ()):
        return _PRIVATE[module][name]
    package, names = _EXPORTED.get(module, ("", []))
    if name not in names:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(importlib.import_module(package), name)


class _Importer:
    """Imports a listed module as usual, or as an empty one, and then adds its old names."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _MODULES and name not in _PACKAGES:
            return None
        others = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None) or ModuleSpec(name, None, is_package=True)
        spec.loader_state, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        spec = module.__spec__
        module.__loader__ = spec.loader = spec.loader_state
        if spec.loader is not None:
            spec.loader.exec_module(module)
        vars(module).setdefault("__getattr__", functools.partial(_look_up, spec.name))


def install() -> None:
    """Call it before any listed module is imported."""
    sys.meta_path.insert(0, _Importer())
