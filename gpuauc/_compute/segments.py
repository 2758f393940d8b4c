"""A metric within each of a sample's segments, from a single call of the backend.

Each function is called within the sample's scope, and raises for bad input.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import (
    MAX_SEGMENTS,
    ColumnCounts,
    GroupCounts,
    Rows,
    SegmentCounts,
    Table,
)
from gpuauc._compute.budget import fits, load_bytes, require_memory, segmented_bytes
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64, Array
from gpuauc._metrics.area import AUC, counted_aucs
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.ids import Numbered, number_ids
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.segments import PerSegment
from gpuauc._validation.sample import Result, Sample

Weighting: TypeAlias = Literal["size", "uniform", "positives", "pairs"]

_ID_BYTES = 12  # A row's id as it is loaded, and its segment.
_GROUP_BYTES = 96  # A group's counts and results, and the terms of the mean.


def compute_segments(
    metric: Metric[float], sample: Sample, n_segments: int, segments: Column | None = None
) -> PerSegment:
    """Without `segments`, they are the columns of a matrix."""
    backend, offered = sample.backend, sample.backend.short_cuts.column_count
    by_column = segments is None and sample.weights is None and metric.reads_column_counts
    by_column = by_column and offered.takes(sample.key_dtype, sample.size // n_segments, n_segments)

    def tabulate(rows: Rows) -> ColumnCounts | SegmentCounts | Table:
        counted = offered.kernel(rows, not isinstance(metric, AUC)) if by_column else None
        return counted or metric.tabulate_segments(backend, rows)

    found = run_segmented(sample, tabulate, n_segments, segments)
    if isinstance(found, ColumnCounts):
        return metric.of_column_counts(backend, found)
    return metric.of_segments(backend, found)


def run_segmented(
    sample: Sample, primitive: Callable[[Rows], Result], n_segments: int, segments: Column | None
) -> Result:
    if n_segments > MAX_SEGMENTS:
        raise ValueError(f"A call takes {MAX_SEGMENTS:,} separate curves, not {n_segments:,}.")
    return sample.run(
        lambda rows: primitive(rows._replace(segments=segments, n_segments=n_segments))
    )


def compute_groups(
    sample: Sample, groups: Numbered, weighting: Weighting = "size"
) -> tuple[float, PerSegment]:
    """The mean AUC of the groups that have both classes, and each group's."""
    require_room_for_groups(sample, groups.n_segments)
    found = compute_segments(AUC(), sample, groups.n_segments, groups.segments)
    return _mean_of_groups(sample.backend, found, weighting), found


def compute_by_id(
    sample: Sample, ids: Column, weighting: Weighting
) -> tuple[float, PerSegment, Array]:
    """`compute_groups` of ids that are not yet numbered, and `Numbered.ids`."""
    backend = sample.backend
    if (counted := _count_by_id(sample, ids)) is None:
        numbered = number_ids(backend, ids)
        return *compute_groups(sample, numbered, weighting), numbered.ids
    found = counted_aucs(backend, counted.counts)
    distinct = counted.ids if ids.categories is None else ids.categories[counted.ids]
    return _mean_of_groups(backend, found, weighting), found, distinct


def _count_by_id(sample: Sample, ids: Column) -> GroupCounts | None:
    backend, offered = sample.backend, sample.backend.short_cuts.group_count
    if sample.weights is not None or (own := offered.bytes_a_row(sample.key_dtype)) is None:
        return None
    # Every row may be a group.
    if not fits(backend, sample.size * (_ID_BYTES + load_bytes(sample) + own + _GROUP_BYTES)):
        return None
    found = offered.kernel(sample.rows(), backend.load(ids))
    if found is None or (revised := sample.check(found.counts.row_counts)) is None:
        return found
    return _count_by_id(revised, ids)


def _mean_of_groups(backend: Backend, found: PerSegment, weighting: Weighting) -> float:
    averager = Averager(backend, AUC(), skip_undefined=True, kind="group")
    return averager.mean(found, group_weights(backend, found, weighting))


def require_room_for_groups(sample: Sample, n_groups: int) -> None:
    """Refuse an AUC by group that cannot fit. The ids are sorted first, and then the scores."""
    numbering = sample.backend.bytes_per_row("table", INT64, weighted=False)
    ranking = segmented_bytes(sample, by_table=sample.weights is not None)
    n_bytes = sample.size * (_ID_BYTES + max(numbering, ranking)) + n_groups * _GROUP_BYTES
    require_memory(sample.backend, n_bytes, "grouped_auc", "Pass some whole groups at a time")


def group_weights(backend: Backend, found: PerSegment, weighting: Weighting) -> Array | None:
    xp = backend.xp
    if weighting == "pairs":
        n_pos, n_neg = (xp.astype(side, xp.float64) for side in (found.n_pos, found.n_neg))
        # Weights are scaled before they are multiplied, so that no scale of them overflows.
        return n_pos / (float(xp.max(n_pos)) or 1.0) * (n_neg / (float(xp.max(n_neg)) or 1.0))
    if weighting == "size":
        return found.n_pos + found.n_neg
    return found.n_pos if weighting == "positives" else None
