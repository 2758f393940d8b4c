"""What the workers do. Every task is a pure function, so Dask may run it again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Bins, RowCounts, Rows
from gpuauc._compute.budget import selected_bytes, work_bytes
from gpuauc._compute.histograms import KeyHistogram, count_keys, count_windows, new_counters
from gpuauc._compute.plan import PlannedRange
from gpuauc._compute.ranges import summarize
from gpuauc._compute.rows import changed_rows_error, fields, join, partition
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType
from gpuauc._inputs.read import read_numbers
from gpuauc._metrics.metric import Metric, Part
from gpuauc._settings.config import config_context
from gpuauc._validation.policy import InputPolicy, InputSummary, too_many_digits_error
from gpuauc._validation.sample import Sample, anchor_of, read_columns

Piece: TypeAlias = tuple[Array, ...]
"""One block's rows in one range: classes, scores and perhaps weights; or nothing for no rows.

Bare arrays in a bare tuple are what Dask knows how to weigh, spill and send without a copy.
"""


class TaskOptions(NamedTuple):
    """The call's options, and the caller's settings, which workers do not share."""

    metric: Metric[Any]
    policy: InputPolicy
    backend: str | None
    threads: int


class Keys(NamedTuple):
    """The keys of some rows, and what counting them takes."""

    histogram: KeyHistogram
    dtype: DType
    on_gpu: bool
    row_bytes: float
    free_bytes: int

    def merged(self, other: Keys) -> Keys:
        if self.dtype != other.dtype:
            raise TypeError(
                f"y_score has chunks of both {self.dtype.name} and {other.dtype.name}; "
                "convert each chunk to the wider, with map_blocks or map_partitions."
            )
        return Keys(
            self.histogram.merged(other.histogram),
            self.dtype,
            self.on_gpu or other.on_gpu,
            max(self.row_bytes, other.row_bytes),
            min(self.free_bytes, other.free_bytes),
        )


class BlockSurvey(NamedTuple):
    """What the first pass found in some blocks."""

    aligned: bool = True
    n_rows: int = 0
    summary: InputSummary = InputSummary()
    keys: Keys | None = None

    def merged(self, other: BlockSurvey) -> BlockSurvey:
        return BlockSurvey(
            self.aligned and other.aligned,
            self.n_rows + other.n_rows,
            self.summary.merged(other.summary),
            self.keys.merged(other.keys) if self.keys and other.keys else self.keys or other.keys,
        )


def length(block: Any) -> int:
    return int(block.shape[0])


def survey(options: TaskOptions, *block: Any) -> BlockSurvey:
    """Bad values are counted, not raised for, so that the error gives the count in all blocks."""
    if len(set(map(length, block))) > 1:
        return BlockSurvey(aligned=False)
    columns = _read(*block)
    if columns[1].inexact and options.policy.decimals is None:
        raise too_many_digits_error("y_score", "its chunks cannot be ranked together")
    n_labels, n_scores, n_weights = (
        0 if column is None or column.missing is None else int(column.missing.sum())
        for column in columns
    )
    nulls = BlockSurvey(True, length(block[0]), InputSummary(0, 0, n_scores, n_labels, n_weights))
    if n_weights:
        return nulls
    with _opened(options, *columns) as sample:
        if not sample.size:
            return nulls
        backend, dtype = sample.backend, sample.key_dtype
        counters = new_counters(backend)
        histogram = count_keys(backend, sample.rows(), counters).to_host(backend)
        found = sample.summary(RowCounts.from_counters(backend.to_host(counters).tolist()))
        weighted = sample.weights is not None
        scratch = work_bytes(options.metric, backend, dtype, weighted)
        row_bytes = selected_bytes(dtype, weighted) + scratch
        keys = Keys(histogram, dtype, sample.anchor.on_gpu, row_bytes, backend.free_memory())
        return nulls.merged(BlockSurvey(summary=found, keys=keys))


def refine(options: TaskOptions, windows: Sequence[Bins], *block: Any) -> KeyHistogram | None:
    with _opened(options, *_read(*block)) as sample:
        if not sample.size:
            return None
        return count_windows(sample.backend, sample.rows(), windows).to_host(sample.backend)


def merge_histograms(
    first: KeyHistogram | None, second: KeyHistogram | None
) -> KeyHistogram | None:
    return first.merged(second) if first and second else first or second


def split(options: TaskOptions, spans: Sequence[tuple[int, int]], *block: Any) -> list[Piece]:
    """A block's piece for each span of keys, on the side of the bus where the block is."""
    with _opened(options, *_read(*block)) as sample:
        backend = sample.backend

        def piece(rows: Rows) -> Piece:
            arrays = [column.values for column in fields(rows)]
            return tuple(arrays if sample.anchor.on_gpu else map(backend.to_host, arrays))

        if not sample.size:
            return [() for _ in spans]
        return [
            piece(rows) if rows.size else () for rows in partition(backend, sample.rows(), spans)
        ]


def count(options: TaskOptions, keys: PlannedRange, *pieces: Piece) -> Part:
    columns = [[read_numbers(array, "y_score") for array in piece] for piece in pieces if piece]
    if not columns:
        raise changed_rows_error()
    anchor = next((scores for _, scores, *_ in columns if scores.on_gpu), columns[0][1])
    backend = _backend(options, keys.n_rows, anchor)
    with config_context(threads=options.threads), backend.scope(anchor):
        parts = (
            Rows(classes, scores, weights=next(iter(rest), None))
            for classes, scores, *rest in columns
        )
        rows = join(backend, parts, keys.n_rows)
        return summarize(options.metric, backend, rows, keys)


def _read(labels: Any, scores: Any, weights: Any = None) -> tuple[Column, Column, Column | None]:
    return read_columns(labels, scores, weights)


@contextmanager
def _opened(
    options: TaskOptions, labels: Column, scores: Column, weights: Column | None
) -> Iterator[Sample]:
    backend = _backend(options, scores.size, anchor_of(labels, scores, weights))
    policy = options.policy._replace(nan_policy="omit", allow_empty=True)
    with config_context(threads=options.threads):
        sample = Sample.of(labels, scores, weights, policy, backend)
        with sample.scope():
            yield sample


def _backend(options: TaskOptions, n_rows: int, anchor: Column) -> Backend:
    # Unless told to, host chunks stay on the CPU: a machine's workers would all take its first GPU.
    return choose(
        options.backend, n_rows, anchor, work=options.metric.primitive(False), host_to_gpu=False
    )
