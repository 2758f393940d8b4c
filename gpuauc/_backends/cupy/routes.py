"""The ways that a primitive may take, so that each is checked before its first use on a device.

Most are taken only by large inputs. The check's small input takes them under other `Limits`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from gpuauc._backends.cupy import passes
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.records import Rows

_NEVER = 2**62

_LIMITS: dict[str, dict[str, Any]] = {
    "histogram": {"rows_a_bin": 0},
    "sort": {"rows_a_bin": _NEVER},
    "merge": {"rows_a_bin": _NEVER, "search_keys": 0},
    "sort in pieces": {"rows_a_bin": _NEVER, "search_keys": 0, "sort_items": 7_001},
}

_MAY_SORT = ("rank_count", "segment_count", "tie_table", "placements")


def possible(gpu: Gpu, primitive: str, rows: Rows) -> Iterator[str]:
    """The routes that these rows may take, as far as can be told without reading them."""
    if primitive not in _MAY_SORT:
        return
    if primitive != "placements" and passes.suits_key_histogram(gpu, rows):
        yield "histogram"
        return
    yield "sort"
    if primitive == "rank_count" and rows.size // 2 > gpu.limits.search_keys:
        yield "merge"
    if rows.size > gpu.limits.sort_items:
        yield "sort in pieces"


def taking(gpu: Gpu, route: str) -> Gpu:
    """The same GPU and compiled kernels, with limits under which a small input takes the route."""
    twin = copy.copy(gpu)
    twin.limits = gpu.limits._replace(**_LIMITS[route])
    return twin
