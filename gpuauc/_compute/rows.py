"""Taking rows apart by key range or by column, and putting the pieces together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array

# Selecting n spans four at a time reads each row 4 * log4(n) times instead of n times.
FAN_OUT = 4


def partition(backend: Backend, rows: Rows, spans: Sequence[tuple[int, int]]) -> Iterator[Rows]:
    """`Backend.select` each span of keys ``(low, high)``. They are in order, rising or falling."""
    step = max(-(-len(spans) // FAN_OUT), 1)
    for start in range(0, len(spans), step):
        group = spans[start : start + step]
        selected = backend.select(rows, min(group)[0], max(group)[1])
        yield from partition(backend, selected, group) if len(group) > 1 else [selected]


class RowBuffer:
    """Room for `max_rows`, into which results of `Backend.select` are copied as they come."""

    def __init__(self, backend: Backend, max_rows: int) -> None:
        self._backend, self._max_rows = backend, max_rows
        self._columns: list[Column] = []
        self._size = 0

    def append(self, piece: Rows) -> None:
        """The piece may be on the host or the device."""
        start, stop = self._size, self._size + piece.size
        if stop > self._max_rows:
            raise changed_rows_error()
        sources = fields(piece)
        self._columns = self._columns or [self._empty_like(source) for source in sources]
        for column, source in zip(self._columns, sources, strict=True):
            column.values[start:stop] = self._backend.asarray(source)
        self._size = stop

    def drain(self) -> Rows:
        """The pieces so far, of which there is at least one. Later pieces overwrite them."""
        classes, *others = (column.part(0, self._size) for column in self._columns)
        self._size = 0
        return Rows.classified(classes.values, *others)

    def _empty_like(self, column: Column) -> Column:
        backend = self._backend
        dtype = getattr(backend.xp, column.dtype.storage.name)
        values = backend.xp.empty(self._max_rows, dtype=dtype, device=backend.device)
        return column._replace(values=values, on_gpu=backend.on_gpu)


def join(backend: Backend, pieces: Iterable[Rows], max_rows: int) -> Rows:
    """One or more results of `Backend.select` as one."""
    buffer = RowBuffer(backend, max_rows)
    for piece in pieces:
        buffer.append(piece)
    return buffer.drain()


def column_blocks(backend: Backend, rows: Rows, blocks: Sequence[tuple[int, int]]) -> Rows:
    """The blocks of columns, end to end, each in row-major order."""
    xp, shape = backend.xp, (rows.size // rows.n_segments, rows.n_segments)

    def rearranged(column: Column) -> Array:
        matrix = xp.reshape(backend.asarray(column), shape)
        return xp.concat([xp.reshape(matrix[:, start:stop], (-1,)) for start, stop in blocks])

    return with_arrays(rows, [rearranged(column) for column in fields(rows)])


def fields(rows: Rows) -> list[Column]:
    return [column for column in (rows.labels, rows.scores, rows.weights) if column]


def with_arrays(like: Rows, arrays: Sequence[Array]) -> Rows:
    columns = zip(fields(like), arrays, strict=True)
    classes, *others = (column._replace(values=array) for column, array in columns)
    return Rows.classified(classes.values, *others)


def changed_rows_error() -> RuntimeError:
    return RuntimeError(
        "The data changed between two passes over it. Do not write to it during the call, and "
        "persist a Dask collection that gives other values each time it is computed."
    )
