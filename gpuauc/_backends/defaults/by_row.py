"""Counting each row of a tile among that row's own sorted edges."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuauc._backends.defaults.keys import keys_of
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array

if TYPE_CHECKING:
    from gpuauc._backends.contract import Backend


def count_by_row(
    backend: Backend, scores: Column, edges: Array, counts: Array, highest: Array
) -> None:
    """Count a flat tile of float32 or float64 scores, which has as many rows as `edges`.

    Each row of `edges` has rising signed keys, which may repeat. A score belongs to the last edge
    of its row that is not above it, and is added to int64 ``counts[row, edge, 1]`` if they tie, or
    else to ``counts[row, edge, 0]``. A score below them all is not counted. ``highest[row]`` is
    raised to the row's highest key. All are contiguous arrays of `xp`, and none is empty.
    """
    xp, n_rows = backend.xp, edges.shape[0]
    keys = xp.reshape(keys_of(backend, scores), (n_rows, -1))
    highest[...] = xp.maximum(highest, xp.max(keys, axis=1))
    (listed,) = xp.nonzero(xp.reshape(keys >= edges[:, :1], (-1,)))
    rows, keys = listed // keys.shape[1], xp.take(xp.reshape(keys, (-1,)), listed)
    places = last_reached(backend, edges, rows, keys)
    is_tied = xp.take(xp.reshape(edges, (-1,)), places) == keys
    cells = 2 * places + xp.astype(is_tied, xp.int64)
    backend.scatter_add(xp.reshape(counts, (-1,)), cells, xp.ones_like(cells))


def last_reached(backend: Backend, edges: Array, rows: Array, keys: Array) -> Array:
    """For each key, the flat index of the last edge of its row that is not above it.

    With no such edge, it is the index just before the row. All the binary searches go in step.
    """
    xp, length = backend.xp, edges.shape[1] + 1
    flat, places = xp.reshape(edges, (-1,)), rows * edges.shape[1] - 1
    while half := length // 2:
        places += xp.astype(xp.take(flat, places + half) <= keys, xp.int64) * half
        length -= half
    return places
