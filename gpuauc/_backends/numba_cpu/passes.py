"""The primitives that are one pass over the rows: classify, select and histogram."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    at,
    call,
    compare_window,
    lowest_bit,
    on_stack,
    pointer_to,
    smaller,
)
from gpuauc._backends.numba_cpu.reader import BLOCK, GROUP, NO_CELL, read_ahead
from gpuauc._backends.numba_cpu.source import (
    Grid,
    describe,
    new_counters,
    read_counters,
    whole_range,
)
from gpuauc._backends.numba_cpu.threads import over_rows, threads_for
from gpuauc._backends.records import SKIPPED, Bins, RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray


def classify(rows: Rows) -> tuple[HostArray, RowCounts]:
    rows = rows._replace(segments=None, n_segments=1)
    source = describe(rows, whole_range(rows.scores.dtype))
    classes, counters = np.empty(rows.size, np.uint8), new_counters(threads_for(rows.size))

    def work(part: int, start: int, stop: int) -> None:
        _classify(source, start, stop, counters[part], classes)

    over_rows(work, rows.size, len(counters))
    return classes, read_counters(counters)[0]


def select(rows: Rows, low: int, high: int) -> Rows:
    dtype = rows.scores.dtype
    source = describe(rows, Grid(low, high, dtype.width))
    counters = new_counters(threads_for(rows.size))
    # There is room for every row, but only the pages that are written to take up memory.
    room, sizes = (len(counters), -(-rows.size // len(counters))), [0] * len(counters)
    classes, bits = np.empty(room, np.uint8), np.empty(room, dtype.unsigned)
    weights = np.empty(room if rows.weights else (len(counters), 0), np.int64)

    def work(part: int, start: int, stop: int) -> None:
        outputs = (classes[part], bits[part], weights[part])
        sizes[part] = _select(source, start, stop, counters[part], sizes[part], *outputs)

    def joined(parts: HostArray) -> HostArray:
        return np.concatenate([part[:size] for part, size in zip(parts, sizes, strict=True)])

    def column(like: Column, parts: HostArray) -> Column:
        return like._replace(values=joined(parts).view(like.dtype.storage))

    over_rows(work, rows.size, len(counters))
    chosen_weights = rows.weights and column(rows.weights, weights)
    return Rows.classified(joined(classes), column(rows.scores, bits), chosen_weights)


def histogram(rows: Rows, bins: Bins, out: HostArray) -> RowCounts:
    if out.size > NO_CELL:
        raise ValueError(f"A histogram may have {NO_CELL // 2:,} bins, not {out.size // 2:,}.")
    dtype = rows.scores.dtype
    high = min(bins.high, dtype.max_key)
    source = describe(rows, Grid(bins.low, high, bins.shift), bins.n_bins)
    counters = new_counters(threads_for(rows.size, out.size))
    tables = [out.reshape(-1), *np.zeros((len(counters) - 1, out.size), out.dtype)]
    add_rows = count_cells if rows.weights is None else _weigh_cells

    def work(part: int, start: int, stop: int) -> None:
        add_rows(source, start, stop, counters[part], tables[part])

    over_rows(work, rows.size, len(counters))
    for table in tables[1:]:
        tables[0] += table
    return read_counters(counters)[0]


@kernel
def count_cells(source: Any, start: int, stop: int, counters: HostArray, table: HostArray) -> None:
    keys, cells = on_stack(np.uint64, BLOCK), on_stack(np.uint32, BLOCK)
    n_cells, counts = np.uint32(table.size), at(table, 0)
    for first in range(start, stop, BLOCK):
        n = smaller(stop - first, BLOCK)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for group in range(0, n, GROUP):
            read_ahead(source.scores, first + group)
            read_ahead(source.labels, first + group)
            if source.weights.address:
                read_ahead(source.weights, first + group)
            for i in range(group, group + GROUP):
                cell = cells[i]
                if cell < n_cells:
                    counts[cell] += 1


@kernel
def _weigh_cells(source: Any, start: int, stop: int, counters: HostArray, table: HostArray) -> None:
    keys, cells = on_stack(np.uint64, BLOCK), on_stack(np.uint32, BLOCK)
    weights = pointer_to(source.weights.address, table.dtype)
    for first in range(start, stop, BLOCK):
        n = smaller(stop - first, BLOCK)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for i in range(n):
            if cells[i] < table.size:
                table[cells[i]] += weights[first + i]


@kernel
def _classify(source: Any, start: int, stop: int, counters: HostArray, classes: HostArray) -> None:
    keys, cells = on_stack(np.uint64, BLOCK), on_stack(np.uint32, BLOCK)
    for first in range(start, stop, BLOCK):
        n, out = smaller(stop - first, BLOCK), at(classes, first)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for i in range(n):
            out[i] = smaller(cells[i], SKIPPED)


@kernel
def _select(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    n_chosen: int,
    classes: HostArray,
    scores: HostArray,
    weights: HostArray,
) -> int:
    """Append the rows that have a cell. A bit mask spares a mispredicted branch for each row."""
    all_scores = pointer_to(source.scores.address, scores.dtype)
    all_weights = pointer_to(source.weights.address, np.int64)
    keys, cells = on_stack(np.uint64, BLOCK), on_stack(np.uint32, BLOCK)
    for first in range(start, stop, BLOCK):
        n = smaller(stop - first, BLOCK)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for word_start in range(0, n, 64):
            chosen = 0
            for lane in range(0, 64, WINDOW):
                read_ahead(source.scores, first + word_start + lane)
                read_ahead(source.labels, first + word_start + lane)
                chosen |= compare_window(at(cells, word_start + lane), NO_CELL)[0] << lane
            while chosen:
                i = word_start + lowest_bit(chosen)
                at(classes, n_chosen)[0], at(scores, n_chosen)[0] = cells[i], all_scores[first + i]
                if weights.size:
                    at(weights, n_chosen)[0] = all_weights[first + i]
                n_chosen += 1
                chosen &= chosen - 1
    return n_chosen
