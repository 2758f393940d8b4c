"""Python functions as calls of CUDA's C API, and the handles that those pass around."""

import ctypes
import gc
import itertools
import threading
import traceback

from tests.mock_device.machine import Refusal, Status, machine

Address = Handle = Size = ctypes.c_uint64
Int, Unsigned = ctypes.c_int, ctypes.c_uint
Out = ctypes.POINTER

CALLS = {}
"""For each name, a C function that returns a status."""
_last = threading.local()
_handles = itertools.count(2**12, 16)


def call(function=None, *, needs_context=True):
    """Export a function, whose annotations give its C parameters. It fails by raising."""
    if function is None:
        return lambda function: call(function, needs_context=needs_context)
    name = function.__name__

    def guarded(*arguments):
        with machine.lock:
            if name in machine.failures:
                raise Refusal(machine.failures[name])
            if needs_context:
                machine.use_context(machine.device)
            function(*arguments)

    CALLS[name] = as_c_function(guarded, function.__annotations__.values())
    return function


def as_c_function(function, parameters):
    def with_status(*arguments):
        # A collection could free an array, and so begin another call in the middle of this one.
        collecting = gc.isenabled()
        gc.disable()
        try:
            function(*arguments)
        except Refusal as refusal:
            _last.detail = refusal.detail
            return refusal.status
        except BaseException:
            _last.detail = traceback.format_exc()
            return Status.UNKNOWN
        finally:
            if collecting:
                gc.enable()
        return 0

    return ctypes.CFUNCTYPE(Int, *parameters)(with_status)


def unsupported(name):
    def refuse():
        raise Refusal(Status.NOT_SUPPORTED, f"the mock device lacks {name}")

    return as_c_function(refuse, ())


def address_of(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def explained(text):
    """The address of a message: this text, and the detail of the thread's last failure."""
    detail = getattr(_last, "detail", "")
    _last.message = ctypes.create_string_buffer((f"{text} ({detail})" if detail else text).encode())
    return ctypes.addressof(_last.message)


class Handles(dict):
    def add(self, item):
        self[handle := next(_handles)] = item
        return handle

    def __missing__(self, handle):
        raise Refusal(Status.INVALID_HANDLE, f"no handle is {handle:#x}")
