"""The pixels of anomaly maps, a few images to a tile. A defect pixel weighs as it does in PRO."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.gaps import signed_key
from gpuauc._backends.defaults.keys import bits_of, decoded, keys_of
from gpuauc._backends.defaults.keys import column_of as bits_as
from gpuauc._backends.records import SKIPPED, Rows, Table
from gpuauc._compute.budget import memory_limit, require_memory, reserving
from gpuauc._compute.tables import compute_table
from gpuauc._compute.tiled.tables import Positives, Window, column_of, sweep
from gpuauc._compute.tiled.tiles import TILE_BYTES, Sizes, Tiles
from gpuauc._inputs.dtypes import BOOL, FLOAT32, FLOAT64, Array, HostArray, holds
from gpuauc._metrics.merge import widen
from gpuauc._metrics.metric import Part, RangeTotals
from gpuauc._metrics.regions import AUPRO, region_weights
from gpuauc._metrics.running import class_totals
from gpuauc._validation.images import Stack, check_defect_values
from gpuauc._validation.policy import label_key
from gpuauc._validation.sample import Sample

# On the host, enough to repay some fifty calls of NumPy.
_HOST_TILE, _GPU_TILE = 2**19, 2**26
_SAMPLE_SIZE = 2**15
_SAMPLE_MARGIN = 1.05  # With 100 rows more, some five standard errors. A miss costs another pass.
_EXACT_INTEGERS = 2.0**53
_CURVE_BYTES = 48  # For each entry: both classes in float64, and a curve's three arrays.


class Pixels(Tiles):
    """A tile is named by its place among the tiles."""

    activity = "counting"

    def __init__(
        self, backend: Backend, stacks: list[Stack], connectivity: int, ignore_index: int | None
    ) -> None:
        is_narrow = all(holds(FLOAT32, stack.maps.dtype) for stack in stacks)
        self.backend, self.dtype = backend, FLOAT32 if is_narrow else FLOAT64
        self._connectivity, self._ignore_index = connectivity, ignore_index
        largest = max(math.prod(stack.shape[1:]) for stack in stacks)
        what = f"An image of {largest:,} pixels"
        require_memory(backend, largest * TILE_BYTES * 2, what, "Pass smaller images")
        best = _GPU_TILE if backend.on_gpu else _HOST_TILE
        self.sizes = Sizes.within(backend, memory_limit(backend), best, largest)
        self._tiles = [
            stack.part(start, min(start + step, stack.shape[0]))
            for stack in stacks
            for step in [self.sizes.tile // math.prod(stack.shape[1:])]
            for start in range(0, stack.shape[0], step)
        ]
        self.size = sum(math.prod(stack.shape) for stack in stacks)
        self._seen: dict[int, tuple[int, float, HostArray]] = {}
        """For each tile: its pixels that are not normal, its defects' weight, and a sample of its
        normal pixels' scores."""
        self._marks: list[float] = []
        self._lock = threading.Lock()

    def tiles(self, positive: bool) -> Iterator[int]:
        return iter(range(len(self._tiles)))

    def positives(self, tile: int, thread: int) -> tuple[Array, Array]:
        stack = self._tiles[tile]
        defect, _, not_normal = pixel_kinds(self.backend, stack, self._ignore_index)
        if marks := defect_values(self.backend, stack, defect):
            check_defect_values(stack.masks.name, *marks)
            with self._lock:
                self._marks = [min([*marks, *self._marks]), max([*marks, *self._marks])]
                check_defect_values(stack.masks.name, *self._marks)
        weights = region_weights(self.backend, defect, self._connectivity)
        xp, scores = self.backend.xp, self._scores(stack)
        step = self.size // min(_SAMPLE_SIZE, self.sizes.n_keys) | 1
        drawn, is_left_out = (xp.reshape(each, (-1,))[::step] for each in (scores, not_normal))
        sample = self.backend.to_host(drawn[~is_left_out & ~xp.isnan(drawn)])
        self._seen[tile] = int(xp.count_nonzero(not_normal)), float(xp.sum(weights)), sample
        return scores[defect], weights

    def negatives(self, tile: int, thread: int) -> Array:
        xp, stack = self.backend.xp, self._tiles[tile]
        if not self._seen[tile][0]:
            return xp.reshape(self._checked_scores(stack, None), (-1,))
        kinds = pixel_kinds(self.backend, stack, self._ignore_index)
        scores = xp.asarray(self._checked_scores(stack, kinds.void), copy=True)
        scores[kinds.not_normal] = math.nan
        return xp.reshape(scores, (-1,))

    def aupro(self, metric: AUPRO) -> float:
        """Scores below the limit's threshold need no counting, and a sample says where that is."""
        parts, neg_above, positives = [], 0.0, Positives(self, Window())
        counts, weights, samples = zip(*self._seen.values(), strict=True)
        all_pos, all_neg = math.fsum(weights), self.size - sum(counts)
        sample = np.sort(np.concatenate(samples))[::-1]
        if (spare := int(sample.size * metric.max_fpr * _SAMPLE_MARGIN) + 100) < sample.size:
            positives.raise_floor(signed_key(sample[spare], self.dtype))
        while True:
            table = positives.with_negatives()
            pos, neg = class_totals(self.backend, table)
            totals = RangeTotals(pos, neg, math.nan, neg_above, all_pos, all_neg)
            parts.append(Part(pos, neg, metric.summarize(self.backend, table, totals)))
            del table
            neg_above, floor = neg_above + neg, positives.window.floor
            if floor is None or neg_above >= metric.max_fpr * all_neg:
                break
            positives = Positives(self, Window(ceiling=floor))
        # The rest is missed altogether. Less than the least weight is only rounding.
        rest = all_pos - math.fsum(part.pos for part in parts)
        rest *= rest > 0.5 / self.sizes.tile
        return metric.combine([*parts, Part(rest, all_neg - neg_above, rest)])

    def tie_table(self) -> tuple[Table, Array]:
        """The unweighted table, and the weight at each of its entries that has positives."""
        backend, xp = self.backend, self.backend.xp
        n_bytes = self.size * (1 + self.dtype.width // 8)
        way_out = "Call aupro, which needs no copy"
        require_memory(backend, 2 * n_bytes, f"A table of {self.size:,} pixels", way_out)
        weights = xp.concat([positives.totals for positives in sweep(self, Window())])
        classes = xp.empty(self.size, dtype=xp.uint8, device=backend.device)
        scores = xp.empty(self.size, dtype=getattr(xp, self.dtype.name), device=backend.device)
        ends = list(itertools.accumulate(math.prod(stack.shape) for stack in self._tiles))
        for stack, start, stop in zip(self._tiles, [0, *ends], ends, strict=False):
            defect, void, _ = pixel_kinds(backend, stack, self._ignore_index)
            scores[start:stop] = xp.reshape(self._checked_scores(stack, void), (-1,))
            own = xp.astype(defect, xp.uint8)
            if void is not None:
                own[void] = SKIPPED
            classes[start:stop] = xp.reshape(own, (-1,))
        rows = Rows.classified(classes, column_of(self, scores))
        with reserving(n_bytes + 8 * weights.shape[0]):
            table = compute_table(Sample.of_rows(backend, rows, "anomaly_maps"), _CURVE_BYTES)
        return table, weights

    def _scores(self, stack: Stack) -> Array:
        scores = widen(self.backend, self.backend.load(stack.maps), self.dtype)
        return self.backend.xp.reshape(scores, stack.shape)

    def _checked_scores(self, stack: Stack, void: Array | None) -> Array:
        """A void pixel's score may be anything, and is given as 0."""
        xp, maps, scores = self.backend.xp, stack.maps, self._scores(stack)
        if void is not None:
            scores = xp.where(void, 0.0, scores)
        if maps.dtype.kind == "f" and xp.any(xp.isnan(scores)):
            raise ValueError(f"{maps.name} has a NaN; every pixel needs a score.")
        if not holds(self.dtype, maps.dtype) and xp.any(xp.abs(scores) >= _EXACT_INTEGERS):
            raise ValueError(f"{maps.name} has integers beyond 2**53; pass them as float64.")
        return scores


class Kinds(NamedTuple):
    """Boolean images."""

    defect: Array
    void: Array | None
    """None if no pixel could be void."""
    not_normal: Array


def pixel_kinds(backend: Backend, stack: Stack, ignore_index: int | None) -> Kinds:
    xp, masks = backend.xp, backend.load(stack.masks)
    if masks.dtype == BOOL:
        marked = xp.reshape(backend.asarray(masks), stack.shape)
        return Kinds(marked, None, marked)
    values = decoded(backend, masks) if masks.dtype.kind == "f" else bits_of(backend, masks)
    marked = xp.reshape(values != 0, stack.shape)
    if (key := label_key(masks, ignore_index)) is None:
        return Kinds(marked, None, marked)
    void = xp.reshape(keys_of(backend, masks) == key - masks.dtype.top, stack.shape)
    return Kinds(marked & ~void, void, marked)


def defect_values(backend: Backend, stack: Stack, defect: Array) -> list[float]:
    """The least and the greatest of a stack's mask values at its defects, unless they are bool."""
    xp, masks = backend.xp, stack.masks
    if masks.dtype == BOOL:
        return []
    marked = bits_of(backend, backend.load(masks))[xp.reshape(defect, (-1,))]
    if not marked.shape[0]:
        return []
    values = backend.asarray(backend.to_float64(bits_as(backend, marked, masks.dtype)))
    return [float(xp.min(values)), float(xp.max(values))]
