"""A stand-in for `cupy.ndarray`, kept in a NumPy array.

It refuses what CuPy's refuses, and what CuPy's would silently get wrong. It counts the syncs and
bytes that CuPy's would need, and flushes float32 subnormals where CuPy's kernels do.
"""

import ctypes
import operator
import weakref
from types import SimpleNamespace

import numpy as np

from tests.emulator.state import Allocation, DeviceError, Traffic, poisoned, state
from tests.emulator.streams import Device, get_current_stream

_CUDA, _CPU = (2, 1)  # DLPack's device types.
_LIBRARY_LIMIT = 2**31
exposed = weakref.WeakValueDictionary()
"""The arrays whose address has been asked for, and so may reach a kernel within a struct."""
_described = weakref.WeakValueDictionary()
"""By address, the allocations that the CUDA array interface has shown to other libraries."""


class ndarray:
    __slots__ = ("__weakref__", "allocation", "base", "host")
    __array_ufunc__ = None  # NumPy's operators defer to ours, which refuse NumPy's arrays.
    __hash__ = None

    def __init__(self, host, allocation=None, base=None):
        if host.dtype.kind not in "biuf" or not host.dtype.isnative:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self.host, self.base = host, base
        self.allocation = allocation or Allocation(host.nbytes)

    shape = property(lambda self: self.host.shape)
    dtype = property(lambda self: self.host.dtype)
    ndim = property(lambda self: self.host.ndim)
    size = property(lambda self: self.host.size)
    nbytes = property(lambda self: self.host.nbytes)
    itemsize = property(lambda self: self.host.itemsize)
    strides = property(lambda self: self.host.strides)
    flags = property(lambda self: SimpleNamespace(c_contiguous=self.host.flags.c_contiguous))
    device = property(lambda self: Device(self.allocation.device))
    T = property(lambda self: self._view(self.host.T))
    mT = property(lambda self: self._view(self.host.mT))

    @property
    def data(self):
        if not self.host.flags.c_contiguous:
            return SimpleNamespace(mem=self.allocation)  # Its address must not be taken.
        with state.lock:
            exposed[id(self)] = self
        return SimpleNamespace(ptr=self.host.ctypes.data, mem=self.allocation)

    def use(self):
        """The NumPy array, for work on the current device and stream."""
        if self.allocation.device != state.local.device:
            raise DeviceError(
                f"an array of device {self.allocation.device} is used on {state.local.device}"
            )
        self.allocation.last_use = state.tick()
        return self.host

    # To and from the host

    def get(self):
        if self.size:
            state.sync()
        return self.host.copy()

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("Only a numpy.ndarray of the same dtype and shape can be set")
        if not (self.host.flags.c_contiguous and arr.flags.c_contiguous):
            raise DeviceError("a copy to the device is not between contiguous arrays")
        # The copy holds only the address, as a GPU does. `owner` is what keeps the bytes alive.
        target, owner = (
            self.host,
            weakref.ref(arr.base if isinstance(arr.base, np.ndarray) else arr),
        )
        address = arr.ctypes.data

        def copy():
            if owner() is None:
                raise DeviceError("host memory is freed before its copy to the device has ended")
            ctypes.memmove(target.ctypes.data, address, target.nbytes)

        (stream or get_current_stream()).enqueue(copy, self.allocation)

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return f"emulated {self.host!r}"

    def __reduce__(self):
        return ndarray, (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    @property
    def __cuda_array_interface__(self):
        _described[self.host.ctypes.data] = self.allocation
        return {**self.host.__array_interface__, "version": 3, "stream": None}

    def __dlpack_device__(self):
        return _CUDA, self.allocation.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if dl_device != (_CPU, 0):
            raise BufferError("a library on the host cannot take memory of a CUDA device")
        return self.get().__dlpack__(max_version=max_version)

    # CuPy's arrays lack these two, for which array-api-compat recognises their type instead.

    def __array_namespace__(self, api_version=None):
        from tests.emulator.namespace import xp

        return xp

    def to_device(self, device, stream=None):
        if not isinstance(device, Device):
            raise TypeError(f"Unsupported device type {device!r}")
        with device:
            return asarray(self)

    # Views and copies

    def _view(self, host):
        return ndarray(host, self.allocation, self if self.base is None else self.base)

    def view(self, dtype=None):
        return self._view(self.host.view(dtype or self.dtype))

    def reshape(self, *shape):
        return apply(lambda host: host.reshape(*shape), self)

    def copy(self):
        return ndarray(self.host.copy())

    def astype(self, dtype, copy=True):
        if dtype == self.dtype:
            return self.copy() if copy else self
        return apply(np.astype, self, dtype, flush=True)

    def __len__(self):
        return len(self.host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            view = self.host[parts if any(part is ... for part in parts) else (*parts, ...)]
            return self._view(view)
        _sync_for_masks(parts)
        return apply(lambda host, index: np.array(host[index]), self, key)

    def __setitem__(self, key, value):
        _sync_for_masks(key if isinstance(key, tuple) else (key,))
        if isinstance(value, list | tuple):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        self.use()[unwrap(key)] = unwrap(value, flush=converts(self, value))

    # The radix sort takes a second buffer, and about 0.2 bytes a key for its counters.

    def sort(self):
        self._note_sort(self.nbytes)
        state.count(Traffic.of_sort(self.size, self.itemsize))
        self.use().sort()

    def argsort(self):
        order = ndarray(np.argsort(self.use(), kind="stable"))
        self._note_sort(2 * self.nbytes + order.nbytes)
        state.count(Traffic.of_sort(self.size, self.itemsize, order.itemsize))
        return order

    def _note_sort(self, n_bytes):
        if self.ndim != 1 or self.dtype.kind != "u" or not self.host.flags.c_contiguous:
            raise DeviceError("only flat, contiguous integer keys reach the radix sort")
        if self.size >= _LIBRARY_LIMIT:
            raise DeviceError("a library call gets 2**31 items or more")
        Allocation(n_bytes + self.size // 5)
        for usage in state.watchers:
            usage.sorts.append(self.size)


def _sync_for_masks(parts):
    if any(isinstance(part, ndarray) and part.dtype == bool for part in parts):
        state.sync()


def converts(*values):
    """Whether the arrays among these differ in dtype, so that even a copy is arithmetic."""
    return len({value.dtype for value in values if isinstance(value, ndarray)}) > 1


def _flushed(host):
    if host.dtype != np.float32:
        return host
    return np.where(np.abs(host) < np.finfo(np.float32).tiny, host * np.float32(0), host)


def unwrap(value, flush=False, found=None):
    if isinstance(value, ndarray):
        if found is not None:
            found.append(value)
        return _flushed(value.use()) if flush else value.use()
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, list | tuple):
        return type(value)(unwrap(item, flush, found) for item in value)
    return value


def apply(function, *args, flush=False, **kwargs):
    """A NumPy function of device arrays. With `flush`, it sees float32 subnormals as zero."""
    inputs = []
    args = unwrap(args, flush, inputs)
    kwargs = {name: unwrap(value, flush, inputs) for name, value in kwargs.items()}
    with np.errstate(all="ignore"):
        return _wrap(function(*args, **kwargs), inputs)


def _wrap(result, inputs):
    if isinstance(result, list | tuple):
        wrapped = [_wrap(item, inputs) for item in result]
        return result._make(wrapped) if hasattr(result, "_make") else type(result)(wrapped)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    result = np.asarray(result)
    viewed = (array for array in inputs if np.may_share_memory(result, array.host))
    base = next(viewed, None)
    return ndarray(result) if base is None else base._view(result)


def _add_operators():
    def forward(function):
        return lambda *operands: apply(function, *operands, flush=True)

    def reflected(function):
        return lambda self, other: apply(function, other, self, flush=True)

    def in_place(function):
        def method(self, other):
            with np.errstate(all="ignore"):
                function(self.use(), unwrap(other, flush=True))
            return self

        return method

    arithmetic = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
    for name in f"{arithmetic} lt le eq ne gt ge neg pos abs invert".split():
        setattr(ndarray, f"__{name}__", forward(getattr(operator, f"__{name}__")))
    for name in arithmetic.split():
        setattr(ndarray, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))
        setattr(ndarray, f"__i{name}__", in_place(getattr(operator, f"__i{name}__")))


_add_operators()


def empty(shape, dtype=float):
    dtype = np.dtype(dtype)
    n_bytes = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    allocation = Allocation(n_bytes)
    return ndarray(poisoned(n_bytes).view(dtype).reshape(shape), allocation)


def zeros(shape, dtype=float):
    array = empty(shape, dtype)
    array.host.fill(0)
    state.count(Traffic.streamed("library fill (model)", array.nbytes))
    return array


def device_of(address):
    allocation = _described.get(address)
    return state.local.device if allocation is None else allocation.device


def asarray(data, dtype=None):
    """Like `cupy.asarray`, this takes host data, and copies from other devices."""
    if isinstance(data, ndarray):
        if data.allocation.device != state.local.device:
            data = data.copy()
        return data if dtype is None else data.astype(dtype, copy=False)
    if hasattr(data, "__cuda_array_interface__"):
        foreign = SimpleNamespace(__array_interface__=data.__cuda_array_interface__, owner=data)
        host, allocation = np.asarray(foreign), Allocation(0)
        allocation.device = device_of(host.ctypes.data)
        return asarray(ndarray(host, allocation), dtype)
    host = np.array(data, dtype)
    return ndarray(host.astype(host.dtype.newbyteorder("="), copy=False))


def ascontiguousarray(array, dtype=None):
    converted = array if dtype is None else array.astype(dtype, copy=False)
    return converted if converted.use().flags.c_contiguous else converted.copy()
