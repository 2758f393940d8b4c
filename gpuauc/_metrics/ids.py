"""Ids of any integer or text type, in any order, numbered as segments."""

from __future__ import annotations

from typing import NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import MAX_SEGMENTS, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32, INT64, Array
from gpuauc._metrics.running import blocks

_SLOTS_PER_ID = 8  # One id in eight or nine then shares its slot.
_ROUNDS = 3
_CACHED_IDS = 2**10  # So few ids are found as quickly by bisection.


class Numbered(NamedTuple):
    segments: Column
    """Each row's place in `ids`: flat, loaded and int32, as `Rows.segments` takes it."""
    ids: Array
    """The distinct ids, rising: an array of `xp` (int64 for floats), but of NumPy for text."""

    @property
    def n_segments(self) -> int:
        return int(self.ids.shape[0])


def number_ids(backend: Backend, column: Column) -> Numbered:
    """Number the ids of a column of any shape, which has no missing value (see `complete_rows`)."""
    xp = backend.xp
    loaded = _whole_numbers(backend, column) if column.dtype.kind == "f" else backend.load(column)
    values = backend.asarray(loaded)
    classes = xp.zeros(values.shape[0], dtype=xp.uint8, device=backend.device)
    distinct = xp.flip(backend.tie_table(Rows.classified(classes, loaded)).scores)
    if distinct.shape[0] > MAX_SEGMENTS:
        raise ValueError(f"{column.name} has more than {MAX_SEGMENTS:,} distinct values.")
    if column.dtype.name == "bool":
        values = xp.astype(values, xp.uint8)
    places = _places(backend, xp.astype(distinct, values.dtype), values)
    if column.categories is not None:
        distinct = column.categories[backend.to_host(distinct)]
    return Numbered(Column(places, INT32, column.name, backend.on_gpu), distinct)


def _whole_numbers(backend: Backend, column: Column) -> Column:
    xp = backend.xp
    values = backend.asarray(backend.to_float64(column))
    others = values[(xp.floor(values) != values) | (xp.abs(values) >= 2.0**63)]
    if others.shape[0]:
        raise ValueError(
            f"{column.name} has the value {float(others[0])!r}; pass integers or strings."
        )
    return Column(xp.astype(values, xp.int64), INT64, column.name, backend.on_gpu)


def _places(backend: Backend, distinct: Array, values: Array, rounds: int = _ROUNDS) -> Array:
    """The int32 index in `distinct`, which rises, of each of `values`."""
    xp = backend.xp
    count = distinct.shape[0]
    if backend.on_gpu or count <= _CACHED_IDS or not rounds:
        return xp.astype(xp.searchsorted(distinct, values), xp.int32)

    # On the host, bisection misses the cache at most of its steps, and a table of slots misses it
    # once. Every value is among the ids, so one that has a slot to itself needs no comparison.
    wide = xp.astype(distinct, xp.int64)
    lowest, extent = wide[0], int(distinct[-1]) - int(distinct[0]) + 1
    n_slots = min(extent, _SLOTS_PER_ID * count + 1)

    def slots(ids: Array) -> Array:
        ids = xp.astype(ids, xp.int64, copy=False)
        return ids - lowest if n_slots == extent else ids % n_slots

    # An id adds its index plus `count` to its slot, so a shared slot holds over twice `count`.
    sums = xp.zeros(n_slots, dtype=xp.int64, device=backend.device)
    backend.scatter_add(sums, slots(wide), xp.arange(count, 2 * count, device=backend.device))
    owners = xp.astype(xp.clip(sums - count, 0, count), xp.int32)
    places = xp.empty(values.shape[0], dtype=xp.int32, device=backend.device)
    for block in blocks(backend, values.shape[0]):
        places[block] = xp.take(owners, slots(values[block]))

    crowded = xp.nonzero(xp.take(owners, slots(wide)) == count)[0]
    if crowded.shape[0]:
        unplaced = places == count
        among = _places(backend, xp.take(distinct, crowded), values[unplaced], rounds - 1)
        places[unplaced] = xp.take(xp.astype(crowded, xp.int32), among)
    return places
