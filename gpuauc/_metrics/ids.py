"""Ids, in any order, numbered as segments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import keys_of
from gpuauc._backends.records import MAX_SEGMENTS, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32, INT64, Array
from gpuauc._metrics.running import blocks

_SLOTS_PER_ID = 4  # Or up to twice as many. At most about a fifth of the ids then share a slot.
# Odd, with no pattern in their bits: the fractions of the roots of 2, 3, 5, 7 and 11, times 2**63.
_MULTIPLIERS = tuple(math.isqrt(prime << 126) % 2**63 | 1 for prime in (2, 3, 5, 7, 11))
_CACHED_IDS = 2**10  # So few ids are found as quickly by bisection.


class Numbered(NamedTuple):
    segments: Column
    """Each row's place in `ids`: flat, loaded and int32, as `Rows.segments` takes it."""
    ids: Array
    """The distinct ids, rising: an array of `xp` (int64 for floats), or NumPy's categories."""

    @property
    def n_segments(self) -> int:
        return int(self.ids.shape[0])


def number_ids(backend: Backend, column: Column) -> Numbered:
    """Number the ids of a column of any shape, which has no missing value (see `complete_rows`)."""
    xp = backend.xp
    loaded = _whole_numbers(backend, column) if column.dtype.kind == "f" else backend.load(column)
    classes = xp.zeros(loaded.size, dtype=xp.uint8, device=backend.device)
    distinct = xp.flip(backend.tie_table(Rows.classified(classes, loaded)).scores)
    if distinct.shape[0] > MAX_SEGMENTS:
        raise ValueError(f"{column.name} has more than {MAX_SEGMENTS:,} distinct values.")
    keys = keys_of(backend, Column(distinct, loaded.dtype, on_gpu=backend.on_gpu))
    places = _places(backend, keys, keys_of(backend, loaded))
    if column.categories is not None:
        distinct = column.categories[backend.to_host(distinct)]
    return Numbered(Column(places, INT32, column.name, backend.on_gpu), distinct)


def _whole_numbers(backend: Backend, column: Column) -> Column:
    xp = backend.xp
    values = backend.asarray(backend.to_float64(column))
    others = values[(xp.floor(values) != values) | (xp.abs(values) >= 2.0**63)]
    if others.shape[0]:
        raise ValueError(
            f"{column.name} has the value {float(others[0])!r}; pass integers or strings. If each "
            "distinct value is meant, convert them to strings, since rounding would merge some."
        )
    return Column(xp.astype(values, xp.int64), INT64, column.name, backend.on_gpu)


def _places(backend: Backend, distinct: Array, values: Array) -> Array:
    """The int32 index in `distinct`, which rises, of each of `values`."""
    xp = backend.xp
    find = _finder(backend, distinct, () if backend.on_gpu else _MULTIPLIERS)
    places = xp.empty(values.shape[0], dtype=xp.int32, device=backend.device)
    for block in blocks(backend, values.shape[0]):
        places[block] = find(values[block])
    return places


def _finder(
    backend: Backend, distinct: Array, multipliers: tuple[int, ...]
) -> Callable[[Array], Array]:
    """A function that gives the int32 index of values that are all among `distinct`.

    On the host, bisection misses the cache at most of its steps, and a table of slots misses it
    once. An id with a slot to itself needs no comparison. The others go on to a smaller table,
    hashed by the next multiplier, and in the end to bisection.
    """
    xp = backend.xp
    count = distinct.shape[0]
    if count <= _CACHED_IDS or not multipliers:
        return lambda values: xp.astype(xp.searchsorted(distinct, values), xp.int32)

    bits = (_SLOTS_PER_ID * count).bit_length()
    lowest, extent = xp.astype(distinct[:1], xp.int64), int(distinct[-1]) - int(distinct[0]) + 1

    def slots(ids: Array) -> Array:
        ids = xp.astype(ids, xp.int64, copy=False)
        if extent <= 2**bits:
            return ids - lowest
        # The product wraps, and its top bits depend on every bit of the id.
        return ((ids * multipliers[0]) >> (64 - bits)) + 2 ** (bits - 1)

    # An id adds its index plus `count` to its slot, so a shared slot holds over twice `count`.
    own_slots = slots(distinct)
    sums = xp.zeros(min(extent, 2**bits), dtype=xp.int64, device=backend.device)
    backend.scatter_add(sums, own_slots, xp.arange(count, 2 * count, device=backend.device))
    sums -= count
    owners = xp.astype(xp.clip(sums, 0, count), xp.int32)
    crowded = xp.nonzero(xp.take(owners, own_slots) == count)[0]
    if not crowded.shape[0]:
        return lambda values: xp.take(owners, slots(values))
    find_crowded = _finder(backend, xp.take(distinct, crowded), multipliers[1:])
    crowded = xp.astype(crowded, xp.int32)

    def find(values: Array) -> Array:
        places = xp.take(owners, slots(values))
        unplaced = places == count
        places[unplaced] = xp.take(crowded, find_crowded(xp.take(values, xp.nonzero(unplaced)[0])))
        return places

    return find
