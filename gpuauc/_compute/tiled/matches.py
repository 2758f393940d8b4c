"""Which rows with a query's id are not its matches: itself, and those from its own camera."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.tiled.matrix import EmbeddingMatrix
from gpuauc._compute.tiled.overlap import SharedRows, shared_samples
from gpuauc._inputs.dtypes import HostArray
from gpuauc._validation.embeddings import ONLY_ITSELF


class LeftOut(NamedTuple):
    """A row with the query's id is left out if it has the query's number here."""

    queries: HostArray
    gallery: HostArray


def rules_of_leaving_out(
    backend: Backend,
    matrices: Sequence[EmbeddingMatrix],
    ids: Sequence[HostArray],
    cameras: Sequence[HostArray],
    shared_rows: SharedRows,
) -> list[LeftOut]:
    """It raises if they leave no query a match, or if there is nothing else to find."""
    is_one_set, rules, rows = len(ids) == 1, [], np.arange(ids[-1].size)
    n_matches = _occurrences(ids)
    if not (n_matches > is_one_set).any():
        absent = "occurs twice in ids" if is_one_set else "is in both ids and against_ids"
        raise ValueError(f"No id {absent}, so no query has a match.")
    if not any(own.any() for own in ids):
        raise ValueError("All the embeddings have one id, so every candidate is a match.")
    views = _combined(ids, cameras) if cameras else []
    if cameras:
        rules.append(LeftOut(cameras[0], cameras[-1]))
        n_matches -= _occurrences(views)
        if not n_matches.any():
            raise ValueError("Every match is from its query's own camera, so none is left.")
    if is_one_set:
        return rules or [LeftOut(rows, rows)]

    # A query that the gallery has under the same camera is left out already.
    covered = shared_samples(backend, matrices, views, "same")[0] if cameras else rows[:0]
    selves = np.full(ids[0].size, -1)
    if covered.size < selves.size:
        queries, twins = shared_samples(backend, matrices, ids, shared_rows)
        selves[queries] = twins
        selves[covered] = -1
    if not (n_matches > (selves >= 0)).any():
        raise ValueError(f"{ONLY_ITSELF}, so no query has a match.")
    return [*rules, LeftOut(selves, rows)] if (selves >= 0).any() else rules


def _occurrences(numbers: Sequence[HostArray]) -> HostArray:
    """How often the gallery has each query's number."""
    return np.bincount(numbers[-1], minlength=int(numbers[0].max()) + 1)[numbers[0]]


def _combined(ids: Sequence[HostArray], cameras: Sequence[HostArray]) -> list[HostArray]:
    """A number for each identity as one camera sees it."""
    all_cameras = np.concatenate(cameras)
    codes = np.concatenate(ids) * (all_cameras.max() + 1) + all_cameras
    numbers = np.unique(codes, return_inverse=True)[1].astype(np.int64)
    return np.split(numbers, [ids[0].size])[: len(ids)]
