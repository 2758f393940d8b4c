"""The distances of near duplicates, which a matrix product loses to cancellation."""

from __future__ import annotations

from gpuauc._backends.contract import Backend
from gpuauc._inputs.dtypes import FLOAT32, FLOAT64, Array

# A squared distance under this share of a squared length has lost too many bits: in float32 that
# leaves it about four digits, and in float64 eight.
_SPOILED_FLOAT32, _SPOILED_FLOAT64 = 2.0**-7, 2.0**-26
# A difference costs about as much as this many scores of a float64 product.
_COST_OF_A_DIFFERENCE = 64

NEAR_COSINE = {FLOAT32: 1 - 2.0**-10, FLOAT64: 1 - _SPOILED_FLOAT64}
"""Above this, a product keeps too few digits of a cosine's distance from 1."""


class NearCosinesError(Exception):
    """Pairs of both classes are near duplicates. Start again, with `has_near_cosines`."""


def mend_distances(backend: Backend, left: Array, right: Array, norms: Array, out: Array) -> None:
    """Mend the squared distances in `out`, given the squared `norms` of `left` as a column."""
    xp = backend.xp
    is_narrow = out.dtype == xp.float32
    limits = norms * (_SPOILED_FLOAT32 if is_narrow else _SPOILED_FLOAT64)
    if xp.min(out) >= xp.max(limits):
        return
    is_spoiled = out < limits
    n_spoiled = int(xp.count_nonzero(is_spoiled))
    if is_narrow and n_spoiled * _COST_OF_A_DIFFERENCE > out.shape[0] * out.shape[1]:
        out[...] = xp.astype(_in_float64(backend, left, right), xp.float32)
    elif n_spoiled:
        out[is_spoiled] = _from_differences(backend, left, right, is_spoiled)


def mend_cosines(backend: Backend, left: Array, right: Array, out: Array) -> None:
    """Mend the float64 products of unit vectors, so that equal ones have a cosine of just 1."""
    if backend.xp.any(is_spoiled := out > 1 - _SPOILED_FLOAT64):
        out[is_spoiled] = 1 - _from_differences(backend, left, right, is_spoiled) / 2


def _in_float64(backend: Backend, left: Array, right: Array) -> Array:
    xp = backend.xp
    left, right = xp.astype(left, xp.float64), xp.astype(right, xp.float64)
    out = xp.empty((left.shape[0], right.shape[0]), dtype=xp.float64, device=backend.device)
    backend.dot_products(-2 * left, right, out)
    norms = xp.sum(left * left, axis=1, keepdims=True)
    out += norms
    out += xp.sum(right * right, axis=1)
    mend_distances(backend, left, right, norms, out)
    return out


def _from_differences(backend: Backend, left: Array, right: Array, is_wanted: Array) -> Array:
    """The squared distances of some pairs of a tile, in the order of its rows."""
    xp, (height, n_columns) = backend.xp, is_wanted.shape
    (places,) = xp.nonzero(xp.reshape(is_wanted, (-1,)))
    found = xp.empty(places.shape[0], dtype=left.dtype, device=backend.device)
    step = max(height * n_columns // left.shape[1], height)  # The differences take a tile's memory.
    for start in range(0, places.shape[0], step):
        some = slice(start, min(start + step, places.shape[0]))
        differences = xp.take(left, places[some] // n_columns, axis=0)
        differences -= xp.take(right, places[some] % n_columns, axis=0)
        found[some] = xp.sum(differences * differences, axis=1)
    return found
