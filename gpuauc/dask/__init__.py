"""Exact AUC and its relatives, of Dask arrays and dataframe columns."""

from importlib.util import find_spec as _find_spec

if _find_spec("dask") is None:
    raise ImportError('gpuauc.dask needs Dask: pip install ".[dask]" in the checkout')

from gpuauc.dask._scores import (
    auc_interval,
    average_precision_score,
    operating_point,
    partial_auc,
    roc_auc_score,
)

__all__ = [
    "auc_interval",
    "average_precision_score",
    "operating_point",
    "partial_auc",
    "roc_auc_score",
]
