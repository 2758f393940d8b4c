"""CuPy's sort for any number of unsigned keys. Nothing here waits for the device.

Only a flat array reaches CUB's radix sort, which takes a second buffer the size of its input.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cupy.arguments import item_type
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.tuning import MERGE_ITEMS, THREADS
from gpuauc._backends.routing import taking
from gpuauc._inputs.dtypes import Array

MERGE_TILE = THREADS * MERGE_ITEMS


def pieces(gpu: Gpu, keys: Array) -> list[Array]:
    """Views that are each short enough for one call of the library."""
    if keys.size > (most := gpu.limits.sort_items):
        taking("sort in pieces")
    return [keys[start : start + most] for start in range(0, keys.size, most)]


def sort_pieces(gpu: Gpu, keys: Array) -> list[Array]:
    """The `pieces`, each sorted in place."""
    parts = pieces(gpu, keys)
    for part in parts:
        part.sort()
    return parts


def sort(gpu: Gpu, keys: Array) -> Array:
    """The keys, rising. The argument is overwritten, and may be the result."""
    if len(sort_pieces(gpu, keys)) <= 1:
        return keys
    merged = gpu.empty(keys.size, keys.dtype)
    _merge_pieces(gpu, keys, None, merged, None)
    return merged


def argsort(gpu: Gpu, keys: Array) -> Array:
    """The stable order of the keys, as int64."""
    if keys.size <= gpu.limits.sort_items:
        return keys.argsort()
    orders, ordered = gpu.empty(keys.size, np.int64), gpu.empty(keys.size, keys.dtype)
    for part, own_order, own_keys in zip(
        pieces(gpu, keys), pieces(gpu, orders), pieces(gpu, ordered), strict=True
    ):
        own_order[...] = part.argsort()
        gather(gpu, part, own_order, own_keys)
    order = gpu.empty(keys.size, np.int64)
    _merge_pieces(gpu, ordered, orders, None, order)
    return order


def gather(gpu: Gpu, values: Array, order: Array, out: Array | None = None) -> Array:
    """``values[order]``."""
    if out is None:
        out = gpu.empty(order.size, values.dtype)
    gpu.launch(f"gather<{item_type(values)}>", Striding(order.size), values, order, out.size, out)
    return out


def cut_merge(gpu: Gpu, first: Array, second: Array) -> Array:
    """Where the tiles of the merge of two rising arrays begin; see kernels/order.cu."""
    n_cuts = -(-(first.size + second.size) // MERGE_TILE) + 1
    cuts = gpu.empty(n_cuts, np.int64)
    sides = (first, first.size, second, second.size)
    gpu.launch(f"cut_merge<{item_type(first)}>", Striding(n_cuts), *sides, cuts)
    return cuts


def _merge_pieces(gpu: Gpu, keys: Array, orders: Array, merged: Array, order: Array) -> None:
    arguments = (keys, orders, keys.size, gpu.limits.sort_items, merged, order)
    gpu.launch(f"merge_pieces<{item_type(keys)}>", Striding(keys.size), *arguments)
