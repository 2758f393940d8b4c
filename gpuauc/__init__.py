"""Exact ROC-AUC and its relatives on huge score arrays, on GPUs and CPUs."""

import importlib as _importlib
import typing as _typing

from gpuauc import _old_names

_old_names.install()

# A name's module is imported on its first use, so a program loads only the parts that it calls.
_NAMES = {
    "_api.calibration": "Calibrator brier_score calibrate",
    "_api.curves": "auc confusion_matrix_at_thresholds det_curve precision_recall_curve roc_curve",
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
    "_version": "__version__",
    "_warnings": "UndefinedMetricWarning",
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}

if _typing.TYPE_CHECKING:
    from gpuauc._api.calibration import Calibrator as Calibrator
    from gpuauc._api.calibration import brier_score as brier_score
    from gpuauc._api.calibration import calibrate as calibrate
    from gpuauc._api.curves import auc as auc
    from gpuauc._api.curves import confusion_matrix_at_thresholds as confusion_matrix_at_thresholds
    from gpuauc._api.curves import det_curve as det_curve
    from gpuauc._api.curves import precision_recall_curve as precision_recall_curve
    from gpuauc._api.curves import roc_curve as roc_curve
    from gpuauc._api.folds import MeanROC as MeanROC
    from gpuauc._api.folds import mean_roc as mean_roc
    from gpuauc._api.grouped import GroupedAUC as GroupedAUC
    from gpuauc._api.grouped import grouped_auc as grouped_auc
    from gpuauc._api.pairs import PairCounts as PairCounts
    from gpuauc._api.pairs import pair_counts as pair_counts
    from gpuauc._api.scores import average_precision_score as average_precision_score
    from gpuauc._api.scores import roc_auc_score as roc_auc_score
    from gpuauc._api.shift import score_shift as score_shift
    from gpuauc._api.table import TieTable as TieTable
    from gpuauc._api.table import tie_table as tie_table
    from gpuauc._api.thresholds import operating_point as operating_point
    from gpuauc._api.thresholds import partial_auc as partial_auc
    from gpuauc._api.uncertainty import auc_interval as auc_interval
    from gpuauc._api.uncertainty import compare_auc as compare_auc
    from gpuauc._config import config_context as config_context
    from gpuauc._config import set_config as set_config
    from gpuauc._dispatch import available_backends as available_backends
    from gpuauc._metrics.thresholds import OperatingPoint as OperatingPoint
    from gpuauc._report.report import Report as Report
    from gpuauc._report.report import evaluate as evaluate
    from gpuauc._stats.band import ROCBand as ROCBand
    from gpuauc._stats.inference import Comparison as Comparison
    from gpuauc._stats.inference import Interval as Interval
    from gpuauc._stats.shift import Shift as Shift
    from gpuauc._streaming.binned import BinnedAccumulator as BinnedAccumulator
    from gpuauc._streaming.exact import Accumulator as Accumulator
    from gpuauc._streaming.window import WindowAccumulator as WindowAccumulator
    from gpuauc._version import __version__ as __version__
    from gpuauc._warnings import UndefinedMetricWarning as UndefinedMetricWarning
else:
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'gpuauc' has no attribute {name!r}")
        value = getattr(_importlib.import_module(f"gpuauc.{_MODULE_OF[name]}"), name)
        if callable(value):
            value.__module__ = __name__  # The name by which it pickles.
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
