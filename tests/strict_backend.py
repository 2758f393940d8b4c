"""NumPy's primitives, taking and giving arrays on array-api-strict's non-default device."""

import array_api_strict as xp
import numpy as np

from gpuauc._backends.defaults.backend import DefaultBackend
from gpuauc._backends.numpy import NumpyBackend
from gpuauc._inputs.column import Column

DEVICE = xp.Device("device1")
_ARRAY = type(xp.asarray(0))
_numpy = NumpyBackend()


def place(array):
    """float16 is not in the array API, so it stays in NumPy."""
    array = np.asarray(array)
    return array if array.dtype == np.float16 else xp.asarray(array, device=DEVICE)


def _map(function, value):
    if isinstance(value, Column):
        return value._replace(values=function(value.values))
    if hasattr(value, "_fields"):
        return type(value)(*(_map(function, field) for field in value))
    return function(value)


def _unwrap(value):
    if not isinstance(value, _ARRAY):
        return value
    assert value.device == DEVICE, "an array was created without device=backend.device"
    return value._array


def _wrap(value):
    return place(value) if isinstance(value, np.ndarray) else value


def _delegate(name, finish=_wrap):
    def method(self, *args, **kwargs):
        result = getattr(_numpy, name)(*(_map(_unwrap, arg) for arg in args), **kwargs)
        return _map(finish, result)

    return method


class StrictBackend(DefaultBackend):
    name = "strict"
    xp = xp
    device = DEVICE

    load = _delegate("load")
    asarray = _delegate("asarray")
    to_float64 = _delegate("to_float64")
    to_host = _delegate("to_host", lambda value: value)
    devices = _delegate("devices")
    free_memory = _delegate("free_memory")
    bytes_per_row = _delegate("bytes_per_row")
    classify = _delegate("classify")
    select = _delegate("select")
    pairwise_count = _delegate("pairwise_count")
    rank_count = _delegate("rank_count")
    segment_count = _delegate("segment_count")
    tie_table = _delegate("tie_table")
    placements = _delegate("placements")
    histogram = _delegate("histogram")
    scatter_add = _delegate("scatter_add")
    segmented_cumsum = _delegate("segmented_cumsum")


def create():
    return StrictBackend()
