"""Rearranging classified rows: by blocks of columns, and end to end."""

from __future__ import annotations

from collections.abc import Sequence

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array


def column_blocks(backend: Backend, rows: Rows, blocks: Sequence[tuple[int, int]]) -> Rows:
    """The blocks of columns, end to end, each in row-major order."""
    xp, shape = backend.xp, (rows.size // rows.n_segments, rows.n_segments)

    def rearranged(column: Column) -> Array:
        matrix = xp.reshape(backend.asarray(column), shape)
        return xp.concat([xp.reshape(matrix[:, start:stop], (-1,)) for start, stop in blocks])

    return with_arrays(rows, [rearranged(column) for column in fields(rows)])


def joined(backend: Backend, pieces: Sequence[Rows]) -> Rows:
    alike = zip(*map(fields, pieces), strict=True)
    arrays = [backend.xp.concat([column.values for column in field]) for field in alike]
    return with_arrays(pieces[0], arrays)


def fields(rows: Rows) -> list[Column]:
    return [column for column in (rows.labels, rows.scores, rows.weights) if column]


def with_arrays(like: Rows, arrays: Sequence[Array]) -> Rows:
    columns = zip(fields(like), arrays, strict=True)
    classes, *others = (column._replace(values=array) for column, array in columns)
    return Rows.classified(classes.values, *others)
