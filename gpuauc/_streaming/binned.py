"""`BinnedAccumulator`: guaranteed bounds on the AUC of a stream, in constant memory."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from gpuauc._api.table import TieTable
from gpuauc._backends.records import Rows
from gpuauc._compute.doubt import TOLERATED
from gpuauc._inputs.dtypes import DTYPES, INT64, HostArray
from gpuauc._metrics.metric import HOST
from gpuauc._process.undo import Undo
from gpuauc._process.warnings import warn
from gpuauc._storage.pickling import public
from gpuauc._streaming.base import Stream
from gpuauc._streaming.bins import Binning
from gpuauc._streaming.stores import Arrays, BufferedBinStore, require_array
from gpuauc._streaming.table import BinnedTable
from gpuauc._validation.classes import Pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.policy import Label, NanPolicy, require_weight


class BoundedStream(Stream):
    """A stream whose results come from totals in bins."""

    _exact_way = "use the exact Accumulator"
    _coarse_rows: int
    """How many rows had been given when the last came that is known only by its coarse bin."""

    def __init__(
        self,
        bins: int | None = None,
        range: tuple[float, float] | None = None,
        *,
        average: Pooling = None,
        pos_label: Label | None = None,
        nan_policy: NanPolicy = "raise",
        decimals: int | None = None,
        ignore_index: Label | None = None,
        backend: str | None = None,
    ) -> None:
        self._binning = Binning.of(bins, range)
        super().__init__(
            average=average,
            pos_label=pos_label,
            nan_policy=nan_policy,
            decimals=decimals,
            ignore_index=ignore_index,
            backend=backend,
        )

    @abstractmethod
    def _totals(self) -> HostArray:
        """As `BinStore.totals` gives them."""

    def _result_totals(self) -> HostArray:
        totals = self._totals()
        if totals.dtype.kind == "f":
            require_weight(float(totals.max()))
        return totals

    def _is_coarse(self) -> bool:
        return self._coarse_rows > 0

    def _current_binning(self) -> Binning:
        return self._binning._replace(is_coarse=self._is_coarse())

    def _remedy(self) -> str:
        return f"{self._current_binning().remedy()}; or {self._exact_way}"

    def _clear(self) -> None:
        self._coarse_rows = 0

    def _export(self) -> dict[str, Arrays]:
        rows = np.array([self._coarse_rows], np.int64)
        return {"coarse": {"rows": rows}} if self._is_coarse() else {}

    def _absorb(self, parts: dict[str, Arrays], undo: Undo) -> None:
        if "coarse" in parts and self._binning.range is None:
            require_array(parts["coarse"]["rows"], INT64, (1,), np.inf)
            self._coarse_rows = int(parts["coarse"]["rows"][0])

    def bounds(self) -> tuple[float, float]:
        """``(low, high)``, which hold the exact AUC; NaN, with a warning, for one class.

        They count the pairs within one bin as all lost, and as all won.
        """
        with self._checked():
            return self._current_binning().bounds(self._result_totals())

    def compute(self) -> float:
        """The midpoint of `bounds`, with a warning if they are over 0.01 apart."""
        low, high = self.bounds()
        if high - low > TOLERATED:
            warn(
                f"So many scores share a bin that the AUC is only known to lie in [{low:.3f}, "
                f"{high:.3f}]. {self._remedy()}."
            )
        return (low + high) / 2

    def table(self) -> TieTable:
        """A `TieTable` with an entry for each bin that has rows, as if their scores were tied.

        An entry's score is the lowest that its bin takes, so the counts at each such threshold are
        exact; with no `range`, scores outside [0.5, 1] count as float32. Its methods warn where the
        bins leave over 0.01 of doubt. Its arrays have the type of the first batch's scores.
        """
        with self._checked():
            bins = self._current_binning().table(self._result_totals())
        table = BinnedTable._of(HOST, bins, DTYPES[bins.scores.dtype.name], self._origin)
        table.binning, table.remedy = self._current_binning(), self._remedy()
        return table

    def _options(self) -> dict[str, Any]:
        return {"bins": self._binning.n_bins, "range": self._binning.range} | super()._options()


@public
@shared_parameters
class BinnedAccumulator(BoundedStream):
    """Guaranteed bounds on the AUC of rows that arrive in batches, in constant memory.

    Parameters
    ----------
    {bins, range, pooled.average}
    {pos_label, nan_policy, decimals, ignore_index, backend}

    Examples
    --------
    >>> auc = BinnedAccumulator(bins=10, range=(0, 1))
    >>> auc.update([0, 0, 1, 1], [0.11, 0.42, 0.48, 0.93])
    >>> auc.bounds()
    (0.75, 1.0)
    """

    _kind = "BinnedAccumulator"

    def merge(self, other: BinnedAccumulator) -> Self:
        """Copy in the rows of another accumulator with the same options, and return this one."""
        self._merge(other)
        return self

    def _clear(self) -> None:
        super()._clear()
        self._made: BufferedBinStore | None = None

    @property
    def _store(self) -> BufferedBinStore:
        if self._made is None:
            self._made = BufferedBinStore(self._backend, self._binning.bins, self._binning.coded)
        return self._made

    def _add(self, rows: Rows, undo: Undo) -> None:
        self._store.add(self._backend, rows, undo)

    def _totals(self) -> HostArray:
        return self._store.totals(self._backend)

    def _export(self) -> dict[str, Arrays]:
        if self._made is None:
            return {}
        return {"histogram": self._made.export(self._backend)} | super()._export()

    def _absorb(self, parts: dict[str, Arrays], undo: Undo) -> None:
        super()._absorb(parts, undo)
        if parts:
            self._store.absorb(self._backend, parts["histogram"], undo)
