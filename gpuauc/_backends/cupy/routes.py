"""For each route (see `gpuauc._backends.routing`), the `Limits` under which a few rows take it."""

from __future__ import annotations

from typing import Any

from gpuauc._backends.cupy.gpu import Gpu

_NEVER = 2**62

# With so few blocks, each takes several tiles, as it does of a large input.
_LARGE = {"batch_rows": 0, "focused_rows": 0, "striding_blocks": 4}
_SORT = {**_LARGE, "rows_a_bin": _NEVER, "partition_rows": _NEVER, "search_keys": 0}
# A sample says little of so few rows, so all may spill, and there is a place for every bucket.
_PARTITION = {
    **_LARGE,
    **{"partition_rows": 0, "timed_rows": 0, "striding_blocks": 2},
    **{"missed_share": 1, "spilled_share": 4, "weighted_shared_bytes": 0},
}

_LIMITS: dict[str, dict[str, Any]] = {
    "batch": {**_SORT, "batch_rows": _NEVER, "striding_blocks": 16},
    "histogram": {**_LARGE, "rows_a_bin": 0, "striding_blocks": 2},
    "sort": _SORT,
    "search": {**_SORT, "search_keys": _NEVER},
    "sort in pieces": {**_SORT, "sort_items": 3_001},
    "sort of long words": {**_SORT, "short_word_bits": 0},
    "partition": _PARTITION,
    "partition of long ties": {**_PARTITION, "packed_neg_bits": 8},
    "partition of large buckets": {**_PARTITION, "large_bucket_rows": 2_001},
    "partition of 16-bit values": _PARTITION,
    "partition by exact sizes": {**_PARTITION, "sampled_rows": 0},
    "partition of groups": {**_PARTITION, "missed_share": -1},
    "focus": {"focused_rows": 0, "striding_blocks": 4},
    "one-vs-rest": {},
}
NAMES = tuple(_LIMITS)

ZERO_BITS = {"partition of 16-bit values": 16}
"""The routes that only scores take whose lowest so many bits are zero."""


def limited_to(gpu: Gpu, route: str) -> Gpu:
    return gpu.limited(**_LIMITS[route])
