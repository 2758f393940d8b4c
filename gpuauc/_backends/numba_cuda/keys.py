"""Signed keys: those of `gpuauc._inputs.dtypes` less ``top``, so that kernels need no unsigned."""

from __future__ import annotations

from typing import NamedTuple

from gpuauc._backends.numba_cuda.toolkit import Words, device_function
from gpuauc._inputs.dtypes import DType, HostArray


class Coding(NamedTuple):
    """How the bits of one dtype, read as a signed integer, become a key."""

    flip: int
    """``-top`` for unsigned dtypes, otherwise 0."""
    magnitude: int
    infinity: int
    """The mask of a float's magnitude and the key of +inf; 0 for integers."""

    @classmethod
    def of(cls, dtype: DType) -> Coding:
        if dtype.kind == "f":
            return cls(0, dtype.top - 1, dtype.infinity)
        return cls(-dtype.top if dtype.kind == "u" else 0, 0, 0)


UNCHANGED = Coding(0, 0, 0)


class SignedBounds(NamedTuple):
    """The keys from `low` to `high`, both included."""

    low: int
    high: int

    @classmethod
    def of(cls, dtype: DType, low: int | None, high: int | None) -> SignedBounds:
        """From the contract's unsigned keys, which may pass the dtype's. None gives no keys."""
        if low is None or high is None or low > dtype.max_key:
            return cls(1, 0)
        return cls(low - dtype.top, min(high, dtype.max_key) - dtype.top)


class Coded(NamedTuple):
    """A column on the device."""

    bits: Words
    coding: Coding


@device_function
def key_of(bits: int, coding: Coding) -> int:
    if coding.infinity != 0 and bits < 0:
        return -(bits & coding.magnitude)
    return bits ^ coding.flip


@device_function
def is_nan(key: int, coding: Coding) -> bool:
    return coding.infinity != 0 and abs(key) > coding.infinity


@device_function
def is_within(key: int, keys: SignedBounds) -> bool:
    return keys.low <= key <= keys.high


def values_of(keys: HostArray, dtype: DType) -> HostArray:
    """The values that host keys stand for."""
    return dtype.values(keys.view(dtype.unsigned) ^ dtype.unsigned.type(dtype.top))
