"""Each row's influence on an AUC.

It is the row's share of its class's weight, times the distance from the AUC of its placement: the
share of the other class's weight that it is ranked correctly against.
"""

from __future__ import annotations

import numpy as np

from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.running import blocks
from gpuauc._stats.design import Design, Influences, Term, or_one
from gpuauc._stats.placing import common_ranks, place, weigh_below
from gpuauc._stats.polyline import from_host
from gpuauc._validation.sample import Sample


def auc_influences(design: Design, sample: Sample) -> Influences:
    """Of one model's scores."""
    backend, xp, doubled = design.backend, design.backend.xp, place(design, sample)
    aucs, below = (_by_count if design.shares is None else _by_weight)(design, doubled)
    # What lies below a negative is what it is ranked wrongly against.
    means = design.of_cell(np.nan_to_num(np.stack([1 - aucs, aucs], axis=1)))
    signs, shares = np.tile([-1.0, 1.0], (design.n_segments, 1)), design.shares
    scale = design.of_cell(signs / or_one(design.rows) if shares is None else signs)
    values = xp.empty(sample.size, dtype=xp.float64, device=backend.device)
    for block in blocks(backend, sample.size):
        found = below(block) - means(block)
        found *= scale(block)
        values[block] = found if shares is None else found * shares[block]
    return Influences(aucs, values)


def _by_count(design: Design, doubled: Array) -> tuple[HostArray, Term]:
    xp, others = design.backend.xp, design.rows[:, ::-1]
    lower = 2 * (others.cumsum(axis=0) - others)  # What the lower segments add to a placement.
    won = (design.sums(lambda block: doubled[block]) - lower * design.rows)[:, 1].tolist()
    # Python's integers divide with one rounding, as the pooled AUC does.
    pairs = (2 * design.rows.prod(axis=1)).tolist()
    aucs = np.array([a / b if b else np.nan for a, b in zip(won, pairs, strict=True)])
    start, span = design.of_cell(lower), design.of_cell(2.0 * or_one(others))
    if design.segments is None:
        return aucs, lambda rows: xp.astype(doubled[rows], xp.float64) / span(rows)
    return aucs, lambda rows: xp.astype(doubled[rows] - start(rows), xp.float64) / span(rows)


def _by_weight(design: Design, doubled: Array) -> tuple[HostArray, Term]:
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
    return aucs, lambda block: below[block]
