"""The ways that a primitive may take, so that each is checked before its first use on a device.

Most are taken only by large inputs. The check's small input takes them under other `Limits`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpuauc._backends.cupy import partition, passes, tables
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.records import Rows

_NEVER = 2**62

# With so few blocks, each takes several tiles, as it does of a large input.
_PARTITION = {"partition_rows": 0, "timed_rows": 0, "striding_blocks": 2}
_SORT = {"rows_a_bin": _NEVER, "partition_rows": _NEVER, "striding_blocks": 4}

_LIMITS: dict[str, dict[str, Any]] = {
    "histogram": {"rows_a_bin": 0, "striding_blocks": 2},
    "sort": _SORT,
    "merge": {**_SORT, "search_keys": 0},
    "sort in pieces": {**_SORT, "search_keys": 0, "sort_items": 7_001},
    "sort of long words": {**_SORT, "short_word_bits": 0},
    "partition": {**_PARTITION, "missed_share": 1},
    "partition of long ties": {**_PARTITION, "missed_share": 1, "packed_neg_bits": 8},
    "partition of groups": {**_PARTITION, "missed_share": -1, "large_bucket_rows": 4_001},
}

_MAY_PARTITION = ("rank_count", "precision_sum")
_MAY_COUNT_KEYS = (*_MAY_PARTITION, "segment_count", "tie_table")
_MAY_SORT = (*_MAY_COUNT_KEYS, "placements", "weighted_count")


def possible(gpu: Gpu, primitive: str, rows: Rows) -> Iterator[str]:
    """The routes that these rows may take, as far as can be told without reading them."""
    if primitive not in _MAY_SORT:
        return
    if primitive in _MAY_COUNT_KEYS and passes.suits_key_histogram(gpu, rows):
        yield "histogram"
        return
    yield "sort"
    if primitive == "rank_count" and rows.size // 2 > gpu.limits.search_keys:
        yield "merge"
    # The check has few segments, so its narrow keys would always fit.
    is_narrow = rows.scores.dtype.width <= 16
    if is_narrow and rows.weights is None and not tables.fits_short_words(gpu, rows):
        yield "sort of long words"
    if rows.size > gpu.limits.sort_items:
        yield "sort in pieces"
    if primitive in _MAY_PARTITION and partition.suits(gpu, rows):
        yield from ("partition", "partition of long ties", "partition of groups")


def taking(gpu: Gpu, route: str) -> Gpu:
    """The GPU with limits under which a small input takes the route."""
    return gpu.limited(**_LIMITS[route])
