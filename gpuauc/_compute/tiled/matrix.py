"""`EmbeddingMatrix`: the caller's embeddings, read a block of rows at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import bits_of, column_of
from gpuauc._compute.budget import is_in_place, memory_limit, require_memory
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, INT64, Array, DType, HostArray
from gpuauc._metrics.running import block_length

_ID_BYTES = 64  # For each row: the ids as they are sorted and numbered, and the rows' order.
_BLOCK_BYTES = 128  # For each number of a block: four float64 copies, in a quarter of the budget.


class EmbeddingMatrix:
    """A loaded column of embeddings, of any dtype."""

    def __init__(self, backend: Backend, column: Column) -> None:
        self._backend, self.column = backend, column
        self._bits = backend.xp.reshape(bits_of(backend, backend.load(column)), column.shape)
        self._n_items = min(block_length(backend), memory_limit(backend) // _BLOCK_BYTES)

    def blocks(
        self, order: HostArray | None = None, width: int | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """Runs of rows in float64, which are only to be read.

        They are those that `order` lists, and have only their first `width` numbers.
        """
        backend, xp = self._backend, self._backend.xp
        n_rows = self.column.shape[0] if order is None else order.size
        width = min(width or self.column.shape[1], self.column.shape[1])
        index = None if order is None else backend.asarray(Column(order, INT64))
        source, step = self._bits, max(self._n_items // width, 1)
        if width < self.column.shape[1]:
            source = xp.asarray(source[:, :width], copy=True)
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            bits = source[rows, :] if index is None else xp.take(source, index[rows], axis=0)
            values = backend.to_float64(column_of(backend, bits, self.column.dtype))
            yield rows, xp.reshape(backend.asarray(values), (-1, width))


def load_matrices(backend: Backend, columns: Sequence[Column]) -> list[EmbeddingMatrix]:
    room_for_copy(backend, columns, FLOAT32)
    return [EmbeddingMatrix(backend, column) for column in columns]


def room_for_copy(backend: Backend, columns: Sequence[Column], dtype: DType) -> int:
    """The bytes that a copy of the embeddings takes. It raises if they do not fit."""
    n_rows, width = sum(column.shape[0] for column in columns), columns[0].shape[1]
    loading = sum(c.size * c.dtype.width // 8 for c in columns if not is_in_place(backend, c))
    n_bytes = n_rows * ((width + 2) * dtype.width // 8 + _ID_BYTES)
    what, way_out = f"A copy of {n_rows:,} embeddings", "Pass fewer of them"
    require_memory(backend, (n_bytes + loading) * 4 / 3, what, way_out)
    return n_bytes
