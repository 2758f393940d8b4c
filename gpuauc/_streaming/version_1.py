"""Reading a state that was stored in version 1 of the format."""

from __future__ import annotations

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, INT64
from gpuauc._metrics.metric import HOST
from gpuauc._streaming import float_bins
from gpuauc._streaming.archive import Snapshot
from gpuauc._streaming.stores import require_array


def upgraded(old: Snapshot) -> Snapshot:
    """Version 1 pooled every matrix, and its default bins were only the coarse ones."""
    parts = {name: dict(arrays) for name, arrays in old.parts.items()}
    if parts and "range" in old.options and old.options["range"] is None:
        if old.kind == "WindowAccumulator":
            arrays, name = parts["window"], "scores"
            scores = arrays[name]
            require_array(scores, FLOAT32, (scores.size,), None)
        else:
            arrays, name = parts["histogram"], "bins"
            require_array(arrays[name], INT64, (arrays[name].size,), float_bins.N_COARSE - 1)
            scores = float_bins.lowest_of_coarse(arrays[name])
        codes = float_bins.codes_of(HOST, Column(scores, FLOAT32))
        arrays[name] = codes if name == "scores" else codes.astype(np.int64) + float_bins.ZERO_BIN
        parts["coarse"] = {"rows": np.array([old.rows], np.int64)}
    return old._replace(options=old.options | {"average": "micro"}, parts=parts)
