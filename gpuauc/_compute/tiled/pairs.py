"""Every pair of embeddings, as square tiles of their similarity matrix.

Rows and columns are in the order of their ids, so the genuine pairs lie in few tiles.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.budget import memory_limit
from gpuauc._compute.tiled.embeddings import Similarity, prepare
from gpuauc._compute.tiled.matrix import EmbeddingMatrix
from gpuauc._compute.tiled.near import NEAR_COSINE, NearCosinesError
from gpuauc._compute.tiled.tiles import Sizes, Tiles, own_products
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64, Array, HostArray

Tile: TypeAlias = tuple[int, int]
"""The numbers of a band of rows and of a band of columns."""

# On the host, a tile is counted while it is in cache, and the product's own copying of its factors
# is small beside it. On a GPU, it takes far longer than its launches.
_HOST_SIDE, _GPU_SIDE = 384, 8192
# Where a tile is sorted to be counted, it should outnumber the genuine scores. Up to this side.
_MAX_HOST_SIDE = 2048
_MIN_SIDE = 32


class Pairs(Tiles):
    activity = "comparing"

    def __init__(
        self,
        backend: Backend,
        matrices: Sequence[EmbeddingMatrix],
        ids: Sequence[HostArray],
        similarity: Similarity,
        n_genuine: int,
        shared: Sequence[HostArray] = (),
        has_near_cosines: bool = False,
    ) -> None:
        """One set of embeddings or two, each with its int64 ids and its `shared_samples`."""
        orders = [np.argsort(own, kind="stable") for own in ids]
        self._prepared = prepare(backend, matrices, orders, similarity, has_near_cosines)
        self.backend, self.dtype, self.similarity = backend, self._prepared.dtype, similarity
        self._is_one_set, self.n_genuine = len(matrices) == 1, n_genuine
        # Rounding can misrank near duplicates only if both classes have some. Genuine pairs are
        # few and come first, so impostors are seldom looked at.
        self._watched: bool | None = True if self._prepared.has_rough_cosines else None
        """The class in which near duplicates are being looked for."""
        self._near = NEAR_COSINE[self.dtype]

        side = min(max(math.isqrt(n_genuine), _HOST_SIDE), _MAX_HOST_SIDE)
        side = _GPU_SIDE if backend.on_gpu else side
        side = min(side, max(own.size for own in ids))
        budget = memory_limit(backend) - self._prepared.n_bytes
        self.sizes = Sizes.within(backend, budget, side**2, _MIN_SIDE**2)
        self._side = side = math.isqrt(self.sizes.tile) // _MIN_SIDE * _MIN_SIDE
        self._buffers: dict[int, Array] = {}

        in_order = [own[order] for own, order in zip(ids, orders, strict=True)]
        self._ids = [backend.asarray(Column(own, INT64)) for own in in_order]
        self.id_sizes = [np.bincount(own, minlength=1 + max(map(np.max, ids))) for own in ids]
        """The rows of each identity, in each set."""
        self.shared_ids = ids[0][shared[0]] if shared else np.empty(0, np.int64)
        self._samples: list[Array] = []
        """If the sets share samples, each row's: the number of its row in the first set, or -1."""
        if self.shared_ids.size:
            twins = np.full(ids[1].size, -1)
            twins[shared[1]] = shared[0]
            self._samples = [
                backend.asarray(Column(own, INT64)) for own in (orders[0], twins[orders[1]])
            ]
        # The first and the last id of each band.
        self._ends = [
            list(zip(own[::side].tolist(), [*own[side - 1 : -1 : side], own[-1]], strict=True))
            for own in in_order
        ]

    def tiles(self, positive: bool) -> Iterator[Tile]:
        row_ends, column_ends = self._ends[0], self._ends[-1]
        firsts, lasts = np.array(column_ends).T
        for i, (first, last) in enumerate(row_ends):
            if positive:
                wanted = (firsts <= last) & (lasts >= first)
            else:
                wanted = (firsts != last) | (lasts != first) | (first != last)
            wanted[: i * self._is_one_set] = False
            yield from ((i, j) for j in np.flatnonzero(wanted).tolist())

    def positives(self, tile: Tile, thread: int) -> tuple[Array, None]:
        scores = self._scores(tile, thread)[self._is_genuine(tile)]
        if self._watched is True and self.backend.xp.any(scores > self._near):
            self._watched = False
        return scores, None

    def negatives(self, tile: Tile, thread: int) -> Array:
        xp, scores = self.backend.xp, self._scores(tile, thread)
        (first, last), (other_first, other_last) = self._ends[0][tile[0]], self._ends[-1][tile[1]]
        if other_first <= last and other_last >= first:
            row_ids, column_ids = self._ids_of(tile)
            # Within one set, this also leaves out the pairs below the diagonal.
            is_impostor = row_ids < column_ids if self._is_one_set else row_ids != column_ids
            scores = xp.where(is_impostor, scores, math.nan)
        if self._watched is False and xp.any(scores > self._near):
            raise NearCosinesError
        return xp.reshape(scores, (-1,))

    def reaching(self, tile: Tile, thread: int, positive: bool, least: float) -> list[Array]:
        """A tile's scores of one class from `least` up, and the ids of their rows and columns."""
        xp, (rows, columns) = self.backend.xp, self._bands(tile)
        if positive:
            scores = xp.where(self._is_genuine(tile), self._scores(tile, thread), math.nan)
        else:
            scores = self.negatives(tile, thread)
        scores, width = xp.reshape(scores, (-1,)), columns.stop - columns.start
        (places,) = xp.nonzero(scores >= least)
        return [
            xp.take(scores, places),
            xp.take(self._ids[0][rows], places // width),
            xp.take(self._ids[-1][columns], places % width),
        ]

    def each(self, positive: bool, work: Callable[[Any, int], object]) -> None:
        try:
            with own_products(self.backend):
                super().each(positive, work)
        finally:
            self._buffers.clear()
        if not positive:  # Every pair has been seen.
            self._watched = None

    def _is_genuine(self, tile: Tile) -> Array:
        row_ids, column_ids = self._ids_of(tile)
        is_genuine = row_ids == column_ids
        if self._is_one_set and tile[0] == tile[1]:
            index = self.backend.xp.arange(row_ids.shape[0], device=self.backend.device)
            is_genuine &= index[:, None] < index[None, :]
        elif self._samples:
            rows, columns = self._bands(tile)
            is_genuine &= self._samples[0][rows][:, None] != self._samples[1][columns][None, :]
        return is_genuine

    def _bands(self, tile: Tile) -> list[slice]:
        sizes = self._ids[0].shape[0], self._ids[-1].shape[0]
        return [
            slice(band * self._side, min((band + 1) * self._side, size))
            for band, size in zip(tile, sizes, strict=True)
        ]

    def _ids_of(self, tile: Tile) -> tuple[Array, Array]:
        rows, columns = self._bands(tile)
        return self._ids[0][rows][:, None], self._ids[-1][columns][None, :]

    def _scores(self, tile: Tile, thread: int) -> Array:
        backend, xp, (rows, columns) = self.backend, self.backend.xp, self._bands(tile)
        if thread not in self._buffers:
            size, real = math.prod(band.stop for band in self._bands((0, 0))), self.dtype.name
            self._buffers[thread] = xp.empty(size, dtype=getattr(xp, real), device=backend.device)
        shape = rows.stop - rows.start, columns.stop - columns.start
        out = xp.reshape(self._buffers[thread][: math.prod(shape)], shape)
        return self._prepared.scores(backend, rows, columns, out)
