"""NumPy arrays and Python sequences as columns."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, INT32, DType, HostArray

# A lookup by dtype is some twenty times faster than asking a dtype for its name.
_NATIVE = {dtype.storage: dtype for dtype in DTYPES.values() if dtype.name != "bfloat16"}
_EXACT_IN_FLOAT64 = 2**53
_TEXT_BLOCK = 2**18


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
        return _from_text(array, name, missing)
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
    if not isinstance(categories[0], str | bytes):
        distinct = from_numpy(categories, name)
        return distinct._replace(values=distinct.values[codes], missing=missing)
    _check_all_text(categories.tolist(), name)
    order = np.argsort(categories)
    ranks = np.empty(order.size, np.int32)
    ranks[order] = np.arange(order.size)
    return Column(ranks[codes], INT32, name, False, missing, categories[order])


def from_sequence(items: Sequence[Any], name: str) -> Column:
    try:
        array = np.asarray(items)
    except ValueError as error:
        raise ValueError(f"{name} has rows of unequal lengths.") from error
    if array.dtype.kind in "SU" or _may_be_rounded(array):
        # NumPy has turned any number among text into text, or a large integer into a float.
        array = np.array(items, dtype=object)
    return from_numpy(array, name)


def _from_text(array: HostArray, name: str, missing: HostArray | None) -> Column:
    """Encoded block by block, since sorting all the text would take many times its memory."""
    if not array.size:
        return from_numpy(np.zeros(array.shape), name)
    flat = array.reshape(-1)
    blocks = [slice(start, start + _TEXT_BLOCK) for start in range(0, flat.size, _TEXT_BLOCK)]
    categories = np.unique(np.concatenate([np.unique(flat[block]) for block in blocks]))
    codes = np.empty(flat.size, np.uint8 if categories.size <= 256 else np.int32)
    for block in blocks:
        distinct, index = np.unique(flat[block], return_inverse=True)
        codes[block] = categories.searchsorted(distinct)[index]
    return Column(
        codes.reshape(array.shape), _NATIVE[codes.dtype], name, False, missing, categories
    )


def _may_be_rounded(array: HostArray) -> bool:
    return array.dtype == np.float64 and bool((np.abs(array) >= _EXACT_IN_FLOAT64).any())


def _from_objects(array: HostArray, name: str, masked: HostArray | None) -> Column:
    pandas_null = getattr(sys.modules.get("pandas"), "NA", None)
    items = [item.item() if isinstance(item, np.generic) else item for item in array.flat]
    nulls = [
        item is None or item is pandas_null or (isinstance(item, float) and item != item)
        for item in items
    ]
    missing = np.array(nulls, bool).reshape(array.shape)
    if masked is not None:
        missing |= masked
    present = [item for item, null in zip(items, missing.flat, strict=True) if not null]
    if present and isinstance(present[0], str | bytes):
        _check_all_text(present, name)
        index: dict[Any, int] = {}
        codes = np.zeros(array.shape, np.int32)
        codes[~missing] = [index.setdefault(item, len(index)) for item in present]
        return from_codes(codes, np.array(list(index), object), name, missing)
    numbers = _exact_numbers(present, name)
    values = np.zeros(array.shape, numbers.dtype)
    values[~missing] = numbers
    return from_numpy(values, name, missing)


def _check_all_text(items: list[Any], name: str) -> None:
    kind = str if isinstance(items[0], str) else bytes
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"{name} mixes {items[0]!r} with {item!r}; pass one kind of value.")


def _exact_numbers(items: list[Any], name: str) -> HostArray:
    for item in items:
        if not isinstance(item, int | float):
            raise TypeError(
                f"{name} must be an array or a sequence of integers or floats, "
                f"got a {type(item).__name__}: {item!r:.60}."
            )
    array = np.array(items)
    if array.dtype.kind == "O" or _may_be_rounded(array):
        for dtype in (np.float64, np.int64, np.uint64):
            try:
                array = np.array(items, dtype)
            except OverflowError:
                continue
            if array.tolist() == items:
                return array
        raise ValueError(f"{name} holds numbers that no one dtype of 64 bits represents exactly.")
    return array
