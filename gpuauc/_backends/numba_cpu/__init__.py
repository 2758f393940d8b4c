"""The Numba backend: kernels that release the GIL, on ordinary Python threads.

Rows are never sorted whole. `partition` counts them by the top bits of their keys, and moves what
is left of each key into its bucket. A bucket fits in a core's cache, where `lookup` counts its
pairs or `ranks` finds its distinct keys. `pairs`, `table`, `piecewise` and `focused` build the
primitives from those steps. Every pass over the rows reads them through `reader`.

Some shapes need no partition by key: few rows (`cached`), few distinct scores (`ties`), the columns
of a matrix (`columns`) and small groups (`groups`).
"""

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gpuauc._backends.numba_cpu.backend import NumbaBackend
from gpuauc._backends.numba_cpu.compiling import any_kernel_on_disk


def create() -> NumbaBackend:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    # Numba would import the rest of itself at the first kernel. An interrupt there would break it
    # with no one to know, and so would the damage from an earlier one.
    with global_compiler_lock:
        cpu_target.target_context.refresh()
    backend = NumbaBackend()
    backend.is_cached = any_kernel_on_disk()
    return backend
