"""The tie table of totals in bins."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.records import Table
from gpuauc._compute.histograms import occupied_bins
from gpuauc._inputs.dtypes import HostArray


def table_of_bins(totals: HostArray, lows: HostArray | None = None) -> Table:
    """A segment for each column. Its scores are the bins' `lows`, or else their positions."""
    n_columns, n_bins, _ = totals.shape
    falling = totals[:, ::-1].reshape(-1, 2)
    cells = occupied_bins(falling)
    offsets = cells.searchsorted(np.arange(n_columns + 1) * n_bins)
    scores = -cells if lows is None else lows[n_bins - 1 - cells % n_bins]
    return Table(scores, falling[cells, 1], falling[cells, 0], offsets if n_columns > 1 else None)
