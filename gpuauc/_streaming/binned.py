"""`BinnedAccumulator`: guaranteed bounds on the AUC of a stream, in constant memory."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

from gpuauc._api.table import TieTable
from gpuauc._backends.records import Rows
from gpuauc._docstrings import shared_parameters
from gpuauc._inputs.dtypes import DTYPES, HostArray
from gpuauc._metrics.metric import HOST
from gpuauc._pickling import public
from gpuauc._streaming.base import Stream
from gpuauc._streaming.bins import WIDE_BOUNDS, Binning
from gpuauc._streaming.stores import Arrays, BufferedBinStore
from gpuauc._undo import Undo
from gpuauc._validation.policy import Label, NanPolicy
from gpuauc._warnings import warn


class BoundedStream(Stream):
    """A stream whose results come from totals in bins."""

    _exact_way = "use the exact Accumulator"

    def __init__(
        self,
        bins: int | None = None,
        range: tuple[float, float] | None = None,
        *,
        pos_label: Label | None = None,
        nan_policy: NanPolicy = "raise",
        decimals: int | None = None,
        ignore_index: Label | None = None,
        backend: str | None = None,
    ) -> None:
        self._binning = Binning.of(bins, range)
        super().__init__(
            pos_label=pos_label,
            nan_policy=nan_policy,
            decimals=decimals,
            ignore_index=ignore_index,
            backend=backend,
        )

    @abstractmethod
    def _totals(self) -> HostArray:
        """As `BinStore.totals` gives them."""

    def bounds(self) -> tuple[float, float]:
        """``(low, high)``, which hold the exact AUC; NaN, with a warning, for one class.

        They count the pairs within one bin as all lost, and as all won.
        """
        with self._checked():
            return self._binning.bounds(self._totals())

    def compute(self) -> float:
        """The midpoint of `bounds`, with a warning if they are over 0.01 apart."""
        low, high = self.bounds()
        if high - low > WIDE_BOUNDS:
            warn(
                f"So many scores share a bin that the AUC is only known to lie in [{low:.3f}, "
                f"{high:.3f}]. {self._binning.remedy()}; or {self._exact_way}."
            )
        return (low + high) / 2

    def table(self) -> TieTable:
        """A `TieTable` with an entry for each bin that has rows, as if their scores were tied.

        An entry's score is the lowest that its bin takes, so the counts at each such threshold are
        exact; with no `range`, for the scores as float32. Its arrays have the type of the first
        batch's scores.
        """
        with self._checked():
            table = self._binning.table(self._totals())
        return TieTable._of(HOST, table, DTYPES[table.scores.dtype.name], self._origin)

    def _options(self) -> dict[str, Any]:
        return {"bins": self._binning.n_bins, "range": self._binning.range} | super()._options()


@public
@shared_parameters
class BinnedAccumulator(BoundedStream):
    """Guaranteed bounds on the AUC of rows that arrive in batches, in constant memory.

    Parameters
    ----------
    {bins, range}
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
        self._made: BufferedBinStore | None = None

    @property
    def _store(self) -> BufferedBinStore:
        if self._made is None:
            self._made = BufferedBinStore(self._backend, self._binning.bins)
        return self._made

    def _add(self, rows: Rows, undo: Undo) -> None:
        self._store.add(self._backend, self._binning.coded(self._backend, rows), undo)

    def _totals(self) -> HostArray:
        return self._store.totals(self._backend)

    def _export(self) -> dict[str, Arrays]:
        return {} if self._made is None else {"histogram": self._made.export(self._backend)}

    def _absorb(self, parts: dict[str, Arrays], undo: Undo) -> None:
        if parts:
            self._store.absorb(self._backend, parts["histogram"], undo)
