"""Passes over a sample, a chunk at a time, so that no column is ever loaded whole."""

from __future__ import annotations

from collections.abc import Iterator

from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column
from gpuauc._process.progress import Progress
from gpuauc._validation.sample import Sample


def chunks(sample: Sample, max_rows: int, progress: Progress) -> Iterator[Rows]:
    """The sample's rows, loaded. A chunk is valid until the next is taken."""
    columns = tuple(column for column in (sample.labels, sample.scores, sample.weights) if column)
    for labels, scores, *weights in sample.backend.load_ahead(_views(columns, max_rows)):
        part = sample._replace(labels=labels, scores=scores, weights=next(iter(weights), None))
        yield part.rows()
        progress.advance(part.size)


def _views(columns: tuple[Column, ...], max_rows: int) -> Iterator[tuple[Column, ...]]:
    """Cut along the first axis, and along the next where one image is itself too large."""
    length = columns[0].shape[0]
    step = max_rows // (columns[0].size // length)
    # An array that offers only the CUDA array interface can be sliced but not indexed.
    if step or not all(hasattr(column.values, "ndim") for column in columns):
        for start in range(0, length, step or 1):
            yield tuple(column.part(start, min(start + (step or 1), length)) for column in columns)
        return
    for index in range(length):
        yield from _views(tuple(_item(column, index) for column in columns), max_rows)


def _item(column: Column, index: int) -> Column:
    """One item of the first axis, without the axes of length 1 in which columns may differ."""
    values = column.values[index]
    while values.shape[0] == 1:
        values = values[0]
    return column._replace(values=values)
