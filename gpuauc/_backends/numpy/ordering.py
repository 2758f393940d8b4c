"""Putting rows in order. NumPy sorts plain integers several times faster than it argsorts them.

So what must travel with a key is packed below it: the row's class, or its index.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuauc._backends.numpy.classify import Classified
from gpuauc._backends.records import MAX_SEGMENT_ROWS
from gpuauc._inputs.dtypes import HostArray

_BLOCK = 2**16  # The temporaries of this many rows stay in cache.
# From here on, counting every possible 16-bit key is cheaper than sorting the rows.
_COUNTED_ROWS = 2**14
_FEW_ROWS = 2**12  # Fewer 32-bit keys are sorted sooner in 64 bits than in two halves.


def count_pairs(found: Classified) -> tuple[int, int]:
    """The wins and the ties."""
    if _is_countable(found):
        _, pos, neg = tie_runs(found)
        if found.keys.size > MAX_SEGMENT_ROWS:
            pos, neg = pos.astype(object), neg.astype(object)
        return int(neg @ (pos.cumsum() - pos)), int(pos @ neg)
    places = ties = start = 0
    for _, tagged in _sorted_halves(found):
        for first in range(0, tagged.size, _BLOCK):
            (positives,) = (tagged[first : first + _BLOCK] & 1).astype(bool).nonzero()
            places += int(np.add.reduce(positives)) + (start + first) * positives.size
            ties += count_ties(tagged, first)
        start += tagged.size
    # The rows before a positive are the negatives that it beats or ties, and other positives.
    n_pos = found.row_counts.n_pos
    return places - n_pos * (n_pos - 1) // 2 - ties, ties


def tie_runs(found: Classified) -> tuple[HostArray, HostArray, HostArray]:
    """The distinct keys, falling, with the positives and the negatives at each."""
    if _is_countable(found):
        keys, is_pos = found.kept_rows()
        counts = np.zeros(2 * found.high + 2, np.int64)
        for first in range(0, keys.size, 16 * _BLOCK):
            block = slice(first, first + 16 * _BLOCK)
            counts += np.bincount(
                2 * keys[block].astype(np.intp) + is_pos[block], None, counts.size
            )
        neg, pos = counts.reshape(-1, 2).T
        distinct = np.flatnonzero(pos | neg)[::-1]
        return distinct.astype(keys.dtype), pos[distinct], neg[distinct]
    halves = [_runs(*half, found.keys.dtype) for half in _sorted_halves(found)]
    keys, pos, neg = (
        np.concatenate([x[::-1] for x in both[::-1]]) for both in zip(*halves, strict=True)
    )
    return keys, pos, neg


def sorting_order(keys: HostArray) -> HostArray:
    """The indices that sort non-negative keys, with ties in their own order up to 32 bits."""
    if keys.itemsize > 4 or keys.size > 2**32:
        return np.argsort(keys, kind="stable" if keys.itemsize <= 4 else None)
    packed = keys.astype(np.uint64)
    packed <<= 32
    packed |= np.arange(keys.size, dtype=np.uint32)
    packed.sort()
    packed &= 2**32 - 1
    return packed.view(np.int64)


def run_starts(ordered: HostArray) -> HostArray:
    is_start = np.ones(ordered.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_start[1:])
    return is_start


def _is_countable(found: Classified) -> bool:
    return found.keys.itemsize <= 2 and found.keys.size >= _COUNTED_ROWS


def _sorted_halves(found: Classified) -> Iterator[tuple[int, HostArray]]:
    """The rows as sorted ``2 * key + is_pos``, each time with the top bit that doubling lost.

    Where keys differ in that bit, the lower half comes first, and then the upper.
    """
    keys, is_pos = found.kept_rows()
    if keys.itemsize < 4:
        keys = keys.astype(np.uint32)
    elif keys.size < _FEW_ROWS and (found.low ^ found.high) >> 31:
        keys = keys.astype(np.uint64, copy=False)
    top = 1 << 8 * keys.itemsize - 1
    if found.low & top == found.high & top:
        yield found.low & top, _sorted_tags(keys, is_pos)
        return
    is_upper = keys >= top
    for top_bit, in_half in (0, ~is_upper), (top, is_upper):
        (rows,) = in_half.nonzero()
        yield top_bit, _sorted_tags(keys.take(rows), is_pos.take(rows))


def _sorted_tags(keys: HostArray, is_pos: HostArray) -> HostArray:
    tagged: HostArray = keys + keys
    tagged += is_pos
    tagged.sort()
    return tagged


def count_ties(tagged: HostArray, first: int) -> int:
    """The tied pairs in sorted ``2 * key + is_pos``, whose last negative is in one block."""
    block = tagged[first : first + _BLOCK + 1]
    (last_neg,) = (block[1:] ^ block[:-1] == 1).nonzero()
    if not last_neg.size:
        return 0
    tags, middle = block.take(last_neg), last_neg + (first + 1)
    # Searching only the stretch that these keys cover keeps the searches short.
    start, stop = tagged.searchsorted(tags[0]), tagged.searchsorted(tags[-1] | 1, "right")
    stretch, middle = tagged[start:stop], middle - start
    neg, pos = middle - stretch.searchsorted(tags), stretch.searchsorted(tags | 1, "right") - middle
    return int(neg @ (pos if stretch.size <= MAX_SEGMENT_ROWS else pos.astype(object)))


def _runs(top_bit: int, tagged: HostArray, dtype: np.dtype[Any]) -> tuple[HostArray, ...]:
    """`tie_runs` of one half, rising."""
    keys = tagged >> 1
    starts = np.flatnonzero(run_starts(keys))
    edges = np.append(starts, keys.size)
    pos_before = np.zeros(keys.size + 1, np.int64)
    np.cumsum(tagged & 1, dtype=np.int64, out=pos_before[1:])
    pos = np.diff(pos_before.take(edges))
    return (keys.take(starts) | top_bit).astype(dtype, copy=False), pos, np.diff(edges) - pos
