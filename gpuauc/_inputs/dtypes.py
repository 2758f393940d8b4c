"""The real dtypes, and the unsigned integer keys by which their values are ranked.

A key has the width of its value, and unsigned key order is value order. With ``top`` the
highest bit of that width:

========  ==========================================================================
unsigned  the value itself (bool is unsigned, 8 bits)
signed    ``bits ^ top``
float     ``top + magnitude``, or ``top - magnitude`` if the sign bit is set, where
          ``magnitude`` is ``bits & (top - 1)``. Both zeros so become ``top``.
          A magnitude above that of infinity is a NaN, which has no key.
========  ==========================================================================

Kernels compare keys only, so no floating-point mode can create a tie.
"""

from __future__ import annotations

import sys
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""An array of any library. They share no static type."""

HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class DType(NamedTuple):
    """A dtype, described apart from any array library."""

    name: str
    kind: Literal["u", "i", "f"]
    width: int
    infinity: int
    """The bits of +inf; 0 for integers."""
    storage: np.dtype[Any]
    """What arrays hold: the dtype itself, but uint16 bits for bfloat16, which NumPy lacks."""
    unsigned: np.dtype[Any]
    """The dtype of the keys."""

    @property
    def top(self) -> int:
        return 1 << (self.width - 1)

    @property
    def max_key(self) -> int:
        return (1 << self.width) - 1

    @property
    def decoded(self) -> DType:
        """The dtype in which values are handed back: itself, but float32 for bfloat16."""
        return FLOAT32 if self.name == "bfloat16" else self

    def keys(self, values: HostArray) -> HostArray:
        """The keys of a host array of `storage` dtype. A NaN gets a key beyond an infinity's."""
        bits = values.view(self.unsigned)
        if self.kind == "u":
            return bits
        top = self.unsigned.type(self.top)
        if self.kind == "i":
            flipped: HostArray = bits ^ top
            return flipped
        # top - magnitude is -bits in modular arithmetic, or top itself for -0.
        sign = (values.view(f"i{self.width // 8}") >> (self.width - 1)).view(self.unsigned)
        keys: HostArray = bits & ~top
        keys ^= sign
        keys -= sign
        keys ^= top
        return keys

    def values(self, keys: HostArray) -> HostArray:
        """The values of host keys, in the `decoded` dtype."""
        top = self.unsigned.type(self.top)
        if self.kind == "u":
            bits = keys
        elif self.kind == "i":
            bits = keys ^ top
        else:
            bits = np.where(keys >= top, keys ^ top, (top - keys) | top)
        return self.decode(bits.view(self.storage))

    def decode(self, stored: HostArray) -> HostArray:
        """A host array of `storage` dtype, in the `decoded` dtype."""
        if self.name == "bfloat16":
            return (stored.astype(np.uint32) << 16).view(np.float32)
        return stored

    def value(self, key: int) -> bool | int | float:
        """The Python number that one key stands for."""
        number: bool | int | float = self.values(np.array([key], self.unsigned)).item()
        return number

    def key(self, number: bool | int | float) -> int | None:
        """The key of one Python number, or None if this dtype cannot hold it exactly."""
        if self.kind != "f":
            offset = self.top if self.kind == "i" else 0
            highest = 1 if self.name == "bool" else self.max_key
            fits = -offset <= number <= highest - offset and number == int(number)
            return int(number) + offset if fits else None
        if isinstance(number, int) and abs(number) > sys.float_info.max:
            return None
        with np.errstate(over="ignore"):
            stored = np.array([number], self.decoded.storage)
        if self.name == "bfloat16":
            stored = (stored.view(np.uint32) >> 16).astype(np.uint16)
        key = int(self.keys(stored)[0])
        return key if self.value(key) == number else None


def _describe(name: str, infinity: int = 0) -> DType:
    storage = np.dtype("uint16" if name == "bfloat16" else name)
    kind: Literal["u", "i", "f"] = "f" if infinity else "i" if storage.kind == "i" else "u"
    unsigned = np.dtype(f"u{storage.itemsize}")
    return DType(name, kind, 8 * storage.itemsize, infinity, storage, unsigned)


DTYPES: dict[str, DType] = {
    dtype.name: dtype
    for dtype in (
        _describe("bool"),
        *(_describe(f"{sign}int{width}") for sign in ("", "u") for width in (8, 16, 32, 64)),
        _describe("float16", 0x7C00),
        _describe("bfloat16", 0x7F80),
        _describe("float32", 0x7F80_0000),
        _describe("float64", 0x7FF0_0000_0000_0000),
    )
}
BOOL = DTYPES["bool"]
UINT8 = DTYPES["uint8"]
INT32 = DTYPES["int32"]
INT64 = DTYPES["int64"]
FLOAT32 = DTYPES["float32"]
FLOAT64 = DTYPES["float64"]


def holds(wide: DType, narrow: DType) -> bool:
    """Whether `wide` holds every value of `narrow` exactly."""
    if wide == narrow or narrow == BOOL:
        return True
    if wide.width <= narrow.width:
        return False
    if wide.kind == "f":
        return True  # Each float's significand covers every narrower dtype.
    return narrow.kind == "u" or narrow.kind == wide.kind


def common_dtype(first: DType, second: DType) -> DType | None:
    """The narrowest dtype that holds both exactly, if there is one."""
    by_width = sorted(DTYPES.values(), key=lambda dtype: dtype.width)
    candidates = (first, second, *by_width)
    return next((wide for wide in candidates if holds(wide, first) and holds(wide, second)), None)
