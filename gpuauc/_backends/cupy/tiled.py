"""The primitives for scores that are made tile by tile: making a tile, and counting it."""

from __future__ import annotations

import importlib
import sys
import threading
from typing import Any

from gpuauc._backends import torch_product
from gpuauc._backends.cupy.arguments import struct
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.tuning import FULL_THREADS, GAP_ITEMS
from gpuauc._backends.records import Gaps
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray

_DEFAULT_COMPUTE_TYPE = 1  # CuPy's COMPUTE_TYPE_DEFAULT: the arrays' own precision.
_lock = threading.Lock()  # The compute type is a setting of the whole process.


def count_in_gaps(gpu: Gpu, scores: Column, gaps: Gaps, counts: Array, lowest: Array) -> None:
    types = "int, float" if scores.dtype.width == 32 else "i64, double"
    cells = struct(*(word % 2**64 for word in (gaps.low, gaps.high, gaps.first_cell)))
    least = -(-scores.size // gpu.limits.block_rows)
    gpu.launch(
        f"count_in_gaps<{types}>",
        Striding(scores.size, FULL_THREADS * GAP_ITEMS, least),
        *(scores.values.view(gaps.edges.dtype), scores.size, gaps.edges, gaps.edges.size),
        *(gaps.starts, cells, gaps.scale, counts, lowest),
        threads=FULL_THREADS,
    )


def count_by_row(gpu: Gpu, scores: Column, edges: Array, counts: Array, highest: Array) -> None:
    n_rows, n_edges = edges.shape
    gpu.launch(
        f"count_by_row<{'int' if scores.dtype.width == 32 else 'i64'}>",
        Striding(n_rows, 1, waves=4),
        *(scores.values.view(edges.dtype), n_rows, scores.size // n_rows),
        *(edges, n_edges, counts, highest),
    )


def has_cublas(cupy: Any) -> bool:
    try:
        return bool(cupy.cuda.cublas)  # Loaded on first use.
    except ImportError:
        return False


def dot_products(cupy: Any, left: Array, right: Array, out: Array) -> None:
    if not has_cublas(cupy):
        major = cupy.cuda.runtime.runtimeGetVersion() // 1000
        raise ImportError(
            "CuPy's matrix product needs cuBLAS: "
            f'pip install "cuda-toolkit[cublas]=={major}.*". Or pass torch tensors.'
        )
    core = cupy._core  # CUPY_TF32 has no public switch.
    with _lock:
        before = core.get_compute_type(out.dtype)
        core.set_compute_type(out.dtype, _DEFAULT_COMPUTE_TYPE)
        try:
            cupy.dot(left, right.T, out=out)
        finally:
            core.set_compute_type(out.dtype, before)


def dot_products_by_torch(left: Array, right: Array, out: Array) -> None:
    """CuPy's arrays are on torch's current stream, within the scope of a tensor."""
    torch = sys.modules["torch"]
    torch_product.dot_products(torch, *map(torch.from_dlpack, (left, right, out)))


def label_regions(mask: Array, structure: HostArray) -> tuple[Array, int]:
    labels, count = importlib.import_module("cupyx.scipy.ndimage").label(mask, structure)
    return labels, count
