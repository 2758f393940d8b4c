"""`WindowAccumulator`: guaranteed bounds on the AUC of a stream's latest rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT64, INT32, HostArray
from gpuauc._process.memory import format_bytes
from gpuauc._process.undo import Undo
from gpuauc._storage.pickling import public
from gpuauc._streaming.binned import BoundedStream
from gpuauc._streaming.bins import Binning
from gpuauc._streaming.stores import Arrays, BinStore, Block, export_rows, import_rows
from gpuauc._validation.classes import Pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import whole_number
from gpuauc._validation.policy import Label, NanPolicy
from gpuauc._validation.sample import Sample

MAX_WINDOW = 2**35  # 160 GiB of rows.


@public
@shared_parameters
class WindowAccumulator(BoundedStream):
    """Guaranteed bounds on the AUC of the last `window` rows, for live monitoring.

    An update costs the batch, whatever the window. A row of the window takes 5 bytes, or 13 with
    weights, beside twice the bins of a `BinnedAccumulator`.

    Parameters
    ----------
    window : int
        How many of the latest rows count, at most 2**35. An ignored or omitted row still takes its
        place.
    {bins, range, pooled.average}
    {pos_label, nan_policy, decimals, ignore_index, backend}

    Examples
    --------
    >>> auc = WindowAccumulator(2)
    >>> auc.update([0, 1], [0.9, 0.1])
    >>> auc.update([0, 1], [0.2, 0.7])
    >>> auc.compute()
    1.0
    """

    _kind = "WindowAccumulator"
    _exact_way = "keep the window's rows and call roc_auc_score"

    def __init__(
        self,
        window: int,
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
        self._window = whole_number(window, "window", 1, MAX_WINDOW)
        super().__init__(
            bins,
            range,
            average=average,
            pos_label=pos_label,
            nan_policy=nan_policy,
            decimals=decimals,
            ignore_index=ignore_index,
            backend=backend,
        )

    def _options(self) -> dict[str, Any]:
        return {"window": self._window} | super()._options()

    def _thinned(
        self, sample: Sample, labels: Column, scores: Column, weights: Column | None
    ) -> Sample:
        # With a NaN for its score, a null row is omitted and still takes its place.
        backend, xp = self._backend, self._backend.xp
        masks = [mask.reshape(-1) for mask in (labels.missing, scores.missing) if mask is not None]
        is_null = backend.asarray(Column(np.any(masks, axis=0), BOOL))
        values = backend.asarray(backend.to_float64(scores))
        values = xp.where(is_null, xp.full_like(values, np.nan), values)
        marked = Column(values, FLOAT64, scores.name, backend.on_gpu)
        return sample._replace(labels=labels, scores=marked, weights=weights)

    def _is_coarse(self) -> bool:
        return self._coarse_rows > max(self._rows - self._window, 0)

    def _clear(self) -> None:
        super()._clear()
        self._made: _Ring | None = None

    @property
    def _ring(self) -> _Ring:
        if self._made is None:
            self._made = _Ring(self._backend, self._binning, self._window)
        return self._made

    def _add(self, rows: Rows, undo: Undo) -> None:
        self._ring.add(self._backend, self._binning.coded(self._backend, rows), undo)

    def _totals(self) -> HostArray:
        return self._ring.totals(self._backend)

    def _export(self) -> dict[str, Arrays]:
        if self._made is None:
            return {}
        return {"window": self._made.export(self._backend)} | super()._export()

    def _absorb(self, parts: dict[str, Arrays], undo: Undo) -> None:
        super()._absorb(parts, undo)
        if parts:
            arrays = parts["window"]
            rows = import_rows(self._backend, arrays, INT32, "weights" in arrays)
            self._ring.add(self._backend, rows, undo)


class _Ring:
    """The latest coded rows, each written over the oldest."""

    def __init__(self, backend: Backend, binning: Binning, size: int) -> None:
        self._bins = binning.bins
        try:
            self._block = Block(backend, INT32, False, size)
        except MemoryError as error:
            raise MemoryError(
                f"A window of {size:,} rows takes {format_bytes(5 * size)}, and there is no room "
                "for it; pass a shorter window."
            ) from error
        self._next = self._filled = 0
        # Counts of the rows that have entered and left. Their difference is the window's.
        self._counts: tuple[BinStore, BinStore] | None
        self._counts = BinStore(backend, self._bins), BinStore(backend, self._bins)

    def add(self, backend: Backend, rows: Rows, undo: Undo) -> None:
        block, xp = self._block, backend.xp
        undo.call(self._forget_counts)  # To count the rows again is simpler than to undo them.
        undo.attributes(self)
        undo.attributes(block)
        if rows.weights is not None and block.weights is None:
            block.weights = xp.ones(block.size, dtype=xp.float64, device=backend.device)
            # Subtracting a large weight would round away its bin's small ones, so recount instead.
            self._forget_counts()
        start = max(rows.size - block.size, 0)
        while start < rows.size:  # Twice, if the rows wrap around.
            at = self._next
            end = min(at + rows.size - start, block.size)
            if self._filled == block.size:
                block.keep(backend, at, end, undo)
                if self._counts:
                    self._counts[1].count(backend, block.rows(backend, at, end))
            block.write(backend, at, rows, start, start + end - at)
            if self._counts:
                self._counts[0].count(backend, block.rows(backend, at, end))
            start += end - at
            self._next, self._filled = end % block.size, max(self._filled, end)

    def totals(self, backend: Backend) -> HostArray:
        if self._counts:
            entered, left = (counts.totals(backend) for counts in self._counts)
            totals: HostArray = entered - left
            return totals
        afresh = BinStore(backend, self._bins)
        afresh.count(backend, self._block.rows(backend, 0, self._filled))
        if self._block.weights is None:
            self._counts = afresh, BinStore(backend, self._bins)
        return afresh.totals(backend)

    def _forget_counts(self) -> None:
        self._counts = None

    def export(self, backend: Backend) -> Arrays:
        """The rows, oldest first."""
        arrays = export_rows(backend, self._block.rows(backend, 0, self._filled))
        return {name: np.roll(array, -self._next) for name, array in arrays.items()}
