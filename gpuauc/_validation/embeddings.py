"""Sets of embeddings and their ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, HostArray
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.read import read_numbers
from gpuauc._validation.sample import is_vector

_ONLY_ITSELF = (
    "Each row's only match in against is itself (if equal rows are separate samples, pass "
    "shared_rows='distinct')"
)


def read_set(embeddings: Any, ids: Any, name: str, ids_name: str) -> tuple[Column, Column]:
    vectors = read_numbers(embeddings, name)
    if len(vectors.shape) != 2 or not vectors.size:
        raise ValueError(
            f"{name} has shape {vectors.shape}; pass a matrix with one embedding in each row."
        )
    each_row = Column(np.broadcast_to(False, vectors.shape[:1]), BOOL)
    labels = read_ids(ids, ids_name, each_row)
    if not is_vector(labels) or labels.shape[0] != vectors.shape[0]:
        raise ValueError(
            f"{ids_name} has shape {labels.shape} but {name} has {vectors.shape[0]:,} rows; "
            "pass one id per embedding."
        )
    for column in (vectors, labels):
        if column.missing is not None:
            absent = column.missing.reshape(column.shape[0], -1).sum(axis=1) > 0
            raise bad_rows_error(column.name, absent, "a missing value")
    return vectors, labels


def bad_rows_error(name: str, is_bad: HostArray, fault: str) -> ValueError:
    rows = np.flatnonzero(is_bad)
    which = f"Row {rows[0]:,} of {name} has"
    if rows.size > 1:
        which = f"{rows.size:,} rows of {name}, from row {rows[0]:,} on, have"
    return ValueError(f"{which} {fault}; leave such rows out.")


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
        absent = _ONLY_ITSELF if n_shared else absent
        raise ValueError(f"{absent}, so there is no genuine pair.")
    if n_genuine == n_pairs:
        raise ValueError("All the embeddings have one id, so there is no impostor pair.")
    return n_genuine - n_shared
