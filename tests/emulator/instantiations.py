"""Every instantiation of every kernel.

The emulator launches no other, and the NVRTC test compiles them all.
"""

from gpuauc._backends.cupy.source import kernel_sources

_BITS = ["u8", "u16", "u32", "u64"]
_KEYS = ["u32", "u64"]
_TOTALS = ["u64", "double"]
_KINDS = ["PAIRS", "PRECISIONS", "PLACEMENTS"]
_KINDS_OF_KEYS = [f"{kind}, {key}" for kind in _KINDS for key in _KEYS]
_KINDS_OF_COUNTS = [types for types in _KINDS_OF_KEYS if types != "PLACEMENTS, u64"]

_TEMPLATES = {
    "carry_partials": ["u64, 0", *(f"{total}, {n}" for total in _TOTALS for n in (1, 2))],
    "classify": _BITS,
    "count_among_positives": _BITS,
    "count_batch": _KINDS_OF_KEYS,
    "count_by_comparing": _KEYS,
    "count_by_histogram": _KINDS,
    "count_by_merge": _KINDS_OF_KEYS,
    "count_by_row": ["int", "i64"],
    "count_by_search": _KEYS,
    "count_in_gaps": ["int, float", "i64, double"],
    "count_large_buckets": _KEYS,
    "cut_merge": _KEYS,
    "decode_keys": ["u16, u32", *(f"{bits}, {bits}" for bits in _BITS)],
    "falling_keys": _BITS,
    "gather": ["u8", *_KEYS, "double"],
    "gather_own_scores": _BITS,
    "histogram": [
        "u32, u32, u32",
        *(
            f"{bits}, {sums}"
            for bits in _BITS
            for sums in ("u32, u64", "u64, u64", "double, double")
        ),
    ],
    "interleave_entries": _KEYS,
    "list_bins": _TOTALS,
    "merge_classes": _KEYS,
    "merge_pieces": _KEYS,
    "pack_rows": ["u8, u32", "u8, u64", "u16, u32", "u16, u64", "u32, u64"],
    "pick_rows": _KEYS,
    "place_rows": _BITS,
    "place_spilled": ["false", "true"],
    "plan_buckets": _KINDS,
    "running_sums": _TOTALS,
    "scatter_add": _TOTALS,
    "select_rows": _BITS,
    "reduce_large_buckets": _KINDS_OF_COUNTS,
    "reduce_medium_buckets": _KINDS_OF_COUNTS,
    "reduce_small_buckets": _KINDS_OF_COUNTS,
    "sort_tiles": _BITS,
    "split_by_class": _BITS,
    "to_float64": _BITS,
    "total_runs": [f"{key}, {total}" for key in _KEYS for total in _TOTALS],
    "unpack_rows": _KEYS,
}


def instantiations():
    """For the source of each file, the name expressions of its kernels."""
    found = {}
    for name, source in kernel_sources().items():
        names = [f"{name}<{types}>" for types in _TEMPLATES[name]] if name in _TEMPLATES else [name]
        found[source] = (*found.get(source, ()), *names)
    return found
