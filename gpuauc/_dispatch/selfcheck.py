"""Compare a primitive on a device with the ``numpy`` backend, on a small input of edge cases."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuauc._backends.contract import Route, WrongResultError
from gpuauc._backends.records import (
    ColumnCounts,
    FocusedTable,
    Rows,
    WeightedCounts,
    WeightedPrecision,
)
from gpuauc._dispatch.edge_cases import Choices, edge_case_arguments
from gpuauc._dispatch.reference import PRIMITIVES, REFERENCE, kernel_of, to_device, to_host
from gpuauc._inputs.column import Column

# Only weighted products and precisions round. Sums of 10**5 of them agree far more closely.
_ROUNDING = 1e-10


def check(primitive: str, route: Route, like: tuple[Any, ...]) -> None:
    """Raise unless the route is right for arguments of these types. Call it within a scope."""
    backend, outputs = route.backend, PRIMITIVES[primitive]
    arguments = edge_case_arguments(primitive, like, route.n_rows, route.zero_bits)
    copies = [to_device(backend, argument) for argument in arguments]
    found = [kernel_of(backend, primitive)(*copies), *(copies[i] for i in outputs)]
    expected = [kernel_of(REFERENCE, primitive)(*arguments), *(arguments[i] for i in outputs)]
    found = [to_host(backend, result) for result in found]
    if primitive == "focused_table":
        expected = [_merged(expected[0], arguments[1], found[0])]
    if not all(_agree(a, b) for a, b in zip(found, expected, strict=True)):
        how = f" by {route.name}" if route.name else ""
        raise WrongResultError(f"{primitive}{how} disagrees with NumPy on a test input")


def _agree(found: Any, expected: Any) -> bool:
    if isinstance(expected, np.ndarray):
        return found.dtype == expected.dtype and np.array_equal(found, expected, equal_nan=True)
    if isinstance(expected, Column):
        return _agree(found.values, expected.values)
    if isinstance(expected, Rows):
        return _agree(_in_order(found), _in_order(expected))
    if isinstance(expected, WeightedCounts):
        shares = (counts.won / (counts.won + counts.lost) for counts in (found, expected))
        pairs = [tuple(shares), *zip(found[:2], expected[:2], strict=True)]
        is_close = all(math.isclose(*pair, rel_tol=_ROUNDING) for pair in pairs)
        return is_close and found.row_counts == expected.row_counts
    if isinstance(expected, WeightedPrecision):
        is_close = found and np.allclose(found[:3], expected[:3], rtol=_ROUNDING, atol=0)
        return bool(is_close and found.row_counts == expected.row_counts)
    if isinstance(expected, ColumnCounts):
        is_close = np.allclose(found.precisions, expected.precisions, rtol=_ROUNDING, atol=0)
        return is_close and _agree(found.counts, expected.counts) and found[2:] == expected[2:]
    if isinstance(expected, tuple):
        return all(map(_agree, found, expected))
    return bool(found == expected)


def _in_order(rows: Rows) -> Any:
    """Selected rows, which may come in any order, as a sorted matrix of keys."""
    columns = [column for column in (rows.labels, rows.scores, rows.weights) if column]
    keys = np.array([column.dtype.keys(column.values) for column in columns], np.uint64)
    return keys[:, np.lexsort(keys)]


def _merged(whole: FocusedTable, choices: Choices, found: FocusedTable) -> FocusedTable:
    """The whole table, merged as the backend was told to. Any lower score may stand for a range."""
    table = whole.table
    if choices.asked is None or found.table.pos.size == table.pos.size:
        return whole
    (sizes, is_listed, is_counted), (scores, pos, neg) = choices.asked, table[:3]
    ranges = sizes.cumsum().searchsorted((pos + neg).cumsum()).clip(0, sizes.size - 1)
    starts = np.flatnonzero(is_listed[ranges] | (np.diff(ranges, prepend=-1) > 0))
    lengths, merged_pos = np.diff(starts, append=pos.size), np.add.reduceat(pos, starts)
    above = pos.cumsum() - pos - (merged_pos.cumsum() - merged_pos).repeat(lengths)
    below = merged_pos.repeat(lengths) - above - pos
    net_wins = int((neg * (above - below))[(is_counted & ~is_listed)[ranges]].sum())
    scores = scores[starts + lengths - 1]
    if found.table.scores.size == scores.size:
        is_bound = ~is_listed[ranges[starts]] & (found.table.scores <= scores)
        scores = np.where(is_bound, found.table.scores, scores)
    merged = table._replace(scores=scores, pos=merged_pos, neg=np.add.reduceat(neg, starts))
    return FocusedTable(merged, net_wins)
