"""Exact ROC-AUC and its relatives on huge score arrays, on GPUs and CPUs."""

import lazy_loader as _lazy_loader

from gpuauc._forks import make_forks_wait as _make_forks_wait
from gpuauc._old_names import install as _install_old_names

_make_forks_wait()
_install_old_names()

# The public names are in __init__.pyi. A name's module is imported on its first use, so a program
# loads only the parts that it calls.
_load, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = globals()[name] = _load(name)
    if callable(value):
        value.__module__ = __name__  # The name by which it pickles.
    return value
