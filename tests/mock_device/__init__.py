"""Mock GPUs on which the real CuPy runs the PTX from the real NVRTC. See CONTRIBUTING.md.

::

    def test_something(mock_device):  # A fixture, which plugs the machine in for one test.
        labels, scores = mock_device.place(labels), mock_device.place(scores)
        with mock_device.watch() as usage, mock_device.memory_cap(2**20):
            gpuauc.roc_auc_score(labels, scores)
        assert usage.syncs <= 2

A script calls `plug_in` first.
"""

import functools
import gc
from contextlib import contextmanager

import numpy as np

from gpuauc._backends.cupy import create
from tests.mock_device import memory, streams
from tests.mock_device.cards import CARDS
from tests.mock_device.install import install
from tests.mock_device.machine import Status, Usage, machine
from tests.mock_device.requirements import why_not

SCALED_DOWN = {
    "search_keys": 500,
    "batch_rows": 1000,
    "focused_rows": 2000,
    "weighted_shared_bytes": 0,
}
"""`Limits` under which a few thousand rows take the routes that a real GPU takes for millions."""

_POOL_UNIT = 512
_FAULTS = {
    "no device": {"cudaGetDeviceCount": Status.NO_DEVICE},
    "exclusive": {"context": Status.DEVICE_UNAVAILABLE},
    "full": {"context": Status.OUT_OF_MEMORY},
    "module load": {"cuModuleLoadData": Status.UNSUPPORTED_PTX_VERSION},
    "launch": {"cuLaunchKernel": Status.LAUNCH_FAILED},
}


def plug_in(monkeypatch=None, card="small"):
    """Let CuPy find the machine, with this card current. With `monkeypatch`, for one test."""
    if reason := why_not():
        raise RuntimeError(f"The mock device cannot run: {reason}.")
    import cupy

    install()
    finish()
    assign = monkeypatch.setattr if monkeypatch else setattr
    assign(machine, "plugged_in", True)
    assign(machine.thread, "device", list(CARDS).index(card))
    cupy.get_default_memory_pool().free_all_blocks()  # So that new arrays start as poison.


@functools.cache
def backend(**limits):
    """The CuPy backend, `SCALED_DOWN`, and with any other `Limits` given."""
    made = create()
    made.gpu.limits = made.gpu.limits._replace(**SCALED_DOWN | limits)
    return made


def device(card):
    """CuPy's device for one of the `CARDS`."""
    import cupy

    return cupy.cuda.Device(list(CARDS).index(card))


def finish():
    """Run all the work that is queued, without counting a sync."""
    with machine.lock:
        streams.finish_all()


def place(array):
    """A copy on the current device."""
    import cupy

    array = np.asarray(array)
    return cupy.asarray(array.astype(array.dtype.newbyteorder("="), copy=False))


@contextmanager
def failing(fault=None, **calls):
    """Within a block, the machine has one of the faults above, or these calls give these statuses.

    For a compile that fails, use the card "gtx1080".
    """
    import cupy

    cupy.clear_memo()  # So that raw modules are loaded again. CuPy's ufuncs keep theirs.
    cupy.get_default_memory_pool().free_all_blocks()
    before, machine.failures = machine.failures, {**(_FAULTS[fault] if fault else {}), **calls}
    try:
        yield
    finally:
        machine.failures = before


@contextmanager
def memory_cap(n_bytes):
    """Within a block, the current device has only this many more bytes."""
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    # The pool keeps the idle parts of blocks that are partly in use. They are taken up meanwhile.
    idle = [pool.malloc(_POOL_UNIT) for _ in range(pool.free_bytes() // _POOL_UNIT)]
    heap = memory.heaps()[machine.device]
    capacity, heap.capacity = heap.capacity, heap.used_bytes + n_bytes
    gc.freeze()  # CuPy collects garbage at each failed allocation, a second's work in a test run.
    try:
        yield
    finally:
        heap.capacity = capacity
        idle.clear()
        gc.unfreeze()


@contextmanager
def watch(usage=None):
    """Count the syncs, bytes, launches and sorts of a block, in a `Usage`."""
    from tests.mock_device.peak import PeakBytes

    usage = usage or Usage()
    peak, before = PeakBytes(usage), (machine.watchers, machine.peaks)
    machine.watchers, machine.peaks = [*machine.watchers, usage], [*machine.peaks, peak]
    try:
        with peak:
            yield usage
    finally:
        machine.watchers, machine.peaks = before
