"""The further calls of CUDA's driver that Numba CUDA makes, through cuda-bindings and cuda-core."""

import ctypes
import functools
import threading
from ctypes import c_char_p

from tests.mock_device import calls, driver_api, memory, runtime_api, streams
from tests.mock_device.calls import Address, Handle, Int, Out, Size, Unsigned, call
from tests.mock_device.driver_api import context_of, device_of
from tests.mock_device.install import driver_library
from tests.mock_device.machine import Refusal, Status, machine

_TO_DEVICE, _TO_HOST = 1, 2
_CONTEXT, _MEMORY_TYPE, _DEVICE_POINTER, _DEVICE_ORDINAL = 1, 2, 3, 9
_SAME_AS = {
    "cuDeviceGetAttribute": "cudaDeviceGetAttribute",
    "cuDeviceGetCount": "cudaGetDeviceCount",
    "cuDriverGetVersion": "cudaDriverGetVersion",
    "cuCtxGetCurrent": "topContext",
    "cuCtxSynchronize": "cudaDeviceSynchronize",
    "cuEventCreate": "cudaEventCreateWithFlags",
    "cuEventDestroy": "cudaEventDestroy",
    "cuEventRecord": "cudaEventRecord",
    "cuEventSynchronize": "cudaEventSynchronize",
    "cuLibraryGetKernel": "cuModuleGetFunction",
    "cuLibraryLoadData": "cuModuleLoadData",
    "cuLibraryUnload": "cuModuleUnload",
    "cuMemAlloc": "cudaMalloc",
    "cuMemFree": "cudaFree",
    "cuMemGetInfo": "cudaMemGetInfo",
    "cuStreamCreate": "cudaStreamCreateWithFlags",
    "cuStreamDestroy": "cudaStreamDestroy",
    "cuStreamSynchronize": "cudaStreamSynchronize",
    "cuStreamWaitEvent": "cudaStreamWaitEvent",
    "cuKernelGetAttribute": "cuFuncGetAttribute",
}
"""Calls whose parameters are, or begin with, those of another."""


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", Unsigned * 3),
        ("block", Unsigned * 3),
        ("dynamic_bytes", Unsigned),
        ("stream", Handle),
    )


@functools.cache
def library():
    """Once it is loaded, whatever asks for libcuda.so.1 gets it."""
    return driver_library("-Wl,-soname,libcuda.so.1")


@functools.cache
def _function(name):
    return getattr(library(), _SAME_AS.get(name, name), None) or calls.unsupported(name)


@call(needs_context=False)
def cuGetProcAddress_v2(name: c_char_p, function: Out(Address), version: Int, flags: Size):
    function[0] = calls.address_of(_function(name.decode()))


@call(needs_context=False)
def cuGetExportTable():
    """NVRTC asks any driver that it finds for this, to share its cache, and can do without."""
    raise Refusal(Status.NOT_SUPPORTED)


@call(needs_context=False)
def cuInit(flags: Unsigned):
    runtime_api.cudaGetDeviceCount([0])


@call(needs_context=False)
def cuDeviceGet(device: Out(Int), number: Int):
    machine.card(number)
    device[0] = number


@call(needs_context=False)
def cuDeviceGetName(name: Address, room: Int, device: Int):
    (ctypes.c_char * room).from_address(name).value = machine.card(device).name.encode()


@call(needs_context=False)
def cuDeviceGetUuid(identity: Address, device: Int):
    ctypes.memset(identity, device, 16)


@call(needs_context=False)
def cuDeviceTotalMem(n_bytes: Out(Size), device: Int):
    n_bytes[0] = machine.card(device).memory_bytes


# Contexts


class _Contexts(threading.local):
    """A thread starts with none: unlike the runtime, the driver opens none by itself."""

    def __init__(self):
        self.stack = []


contexts = _Contexts()


@call(needs_context=False)
def topContext(context: Out(Handle)):
    context[0] = contexts.stack[-1] if contexts.stack else 0


@call(needs_context=False)
def cuDevicePrimaryCtxRetain(context: Out(Handle), device: Int):
    machine.use_context(device)
    context[0] = context_of(device)


@call(needs_context=False)
def cuDevicePrimaryCtxRelease(device: Int):
    """The contexts here last as long as the process."""


@call(needs_context=False)
def cuCtxSetCurrent(context: Handle):
    runtime_api.cudaSetDevice(device_of(context))
    contexts.stack[-1:] = [context]


@call(needs_context=False)
def cuCtxPushCurrent(context: Handle):
    runtime_api.cudaSetDevice(device_of(context))
    contexts.stack.append(context)


@call(needs_context=False)
def cuCtxPopCurrent(context: Out(Handle)):
    if not contexts.stack:
        raise Refusal(Status.INVALID_CONTEXT, "no context is current")
    popped = contexts.stack.pop()
    if context:
        context[0] = popped
    machine.thread.device = device_of(contexts.stack[-1]) if contexts.stack else 0


@call
def cuStreamGetCtx(stream: Handle, context: Out(Handle)):
    context[0] = context_of(streams.find(stream).device)


# Memory


@call
def cuMemcpyHtoDAsync(target: Address, source: Address, n_bytes: Size, stream: Handle):
    runtime_api.cudaMemcpyAsync(target, source, n_bytes, _TO_DEVICE, stream)


@call
def cuMemcpyDtoHAsync(target: Address, source: Address, n_bytes: Size, stream: Handle):
    runtime_api.cudaMemcpyAsync(target, source, n_bytes, _TO_HOST, stream)


@call
def cuMemcpyHtoD(target: Address, source: Address, n_bytes: Size):
    runtime_api.cudaMemcpy(target, source, n_bytes, _TO_DEVICE)


@call
def cuMemcpyDtoH(target: Address, source: Address, n_bytes: Size):
    runtime_api.cudaMemcpy(target, source, n_bytes, _TO_HOST)


@call
def cuMemGetAddressRange(start: Out(Address), n_bytes: Out(Size), address: Address):
    start[0], n_bytes[0] = _heap_of(address).block_at(address)


@call
def cuPointerGetAttribute(value: Address, attribute: Int, address: Address):
    device = _heap_of(address).device
    kind, answer = {
        _CONTEXT: (Handle, context_of(device)),
        _MEMORY_TYPE: (Unsigned, 2),
        _DEVICE_POINTER: (Address, address),
        _DEVICE_ORDINAL: (Int, device),
    }[attribute]
    kind.from_address(value).value = answer


def _heap_of(address):
    if (heap := memory.heap_of(address)) is None or heap.device is None:
        raise Refusal(Status.INVALID_VALUE, "this is not the address of device memory")
    return heap


@call
def cuLaunchKernelEx(config: Out(_LaunchConfig), kernel: Handle, arguments: Out(Address)):
    given = config[0]
    shape = (*given.grid, *given.block, given.dynamic_bytes)
    driver_api.cuLaunchKernel(kernel, *shape, given.stream, arguments)
