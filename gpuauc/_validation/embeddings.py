"""Sets of embeddings and their ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, HostArray
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.vectors import bad_rows_error, read_vectors
from gpuauc._validation.sample import is_vector

ONLY_ITSELF = (
    "Each row's only match in against is itself (if equal rows are separate samples, pass "
    "shared_rows='distinct')"
)


def read_set(embeddings: Any, ids: Any, name: str, ids_name: str) -> tuple[Column, Column]:
    vectors = read_vectors(embeddings, name)
    if len(vectors.shape) != 2 or not vectors.size:
        raise ValueError(
            f"{name} has shape {vectors.shape}; pass a matrix with one embedding in each row."
        )
    labels = _read_row_ids(ids, ids_name, vectors)
    return _complete(vectors), labels


def read_cameras(cameras: Any, against_cameras: Any, sets: Sequence[Column]) -> list[Column]:
    """Those of each set of embeddings, or of none."""
    if len(sets) == 1 and against_cameras is not None:
        raise ValueError("against_cameras needs against; for one set, pass only cameras.")
    if len(sets) == 2 and (cameras is None) != (against_cameras is None):
        raise ValueError("Pass cameras and against_cameras together, or neither.")
    if cameras is None:
        return []
    given = (cameras, "cameras"), (against_cameras, "against_cameras")
    return [_read_row_ids(*each, vectors) for each, vectors in zip(given, sets, strict=False)]


def _read_row_ids(ids: Any, name: str, vectors: Column) -> Column:
    """An id for each row of the embeddings."""
    labels = read_ids(ids, name, Column(np.broadcast_to(False, vectors.shape[:1]), BOOL))
    if not is_vector(labels) or labels.shape[0] != vectors.shape[0]:
        raise ValueError(
            f"{name} has shape {labels.shape} but {vectors.name} has {vectors.shape[0]:,} rows; "
            "pass one id per embedding."
        )
    return _complete(labels)


def _complete(column: Column) -> Column:
    if column.missing is not None:
        absent = column.missing.reshape(column.shape[0], -1).sum(axis=1) > 0
        raise bad_rows_error(column.name, absent, "a missing value")
    return column


def shared_numbers(backend: Backend, columns: Sequence[Column]) -> list[HostArray]:
    """The ids as int64 numbers from 0, on the host. Equal ids get one number in every column."""
    numbers: dict[Any, int] = {}
    found = []
    for column in columns:
        values = backend.to_host(backend.asarray(column)) if column.on_gpu else column.values
        values = column.dtype.decode(values).reshape(-1)
        if (
            column.dtype.kind == "f"
            and (bad := ~np.isfinite(values) | (values // 1 != values)).any()
        ):
            raise bad_rows_error(column.name, bad, "an id that is neither an integer nor text")
        distinct, places = np.unique(values, return_inverse=True)
        if column.categories is not None:
            distinct = column.categories[distinct]
        own = [numbers.setdefault(each, len(numbers)) for each in distinct.tolist()]
        found.append(np.array(own, np.int64)[places])
    return found


def count_genuine(ids: Sequence[HostArray], n_pairs: int, n_shared: int) -> int:
    """The pairs with equal ids, within one set or between two. It raises if none or all are.

    `n_shared` samples are in both sets, and their pairs with themselves do not count.
    """
    n_ids = max(int(own.max()) for own in ids) + 1
    sizes = [np.bincount(own, minlength=n_ids) for own in ids]
    if len(ids) == 1:
        n_genuine, absent = int(sizes[0] @ (sizes[0] - 1)) // 2, "No id occurs twice in ids"
    else:
        n_genuine, absent = int(sizes[0] @ sizes[1]), "No id is in both ids and against_ids"
    if n_genuine == n_shared:
        absent = ONLY_ITSELF if n_shared else absent
        raise ValueError(f"{absent}, so there is no genuine pair.")
    if n_genuine == n_pairs:
        raise ValueError("All the embeddings have one id, so there is no impostor pair.")
    return n_genuine - n_shared
