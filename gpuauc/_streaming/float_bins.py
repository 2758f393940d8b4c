"""The default bins: 1,024 for each power of two of a score, and of its distance below 1.

A bin's code is the sum of two counts, neither of which falls as the score rises. The first is the
score's *coarse* bin: its sign, exponent and 10 bits of significand as a float32. The second counts
such bins of ``1 - score``, from 0 at a score of 0.5 to `NEAR_ONE` at 1. So each coarse bin is a run
of whole bins, and outside [0.5, 1] just one.
"""

from __future__ import annotations

import functools

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import bits_of, keys_of
from gpuauc._backends.records import Bins
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, FLOAT64, INT32, Array, HostArray
from gpuauc._metrics.metric import HOST
from gpuauc._metrics.running import blocks

_BITS = 10
_SHIFT = {FLOAT32: 23 - _BITS, FLOAT64: 52 - _BITS}
_HALF = {FLOAT32: 0x3F00_0000, FLOAT64: 0x3FE0_0000_0000_0000}  # The bits of 0.5.
_OCTAVES = 53  # 1 - 2**-53 is the last float64 below 1, and one more octave sets 1 apart from it.
_LEAST_DISTANCE = 2.0 ** -(_OCTAVES + 1)
NEAR_ONE = _OCTAVES << _BITS
N_COARSE = 2**19
ZERO_BIN = N_COARSE // 2
BINS = Bins(INT32.top - ZERO_BIN, 0, N_COARSE + NEAR_ONE)
"""A code's bin is the code plus `ZERO_BIN`."""


def codes_of(backend: Backend, scores: Column) -> Array:
    """The int32 codes of loaded scores. Equal scores get one code, whatever their dtype."""
    scores = scores if scores.dtype == FLOAT32 else backend.to_float64(scores)
    scores = scores._replace(values=backend.asarray(scores), on_gpu=backend.on_gpu)
    if (offered := backend.short_cuts.float_codes).takes(scores.dtype):
        return offered.kernel(scores, _BITS, _LEAST_DISTANCE)
    if not scores.size:
        return _codes(backend, scores)
    parts = [_codes(backend, scores.part(b.start, b.stop)) for b in blocks(backend, scores.size)]
    return parts[0] if len(parts) == 1 else backend.xp.concat(parts)


def lowest_scores(bins: HostArray) -> HostArray:
    """The lowest score in each bin, as float32 if that holds them all."""
    starts, their_bins = _starts_near_one()
    is_near = (bins >= their_bins[0]) & (bins <= their_bins[-1])
    coarse = np.where(bins > their_bins[-1], bins - NEAR_ONE, bins)
    lowest = lowest_of_coarse(coarse).astype(np.float64)
    lowest[is_near] = starts[their_bins.searchsorted(bins[is_near])]
    narrow = lowest.astype(np.float32)
    return narrow if (narrow == lowest).all() else lowest


def lowest_of_coarse(coarse: HostArray) -> HostArray:
    return FLOAT32.values(coarse.astype(np.uint32) << _SHIFT[FLOAT32])


def coarse_bins(scores: HostArray) -> HostArray:
    return FLOAT32.keys(scores.astype(np.float32)) >> _SHIFT[FLOAT32]


def _codes(backend: Backend, scores: Column) -> Array:
    xp, values, dtype = backend.xp, scores.values, scores.dtype
    # An overflow gives an infinity, which is in order. A NaN's row is already skipped.
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        narrow = xp.astype(values, xp.float32, copy=False)
        # Within these limits the difference is exact, in either dtype.
        distance = xp.clip(1 - values, _LEAST_DISTANCE, 0.5)
    codes = keys_of(backend, scores._replace(values=narrow, dtype=FLOAT32))
    codes >>= _SHIFT[FLOAT32]
    near = _HALF[dtype] - bits_of(backend, scores._replace(values=distance))
    near >>= _SHIFT[dtype]
    codes += xp.astype(near, xp.int32, copy=False)
    return codes


@functools.cache
def _starts_near_one() -> tuple[HostArray, HostArray]:
    """The scores in (0.5, 1] at which a bin starts, rising, and those bins."""
    distances = _HALF[FLOAT64] - (np.arange(1, NEAR_ONE + 1, dtype=np.int64) << _SHIFT[FLOAT64])
    # A float64 enters a coarse bin half a float32 step early, since it is rounded.
    early = 0.5 + np.arange(1, 2**_BITS + 1) / 2 ** (_BITS + 1) - 2.0**-25
    starts = np.unique(np.concatenate([1 - distances.view(np.float64), early]))
    return starts, codes_of(HOST, Column(starts, FLOAT64)) + ZERO_BIN
