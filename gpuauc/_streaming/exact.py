"""`Accumulator`: the exact AUC of a stream."""

from __future__ import annotations

from collections.abc import Collection
from typing import Self, TypeAlias

from gpuauc._api.table import TieTable
from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Bins, Rows, Table
from gpuauc._compute.budget import entry_bytes, require_memory
from gpuauc._compute.engine import SampleSource, run_one
from gpuauc._compute.pieces import PieceSource
from gpuauc._compute.source import Source, TableSource
from gpuauc._compute.tables import compute_table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, FLOAT64, INT64, DType, holds
from gpuauc._metrics.area import AUC
from gpuauc._metrics.merge import merge_tables, rows_of_tables, widen
from gpuauc._metrics.running import class_totals
from gpuauc._process.undo import Undo
from gpuauc._storage.pickling import public
from gpuauc._streaming.base import Stream
from gpuauc._streaming.stores import Arrays, BinStore, RowStore
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.policy import require_weight
from gpuauc._validation.sample import Sample

_WEIGHTED = "weighted_"
_Key: TypeAlias = tuple[str, bool]
"""A store's dtype, and whether it keeps a weight for each row."""


@public
@shared_parameters
class Accumulator(Stream):
    """The exact AUC of rows that arrive in batches.

    However the rows are split, ordered and merged, the unweighted result equals `roc_auc_score`
    on all of them, bit for bit. A row takes the bytes of its score, one for its label and eight
    for a weight, and an eighth more as room to grow. Scores of up to 16 bits take constant memory.

    Batches may differ in dtype if one dtype holds all their scores exactly.

    Parameters
    ----------
    {pooled.average, pos_label, nan_policy, decimals, ignore_index, backend}

    Examples
    --------
    >>> auc = Accumulator()
    >>> auc.update([0, 1], [-0.6, 0.9])
    >>> auc.update([0, 1], [0.8, 0.75])
    >>> auc.compute()
    0.75
    """

    _kind = "Accumulator"
    _is_exact = True

    def compute(self) -> float:
        """The AUC of all rows so far; NaN, with a warning, if they are of one class."""
        with self._checked(self._rows):
            return run_one(AUC(), self._source())

    def table(self) -> TieTable:
        """The `TieTable` of all rows so far, in the array type of the first batch's scores.

        Like `tie_table`, it keeps to ``memory_limit``, and refuses a table that cannot fit.
        """
        with self._checked(self._rows):
            table = self._table()
            if not table.pos.shape[0]:
                require_weight(sum(class_totals(self._backend, table)))
            return TieTable._of(self._backend, table, self._dtype(), self._origin)

    def merge(self, other: Accumulator) -> Self:
        """Copy in the rows of another accumulator with the same options, and return this one."""
        self._merge(other)
        return self

    # Each dtype has its own stores, so that no update has to convert earlier rows.

    def _clear(self) -> None:
        self._stores: dict[_Key, RowStore | BinStore] = {}

    def _admit(self, dtype: DType) -> None:
        if (dtype.name, False) not in self._stores:
            self._dtype(dtype)

    def _add(self, rows: Rows, undo: Undo) -> None:
        key, store = self._store(rows.scores.dtype, rows.weights is not None)
        store.add(self._backend, rows, undo)
        self._stores = self._stores | {key: store}

    def _export(self) -> dict[str, Arrays]:
        return {
            _WEIGHTED * weighted + name: store.export(self._backend)
            for (name, weighted), store in self._stores.items()
        }

    def _absorb(self, parts: dict[str, Arrays], undo: Undo) -> None:
        dtypes = {part: DTYPES[part.removeprefix(_WEIGHTED)] for part in parts}
        if parts:
            self._dtype(*dtypes.values())
        for part, arrays in parts.items():
            key, store = self._store(dtypes[part], part.startswith(_WEIGHTED))
            store.absorb(self._backend, arrays, undo)
            self._stores = self._stores | {key: store}

    def _store(self, dtype: DType, weighted: bool) -> tuple[_Key, RowStore | BinStore]:
        """A new store is not yet among `_stores`, which holds no empty one."""
        key = dtype.name, weighted and dtype.width > 16
        if key in self._stores:
            return key, self._stores[key]
        if dtype.width <= 16:
            return key, BinStore(self._backend, Bins(0, 0, dtype.max_key + 1))
        return key, RowStore(dtype, weighted)

    def _dtype(self, *new: DType) -> DType:
        return stream_dtype([*(DTYPES[name] for name, _ in self._stores), *new], "y_score")

    def _source(self) -> Source:
        backend, wide = self._backend, self._dtype().decoded
        store, *others = self._stores.values()
        if not others:
            if isinstance(store, BinStore):
                return TableSource(backend, self._table())
            return SampleSource(Sample.of_rows(backend, store.rows(backend)))
        pieces = []
        for (name, _), store in self._stores.items():
            if isinstance(store, BinStore):
                table = _table_of_bins(backend, store.export(backend), DTYPES[name], wide)
                pieces.append(rows_of_tables(backend, [table], wide))
            else:
                pieces.append(store.rows(backend))
        return PieceSource(backend, pieces, wide)

    def _table(self) -> Table:
        backend, wide = self._backend, self._dtype().decoded
        tables = []
        for (name, _), store in self._stores.items():
            dtype = DTYPES[name]
            if isinstance(store, BinStore):
                tables.append(_table_of_bins(backend, store.export(backend), dtype, wide))
            else:
                table = compute_table(Sample.of_rows(backend, store.rows(backend)))
                scores = widen(backend, Column(table.scores, dtype, on_gpu=backend.on_gpu), wide)
                tables.append(table._replace(scores=scores))
        if len(tables) == 1:
            return tables[0]
        # Each entry is merged as two weighted rows.
        row_bytes = entry_bytes(wide) + backend.bytes_per_row("table", wide, weighted=True)
        n_bytes = 2 * row_bytes * sum(table.pos.shape[0] for table in tables)
        way_out = "Give every batch one dtype, and weights in all or none"
        require_memory(backend, n_bytes, "Merging the batches' tables", way_out)
        return merge_tables(backend, tables, wide)


def stream_dtype(dtypes: Collection[DType], name: str) -> DType:
    """The narrowest dtype that holds the scores of every batch, in whatever order they came."""
    for wide in (*dtypes, *sorted(DTYPES.values(), key=lambda dtype: dtype.width)):
        if all(holds(wide, dtype) for dtype in dtypes):
            return wide
    listed = " and ".join(dict.fromkeys(dtype.name for dtype in dtypes))
    raise TypeError(
        f"{name} has batches of {listed}, and no dtype holds them all exactly; "
        "keep to one dtype, since converting large integers to floats may tie them."
    )


def _table_of_bins(backend: Backend, exported: Arrays, dtype: DType, wide: DType) -> Table:
    """The table of a store with one bin for each key of `dtype`."""
    keys, totals = exported["bins"][::-1].astype(dtype.unsigned), exported["totals"][::-1]
    kind = FLOAT64 if totals.dtype.kind == "f" else INT64
    columns = (
        Column(dtype.values(keys).astype(wide.storage), wide),
        Column(totals[:, 1], kind),
        Column(totals[:, 0], kind),
    )
    return Table(*(backend.asarray(backend.load(column)) for column in columns))
