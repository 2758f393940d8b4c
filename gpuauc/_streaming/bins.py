"""How scores are put in bins, and what bins guarantee about an AUC.

The bounds rest on one fact: a higher score never gets a lower bin, whatever its dtype or backend.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Bins, Rows, Table
from gpuauc._compute.doubt import tied_share
from gpuauc._compute.histograms import occupied_bins
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT32, HostArray
from gpuauc._metrics.area import AUC, table_pairs, undefined
from gpuauc._metrics.metric import HOST
from gpuauc._metrics.running import class_totals
from gpuauc._streaming import float_bins
from gpuauc._validation.options import real_pair, whole_number

DEFAULT_BINS = 2**16
MAX_BINS = 2**26  # 1 GiB of totals.

_SUBNORMAL_BINS = 2**10  # On either side of zero.
# Weighted bounds move outward by this much, which is well over the rounding of their sums.
_ROUNDING = 1e-12


class Binning(NamedTuple):
    """`n_bins` equal bins over `range` and two end bins; or, with neither, `float_bins`."""

    n_bins: int | None
    range: tuple[float, float] | None
    is_coarse: bool = False
    """Whether some rows are known only by their coarse bin, so that all are read by theirs."""

    @classmethod
    def of(cls, bins: Any, span: Any) -> Binning:
        """Check the options as a caller gave them."""
        if span is None:
            if bins is not None:
                raise ValueError("bins needs range=(low, high); or pass neither.")
            return cls(None, None)
        count = DEFAULT_BINS if bins is None else whole_number(bins, "bins", 1, MAX_BINS)
        low, high = real_pair(span, "range", "(low, high)")
        if not (low < high and 0 < count / (high - low) < math.inf):
            raise ValueError(f"range must be finite, with low below high, got {span!r}.")
        return cls(count, (low, high))

    @property
    def bins(self) -> Bins:
        """The bins of the scores that `coded` gives."""
        return float_bins.BINS if self.n_bins is None else Bins(INT32.top - 1, 0, self.n_bins + 2)

    def coded(self, backend: Backend, rows: Rows) -> Rows:
        """The rows with int32 codes for scores: with a range, their bins from -1 to `n_bins`."""
        if self.range is None or self.n_bins is None:
            codes = float_bins.codes_of(backend, rows.scores)
        else:
            xp, (low, high) = backend.xp, self.range
            values = backend.asarray(backend.to_float64(rows.scores))
            # An overflow gives an infinity, which is in order. A NaN's row is already skipped.
            with np.errstate(over="ignore", invalid="ignore", under="ignore"):
                values = xp.floor((values - low) * (self.n_bins / (high - low)))
                codes = xp.astype(xp.clip(values, -1.0, float(self.n_bins)), xp.int32)
        return rows._replace(scores=Column(codes, INT32, on_gpu=backend.on_gpu))

    def bounds(self, totals: HostArray) -> tuple[float, float]:
        """The AUC if every pair within a bin is lost, and if every one is won."""
        bins, totals = self._occupied(totals)
        neg, pos = totals.T
        table = Table(bins, pos, neg)
        n_pos, n_neg = class_totals(HOST, table)
        if not (n_pos and n_neg):
            return (undefined(n_pos, n_neg),) * 2
        if totals.dtype.kind == "i":
            wins, ties = table_pairs(HOST, table, int(n_pos), int(n_neg))
            return wins / (n_pos * n_neg), (wins + ties) / (n_pos * n_neg)
        middle, reach = AUC().of_table(HOST, table), float(tied_share(totals)) / 2 + _ROUNDING
        return max(middle - reach, 0.0), min(middle + reach, 1.0)

    def table(self, totals: HostArray) -> Table:
        """An entry for each bin that has rows, at the lowest score that the bin takes."""
        bins, totals = self._occupied(totals)
        neg, pos = np.ascontiguousarray(totals.T)
        if self.range is not None:
            return Table(self._lowest_scores(bins - 1), pos, neg)
        lowest = float_bins.lowest_of_coarse if self.is_coarse else float_bins.lowest_scores
        return Table(lowest(bins), pos, neg)

    def start_of(self, score: float) -> float:
        """The lowest score in this score's bin."""
        scores = Column(np.array([score], np.float64), FLOAT64)
        codes = self.coded(HOST, Rows.classified(np.zeros(1, np.uint8), scores)).scores.values
        if self.range is not None:
            return float(self._lowest_scores(codes)[0])
        with np.errstate(over="ignore"):
            coarse = float_bins.lowest_of_coarse(float_bins.coarse_bins(scores.values))
        fine = float_bins.lowest_scores(codes + float_bins.ZERO_BIN)
        return float((coarse if self.is_coarse else fine)[0])

    def _occupied(self, totals: HostArray) -> tuple[HostArray, HostArray]:
        """The bins that have rows, falling, and their totals."""
        bins = occupied_bins(totals)[::-1]
        totals = totals[bins]
        if self.is_coarse and bins.size:
            coarse = float_bins.coarse_bins(float_bins.lowest_scores(bins)).astype(np.int64)
            firsts = np.flatnonzero(np.diff(coarse, prepend=-1))
            bins, totals = coarse[firsts], np.add.reduceat(totals, firsts)
        tiny = np.flatnonzero(np.abs(bins - float_bins.ZERO_BIN + 0.5) < _SUBNORMAL_BINS)
        if self.range is not None or not tiny.size:
            return bins, totals
        # A GPU rounds float64 to zero where a CPU rounds it to a subnormal float32.
        totals[tiny[-1]] = totals[tiny].sum(axis=0)
        return np.delete(bins, tiny[:-1]), np.delete(totals, tiny[:-1], axis=0)

    def _lowest_scores(self, codes: HostArray) -> HostArray:
        """By bisection, since `coded` rounds, and so may put the plain edge in the bin below."""
        ends = FLOAT64.keys(np.array([-math.inf, math.inf]))
        low, high = (np.full(codes.size, key) for key in ends)
        classes = np.zeros(codes.size, np.uint8)
        while (low < high).any():
            middle = low + (high - low) // 2
            rows = Rows.classified(classes, Column(FLOAT64.values(middle), FLOAT64))
            reaches = self.coded(HOST, rows).scores.values >= codes
            low, high = np.where(reaches, low, middle + 1), np.where(reaches, middle, high)
        return FLOAT64.values(low)

    def remedy(self) -> str:
        if self.is_coarse:
            return "Start a new accumulator, since this one was saved with coarser bins near 1"
        if self.range is None:
            return "Pass a range around the scores"
        return "Pass more bins, or a range that fits the scores"
