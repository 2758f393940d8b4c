"""Counting each row of a tile among that row's own sorted edges, on the calling thread.

One pass in vectors shows how many of a block's scores reach an edge, and how many edges they reach.
For a good model that is usually none. A few edges are each compared with the whole block, in
vectors again. With many, the scores that reach one are listed, and searched for together.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    Pointer,
    at,
    bit_length,
    larger,
    like,
    on_stack,
    pointer_to,
    smaller,
)
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray

_BLOCK = 1024
# Listing a score, or one step of its search, costs as much as comparing it with this many edges.
_LISTING, _STEP = 6, 8


def count_by_row(scores: Column, edges: HostArray, counts: HostArray, highest: HostArray) -> None:
    key = edges.dtype.type
    bits = scores.values.view(key).reshape(edges.shape[0], -1)
    _count(bits, edges, key(scores.dtype.top - 1), counts, highest)


@kernel
def _count(
    bits: HostArray, all_edges: HostArray, magnitude: int, all_counts: HostArray, highest: HostArray
) -> None:
    keys = pointer_to(on_stack(np.int64, _BLOCK), bits.dtype.type)
    places, width, n_edges = on_stack(np.int64, _BLOCK), bits.shape[1], all_edges.shape[1]
    for row in range(bits.shape[0]):
        edges, counts = at(all_edges, row * n_edges), at(all_counts, 2 * row * n_edges)
        for start in range(0, width, _BLOCK):
            block, n = at(bits, row * width + start), smaller(width - start, _BLOCK)
            first_edge, top, n_listed = edges[0], like(keys, -magnitude), np.int32(0)
            for i in range(n):
                key = like(keys, -(block[i] & magnitude)) if block[i] < 0 else block[i]
                keys[i] = key
                top, n_listed = larger(top, key), np.int32(n_listed + (key >= first_edge))
            highest[row] = larger(highest[row], top)
            if not n_listed:
                continue
            n_reached, length = 1, n_edges
            while length > 1:
                half = length >> 1
                n_reached += half * (edges[n_reached - 1 + half] <= top)
                length -= half
            if n * n_reached < n * _LISTING + n_listed * _STEP * (bit_length(n_reached) + 2):
                _compare(keys, n, edges, n_reached, counts)
            else:
                _search(keys, n, edges, n_reached, counts, places)


@helper
def _compare(keys: Pointer, n: int, edges: Pointer, n_edges: int, counts: Pointer) -> None:
    """From the top down, so that the first of equal edges to be met takes their ties."""
    n_counted = np.int32(0)
    for place in range(n_edges - 1, -1, -1):
        edge, n_above, n_tied = edges[place], np.int32(0), np.int32(0)
        if place + 1 < n_edges and edge == edges[place + 1]:
            continue
        for i in range(n):
            n_above = np.int32(n_above + (keys[i] > edge))
            n_tied = np.int32(n_tied + (keys[i] == edge))
        counts[2 * place] += n_above - n_counted
        counts[2 * place + 1] += n_tied
        n_counted = np.int32(n_above + n_tied)


@helper
def _search(
    keys: Pointer, n: int, edges: Pointer, n_edges: int, counts: Pointer, places: Pointer
) -> None:
    """Each step is taken for all the listed keys in turn, so that none waits for its last."""
    first_edge, n_listed, length = edges[0], 0, n_edges
    for i in range(n):
        keys[n_listed] = key = keys[i]
        n_listed += key >= first_edge
    for i in range(n_listed):
        places[i] = 0
    while length > 1:
        half = length >> 1
        middles = at(edges, half)
        for i in range(n_listed):
            places[i] += half * (middles[places[i]] <= keys[i])
        length -= half
    for i in range(n_listed):
        counts[2 * places[i] + (edges[places[i]] == keys[i])] += 1
