"""Exact ROC-AUC and its relatives on huge score arrays, on GPUs and CPUs."""

import lazy_loader as _lazy_loader

from gpuauc._process.forks import make_forks_wait as _make_forks_wait
from gpuauc._storage.old_names import add_stand_ins as _add_stand_ins

_make_forks_wait()
_add_stand_ins()

# The public names are in __init__.pyi. A name's module is imported on its first use, so a program
# loads only the parts that it calls.
_load, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = globals()[name] = _load(name)
    if callable(value):
        value.__module__ = __name__  # The name by which it pickles.
    return value
