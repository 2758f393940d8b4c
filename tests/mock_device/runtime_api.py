"""The calls of CUDA's runtime that CuPy makes. Any other fails as not supported."""

import ctypes
import functools
import re
from pathlib import Path

from cuda.pathfinder import find_nvidia_header_directory
from cupy_backends.cuda.api import driver, runtime

from tests.mock_device import cards, memory, streams
from tests.mock_device.calls import Address, Handle, Int, Out, Size, Unsigned, call
from tests.mock_device.machine import Refusal, Status, machine

_NON_BLOCKING, _DISABLE_TIMING = 1, 2
_ON_DEVICE = {0: (False, False), 1: (True, False), 2: (False, True), 3: (True, True), 4: None}
"""For each cudaMemcpyKind, whether its target and its source are on a device."""


class _Properties(ctypes.Structure):
    """The start of cudaDeviceProp."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("identity", ctypes.c_char * 28),
        ("totalGlobalMem", Size),
        ("sharedMemPerBlock", Size),
        ("regsPerBlock", Int),
        ("warpSize", Int),
        ("memPitch", Size),
        ("maxThreadsPerBlock", Int),
        ("maxThreadsDim", Int * 3),
        ("maxGridSize", Int * 3),
        ("totalConstMem", Size),
        ("major", Int),
        ("minor", Int),
        ("textureAlignments", Size * 2),
        ("multiProcessorCount", Int),
        ("later_fields", ctypes.c_char * 512),
    )


class _PointerAttributes(ctypes.Structure):
    _fields_ = (("type", Int), ("device", Int), ("on_device", Address), ("on_host", Address))


def attribute(number, device):
    """Zero for the features that the cards here lack."""
    return machine.card(device).attributes().get(_attribute_names().get(number), 0)


@functools.cache
def _attribute_names():
    header = Path(find_nvidia_header_directory("cudart"), "driver_types.h").read_text()
    return {int(n): name for name, n in re.findall(r"cudaDevAttr(\w+) += (\d+)", header)}


# Devices


@call(needs_context=False)
def cudaDriverGetVersion(version: Out(Int)):
    version[0] = machine.driver_version if machine.plugged_in else 0


@call(needs_context=False)
def cudaRuntimeGetVersion(version: Out(Int)):
    version[0] = driver.get_build_version()


@call(needs_context=False)
def cudaGetLastError():
    """No error here outlasts the call that reports it."""


@call(needs_context=False)
def cudaGetDeviceCount(count: Out(Int)):
    if not machine.plugged_in or machine.driver_version < 13_000:
        raise Refusal(Status.INSUFFICIENT_DRIVER)
    count[0] = len(machine.cards)


@call(needs_context=False)
def cudaGetDevice(device: Out(Int)):
    device[0] = machine.device


@call(needs_context=False)
def cudaSetDevice(device: Int):
    machine.card(device)
    machine.use_context(device)
    machine.thread.device = device


@call(needs_context=False)
def cudaDeviceGetAttribute(value: Out(Int), number: Int, device: Int):
    value[0] = attribute(number, device)


@call(needs_context=False)
def cudaGetDeviceProperties(properties: Out(_Properties), device: Int):
    card = machine.card(device)
    properties[0] = _Properties(
        name=card.name.encode(),
        totalGlobalMem=card.memory_bytes,
        sharedMemPerBlock=cards.DEFAULT_SHARED_BYTES,
        regsPerBlock=cards.REGISTERS,
        warpSize=32,
        maxThreadsPerBlock=cards.MAX_THREADS,
        maxThreadsDim=cards.MAX_BLOCK,
        maxGridSize=cards.MAX_GRID,
        major=card.capability[0],
        minor=card.capability[1],
        multiProcessorCount=card.multiprocessors,
    )


@call(needs_context=False)
def cudaDeviceCanAccessPeer(can: Out(Int), device: Int, peer: Int):
    can[0] = False


@call
def cudaDeviceSynchronize():
    machine.count_sync()
    streams.finish_all(machine.device)


# Memory


@call
def cudaMalloc(address: Out(Address), n_bytes: Size):
    address[0] = memory.heaps()[machine.device].allocate(n_bytes)


@call
def cudaHostAlloc(address: Out(Address), n_bytes: Size, flags: Unsigned):
    address[0] = memory.heaps()[None].allocate(n_bytes)


@call(needs_context=False)
def cudaFree(address: Address):
    if not address:  # The usual way to open a context.
        machine.use_context(machine.device)
    memory.free(address)


@call(needs_context=False)
def cudaFreeHost(address: Address):
    memory.free(address)


@call
def cudaMemGetInfo(free: Out(Size), total: Out(Size)):
    heap = memory.heaps()[machine.device]
    free[0], total[0] = heap.capacity - heap.used_bytes, heap.capacity


@call(needs_context=False)
def cudaPointerGetAttributes(attributes: Out(_PointerAttributes), address: Address):
    if (heap := memory.heap_of(address)) is None:
        attributes[0] = (runtime.memoryTypeUnregistered, -2, 0, address)
    elif heap.device is None:
        attributes[0] = (runtime.memoryTypeHost, machine.device, address, address)
    else:
        attributes[0] = (runtime.memoryTypeDevice, heap.device, address, 0)


@call
def cudaMemsetAsync(address: Address, byte: Int, n_bytes: Size, stream: Handle):
    memory.fill(address, byte, n_bytes, streams.find(stream))


@call
def cudaMemset(address: Address, byte: Int, n_bytes: Size):
    cudaMemsetAsync(address, byte, n_bytes, streams.LEGACY)


@call
def cudaMemcpyAsync(target: Address, source: Address, n_bytes: Size, kind: Int, stream: Handle):
    memory.copy(target, source, n_bytes, streams.find(stream), _ON_DEVICE[kind])


@call
def cudaMemcpy(target: Address, source: Address, n_bytes: Size, kind: Int):
    cudaMemcpyAsync(target, source, n_bytes, kind, streams.LEGACY)
    if kind != runtime.memcpyDeviceToDevice:
        cudaStreamSynchronize(streams.LEGACY)


@call
def cudaMemcpyPeerAsync(
    target: Address, to: Int, source: Address, of: Int, n_bytes: Size, stream: Handle
):
    cudaMemcpyAsync(target, source, n_bytes, runtime.memcpyDeviceToDevice, stream)


@call
def cudaMemcpyPeer(target: Address, to: Int, source: Address, of: Int, n_bytes: Size):
    """It is ordered with all the work of both devices."""
    streams.finish_all()
    cudaMemcpyPeerAsync(target, to, source, of, n_bytes, streams.LEGACY)
    streams.finish_all()


# Streams


@call
def cudaStreamCreateWithFlags(stream: Out(Handle), flags: Unsigned):
    stream[0] = streams.created.add(streams.Stream(blocking=not flags & _NON_BLOCKING))


@call
def cudaStreamCreateWithPriority(stream: Out(Handle), flags: Unsigned, priority: Int):
    cudaStreamCreateWithFlags(stream, flags)


@call
def cudaStreamCreate(stream: Out(Handle)):
    cudaStreamCreateWithFlags(stream, 0)


@call(needs_context=False)
def cudaStreamDestroy(stream: Handle):
    """Its work is still done."""
    del streams.created[stream]


@call
def cudaStreamGetFlags(stream: Handle, flags: Out(Unsigned)):
    flags[0] = 0 if streams.find(stream).blocking else _NON_BLOCKING


@call(needs_context=False)
def cudaStreamGetDevice(stream: Handle, device: Out(Int)):
    device[0] = streams.find(stream).device


@call
def cudaStreamIsCapturing(stream: Handle, status: Out(Int)):
    status[0] = runtime.streamCaptureStatusNone


@call
def cudaStreamQuery(stream: Handle):
    if (found := streams.find(stream)).n_done < found.n_enqueued:
        raise Refusal(Status.NOT_READY)


@call
def cudaStreamSynchronize(stream: Handle):
    machine.count_sync()
    streams.find(stream).finish()


@call
def cudaStreamWaitEvent(stream: Handle, event: Handle, flags: Unsigned):
    streams.find(stream).wait_for(streams.events[event])


# Events


@call
def cudaEventCreateWithFlags(event: Out(Handle), flags: Unsigned):
    event[0] = streams.events.add(streams.Event(timed=not flags & _DISABLE_TIMING))


@call
def cudaEventCreate(event: Out(Handle)):
    cudaEventCreateWithFlags(event, 0)


@call(needs_context=False)
def cudaEventDestroy(event: Handle):
    del streams.events[event]


@call
def cudaEventRecord(event: Handle, stream: Handle):
    streams.events[event].record(streams.find(stream))


@call(needs_context=False)
def cudaEventQuery(event: Handle):
    if not streams.events[event].done:
        raise Refusal(Status.NOT_READY)


@call(needs_context=False)
def cudaEventSynchronize(event: Handle):
    machine.count_sync()
    streams.events[event].finish()


@call(needs_context=False)
def cudaEventElapsedTime(milliseconds: Out(ctypes.c_float), start: Handle, end: Handle):
    milliseconds[0] = streams.events[end].milliseconds_since(streams.events[start])
