"""Each row's influence on an AUC.

It is the row's share of its class's weight, times the distance from the AUC of its placement: the
share of the other class's weight that it is ranked correctly against.
"""

from __future__ import annotations

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, Array, HostArray
from gpuauc._metrics.running import blocks
from gpuauc._stats.design import Design, Influences, Term, or_one
from gpuauc._stats.placing import common_ranks, place, weigh_below
from gpuauc._stats.polyline import from_host
from gpuauc._validation.sample import Sample


def auc_influences(design: Design, sample: Sample) -> Influences:
    """Of one model's scores."""
    backend, xp, doubled = design.backend, design.backend.xp, place(design, sample)
    if design.shares is None:
        aucs, starts, spans = _by_count(design, doubled)
        below, scale = doubled, spans * or_one(design.rows)
    else:
        aucs, below = _by_weight(design, doubled)
        starts = None
        spans = scale = np.ones_like(design.totals)
    # What lies below a negative is what it is ranked wrongly against.
    means = design.of_cell(np.nan_to_num(np.stack([1 - aucs, aucs], axis=1)) * spans)
    factor, shares = design.of_cell(np.array([-1.0, 1.0]) / scale), design.shares
    # Each block's influences take the place of its placements, which spares a fresh array.
    values = backend.asarray(Column(below, FLOAT64, on_gpu=backend.on_gpu))
    for block in blocks(backend, sample.size):
        own = below[block] if starts is None else below[block] - starts(block)
        found = xp.astype(own, xp.float64, copy=False) - means(block)
        found *= factor(block)
        values[block] = found if shares is None else found * shares[block]
    return Influences(aucs, values)


def _by_count(design: Design, doubled: Array) -> tuple[HostArray, Term | None, HostArray]:
    """The AUCs; and where each cell's placements start, unless at 0, and how far they run."""
    others = design.rows[:, ::-1]
    lower = 2 * (others.cumsum(axis=0) - others)  # What the lower segments add to a placement.
    won = (design.sums(lambda block: doubled[block]) - lower * design.rows)[:, 1].tolist()
    # Python's integers divide with one rounding, as the pooled AUC does.
    pairs = (2 * design.rows.prod(axis=1)).tolist()
    aucs = np.array([a / b if b else np.nan for a, b in zip(won, pairs, strict=True)])
    return aucs, None if design.segments is None else design.of_cell(lower), 2.0 * or_one(others)


def _by_weight(design: Design, doubled: Array) -> tuple[HostArray, Array]:
    backend, xp, shares = design.backend, design.backend.xp, design.shares
    assert shares is not None
    # Adding its number keeps a segment's ranks apart from those of its neighbours.
    number = design.cells // 2
    n_places = 2 * int(design.rows[:, 0].sum()) + design.n_segments
    is_pos = xp.astype(design.classes, xp.int64)
    ranks = common_ranks(backend, doubled + number * is_pos, design.classes, n_places) + number
    del doubled, number, is_pos
    offsets = from_host(backend, np.append(0, np.cumsum(2 * design.rows[:, 1] + 1)))
    below = weigh_below(backend, ranks, design.cells, shares, offsets)
    won = design.sums(lambda block: shares[block] * below[block])[:, 1]
    lost = design.sums(lambda block: shares[block] * (1 - below[block]))[:, 1]
    aucs = np.where(design.totals.all(axis=1), won / or_one(won + lost), np.nan)
    return aucs, below
