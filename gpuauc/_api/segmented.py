"""The results of one sample within segments, each from a single call of a backend.

Each is called within the sample's scope, and raises for bad input. Without `segments`, the
segments are the columns of a matrix.
"""

from __future__ import annotations

from collections.abc import Callable

from gpuauc._api.binary import Method, check_weighted_method
from gpuauc._backends.records import MAX_SEGMENT_ROWS, MAX_SEGMENTS, Rows
from gpuauc._inputs.column import Column
from gpuauc._metrics.partial import STEP_BYTES, Span
from gpuauc._metrics.segments import PerSegment, counted_aucs, table_aucs, table_average_precisions
from gpuauc._sample.sample import Result, Sample
from gpuauc._sharding.budget import entry_bytes, key_dtype, load_bytes


def segment_aucs(
    sample: Sample,
    n_segments: int,
    segments: Column | None = None,
    method: Method = "auto",
    span: Span | None = None,
) -> PerSegment:
    backend = sample.backend
    if sample.weights is not None:
        check_weighted_method(method)
    longest = sample.size if segments is not None else sample.size // n_segments
    if method == "trapezoid" or span or sample.weights or longest > MAX_SEGMENT_ROWS:
        table = run_segmented(sample, backend.tie_table, n_segments, segments)
        return table_aucs(backend, table, span)
    return counted_aucs(backend, run_segmented(sample, backend.segment_count, n_segments, segments))


def segment_average_precisions(sample: Sample, n_segments: int) -> PerSegment:
    table = run_segmented(sample, sample.backend.tie_table, n_segments, None)
    return table_average_precisions(sample.backend, table)


def segmented_bytes(sample: Sample, by_table: bool = True) -> float:
    """The most that the functions here allocate for a row. Plain unweighted AUCs need no table."""
    backend, dtype = sample.backend, key_dtype(sample)
    sorting = backend.bytes_per_row("table", dtype, sample.weights is not None)
    return load_bytes(sample) + max(sorting, by_table * (entry_bytes(dtype) + STEP_BYTES))


def run_segmented(
    sample: Sample, primitive: Callable[[Rows], Result], n_segments: int, segments: Column | None
) -> Result:
    if n_segments > MAX_SEGMENTS:
        raise ValueError(f"A call takes {MAX_SEGMENTS:,} separate curves, not {n_segments:,}.")
    return sample.run(
        lambda rows: primitive(rows._replace(segments=segments, n_segments=n_segments))
    )
