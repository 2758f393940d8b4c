"""Every kernel of the backend, and the argument types that its annotations say it serves."""

import functools
import importlib
import itertools
import pkgutil

from numba.cuda import types
from numba.cuda.dispatcher import CUDADispatcher
from numba.cuda.typing.typeof import typeof

from gpuauc._backends import numba_cuda
from gpuauc._backends.numba_cuda.kernels.histogram import BinLayout
from gpuauc._backends.numba_cuda.keys import Coding, SignedBounds

MODULES = [
    importlib.import_module(module.name)
    for module in pkgutil.walk_packages(numba_cuda.__path__, f"{numba_cuda.__name__}.")
]
_COMPILED = {
    value
    for module in MODULES
    for value in vars(module).values()
    if isinstance(value, CUDADispatcher)
}
DEVICE_FUNCTIONS = {function for function in _COMPILED if function.targetoptions["device"]}
KERNELS = {kernel.py_func.__name__: kernel for kernel in _COMPILED - DEVICE_FUNCTIONS}
assert len(KERNELS) + len(DEVICE_FUNCTIONS) == len(_COMPILED), "two kernels have one name"


def _arrays(*names):
    return [getattr(types, name)[::1] for name in names]


_WORDS = _arrays("int8", "int16", "int32", "int64")
_CHOICES = {
    "int": [types.int64],
    "float": [types.float64],
    "Int8s": _arrays("int8"),
    "Int32s": _arrays("int32"),
    "Int64s": _arrays("int64"),
    "Float64s": _arrays("float64"),
    "Words": _WORDS,
    "Labels": _WORDS,
    "Totals": _arrays("int64", "float64"),
    "Numbers": _arrays("int32", "uint32", "float32", "int64", "uint64", "float64"),
    **{
        record.__name__: [typeof(record(*[0] * len(record._fields)))]
        for record in (BinLayout, Coding, SignedBounds)
    },
}


@functools.cache
def signatures(kernel):
    names = [name for key, name in kernel.py_func.__annotations__.items() if key != "return"]
    distinct = sorted(set(names))
    return [
        tuple(chosen[distinct.index(name)] for name in names)
        for chosen in itertools.product(*(_CHOICES[name] for name in distinct))
    ]
