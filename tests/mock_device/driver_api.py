"""The calls of CUDA's driver that CuPy makes: those that load and launch kernels."""

from ctypes import c_char_p

from tests.mock_device import streams
from tests.mock_device.calls import (
    Address,
    Handle,
    Handles,
    Int,
    Out,
    Size,
    Unsigned,
    call,
    explained,
)
from tests.mock_device.kernels import Module
from tests.mock_device.machine import Refusal, Status, machine

modules, kernels = Handles(), Handles()

_MAX_DYNAMIC_SHARED_BYTES, _SHARED_CARVEOUT = 8, 9
_NAMES = {status.value: f"CUDA_ERROR_{status.name}".encode() for status in Status}


def context_of(device):
    """The handle of its primary context, which is the only one that it has."""
    return 16 * (device + 1)


def device_of(context):
    return context // 16 - 1


@call(needs_context=False)
def cuGetErrorName(status: Int, name: Out(c_char_p)):
    name[0] = _NAMES.get(status, _NAMES[Status.UNKNOWN])


@call(needs_context=False)
def cuGetErrorString(status: Int, text: Out(Address)):
    text[0] = explained(Status(status).name.lower().replace("_", " ") if status in _NAMES else "")


@call(needs_context=False)
def cuCtxGetCurrent(context: Out(Handle)):
    context[0] = 0 if "context" in machine.failures else context_of(machine.device)


@call
def cuCtxGetDevice(device: Out(Int)):
    device[0] = machine.device


@call
def cuModuleLoadData(module: Out(Handle), image: c_char_p):
    module[0] = modules.add(Module(image.decode(errors="replace")))


@call(needs_context=False)
def cuModuleUnload(module: Handle):
    del modules[module]


@call
def cuModuleGetFunction(kernel: Out(Handle), module: Handle, name: c_char_p):
    if (found := modules[module].kernels.get(name.decode())) is None:
        raise Refusal(Status.NOT_FOUND, name.decode())
    kernel[0] = kernels.add(found)


@call
def cuFuncGetAttribute(value: Out(Int), attribute: Int, handle: Handle):
    kernel = kernels[handle]
    major, minor = kernel.module.card.capability
    by_number = (
        *(kernel.most_threads, kernel.entry.shared_bytes),
        *(0, 0),  # Constant and local memory are not counted.
        *(kernel.registers, 10 * major + minor, 10 * major + minor),
        *(0, kernel.most_dynamic_bytes, -1),  # Between the cache's mode and its carve-out.
    )
    if not 0 <= attribute < len(by_number):
        raise Refusal(Status.INVALID_VALUE)
    value[0] = by_number[attribute]


@call
def cuFuncSetAttribute(kernel: Handle, attribute: Int, value: Int):
    if attribute == _MAX_DYNAMIC_SHARED_BYTES:
        kernels[kernel].allow_dynamic_bytes(value)
    elif attribute != _SHARED_CARVEOUT:  # That one is only a hint.
        raise Refusal(Status.INVALID_VALUE)


@call
def cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out(Int), kernel: Handle, threads: Int, dynamic_bytes: Size
):
    blocks[0] = kernels[kernel].resident_blocks(threads, dynamic_bytes)


@call
def cuLaunchKernel(
    kernel: Handle,
    grid_x: Unsigned,
    grid_y: Unsigned,
    grid_z: Unsigned,
    block_x: Unsigned,
    block_y: Unsigned,
    block_z: Unsigned,
    dynamic_bytes: Unsigned,
    stream: Handle,
    arguments: Out(Address),
):
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    kernels[kernel].launch(grid, block, dynamic_bytes, streams.for_work(stream), arguments)
