"""Taking rows apart by key range, and putting the pieces together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column

# Selecting n spans four at a time reads each row 4 * log4(n) times instead of n times.
FAN_OUT = 4


def partition(backend: Backend, rows: Rows, spans: Sequence[tuple[int, int]]) -> Iterator[Rows]:
    """`Backend.select` each span of keys ``(low, high)``. They are in order, rising or falling."""
    step = max(-(-len(spans) // FAN_OUT), 1)
    for start in range(0, len(spans), step):
        group = spans[start : start + step]
        selected = backend.select(rows, min(group)[0], max(group)[1])
        yield from partition(backend, selected, group) if len(group) > 1 else [selected]


def join(backend: Backend, pieces: Iterable[Rows], max_rows: int) -> Rows:
    """One or more results of `Backend.select` as one, of at most `max_rows`.

    Pieces may be on the host or the device. They are copied as they come, so that they need not
    all exist at once.
    """
    columns: list[Column] = []
    size = 0
    for piece in pieces:
        sources = [column for column in (piece.labels, piece.scores, piece.weights) if column]
        columns = columns or [_empty_like(backend, column, max_rows) for column in sources]
        if size + piece.size > max_rows:
            raise changed_rows_error()
        for column, source in zip(columns, sources, strict=True):
            column.values[size : size + piece.size] = backend.asarray(source)
        size += piece.size
    classes, *others = (column.part(0, size) for column in columns)
    return Rows.classified(classes.values, *others)


def changed_rows_error() -> RuntimeError:
    return RuntimeError(
        "The data changed between two passes over it. Do not write to it during the call, and "
        "persist a Dask collection that gives other values each time it is computed."
    )


def _empty_like(backend: Backend, column: Column, size: int) -> Column:
    dtype = getattr(backend.xp, column.dtype.storage.name)
    values = backend.xp.empty(size, dtype=dtype, device=backend.device)
    return column._replace(values=values, on_gpu=backend.on_gpu)
