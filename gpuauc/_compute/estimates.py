"""The AUCs of one model or two on the same rows, and the spread of the one or of the difference."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gpuauc._compute.budget import (
    require_room_for_clusters,
    require_room_for_design,
    require_room_to_place,
)
from gpuauc._inputs.column import Column
from gpuauc._metrics.area import undefined
from gpuauc._stats.adjusted import Spread
from gpuauc._stats.delong import paired_estimates
from gpuauc._stats.design import Design
from gpuauc._stats.inference import few_clusters
from gpuauc._stats.influences import auc_influences
from gpuauc._stats.structure import LabelAverage, align_cells
from gpuauc._validation.aligned import shared_scope
from gpuauc._validation.sample import Sample
from gpuauc._validation.weights import WeightType
from gpuauc._warnings import UndefinedMetricWarning, warn


def estimate_aucs(
    samples: Sequence[Sample],
    clusters: Column | None,
    weight_type: WeightType | None,
    average: LabelAverage | None,
) -> tuple[list[float], Spread]:
    """Of the rows that have a value in every column."""
    backend = samples[0].backend
    is_plain = not (clusters or weight_type or average)
    with shared_scope(samples):
        if is_plain:
            require_room_to_place(samples)
        else:
            require_room_for_design(
                samples, bool(clusters or average), by_column=average == "macro"
            )
        samples, structure = align_cells(samples, clusters, weight_type, average)
        if is_plain:
            return paired_estimates(backend, *(each.run(backend.placements) for each in samples))
        if structure.clusters is not None:
            require_room_for_clusters(samples, structure.clusters.n_segments * structure.n_columns)
        design = Design(samples[0], weight_type, structure)
        first, *others = (auc_influences(design, sample) for sample in samples)
        if not has_both_classes(design):
            return [math.nan] * len(samples), Spread(math.nan)
        design.warn_if_too_few()
        *aucs, (spread,) = design.contrast(first, *others) if others else [design.spreads(first)]
    if clusters is not None and not math.isnan(spread.variance):
        assert structure.clusters is not None
        if few := few_clusters(structure.clusters.n_segments, spread.freedom):
            warn(
                f"{few} Clusters mark rows that are not independent, such as one patient's. For "
                "subgroups, such as the sexes, pass no clusters, and call evaluate with by=."
            )
    return [float(each[0]) for each in (design.means(first), *aucs)], spread


def has_both_classes(design: Design) -> bool:
    """In every column. Warns if not."""
    lacking = np.flatnonzero(~design.totals.all(axis=1))
    if lacking.size and design.n_columns == 1:
        neg, pos = design.totals[0].tolist()
        undefined(pos, neg, "AUC")
    elif lacking.size:
        warn(lacks_a_class(lacking.tolist()), UndefinedMetricWarning)
    return not lacking.size


def lacks_a_class(columns: Sequence[int]) -> str:
    more = f" (and {len(columns) - 1:,} more)" if len(columns) > 1 else ""
    return (
        f"The macro average of AUC is undefined: column {columns[0]}{more} has only one class. "
        "Leave out such columns; or for one mask or map, pass average='micro' to pool its items."
    )
