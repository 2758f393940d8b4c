"""The primitives that read each row once. They work in blocks, which bounds their temporaries."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import bits_of, column_of, decoded, is_nan, keys_of
from gpuauc._backends.records import N_COUNTERS, SKIPPED, Bins, RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, Array

# On the host a block's temporaries stay in cache. On a GPU a block repays its launches.
_HOST_BLOCK, _GPU_BLOCK = 2**17, 2**25
_INT64_MIN = -INT64.top


def blocks(backend: Backend, size: int) -> Iterator[slice]:
    length = _GPU_BLOCK if backend.on_gpu else _HOST_BLOCK
    return (slice(start, min(start + length, size)) for start in range(0, size, length))


def classify(backend: Backend, rows: Rows, counters: Array) -> Array:
    classes = backend.xp.empty(rows.size, dtype=backend.xp.uint8, device=backend.device)
    for block in blocks(backend, rows.size):
        classes[block] = _classify_block(backend, _part(rows, block), counters)
    return classes


def counted_classes(backend: Backend, rows: Rows) -> tuple[Array, RowCounts]:
    """The rows' classes, and their row counts on the host."""
    counters = backend.xp.zeros(N_COUNTERS, dtype=backend.xp.int64, device=backend.device)
    classes = backend.classify(rows, counters)
    return classes, RowCounts.from_counters(backend.to_host(counters).tolist())


def select(backend: Backend, rows: Rows, low: int, high: int) -> Rows:
    xp = backend.xp
    classes = xp.empty(rows.size, dtype=xp.uint8, device=backend.device)
    for block in blocks(backend, rows.size):
        part = _part(rows, block)
        inside = _within(keys_of(backend, part.scores), part.scores, low, high)
        classes[block] = xp.where(inside, _classify_block(backend, part, None), SKIPPED)
    (chosen,) = xp.nonzero(classes != SKIPPED)

    def take(column: Column) -> Column:
        taken = column_of(backend, xp.take(bits_of(backend, column), chosen), column.dtype)
        return taken._replace(name=column.name)

    weights = rows.weights and take(rows.weights)
    return Rows.classified(xp.take(classes, chosen), take(rows.scores), weights)


def histogram(backend: Backend, rows: Rows, bins: Bins, out: Array, counters: Array) -> None:
    xp, flat = backend.xp, backend.xp.reshape(out, (-1,))
    for block in blocks(backend, rows.size):
        part = _part(rows, block)
        classes, keys = backend.classify(part, counters), keys_of(backend, part.scores)
        counted = _within(keys, part.scores, bins.low, bins.high) & (classes != SKIPPED)
        # The distance is unsigned, so the shift must bring in zeros.
        cells = xp.astype(keys, xp.int64) - (bins.low - part.scores.dtype.top)
        if bins.shift:
            cells = (cells >> bins.shift) & (INT64.max_key >> bins.shift)
        # Dropping the other rows would wait for the device, so they add 0 to some bin or other.
        cells %= bins.n_bins
        if rows.n_segments > 1:
            cells += xp.astype(segments_of(backend, rows, block), xp.int64) * bins.n_bins
        cells = 2 * cells + xp.astype(classes & 1, xp.int64)
        if part.weights is None:
            added = xp.astype(counted, xp.int64)
        else:
            added = xp.where(counted, backend.asarray(part.weights), 0)
        backend.scatter_add(flat, cells, added)


def segments_of(backend: Backend, rows: Rows, block: slice) -> Array:
    """The int32 segment of each of a block of rows."""
    if rows.segments is not None:
        return backend.asarray(rows.segments)[block]
    xp = backend.xp
    index = xp.arange(block.start, block.stop, dtype=xp.int64, device=backend.device)
    return xp.astype(index % rows.n_segments, xp.int32)


def to_float64(backend: Backend, column: Column, decimals: int | None) -> Column:
    xp, column = backend.xp, backend.load(column)
    if column.dtype == FLOAT64 and decimals is None:
        return column
    out = xp.empty(column.size, dtype=xp.float64, device=backend.device)
    for block in blocks(backend, column.size):
        values = decoded(backend, column.part(block.start, block.stop))
        with np.errstate(over="ignore", invalid="ignore"):  # For libraries built on NumPy.
            values = xp.astype(values, xp.float64, copy=False)
            if decimals is not None:
                scale = 10.0 ** abs(decimals)
                values = xp.round(values * scale if decimals >= 0 else values / scale)
                values = values / scale if decimals >= 0 else values * scale
        out[block] = values
    return Column(out, FLOAT64, column.name, backend.on_gpu)


def _part(rows: Rows, block: slice) -> Rows:
    """A block of the rows, without their segments."""
    start, stop = block.start, block.stop
    labels, scores = rows.labels.part(start, stop), rows.scores.part(start, stop)
    weights = rows.weights and rows.weights.part(start, stop)
    return Rows(labels, scores, rows.positive, rows.ignored, weights)


def _within(keys: Array, scores: Column, low: int, high: int) -> Array:
    top = scores.dtype.top
    return (keys >= low - top) & (keys <= min(high, scores.dtype.max_key) - top)


def _classify_block(backend: Backend, rows: Rows, counters: Array | None) -> Array:
    """The steps that `Rows` lists. With no `counters`, nothing is counted."""
    xp, top = backend.xp, rows.labels.dtype.top
    labels = keys_of(backend, rows.labels)
    weights = rows.weights and backend.asarray(rows.weights)
    heeded = xp.ones_like(labels, dtype=xp.bool)
    if rows.ignored is not None:
        heeded = labels != rows.ignored - top

    faults = {
        field: is_nan(backend, column)
        for field, column in (("nan_scores", rows.scores), ("nan_labels", rows.labels))
        if column.dtype.kind == "f"
    }
    if weights is not None:
        faults["bad_weights"] = (weights < 0) | ~xp.isfinite(weights)
    valid = heeded
    for fault in faults.values():
        fault &= heeded
        valid = valid & ~fault

    is_pos = xp.zeros_like(valid)
    if rows.positive is not None:
        is_pos = valid & (labels == rows.positive - top)
    if counters is not None:
        is_neg = valid ^ is_pos
        for field, mask in {"n_pos": is_pos, "n_neg": is_neg, **faults}.items():
            at = RowCounts._fields.index(field)
            counters[at : at + 1] += xp.count_nonzero(mask)
        _widen_label_range(backend, counters, labels, top, is_neg)

    if weights is not None:
        valid = valid & (weights != 0)
        is_pos &= valid
    return xp.astype(~valid, xp.uint8) * SKIPPED + xp.astype(is_pos, xp.uint8)


def _widen_label_range(
    backend: Backend, counters: Array, labels: Array, top: int, is_neg: Array
) -> None:
    """Take the negatives' labels into the last two counters, which are unsigned maxima."""
    xp = backend.xp
    low, high = xp.min(xp.where(is_neg, labels, top - 1)), xp.max(xp.where(is_neg, labels, -top))
    # As 64-bit words with the top bit flipped, whose signed order is their unsigned order.
    low, high = (xp.astype(key, xp.int64) + (top + _INT64_MIN) for key in (low, high))
    ends = xp.where(xp.any(is_neg), xp.stack([~low, high]), _INT64_MIN)
    counters[-2:] = xp.maximum(counters[-2:] ^ _INT64_MIN, ends) ^ _INT64_MIN
