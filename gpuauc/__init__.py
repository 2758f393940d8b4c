"""Exact ROC-AUC and its relatives on huge score arrays, on GPUs and CPUs."""

from gpuauc._api.calibration import Calibrator, brier_score, calibrate
from gpuauc._api.curves import (
    auc,
    confusion_matrix_at_thresholds,
    det_curve,
    precision_recall_curve,
    roc_curve,
)
from gpuauc._api.folds import MeanROC, mean_roc
from gpuauc._api.grouped import GroupedAUC, grouped_auc
from gpuauc._api.pairs import PairCounts, pair_counts
from gpuauc._api.scores import average_precision_score, roc_auc_score
from gpuauc._api.shift import score_shift
from gpuauc._api.table import TieTable, tie_table
from gpuauc._api.thresholds import operating_point, partial_auc
from gpuauc._api.uncertainty import auc_interval, compare_auc
from gpuauc._config import config_context, set_config
from gpuauc._dispatch import available_backends
from gpuauc._metrics.thresholds import OperatingPoint
from gpuauc._report.report import Report, evaluate
from gpuauc._stats.band import ROCBand
from gpuauc._stats.inference import Comparison, Interval
from gpuauc._stats.shift import Shift
from gpuauc._streaming.binned import BinnedAccumulator
from gpuauc._streaming.exact import Accumulator
from gpuauc._streaming.window import WindowAccumulator
from gpuauc._version import __version__
from gpuauc._warnings import UndefinedMetricWarning

__all__ = [
    "Accumulator",
    "BinnedAccumulator",
    "Calibrator",
    "Comparison",
    "GroupedAUC",
    "Interval",
    "MeanROC",
    "OperatingPoint",
    "PairCounts",
    "ROCBand",
    "Report",
    "Shift",
    "TieTable",
    "UndefinedMetricWarning",
    "WindowAccumulator",
    "__version__",
    "auc",
    "auc_interval",
    "available_backends",
    "average_precision_score",
    "brier_score",
    "calibrate",
    "compare_auc",
    "config_context",
    "confusion_matrix_at_thresholds",
    "det_curve",
    "evaluate",
    "grouped_auc",
    "mean_roc",
    "operating_point",
    "pair_counts",
    "partial_auc",
    "precision_recall_curve",
    "roc_auc_score",
    "roc_curve",
    "score_shift",
    "set_config",
    "tie_table",
]
