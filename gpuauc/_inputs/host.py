"""NumPy arrays and Python sequences as columns."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, INT32, DType, HostArray
from gpuauc._inputs.wide import from_long_doubles

# A lookup by dtype is some twenty times faster than asking a dtype for its name.
_NATIVE = {dtype.storage: dtype for dtype in DTYPES.values() if dtype.name != "bfloat16"}
_EXACT_IN_FLOAT64 = 2**53
_TEXT_BLOCK, _TEXT_SAMPLE = 2**18, 2**12
_PACKED_LENGTH = 64  # One longer string would widen every item of a packed array.


def named_dtype(dtype_name: str, name: str) -> DType:
    if dtype_name not in DTYPES:
        raise TypeError(
            f"{name} has dtype {dtype_name}; pass bool, integers, or floats of 16, 32 or 64 bits."
        )
    return DTYPES[dtype_name]


def from_numpy(array: HostArray, name: str, missing: HostArray | None = None) -> Column:
    if type(array) is not np.ndarray:
        if isinstance(array, np.ma.MaskedArray):
            missing = np.ma.getmaskarray(array)
        array = np.asarray(array)
    if missing is not None and not missing.any():
        missing = None
    dtype = _NATIVE.get(array.dtype)
    if dtype is not None:
        return Column(array, dtype, name, False, missing)
    if array.dtype.kind == "O" or hasattr(array.dtype, "na_object"):
        return _from_objects(array.astype(object, copy=False), name, missing)
    if array.dtype.kind in "SUT":
        return _encoded(array, name, missing)
    if array.dtype.kind in "mM":
        no_time = np.isnat(array) | (False if missing is None else missing)
        return _encoded(array, name, no_time if no_time.any() else None)
    if array.dtype.type is np.longdouble:
        return from_long_doubles(array, name, missing)
    dtype = named_dtype(array.dtype.name, name)
    if dtype.name == "bfloat16":
        array = array.view(dtype.storage)
    return Column(array, dtype, name, False, missing)


def from_codes(
    codes: HostArray, categories: HostArray, name: str, missing: HostArray | None
) -> Column:
    """A column given as indices into distinct values. A missing item's index may be anything."""
    if missing is not None and missing.any():
        codes = np.where(missing, 0, codes)
    else:
        missing = None
    if categories.size == 0:
        return from_numpy(np.zeros(codes.shape), name, missing)
    if categories.dtype.kind not in "mM" and _is_number(categories[0]):
        distinct = from_numpy(categories, name)
        if distinct.missing is not None:  # Such as a Decimal NaN.
            missing = distinct.missing[codes] | (False if missing is None else missing)
        return distinct._replace(values=distinct.values[codes], missing=missing)
    order = _order(categories, name)
    ranks = np.empty(order.size, np.int32)
    ranks[order] = np.arange(order.size)
    return Column(ranks[codes], INT32, name, False, missing, categories[order])


def from_sequence(items: Sequence[Any], name: str) -> Column:
    if items and isinstance(items[0], str | bytes):
        return _from_objects(np.fromiter(items, object, len(items)), name, None)
    try:
        array = np.asarray(items)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal lengths.") from error
    if array.dtype.kind in "SU" or _may_be_rounded(array):
        # NumPy has turned any number among text into text, or a large integer into a float.
        array = np.array(items, dtype=object)
    return from_numpy(array, name)


def not_numbers_error(name: str, item: object) -> TypeError:
    return TypeError(
        f"{name} must be an array or a sequence of integers or floats, "
        f"got a {type(item).__name__}: {item!r:.60}."
    )


def _encoded(array: HostArray, name: str, missing: HostArray | None) -> Column:
    """Text or dates, block by block, since sorting all of it would take many times its memory."""
    if not array.size:
        return from_numpy(np.zeros(array.shape), name)
    flat = array.reshape(-1)
    codes, found, n_found = np.empty(flat.size, np.int32), [], 0
    # Where most items differ, blocks would save little, and each would be sorted twice.
    first = flat[:_TEXT_SAMPLE]
    length = flat.size if 2 * np.unique(first).size > _TEXT_SAMPLE else _TEXT_BLOCK
    blocks = [slice(start, start + length) for start in range(0, flat.size, length)]
    for block in blocks:
        distinct, index = np.unique(flat[block], return_inverse=True)
        codes[block] = index + n_found
        found.append(distinct)
        n_found += distinct.size
    categories = found[0]
    if len(found) > 1:
        categories, places = np.unique(np.concatenate(found), return_inverse=True)
        for block in blocks:
            codes[block] = places[codes[block]]
    values = codes.astype(np.uint8) if categories.size <= 256 else codes
    return Column(
        values.reshape(array.shape), _NATIVE[values.dtype], name, False, missing, categories
    )


def _may_be_rounded(array: HostArray) -> bool:
    return array.dtype == np.float64 and bool((np.abs(array) >= _EXACT_IN_FLOAT64).any())


def _is_number(item: object) -> bool:
    return isinstance(item, numbers.Number | np.bool_)


def _null_test() -> Callable[[Any], bool]:
    pandas = sys.modules.get("pandas")
    no_value, no_time = getattr(pandas, "NA", None), getattr(pandas, "NaT", None)

    def is_null(item: Any) -> bool:
        if isinstance(item, float | np.generic):
            return bool(item != item)
        if isinstance(item, Decimal):
            return item.is_nan()
        return item is None or item is no_value or item is no_time

    return is_null


def _from_objects(array: HostArray, name: str, masked: HostArray | None) -> Column:
    is_null = _null_test()
    items = (array if masked is None else np.where(masked, np.array(None), array)).ravel().tolist()
    first = next((item for item in items if not is_null(item)), 0)
    if not _is_number(first):
        return _from_names(items, array.shape, name)
    missing = np.fromiter(map(is_null, items), bool, len(items))
    present = itertools.compress(items, (~missing).tolist())
    given = [x.item() if isinstance(x, np.generic) else x for x in present]
    exact = _exact_numbers(given, name)
    values = np.zeros(missing.size, exact.dtype)
    values[~missing] = exact
    column = from_numpy(values.reshape(array.shape), name, missing.reshape(array.shape))
    is_rounded = exact.dtype.kind == "f" and any(map(_loses_digits, given))
    return column._replace(inexact="rounded") if is_rounded else column


def _loses_digits(item: object) -> bool:
    """Whether this is a decimal that its float64 neither equals nor is written as."""
    return isinstance(item, Decimal) and item not in (Decimal(repr(float(item))), float(item))


def _from_names(items: list[Any], shape: tuple[int, ...], name: str) -> Column:
    """Text, dates or other objects that have an order. Python code sees only the distinct ones."""
    with suppress(TypeError):
        # A dict of a million strings takes longer to build than they take to sort.
        if (
            2 * len(set(items[:_TEXT_SAMPLE])) > _TEXT_SAMPLE
            and (text := _packed(items)) is not None
        ):
            ids, places = np.unique(text, return_inverse=True)
            ranks = places.astype(np.int32).reshape(shape)
            return Column(ranks, INT32, name, False, None, ids.astype(str).astype(object))
    index: defaultdict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(index.__getitem__, items), np.int32, len(items)).reshape(shape)
    except TypeError:
        stranger = next((item for item in items if not isinstance(item, Hashable)), items[0])
        raise not_numbers_error(name, stranger) from None
    distinct = np.fromiter(index, object, len(index))
    if set(map(type, index)) <= {str, bytes}:
        return from_codes(codes, distinct, name, None)
    nulls = np.fromiter(map(_null_test(), index), bool, len(index))
    plain = (x.item() if isinstance(x, np.character) else x for x in distinct[~nulls])
    places = np.cumsum(~nulls) - 1
    return from_codes(places[codes], np.fromiter(plain, object), name, nulls[codes])


def _packed(items: list[Any]) -> HostArray | None:
    """Short ASCII strings as bytes, which sort quickest. None for any other items."""
    with suppress(TypeError):
        joined = "".join(items)
        if joined.isascii() and "\0" not in joined and max(map(len, items)) <= _PACKED_LENGTH:
            return np.array(items, bytes)
    return None


def _order(categories: HostArray, name: str) -> HostArray:
    if categories.dtype.kind != "O":
        return np.argsort(categories)
    items = categories.tolist()
    if (text := _packed(items)) is not None:
        return np.argsort(text)
    try:  # Python sorts its own strings several times faster than NumPy sorts them as objects.
        return np.array(sorted(range(len(items)), key=items.__getitem__))
    except TypeError:
        if others := [item for item in items if type(item) is not type(items[0])]:
            raise TypeError(
                f"{name} mixes {items[0]!r} with {others[0]!r}; pass one kind of value."
            ) from None
        raise not_numbers_error(name, items[0]) from None


def _exact_numbers(items: list[Any], name: str) -> HostArray:
    for item in items:
        if not isinstance(item, int | float | Decimal):
            raise not_numbers_error(name, item)
    if any(isinstance(item, Decimal) for item in items):
        return _from_decimals(items, name)
    array = np.array(items)
    if array.dtype.kind == "O" or _may_be_rounded(array):
        if (exact := _held_exactly(items)) is not None:
            return exact
        raise ValueError(f"{name} holds numbers that no one dtype of 64 bits represents exactly.")
    return array


def _held_exactly(items: list[Any]) -> HostArray | None:
    for dtype in (np.float64, np.int64, np.uint64):
        with suppress(OverflowError):
            array = np.array(items, dtype)
            if array.tolist() == items:
                return array
    return None


def _from_decimals(items: list[Any], name: str) -> HostArray:
    """The nearest floats. Rounding keeps the order, so all it can spoil is to make a tie."""
    array = np.array(items, np.float64)
    if _may_be_rounded(array) and (exact := _held_exactly(items)) is not None:
        return exact
    if name == "sample_weight":  # Weights are summed, and never compared.
        return array
    order = np.argsort(array)
    rising, given = array[order], np.fromiter(items, object, len(items))[order]
    tied = np.flatnonzero(rising[1:] == rising[:-1])
    if (merged := tied[given[tied] != given[tied + 1]]).size:
        raise ValueError(
            f"{name} has {given[merged[0]]} and {given[merged[0] + 1]}, which would tie as "
            "float64. Pass their ranks to keep them apart, or floats to accept the tie."
        )
    return array
