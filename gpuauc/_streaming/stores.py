"""Where classified rows are kept: in growing blocks, or as totals in bins.

Every method is called within the scope of its backend, which may differ from call to call among
backends that share their arrays. Only those that return host arrays wait for the device.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import keys_of
from gpuauc._backends.records import SKIPPED, Bins, Rows
from gpuauc._compute.histograms import new_counters, occupied_bins
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import (
    DTYPES,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    Array,
    DType,
    HostArray,
)
from gpuauc._process.undo import Undo

Arrays: TypeAlias = dict[str, HostArray]

# A new block is an eighth of the rows so far, so float32 rows take at most 5 * 9 / 8 bytes each.
_GROWTH = 8
_SMALLEST_BLOCK = 256
# Copying this many bins costs about as much as looking up one row's. A GPU copies `_GPU_BINS` of
# them in the time that it takes to launch the look-up.
_BINS_PER_ROW, _GPU_BINS = 4, 2**20
_BUFFER_ROWS = 2**16


class Block:
    """Room for a fixed number of classified rows, whose scores have 32 or 64 bits."""

    def __init__(self, backend: Backend, dtype: DType, weighted: bool, size: int) -> None:
        def empty(dtype: DType) -> Array:
            return backend.xp.empty(
                size, dtype=getattr(backend.xp, dtype.name), device=backend.device
            )

        self.dtype, self.size = dtype, size
        self.classes, self.scores = empty(UINT8), empty(dtype)
        self.weights = empty(FLOAT64) if weighted else None

    def write(self, backend: Backend, at: int, rows: Rows, start: int, stop: int) -> None:
        """Copy ``rows[start:stop]`` to position `at`. Rows with no weights weigh 1."""
        place = slice(at, at + stop - start)
        self.classes[place] = rows.labels.values[start:stop]
        self.scores[place] = backend.asarray(rows.scores)[start:stop]
        if self.weights is not None:
            weights = rows.weights
            self.weights[place] = 1.0 if weights is None else backend.asarray(weights)[start:stop]

    def keep(self, backend: Backend, start: int, stop: int, undo: Undo) -> None:
        """Let `undo` restore these rows."""
        place = slice(start, stop)
        for array in (self.classes, self.scores, self.weights):
            if array is not None:
                undo.items(array, place, backend.xp.asarray(array[place], copy=True))

    def rows(self, backend: Backend, start: int, stop: int) -> Rows:
        """A view of some of the rows."""
        scores, on_gpu = self.scores[start:stop], backend.on_gpu
        weights = None
        if self.weights is not None:
            weights = Column(self.weights[start:stop], FLOAT64, on_gpu=on_gpu)
        return Rows.classified(
            self.classes[start:stop], Column(scores, self.dtype, on_gpu=on_gpu), weights
        )


class RowStore:
    """Copies of rows whose scores have one dtype, and which all have weights or all have none."""

    def __init__(self, dtype: DType, weighted: bool) -> None:
        self._dtype, self._weighted = dtype, weighted
        self._blocks: list[Block] = []
        self._size = 0
        self._room = 0  # At the end of the last block.

    def add(self, backend: Backend, rows: Rows, undo: Undo) -> None:
        undo.attributes(self)
        size = rows.size
        fits = min(self._room, size)
        if fits:  # Until the sizes change below, this is only a write to spare room.
            last = self._blocks[-1]
            last.write(backend, last.size - self._room, rows, 0, fits)
        if fits < size:
            block = self._block(backend, max(size - fits, self._size // _GROWTH, _SMALLEST_BLOCK))
            block.write(backend, 0, rows, fits, size)
            self._blocks = [*self._blocks, block]
            self._room += block.size
        self._room -= size
        self._size += size

    def rows(self, backend: Backend) -> Rows:
        """A view of all the rows, which are joined into one block for good."""
        if len(self._blocks) > 1:
            whole, at = self._block(backend, self._size), 0
            for block in self._blocks:
                used = min(block.size, self._size - at)
                whole.write(backend, at, block.rows(backend, 0, used), 0, used)
                at += used
            self._blocks, self._room = [whole], 0
        return self._blocks[0].rows(backend, 0, self._size)

    def export(self, backend: Backend) -> Arrays:
        return export_rows(backend, self.rows(backend))

    def absorb(self, backend: Backend, arrays: Arrays, undo: Undo) -> None:
        self.add(backend, import_rows(backend, arrays, self._dtype, self._weighted), undo)

    def _block(self, backend: Backend, size: int) -> Block:
        return Block(backend, self._dtype, self._weighted, size)


class BinStore:
    """Each class's total in each bin: int64 rows, or float64 once any row has had a weight."""

    def __init__(self, backend: Backend, bins: Bins) -> None:
        self._bins = bins
        xp, device = backend.xp, backend.device
        self._totals = xp.zeros((1, bins.n_bins, 2), dtype=xp.int64, device=device)
        self._unread_row_counts = new_counters(backend)

    def add(self, backend: Backend, rows: Rows, undo: Undo) -> None:
        undo.attributes(self)
        xp, n_bins = backend.xp, self._bins.n_bins
        is_long = n_bins <= max(_BINS_PER_ROW * rows.size, _GPU_BINS * backend.on_gpu)
        if is_long and rows.size and rows.scores.dtype == INT32 and not backend.on_gpu:
            self._keep_range(backend, rows, undo)
        elif is_long:
            self._totals = xp.asarray(self._totals, copy=True)
        else:
            self._keep(backend, self._cells(backend, rows), undo)
        self.count(backend, rows)

    def count(self, backend: Backend, rows: Rows) -> None:
        """`add` in place, for totals that are thrown away if it fails."""
        xp = backend.xp
        if rows.weights is not None:
            self._totals = xp.astype(self._totals, xp.float64, copy=False)
        elif self._totals.dtype == xp.float64:
            ones = xp.ones(rows.size, dtype=xp.float64, device=backend.device)
            rows = rows._replace(weights=Column(ones, FLOAT64, on_gpu=backend.on_gpu))
        backend.histogram(rows, self._bins, self._totals, self._unread_row_counts)

    def totals(self, backend: Backend) -> HostArray:
        """The negatives' and the positives' total in each bin, on the host. Perhaps a view."""
        return backend.to_host(self._totals).reshape(-1, 2)

    def export(self, backend: Backend) -> Arrays:
        totals = self.totals(backend)
        bins = occupied_bins(totals)
        return {"bins": bins, "totals": totals[bins]}

    def absorb(self, backend: Backend, arrays: Arrays, undo: Undo) -> None:
        undo.attributes(self)
        xp = backend.xp
        bins, totals = arrays["bins"], arrays["totals"]
        require_array(bins, INT64, (bins.size,), self._bins.n_bins - 1)
        require_array(
            totals, FLOAT64 if totals.dtype.kind == "f" else INT64, (bins.size, 2), np.inf
        )
        if totals.dtype.kind == "f":
            self._totals = xp.astype(self._totals, xp.float64, copy=False)
        dtype = FLOAT64 if self._totals.dtype == xp.float64 else INT64
        cells = backend.asarray(backend.load(Column(2 * bins[:, None] + np.arange(2), INT64)))
        values = backend.asarray(backend.load(Column(totals.astype(dtype.storage), dtype)))
        self._keep(backend, cells, undo)
        backend.scatter_add(self._flat(backend), cells, values)

    def _flat(self, backend: Backend) -> Array:
        return backend.xp.reshape(self._totals, (-1,))  # A view, since the totals are contiguous.

    def _cells(self, backend: Backend, rows: Rows) -> Array:
        """Where in `_flat` each row goes. For a skipped row it is some cell or other."""
        xp, (low, shift, n_bins) = backend.xp, self._bins
        cells = xp.astype(keys_of(backend, rows.scores), xp.int32)
        cells >>= shift
        cells += (rows.scores.dtype.top - low) >> shift
        cells += cells
        cells += xp.astype(rows.labels.values, xp.int32)
        return xp.astype(xp.clip(cells, 0, 2 * n_bins - 1), xp.int64)

    def _keep_range(self, backend: Backend, rows: Rows, undo: Undo) -> None:
        """Codes reach over few of their bins, and only those need be saved."""
        xp, (low, shift, n_bins), totals = backend.xp, self._bins, self._totals
        codes = backend.asarray(rows.scores)
        first, last = (
            min(max((int(end(codes)) + INT32.top - low) >> shift, 0), n_bins - 1)
            for end in (xp.min, xp.max)
        )
        reached = (slice(None), slice(first, last + 1), slice(None))
        undo.items(totals, reached, xp.asarray(totals[reached], copy=True))

    def _keep(self, backend: Backend, cells: Array, undo: Undo) -> None:
        flat = self._flat(backend)
        kept = backend.xp.take(flat, cells)

        def restore() -> None:
            # The array API cannot assign at indices, and this is rare enough to do on the host.
            totals = backend.to_host(flat).copy()
            totals[backend.to_host(cells)] = backend.to_host(kept)
            flat[...] = backend.asarray(Column(totals, DTYPES[totals.dtype.name]))

        undo.call(restore)


class BufferedBinStore(BinStore):
    """A `BinStore` in which small batches wait, to be `coded` and counted together.

    A count has a fixed cost, and must first save the bins that it changes. A copy has neither.
    A GPU counts each batch at once, so that only the first update stops to check the kernel.
    """

    def __init__(
        self, backend: Backend, bins: Bins, coded: Callable[[Backend, Rows], Rows]
    ) -> None:
        super().__init__(backend, bins)
        self._coded = coded
        self._buffer: Block | None = None
        self._n_waiting = 0

    def add(self, backend: Backend, rows: Rows, undo: Undo) -> None:
        undo.attributes(self)
        # Float totals are rounded, so they must not depend on when the buffer was emptied.
        is_whole = rows.weights is None and self._totals.dtype == backend.xp.int64
        waits = is_whole and not backend.on_gpu and rows.size <= _BUFFER_ROWS // 2
        if not waits or self._n_waiting + rows.size > _BUFFER_ROWS:
            self._flush(backend, undo)
        if not waits:
            super().add(backend, self._coded(backend, rows), undo)
            return
        if rows.scores.dtype != FLOAT32:
            rows = rows._replace(scores=backend.to_float64(rows.scores))
        if self._buffer is not None and self._buffer.dtype != rows.scores.dtype:
            self._flush(backend, undo)
        if self._buffer is None:
            self._buffer = Block(backend, rows.scores.dtype, False, _BUFFER_ROWS)
        self._buffer.write(backend, self._n_waiting, rows, 0, rows.size)
        self._n_waiting += rows.size

    def totals(self, backend: Backend) -> HostArray:
        with Undo() as undo:
            self._flush(backend, undo)
        return super().totals(backend)

    def absorb(self, backend: Backend, arrays: Arrays, undo: Undo) -> None:
        self._flush(backend, undo)
        super().absorb(backend, arrays, undo)

    def _flush(self, backend: Backend, undo: Undo) -> None:
        """The buffer is dropped and not reused, since `undo` may bring it back."""
        if self._buffer is not None:
            undo.attributes(self)
            waiting = self._buffer.rows(backend, 0, self._n_waiting)
            super().add(backend, self._coded(backend, waiting), undo)
            self._buffer, self._n_waiting = None, 0


def export_rows(backend: Backend, rows: Rows) -> Arrays:
    columns = {"classes": rows.labels, "scores": rows.scores, "weights": rows.weights}
    return {name: backend.to_host(column.values) for name, column in columns.items() if column}


def import_rows(backend: Backend, arrays: Arrays, dtype: DType, weighted: bool) -> Rows:
    """The inverse of `export_rows`."""
    shape = (arrays["classes"].size,)

    def load(name: str, dtype: DType, highest: float | None = None) -> Column:
        require_array(arrays[name], dtype, shape, highest)
        column = backend.load(Column(arrays[name], dtype))
        return column._replace(values=backend.asarray(column))

    classes = load("classes", UINT8, SKIPPED).values
    weights = load("weights", FLOAT64) if weighted else None
    return Rows.classified(classes, load("scores", dtype), weights)


def require_array(
    array: HostArray, dtype: DType, shape: tuple[int, ...], highest: float | None
) -> None:
    """Kernels index by these arrays unchecked, and the arrays may come from a file."""
    if array.dtype.name != dtype.storage.name or array.shape != shape:
        raise ValueError(f"an array is {array.dtype}{array.shape}, not {dtype.storage}{shape}")
    if highest is not None and array.size and not 0 <= array.min() <= array.max() <= highest:
        raise ValueError(f"an array has values outside [0, {highest}]")
