"""A stand-in for ``array_api_compat.cupy``: the standard's functions, and no others."""

from types import ModuleType

import array_api_compat.numpy as host
import array_api_strict

from tests.emulator import arrays
from tests.emulator.state import DeviceError, state
from tests.emulator.streams import Device

_NO_ARRAYS = "can_cast finfo iinfo isdtype result_type"
_SYNCING = "nonzero unique_all unique_counts unique_inverse unique_values"
_NEEDING_CUBLAS = "matmul tensordot vecdot"
_COPYING = (
    "broadcast_arrays broadcast_to concat expand_dims flip matrix_transpose meshgrid moveaxis "
    "permute_dims repeat reshape roll squeeze stack take take_along_axis tile unstack where "
    "argsort sort"  # These two are compiled ahead of time, without -ftz.
)

xp = ModuleType(__name__)


def _check_device(device):
    if device is not None and device != Device():
        raise DeviceError(f"device={device!r} is ignored by CuPy, which uses the current device")


def _wrapped(name):
    function = getattr(host, name)

    def call(*args, device=None, **kwargs):
        _check_device(device)
        if name in _NEEDING_CUBLAS.split():
            raise DeviceError(f"{name} needs cuBLAS, which the cuda extras do not install")
        if name in _NO_ARRAYS.split():
            return function(*(getattr(arg, "host", arg) for arg in args), **kwargs)
        counts_on_device = name == "repeat" and isinstance(args[1], arrays.ndarray)
        if name in _SYNCING.split() or counts_on_device or name == "clip":
            state.sync()
        joined = args[0] if name in ("concat", "stack") else args[1:] if name == "where" else ()
        flush = name not in _COPYING.split() or arrays.converts(*joined)
        return arrays.apply(function, *args, flush=flush, **kwargs)

    return call


def asarray(obj, /, *, dtype=None, device=None, copy=None):
    with Device(device):
        array = arrays.asarray(obj, dtype)
        if copy is False and array is not obj:
            raise ValueError("Unable to avoid copy while creating an array as requested")
        return array.copy() if copy and array is obj else array


def astype(x, dtype, /, *, copy=True):
    return x.astype(dtype, copy=copy)


def empty(shape, *, dtype=None, device=None):
    _check_device(device)
    return arrays.empty(shape, dtype)


def empty_like(x, /, *, dtype=None, device=None):
    return empty(x.shape, dtype=dtype or x.dtype, device=device)


def from_dlpack(x, /):
    if x.__dlpack_device__()[0] != 2:
        raise TypeError("CPU arrays cannot be directly imported to CuPy.")
    with Device(x.__dlpack_device__()[1]):
        return arrays.asarray(x)


for _name in (*array_api_strict.__all__, "float16"):
    _found = getattr(host, _name, None)
    if _name.startswith("__") or isinstance(_found, ModuleType) or not hasattr(host, _name):
        continue
    setattr(xp, _name, _wrapped(_name) if callable(_found) and type(_found) is not type else _found)
for _function in (asarray, astype, empty, empty_like, from_dlpack):
    setattr(xp, _function.__name__, _function)
