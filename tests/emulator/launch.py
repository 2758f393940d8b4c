"""A stand-in for `cupy.RawModule`, which marshals arguments as CuPy does and then checks them."""

import ctypes
import functools
import itertools
import os
import re
import weakref
from types import SimpleNamespace

import cupy
import numpy as np

from tests.emulator import build
from tests.emulator.instantiations import instantiations
from tests.emulator.usage import Traffic, watchers
from tests.mock_device import machine, streams

_DEFAULT_SHARED_BYTES = 48 * 1024
_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}
_SEED = int(os.environ.get("GPUAUC_EMULATOR_SEED", "1"))
_launches = itertools.count()
_known = functools.cache(instantiations)
_exposed = weakref.WeakValueDictionary()
"""The arrays whose address has been asked for, and so may reach a kernel within a struct."""
_memory_of = cupy.ndarray.data.__get__


class DeviceError(AssertionError):
    """Something that a GPU would get wrong, crash on, or refuse."""


def _exposing(array):
    with machine.lock:
        _exposed[id(array)] = array
    return _memory_of(array)


cupy.ndarray.data = property(_exposing)


def occupancy(function, threads, shared_bytes):
    """The blocks on a multiprocessor. The emulator knows nothing of registers."""
    attributes = machine.card(machine.device).attributes()
    by_memory = attributes["MaxSharedMemoryPerBlockOptin"] // max(shared_bytes, 1)
    return min(attributes["MaxThreadsPerMultiProcessor"] // threads, by_memory)


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        self._code, self._names = code, _known().get(code, tuple(name_expressions))
        self._options = options
        self._library = build.kernels(code, options, self._names)

    def get_function(self, name):
        if name not in self._names:
            raise DeviceError(f"{name} is not listed in tests/emulator/instantiations.py")
        number = self._names.index(name)
        describe = self._library[f"emu_signature_{number}"]
        describe.restype = ctypes.POINTER(ctypes.c_int * 3)
        described = describe()
        parameters = itertools.takewhile(any, (described[i] for i in itertools.count()))
        signature = [
            (chr(kind), chr(access).strip("\0"), size) for kind, access, size in parameters
        ]
        entry = ctypes.cast(self._library[f"emu_entry_{number}"], ctypes.c_void_p).value
        return RawKernel(name, entry, signature, self._most_threads(name.partition("<")[0]))

    def _most_threads(self, name):
        bound = re.search(rf"__launch_bounds__\((\w+)[, \d]*\)\s+{name}\(", self._code)
        defined = dict(option[2:].split("=") for option in self._options if option[:2] == "-D")
        return int(defined.get(bound[1], bound[1])) if bound else 1024


class RawKernel:
    max_dynamic_shared_size_bytes = _DEFAULT_SHARED_BYTES
    kernel = SimpleNamespace(ptr=0)
    last_blocks = None
    """If set, only this many blocks at the end of each grid are run."""

    def __init__(self, name, entry, signature, most_threads):
        self._name, self._entry, self._signature = name, entry, signature
        self._most_threads, self._device = most_threads, machine.device

    def __call__(self, grid, block, args, *, shared_mem=0):
        """It runs at once, after the work before it on CuPy's current stream."""
        handle = cupy.cuda.get_current_stream().ptr
        with machine.lock:
            streams.for_work(handle).catch_up()
            self._run(grid, block, args, shared_mem)

    def _run(self, grid, block, args, shared_mem):
        (blocks,), (threads,) = grid, block
        shared_limit = machine.card(machine.device).attributes()["MaxSharedMemoryPerBlockOptin"]
        if not (0 < blocks < 2**31 and 0 < threads <= self._most_threads and threads % 32 == 0):
            self._fail(f"a launch of {blocks} blocks of {threads} threads is beyond the limits")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= shared_limit:
            self._fail(f"{shared_mem} bytes of dynamic shared memory are beyond the limits")
        if self._device != machine.device:
            self._fail("it was loaded on another device")
        if len(args) != len(self._signature):
            self._fail(f"it takes {len(self._signature)} arguments, and got {len(args)}")
        ranges = []
        values = [self._marshal(i, arg, ranges) for i, arg in enumerate(args)]
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        ranges = np.array(ranges, np.uint64)
        first_block = max(0, blocks - (self.last_blocks or blocks))
        words = (
            *(self._entry, pointers.ctypes.data, ranges.ctypes.data, len(ranges), blocks, threads),
            *(shared_mem, shared_limit, _SEED * 1_000_003 + next(_launches), first_block),
            any(usage.counts_traffic for usage in watchers()),
        )
        run = build.runtime().emu_launch
        run.restype = ctypes.c_char_p
        if failure := run((ctypes.c_uint64 * len(words))(*words)):
            self._fail(failure.decode())
        counted = build.runtime().emu_traffic
        counted.restype = ctypes.POINTER(ctypes.c_uint64 * 3)
        for usage in watchers():
            usage.kernels.append(self._name)
            usage.traffic.append(Traffic(self._name, *counted().contents))

    def _marshal(self, position, value, ranges):
        """The argument's bytes. The memory that it lets the kernel reach is added to `ranges`."""
        kind, access, size = self._signature[position]
        wanted = f"argument {position} is {'a pointer to ' * bool(access)}{kind}{size}"
        if value is None or isinstance(value, cupy.ndarray):
            if not access:
                self._fail(f"{wanted}, and got a pointer")
            if value is None:
                return np.zeros(1, np.uint64)
            if not _points_to(kind, size, value.dtype):
                self._fail(f"{wanted}, and got an array of {value.dtype}")
            if not value.flags.c_contiguous:
                self._fail(f"{wanted}, and got a strided array")
            address = self._address(value)
            ranges.append((address, value.nbytes, access == "w", 4 if kind == "V" else size))
            return np.array([address], np.uint64)
        if isinstance(value, np.ndarray) and value.size != 1:
            self._fail(f"{wanted}, and got a NumPy array")
        scalar = np.array(_SCALARS.get(type(value), lambda same: same)(value)).reshape(1)
        if access or (scalar.dtype.kind, scalar.itemsize) != (kind, size):
            self._fail(f"{wanted}, and got {type(value).__name__} as {scalar.dtype}")
        if kind == "V":
            words = set(scalar.view(np.uint64).tolist())
            for array in list(_exposed.values()):
                if _memory_of(array).ptr in words and array.flags.c_contiguous:
                    ranges.append((self._address(array), array.nbytes, False, 1))
        return scalar

    def _address(self, array):
        if array.size and array.device.id != machine.device:
            self._fail(f"an array of device {array.device.id} is used on {machine.device}")
        return _memory_of(array).ptr

    def _fail(self, what):
        raise DeviceError(f"{self._name}: {what}")


def _points_to(kind, size, dtype):
    """Unsigned pointers take any integers of their width, and struct pointers 64-bit words."""
    if kind == "V":
        return dtype == np.int64
    return dtype.itemsize == size and dtype.kind in ("biu" if kind == "u" else kind)
