"""Exact AUC and average precision of Dask arrays and dataframe columns."""

from importlib.util import find_spec as _find_spec

if _find_spec("dask") is None:
    raise ImportError('gpuauc.dask needs Dask: pip install "gpuauc[dask]"')

from gpuauc.dask._scores import average_precision_score, roc_auc_score

__all__ = ["average_precision_score", "roc_auc_score"]
