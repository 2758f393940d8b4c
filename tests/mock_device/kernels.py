"""Modules and their kernels, within the limits that a driver enforces."""

import ctypes
import functools
import math
import re
from typing import NamedTuple

from tests.mock_device import build, cards, memory, ptx
from tests.mock_device.machine import Refusal, Status, machine

_Pair, _Triple = ctypes.c_uint64 * 2, ctypes.c_uint32 * 3


class Launched(NamedTuple):
    name: str
    """As the PTX has it, so mangled if it is a template."""
    blocks: int
    threads: int
    shared_bytes: int
    """Static and dynamic together."""


class _Launch(ctypes.Structure):
    """``Launch`` of device.h."""

    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("arguments", ctypes.POINTER(ctypes.c_char_p)),
        ("device_memory", _Pair),
        ("host_memory", _Pair),
        ("workspace", ctypes.c_uint64),
        ("grid", _Triple),
        ("block", _Triple),
        ("shared_bytes", ctypes.c_uint32),
        ("threads_meet", ctypes.c_uint32),
    )


class Module:
    """PTX, loaded on the current device."""

    def __init__(self, text):
        self.text, self.device, self.card = text, machine.device, machine.card(machine.device)
        target = re.search(r"^\.target sm_(\d+)", text, re.M)
        if target is None or divmod(int(target[1]), 10) > self.card.capability:
            raise Refusal(Status.INVALID_PTX, "this is not PTX that the card can run")
        try:
            self.library, entries = _compiled(text)
        except NotImplementedError as error:
            raise Refusal(Status.INVALID_PTX, f"the mock cannot translate: {error}") from None
        self.kernels = {name: Kernel(self, name, entry) for name, entry in entries.items()}
        if any(entry.shared_bytes > cards.DEFAULT_SHARED_BYTES for entry in entries.values()):
            raise Refusal(Status.INVALID_PTX, "a kernel has over 48 KB of static shared memory")


@functools.cache
def _compiled(text):
    source, entries = ptx.translate(text)
    return build.kernels(source), entries


class Kernel:
    def __init__(self, module, name, entry):
        self.module, self.name, self.entry = module, name, entry
        self.most_dynamic_bytes = cards.DEFAULT_SHARED_BYTES - entry.shared_bytes

    @functools.cached_property
    def registers(self):
        card = self.module.card
        if not card.counts_registers:
            return 32
        return build.registers(self.module.text, "sm_{}{}".format(*card.capability))[self.name]

    @functools.cached_property
    def most_threads(self):
        # A warp gets registers 256 at a time, from one of a multiprocessor's four register files.
        warps = cards.REGISTERS // 4 // (-(-32 * self.registers // 256) * 256) * 4
        return min(self.entry.most_threads, 32 * warps)

    def allow_dynamic_bytes(self, n_bytes):
        if not 0 <= n_bytes <= self.module.card.opt_in_shared_bytes - self.entry.shared_bytes:
            raise Refusal(Status.INVALID_VALUE, f"{n_bytes} bytes of shared memory do not fit")
        self.most_dynamic_bytes = n_bytes

    def resident_blocks(self, threads, dynamic_bytes):
        """On one multiprocessor, by NVIDIA's own calculator."""
        card = self.module.card
        found = build.native().resident_blocks(
            *(*card.capability, card.resident_threads),
            *(card.multiprocessor_shared_bytes, card.opt_in_shared_bytes),
            *(self.registers, self.entry.shared_bytes, self.most_dynamic_bytes),
            *(threads, dynamic_bytes),
        )
        if found < 0:
            raise Refusal(Status.INVALID_VALUE)
        return found

    def launch(self, grid, block, dynamic_bytes, stream, addresses):
        """`addresses` are those of the arguments, whose values are copied now."""
        self._check(grid, block, dynamic_bytes)
        sizes = self.entry.parameter_bytes
        values = [ctypes.string_at(addresses[i], size) for i, size in enumerate(sizes)]
        shared_bytes = self.entry.shared_bytes + dynamic_bytes
        for usage in machine.watchers:
            usage.launches.append(Launched(self.name, *map(math.prod, (grid, block)), shared_bytes))
        stream.enqueue(lambda: self._run(grid, block, shared_bytes, values))

    def _check(self, grid, block, dynamic_bytes):
        threads = math.prod(block)
        if self.module.device != machine.device:
            raise Refusal(Status.INVALID_HANDLE, f"{self.name} was loaded on another device")
        sides = zip((*grid, *block), (*cards.MAX_GRID, *cards.MAX_BLOCK), strict=True)
        if threads > self.entry.most_threads or not all(0 < side <= most for side, most in sides):
            raise Refusal(Status.INVALID_VALUE, f"{self.name}: {grid} blocks of {block} threads")
        if threads > self.most_threads:
            detail = f"{self.name}: {threads} threads of {self.registers} registers"
            raise Refusal(Status.LAUNCH_OUT_OF_RESOURCES, detail)
        if dynamic_bytes > self.most_dynamic_bytes:
            detail = f"{self.name}: {dynamic_bytes} bytes of shared memory were not opted in to"
            raise Refusal(Status.INVALID_VALUE, detail)

    def _run(self, grid, block, shared_bytes, values):
        run_grid, workspace = _scheduler()
        own, pinned = (memory.heaps()[device] for device in (self.module.device, None))
        launch = _Launch(
            ctypes.cast(getattr(self.module.library, self.entry.symbol), ctypes.c_void_p),
            (ctypes.c_char_p * len(values))(*values),
            *((heap.start, heap.end - heap.start) for heap in (own, pinned)),
            *(workspace, grid, block, shared_bytes, self.entry.threads_meet),
        )
        if failure := run_grid(ctypes.byref(launch)):
            raise Refusal(Status.LAUNCH_FAILED, f"{self.name}: {failure.decode()}")


@functools.cache
def _scheduler():
    native = build.native()
    native.run_grid.restype = ctypes.c_char_p
    n_bytes = ctypes.c_uint64.in_dll(native, "workspace_bytes").value
    return native.run_grid, memory.heaps()[None].allocate(n_bytes, poisoned=False)
