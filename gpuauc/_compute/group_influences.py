"""Each row's influence on a grouped AUC. The groups are what is sampled, so their rows share it."""

from __future__ import annotations

import numpy as np

from gpuauc._compute.segments import Weighting, compute_segments, group_weights
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64, Array, HostArray
from gpuauc._metrics import segments
from gpuauc._metrics.area import AUC
from gpuauc._metrics.ids import number_ids
from gpuauc._metrics.running import blocks
from gpuauc._stats.design import Design, Influences, or_one
from gpuauc._stats.polyline import from_host
from gpuauc._validation.sample import Sample


def group_influences(design: Design, sample: Sample, weighting: Weighting) -> Influences:
    """A group's is the distance of its AUC from the mean, times its share of the weight."""
    backend, xp = design.backend, design.backend.xp
    groups = design.structure.groups or design.structure.clusters
    assert groups is not None
    owners = xp.zeros(groups.n_segments, dtype=xp.int64, device=backend.device)
    if design.segments is not None:  # A group's rows in each segment are a group of their own.
        n_groups = groups.n_segments
        ids = xp.astype(design.segments, xp.int64) * n_groups + backend.asarray(groups.segments)
        groups = number_ids(backend, Column(ids, INT64, "groups", backend.on_gpu))
        owners = groups.ids // n_groups

    def sums(terms: Array) -> HostArray:
        totals = xp.zeros(design.n_segments, dtype=xp.float64, device=backend.device)
        backend.scatter_add(totals, owners, terms)
        return backend.to_host(totals)

    def each(values: HostArray) -> Array:
        return xp.take(from_host(backend, values), owners)

    found = compute_segments(AUC(), sample, groups.n_segments, groups.segments)
    aucs = xp.where(found.defined, found.values, xp.zeros_like(found.values))
    shares = xp.astype(found.defined, xp.float64)
    if (weights := group_weights(backend, found, weighting)) is not None:
        shares *= xp.astype(weights, xp.float64)
    totals = sums(shares)
    shares /= each(or_one(totals))
    means = sums(shares * aucs).clip(0, 1)
    of_group, sizes = shares * (aucs - each(means)), segments.or_one(xp, found.n_pos + found.n_neg)
    numbers = backend.asarray(groups.segments)
    values = xp.empty(sample.size, dtype=xp.float64, device=backend.device)
    for block in blocks(backend, sample.size):
        own = numbers[block]
        values[block] = xp.take(of_group, own) * (design.weight(block) / xp.take(sizes, own))
    # A small group's AUC is often just 0 or 1.
    effective = 1 / or_one(sums(shares * shares))
    return Influences(np.where(totals > 0, means, np.nan), values, terms="hits", groups=effective)
