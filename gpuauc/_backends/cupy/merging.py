"""A metric's sums from the sorted keys of each class."""

from __future__ import annotations

from collections.abc import Callable

from gpuauc._backends.cupy import passes, sorting
from gpuauc._backends.cupy.arguments import item_type
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.metric import DeviceSums, SummedMetric, Sums
from gpuauc._backends.records import Rows
from gpuauc._backends.routing import taking
from gpuauc._inputs.dtypes import Array


def by_sorting(gpu: Gpu, rows: Rows, metric: SummedMetric) -> Sums:
    """Waits for the device twice: for the sizes of the classes, and for the answer."""
    most_searched = gpu.limits.search_keys if metric.kind == "PAIRS" else 0
    taking("search" if rows.size // 2 < most_searched else "sort")
    pos, neg, row_counts = sides = passes.split(gpu, rows)
    if not pos.size:
        return Sums(row_counts)
    if metric.kind == "PAIRS" and min(pos.size, neg.size) <= most_searched:
        taking("search")
        return count_against_smaller(gpu, sides, lambda *arrays: _search(gpu, *arrays))

    def pieces(keys: Array) -> list[Array]:
        # Pairs add up over every two pieces, but the other sums depend on all the rows.
        return (
            sorting.sort_pieces(gpu, keys) if metric.kind == "PAIRS" else [sorting.sort(gpu, keys)]
        )

    # The larger class goes first, so that the other's sort can reuse its second buffer.
    if pos.size >= neg.size:
        pos_pieces, neg_pieces = pieces(pos), pieces(neg)
    else:
        neg_pieces, pos_pieces = pieces(neg), pieces(pos)
    sums = DeviceSums(gpu)
    for first in pos_pieces:
        for second in neg_pieces:
            cuts = sorting.cut_merge(gpu, first, second)
            arguments = (first, first.size, second, second.size, cuts, metric.above(), sums.out)
            kernel = f"count_by_merge<{metric.kind}, {item_type(pos)}>"
            gpu.launch(kernel, Striding(cuts.size - 1, 1), *arguments)
    return sums.read()._replace(row_counts=row_counts)


def count_against_smaller(
    gpu: Gpu, sides: passes.Sides, count: Callable[[Array, Array, Array], None]
) -> Sums:
    """Pairs, from a kernel that places each key of the larger class among those of the smaller."""
    pos, neg, row_counts = sides
    if not (pos.size and neg.size):
        return Sums(row_counts)
    queries, keys = (pos, neg) if pos.size >= neg.size else (neg, pos)
    sums, n_pairs = DeviceSums(gpu), pos.size * neg.size
    count(queries, keys, sums.out)
    _, below, not_above, _ = sums.read()
    if queries is neg:
        below, not_above = n_pairs - not_above, n_pairs - below
    return Sums(row_counts, below, not_above)


def _search(gpu: Gpu, queries: Array, keys: Array, out: Array) -> None:
    keys = sorting.sort(gpu, keys)
    sides = (queries, queries.size, keys, keys.size)
    gpu.launch(f"count_by_search<{item_type(keys)}>", Striding(queries.size), *sides, out)
