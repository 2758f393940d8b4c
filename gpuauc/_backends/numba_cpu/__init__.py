"""The Numba backend: kernels that release the GIL, on ordinary Python threads.

Rows are never sorted whole. `partition` counts them by the top bits of their keys, and moves what
is left of each key into its bucket. A bucket fits in a core's cache, where `pairs` counts its
pairs or `ranks` finds its distinct keys. Every pass over the rows reads them through `reader`.
"""

import numba

from gpuauc._backends.numba_cpu.backend import NumbaBackend


def create() -> NumbaBackend:
    if numba.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    return NumbaBackend()
