"""Placements within slices and with weights, from a primitive that takes neither.

Both rest on common ranks: small integers that order every positive against every negative as their
scores do. A slice's number fits above them in one key, and they can index an array of weights.
"""

from __future__ import annotations

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import keys_of
from gpuauc._backends.records import POSITIVE, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64, Array
from gpuauc._metrics.running import blocks
from gpuauc._metrics.segments import or_one
from gpuauc._stats.design import Design
from gpuauc._validation.sample import Sample


def place(design: Design, sample: Sample) -> Array:
    """One model's doubled placements, as `place_by_slice` gives them for the design's segments."""
    if design.segments is None:
        return sample._replace(weights=None).run(design.backend.placements).doubled
    return place_by_slice(design.backend, design.checked(sample), design.segments)


def place_by_slice(backend: Backend, rows: Rows, slices: Array) -> Array:
    """The doubled placements of classified rows, in the order of their slice and then their score.

    So a row is placed above all the other class's rows in lower slices. None is skipped.
    """
    xp = backend.xp
    if rows.scores.dtype.width <= 32:
        keys = xp.astype(keys_of(backend, rows.scores), xp.int64)
        span = 2**rows.scores.dtype.width
    else:
        doubled, classes, (n_pos, n_neg, *_), _ = backend.placements(rows)
        keys, span = common_ranks(backend, doubled, classes, 2 * n_neg + 1), 2 * n_pos + 1
    for block in blocks(backend, rows.size):
        keys[block] += xp.astype(slices[block], xp.int64) * span
    return backend.placements(rows._replace(scores=Column(keys, INT64, "", backend.on_gpu))).doubled


def common_ranks(backend: Backend, doubled: Array, classes: Array, n_places: int) -> Array:
    """Turn doubled placements into common ranks, in place. The positives' are under `n_places`.

    A negative keeps its placement among the positives. Positives of one placement have no negative
    between them, so they can share a placement among the positives too: that of their middle.
    """
    xp = backend.xp
    (positives,) = xp.nonzero(classes == POSITIVE)
    places = xp.take(doubled, positives)
    counts = xp.zeros(n_places, dtype=xp.int64, device=backend.device)
    backend.scatter_add(counts, places, xp.ones_like(places))
    middles = 2 * xp.take(xp.cumulative_sum(counts), places) - xp.take(counts, places)
    backend.scatter_add(doubled, positives, middles - places)
    return doubled


def weigh_below(
    backend: Backend, ranks: Array, cells: Array, weights: Array, offsets: Array
) -> Array:
    """For each row, the share of the other class's weight in its slice that has a lower rank.

    A tie is half. A row's cell is twice its slice, plus its class. Slice ``s`` has the ranks
    ``offsets[s]:offsets[s + 1]`` to itself.
    """
    xp, n_ranks, n_slices = backend.xp, int(offsets[-1]), offsets.shape[0] - 1
    # The negatives' ranks and then the positives', as one run of segments.
    edges = xp.concat([offsets, offsets[1:] + n_ranks])
    at = xp.zeros(2 * n_ranks, dtype=xp.float64, device=backend.device)
    for block in blocks(backend, ranks.shape[0]):
        backend.scatter_add(at, ranks[block] + (cells[block] & 1) * n_ranks, weights[block])
    up_to = backend.segmented_cumsum(at, edges)
    totals = or_one(xp, xp.take(up_to, edges[1:] - 1))
    at /= 2
    up_to -= at
    below = xp.empty_like(weights)
    for block in blocks(backend, ranks.shape[0]):
        other = 1 - (cells[block] & 1)
        total = xp.take(totals, other * n_slices + (cells[block] >> 1))
        below[block] = xp.take(up_to, ranks[block] + other * n_ranks) / total
    return below
