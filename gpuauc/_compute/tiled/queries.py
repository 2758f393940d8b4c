"""Queries against a gallery, a band of queries at a time.

Both are in the order of their ids, so a query's matches are one run of the gallery. A band's
matches are scored and sorted first. Its other scores are then counted among them, tile by tile, and
only a few numbers for each query outlive the band.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.by_row import count_by_row
from gpuauc._backends.defaults.keys import keys_of, values_of
from gpuauc._compute.budget import memory_limit, require_memory
from gpuauc._compute.tiled.embeddings import Prepared, Similarity, prepare
from gpuauc._compute.tiled.matches import LeftOut
from gpuauc._compute.tiled.matrix import EmbeddingMatrix
from gpuauc._compute.tiled.near import NEAR_COSINE, NearCosinesError
from gpuauc._compute.tiled.overlap import copies_across_ids
from gpuauc._compute.tiled.tiles import TILE_BYTES, Sizes, each_tile, own_products
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, INT64, Array, HostArray
from gpuauc._metrics.retrieval import QueryRanks, Reciprocals, rank_matches

# On the host, a tile is counted while it is in cache. On a GPU, it far outlasts its launches.
_HOST_SIDE, _GPU_SIDE = 512, 8192
_LEAST_TILE = 32**2
# Below this height, a product spends its time copying the gallery.
_LEAST_HEIGHT = 32
# On the host, few queries are cut into this many bands, for threads to share.
_LEAST_BANDS = 8
_MATCH_BYTES = 288  # At worst: float64, and each match ties with some non-match.
_QUERY_BYTES, _CANDIDATE_BYTES = 112, 64  # Results, runs of matches, cameras and reciprocals.


class _Band(NamedTuple):
    rows: slice
    starts: Array
    stops: Array
    """The run of the gallery that has each query's id, as columns of one number."""
    buffer: Array
    repeated: Array
    """For each vector that the gallery repeats, a row of its scores."""


class Queries:
    """Call its methods within the backend's scope."""

    def __init__(
        self,
        backend: Backend,
        matrices: Sequence[EmbeddingMatrix],
        ids: Sequence[HostArray],
        similarity: Similarity,
        left_out: Sequence[LeftOut],
        has_near_cosines: bool = False,
    ) -> None:
        """One set of embeddings or two, with ids that `shared_numbers` has numbered."""
        orders = [np.argsort(own, kind="stable") for own in ids]
        self._backend, self._order = backend, orders[0]
        self._failed = threading.Event()
        self._prepared = prepared = prepare(backend, matrices, orders, similarity, has_near_cosines)
        query_ids, gallery_ids = ids[0][orders[0]], ids[-1][orders[-1]]
        self._starts, self._stops = (gallery_ids.searchsorted(query_ids + i) for i in (0, 1))
        self._n_candidates = gallery_ids.size
        self._left_out = [
            (self._loaded(rule.queries[orders[0]]), self._loaded(rule.gallery[orders[-1]]))
            for rule in left_out
        ]
        # A product may round equal rows differently in different places, which would undo their
        # tie. So each such vector is scored once, and its copies take that score.
        self._copies = np.full(gallery_ids.size, -1)
        """For each row of the gallery, the number of the vector that it repeats, or -1."""
        if not prepared.is_exact:
            self._copies = copies_across_ids(backend, matrices[-1], ids[-1])[orders[-1]]
        numbers, firsts = np.unique(self._copies, return_index=True)
        self._n_repeated = int(numbers[-1]) + 1
        self._tile, self._n_threads, self._bands = self._plan()
        self._of_repeated = prepared.against_rows(backend, self._loaded(firsts[numbers >= 0]))

    def ranks(self) -> QueryRanks:
        """In the caller's order of the queries."""
        backend, prepared = self._backend, self._prepared
        found = QueryRanks.zeros(self._order.size)
        reciprocals = Reciprocals(backend, self._n_candidates)
        buffers: dict[int, Array] = {}
        near_classes: set[int] = set()

        def rank(rows: slice, thread: int) -> None:
            if thread not in buffers:
                buffers[thread] = self._filled((self._tile,), 0.0)
            band = self._band(rows, buffers[thread])
            edges = self._sorted_matches(band)
            counts, highest = self._counted(band, edges)
            own = rank_matches(backend, prepared.dtype, edges, counts, highest, reciprocals)
            if prepared.has_rough_cosines:
                rivals = backend.to_host(values_of(backend, highest, prepared.dtype))
                for kind, scores in enumerate((rivals, own.top_score[own.has_match])):
                    if (scores > NEAR_COSINE[prepared.dtype]).any():
                        near_classes.add(kind)
                if len(near_classes) == 2:
                    raise NearCosinesError
            for field, values in zip(found, own, strict=True):
                field[self._order[rows]] = values

        with own_products(backend):
            each_tile("searching", lambda: iter(self._bands), self._n_threads, rank, self._failed)
        return found

    def _band(self, rows: slice, buffer: Array) -> _Band:
        starts, stops = (self._loaded(ends[rows])[:, None] for ends in (self._starts, self._stops))
        repeated = self._filled((self._n_repeated, rows.stop - rows.start), 0.0)
        for columns, scores in self._products(self._of_repeated, rows, 0, self._n_repeated, buffer):
            repeated[columns, :] = scores.T
        return _Band(rows, starts, stops, buffer, repeated)

    def _sorted_matches(self, band: _Band) -> Array:
        """A row of rising keys for each query, filled up with infinities."""
        backend, xp, dtype = self._backend, self._backend.xp, self._prepared.dtype
        starts, stops = self._starts[band.rows], self._stops[band.rows]
        matches = self._filled((starts.size, max(int((stops - starts).max()), 1)), math.inf)
        for columns, scores in self._tiles(band, int(starts[0]), int(stops[-1])):
            # Only some queries have matches in this tile, and only in some places of their rows.
            first, last = (
                stops.searchsorted(columns.start, "right"),
                starts.searchsorted(columns.stop),
            )
            some = slice(int(first), int(last))
            low = max(columns.start - int(starts[last - 1]), 0)
            high = min(columns.stop - int(starts[first]), matches.shape[1])
            wanted = band.starts[some, :] + self._range(slice(low, high))
            held = xp.clip(wanted, columns.start, columns.stop - 1)
            is_match = (wanted == held) & (wanted < band.stops[some, :])
            for of_queries, of_gallery in self._left_out:
                is_match &= (
                    _picked(backend, of_gallery, held) != of_queries[band.rows][some][:, None]
                )
            held += self._range(some)[:, None] * scores.shape[1] - columns.start
            own = _picked(backend, xp.reshape(scores, (-1,)), held)
            matches[some, low:high] = xp.where(is_match, own, matches[some, low:high])
        keys = keys_of(backend, Column(matches, dtype, on_gpu=backend.on_gpu))
        return xp.sort(keys, axis=1, stable=False)

    def _counted(self, band: _Band, edges: Array) -> tuple[Array, Array]:
        """The `counts` and `highest` of `count_by_row`, for all the non-matches."""
        backend, xp, dtype = self._backend, self._backend.xp, self._prepared.dtype
        short_cut = backend.short_cuts.count_by_row
        count = short_cut.kernel if short_cut.takes(dtype) else partial(count_by_row, backend)
        counts = xp.zeros((*edges.shape, 2), dtype=xp.int64, device=backend.device)
        highest = xp.full(edges.shape[0], -dtype.infinity, dtype=edges.dtype, device=backend.device)
        starts, stops = self._starts[band.rows], self._stops[band.rows]
        first, last = int(starts[0]), int(stops[-1])
        runs = [(0, self._n_candidates)]
        if starts[-1] == first and stops[0] == last:  # All the queries have one id.
            runs = [(0, first), (last, self._n_candidates)]
        for columns, scores in (tile for run in runs for tile in self._tiles(band, *run)):
            if (low := max(first, columns.start)) < (high := min(last, columns.stop)):
                places, part = (
                    self._range(slice(low, high)),
                    slice(low - columns.start, high - columns.start),
                )
                scores[:, part][(places >= band.starts) & (places < band.stops)] = -math.inf
            flat = Column(xp.reshape(scores, (-1,)), dtype, on_gpu=backend.on_gpu)
            count(flat, edges, counts, highest)
        return counts, highest

    def _tiles(self, band: _Band, start: int, stop: int) -> Iterator[tuple[slice, Array]]:
        """The band's scores for a run of the gallery. Each tile is valid until the next."""
        for columns, scores in self._products(self._prepared, band.rows, start, stop, band.buffer):
            if self._n_repeated and (is_copy := self._copies[columns] >= 0).any():
                numbers = self._loaded(self._copies[columns][is_copy])
                own = self._backend.xp.take(band.repeated, numbers, axis=0)
                scores.T[self._backend.asarray(Column(is_copy, BOOL))] = own
            yield columns, scores

    def _products(
        self, prepared: Prepared, rows: slice, start: int, stop: int, buffer: Array
    ) -> Iterator[tuple[slice, Array]]:
        height = rows.stop - rows.start
        # Mending near duplicates may copy a tile's part of the gallery, in float64.
        widest = max(self._tile * TILE_BYTES // (8 * prepared.row_bytes), math.isqrt(self._tile))
        step = min(self._tile // height, widest)
        for first in range(start, stop, step):
            if self._failed.is_set():  # A band can take long, and its result is no longer wanted.
                return
            width = min(step, stop - first)
            out = self._backend.xp.reshape(buffer[: height * width], (height, width))
            columns = slice(first, first + width)
            yield columns, prepared.scores(self._backend, rows, columns, out)

    def _plan(self) -> tuple[int, int, list[slice]]:
        """The size of a tile, the threads and the bands. Bands with many matches are lower."""
        backend, n_queries = self._backend, self._order.size
        widths = np.maximum(self._stops - self._starts, 1) + self._n_repeated
        kept = self._prepared.n_bytes + self._n_repeated * self._prepared.row_bytes
        kept += n_queries * _QUERY_BYTES + self._n_candidates * _CANDIDATE_BYTES
        widest = int(widths.max()) * _MATCH_BYTES
        least = kept + max(widest * 3 // 2, widest + _LEAST_TILE * TILE_BYTES)
        what = f"Ranking {n_queries:,} queries among {self._n_candidates:,} embeddings"
        require_memory(backend, least, what, "Pass fewer of them")

        side, budget = _GPU_SIDE if backend.on_gpu else _HOST_SIDE, memory_limit(backend) - kept
        best = min(side**2, n_queries * self._n_candidates)
        n_threads, tile, _ = Sizes.within(backend, budget, best, _LEAST_TILE)
        n_threads = min(n_threads, max(budget // (tile * TILE_BYTES + widest), 1))
        room = (budget // n_threads - tile * TILE_BYTES) // _MATCH_BYTES
        height = math.isqrt(tile)
        if not backend.on_gpu:
            height = min(height, max(-(-n_queries // _LEAST_BANDS), _LEAST_HEIGHT))
        bands, start = [], 0
        while start < n_queries:
            own = np.maximum.accumulate(widths[start : start + height])
            cells = own * np.arange(1, own.size + 1)
            fitting = (cells <= room) & (cells <= np.maximum(tile, own * _LEAST_HEIGHT))
            bands.append(slice(start, start + max(int(fitting.sum()), 1)))
            start = bands[-1].stop
        return tile, n_threads, bands

    def _filled(self, shape: tuple[int, ...], score: float) -> Array:
        xp = self._backend.xp
        real = getattr(xp, self._prepared.dtype.name)
        return xp.full(shape, score, dtype=real, device=self._backend.device)

    def _range(self, span: slice) -> Array:
        return self._backend.xp.arange(span.start, span.stop, device=self._backend.device)

    def _loaded(self, numbers: HostArray) -> Array:
        return self._backend.asarray(Column(numbers, INT64))


def _picked(backend: Backend, values: Array, places: Array) -> Array:
    """The array API takes only by a flat index."""
    xp = backend.xp
    return xp.reshape(xp.take(values, xp.reshape(places, (-1,))), places.shape)
