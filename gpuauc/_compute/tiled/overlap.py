"""Equal rows: the samples that two sets share, whose pairs with themselves are no trials, and the
vectors that one set has under several ids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import bits_of
from gpuauc._compute.tiled.matrix import EmbeddingMatrix
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, Array, DType, HostArray

SharedRows: TypeAlias = Literal["auto", "same", "distinct"]

_GLANCE = 2  # Most rows differ within this many numbers, and the rest of those is never read.
# Codes are whole numbers, or have at most a byte's levels, which repeat within a sample this large.
_LEVELS, _SAMPLE = 256, 4096
# Chance explains this multiple of the equal codes that repeats within a set predict. Short codes
# may be equal in a few more rows, though none repeats.
_CHANCE_FACTOR, _CHANCE_ROWS, _SHORT_CODE = 3, 5, 32


def shared_samples(
    backend: Backend,
    matrices: Sequence[EmbeddingMatrix],
    ids: Sequence[HostArray],
    shared_rows: SharedRows,
) -> list[HostArray]:
    """The row of each shared sample in the first set, and its row in the second.

    Such rows have equal ids and equal vectors. Each is matched with at most one other.
    """
    none = [np.empty(0, np.int64)] * 2
    if shared_rows == "distinct":
        return none
    rows = [np.arange(own.size) for own in ids]
    prints = [own.view(np.uint64) for own in ids]
    for width in (_GLANCE, None):
        rows = [rows[i][np.isin(prints[i], prints[1 - i])] for i in (0, 1)]
        if not rows[0].size:
            return none
        prints = [_fingerprints(backend, matrices, i, rows[i], ids[i], width) for i in (0, 1)]
    first, second = map(_numbered_repeats, prints)
    _, *places = np.intersect1d(first, second, return_indices=True)
    shared = [own[found] for own, found in zip(rows, places, strict=True)]
    n_shared = shared[0].size
    is_one_set = n_shared == ids[0].size == ids[1].size
    if not n_shared or is_one_set or shared_rows == "same" or not _are_codes(backend, matrices):
        return shared
    few = _CHANCE_ROWS * (matrices[0].column.shape[1] < _SHORT_CODE)
    if n_shared <= _CHANCE_FACTOR * _equal_by_chance(backend, matrices, ids) + few:
        return none
    raise ValueError(
        f"{n_shared:,} rows of embeddings are also in against, with the same id. They are codes, "
        "which separate samples may share. Pass shared_rows='same' if they are the same samples, "
        "to leave out each one's pair with itself, or shared_rows='distinct' to count those pairs."
    )


def copies_across_ids(backend: Backend, matrix: EmbeddingMatrix, ids: HostArray) -> HostArray:
    """Number the vectors that occur under several ids. Each row gets its vector's number, or -1."""
    rows, no_ids, numbers = np.arange(ids.size), np.zeros_like(ids), np.full(ids.size, -1)
    for width in (_GLANCE, None):
        prints = _fingerprints(backend, [matrix, matrix], 0, rows, no_ids, width)
        _, firsts, groups = np.unique(prints, return_index=True, return_inverse=True)
        is_kept = np.isin(groups, groups[ids[rows] != ids[rows[firsts]][groups]])
        rows, groups = rows[is_kept], groups[is_kept]
        if not rows.size:
            return numbers
    numbers[rows] = np.unique(groups, return_inverse=True)[1]
    return numbers


def _fingerprints(
    backend: Backend,
    matrices: Sequence[EmbeddingMatrix],
    side: int,
    rows: HostArray,
    ids: HostArray,
    width: int | None = None,
) -> HostArray:
    """A 64-bit hash of each row's id and first numbers, as the narrower set would hold them."""
    xp, own = backend.xp, matrices[side].column
    other = matrices[1 - side].column.dtype
    is_rounded = other.kind == own.dtype.kind == "f" and other not in (own.dtype, FLOAT64)
    odd = np.random.default_rng(0).integers(2**63, size=own.shape[1] + 1) | 1
    multipliers, found = backend.asarray(Column(odd, INT64)), []
    for _, block in matrices[side].blocks(rows, width):
        bits = _rounded_bits(backend, block, other) if is_rounded else _bits(backend, block)
        # Products wrap. Each shift brings high bits down, for a product or the sum to carry up.
        mixed = (bits ^ (bits >> 32)) * multipliers[: block.shape[1]]
        found.append(backend.to_host(xp.sum(mixed ^ (mixed >> 29), axis=1)))
    prints: HostArray = np.concatenate(found) + ids[rows] * odd[-1]
    return prints.view(np.uint64)


def _bits(backend: Backend, block: Array) -> Array:
    """Adding 0 gives both zeros the same bits."""
    return bits_of(backend, Column(block + 0.0, FLOAT64, on_gpu=backend.on_gpu))


def _rounded_bits(backend: Backend, block: Array, dtype: DType) -> Array:
    """The float64 bits of the nearest numbers of a narrower dtype, with ties to even."""
    xp, least = backend.xp, float(np.finfo(dtype.decoded.storage).smallest_normal)
    n_digits = (dtype.infinity & -dtype.infinity).bit_length() - 1
    step, dropped = math.ldexp(least, -n_digits), 52 - n_digits
    subnormal = xp.round(xp.clip(block, -least, least) / step) * step
    bits = _bits(backend, xp.where(xp.abs(block) < least, subnormal, block))
    return (bits + (2 ** (dropped - 1) - 1) + ((bits >> dropped) & 1)) >> dropped << dropped


def _numbered_repeats(prints: HostArray) -> HostArray:
    """Add 1 to the second of equal fingerprints, 2 to the third and so on."""
    order = np.argsort(prints, kind="stable")
    ordered, numbered = prints[order], prints.copy()
    numbered[order] += (np.arange(order.size) - ordered.searchsorted(ordered)).view(np.uint64)
    return numbered


def _are_codes(backend: Backend, matrices: Sequence[EmbeddingMatrix]) -> bool:
    """Whether the embeddings are so coarse that separate samples could have equal ones."""
    blocks = []
    for matrix in matrices:
        n_rows, width = matrix.column.shape
        rows = np.arange(0, n_rows, n_rows * width // _SAMPLE + 1)
        blocks += [backend.to_host(block).reshape(-1) for _, block in matrix.blocks(rows)]
    values = np.concatenate(blocks)
    levels = np.unique(values)
    return bool(levels.size <= min(_LEVELS, values.size // 4) or (levels.round() == levels).all())


def _equal_by_chance(
    backend: Backend, matrices: Sequence[EmbeddingMatrix], ids: Sequence[HostArray]
) -> float:
    """The genuine pairs that would have equal vectors, if as many did as within each set."""
    n_ids, n_equal, n_within = max(int(own.max()) for own in ids) + 1, 0, 0
    sizes = [np.bincount(own, minlength=n_ids) for own in ids]
    for side, own in enumerate(ids):
        prints = _fingerprints(backend, matrices, side, np.arange(own.size), own)
        repeats = np.unique(prints, return_counts=True)[1]
        n_equal += int(repeats @ (repeats - 1))
        n_within += int(sizes[side] @ (sizes[side] - 1))
    return int(sizes[0] @ sizes[1]) * n_equal / max(n_within, 1)
