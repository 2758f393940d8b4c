"""Changes the backend's tile sizes. Simulated kernels read them each time they run."""

import sys


def resize(monkeypatch, *, digit_bits, lanes, items, blocks, cached_cells=16):
    """`blocks` is the least and the most in a grid."""
    threads = 1 << digit_bits
    sizes = {
        "DIGIT_BITS": digit_bits,
        "THREADS": threads,
        "LANES": lanes,
        "GROUPS": threads // lanes,
        "GROUP_DIGITS": threads // lanes * threads,
        "ITEMS": items,
        "TILE": threads * items,
        "MIN_BLOCKS": blocks[0],
        "MAX_BLOCKS": blocks[1],
        "CACHED_CELLS": cached_cells,
    }
    for name, module in list(sys.modules.items()):
        # The tiles module itself keeps the real sizes.
        if name.startswith("gpuauc._backends.numba_cuda.") and not name.endswith(".tiles"):
            for size in sizes.keys() & vars(module).keys():
                monkeypatch.setattr(module, size, sizes[size])
