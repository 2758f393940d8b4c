"""Tile sizes and crossovers, each with its reason. They are reasoned, and not yet measured."""

from __future__ import annotations

from typing import NamedTuple

WARP = 32
THREADS = 256
# Eight loads of each column in flight for each thread cover the latency of an H100's memory.
ROW_ITEMS = 8
# Odd, so that threads that walk consecutive shares of shared memory use different banks.
MERGE_ITEMS = 11
# Six blocks fit on an H100's multiprocessor. It is no power of two, or the first steps of every
# search would fall in one bank.
SPLITTER_BYTES = 32_000
# One block takes a multiprocessor's whole shared memory, so it brings all the threads it can.
HISTOGRAM_THREADS = 1024
# For 16-bit keys a page is then 32 bins: a quarter of a power of two in bfloat16.
HISTOGRAM_PAGES = 2048
HISTOGRAM_MIN_PAGE_SHIFT = 5
# A page that holds a thousandth of the rows is missed by one sample in 3,000.
HISTOGRAM_SAMPLES = 8192
# Enough for the page tables that histogram.cu declares, 6 bytes a page.
HISTOGRAM_STATIC_BYTES = 6 * HISTOGRAM_PAGES + 64

KERNEL_CONSTANTS = {
    "THREADS": THREADS,
    "ROW_ITEMS": ROW_ITEMS,
    "MERGE_ITEMS": MERGE_ITEMS,
    "SPLITTER_BYTES": SPLITTER_BYTES,
    "HISTOGRAM_THREADS": HISTOGRAM_THREADS,
    "HISTOGRAM_PAGES": HISTOGRAM_PAGES,
    "HISTOGRAM_SAMPLES": HISTOGRAM_SAMPLES,
}


class Limits(NamedTuple):
    """The sizes at which the host code changes its way. Tests shrink them."""

    sort_items: int = 2**30
    """The most that one call of CuPy's sort gets. It is well inside 32-bit offsets, takes 10**9
    rows whole, and keeps the pairs of two pieces within 64 bits."""
    block_rows: int = 2**31
    """The most rows for one block, whose counters have 32 bits."""
    rows_a_bin: int = 1
    """Narrow keys are counted in a histogram once there are this many rows for each bin."""
    search_keys: int = 2**17
    """A class of at most this many is sorted alone and searched. A search then leaves shared memory
    for only two or three cache sectors, which should cost less than sorting the other class."""
    chunk_items: int = 512
    """The least that a warp scans. Fewer would leave most of the work to the serial carry."""
    scan_chunks: int = 8192
    """About the warps that an H100 holds. It is fixed, so that every GPU adds in one order."""
    staging_bytes: int = 2**24
    """One pinned buffer: large enough for the full speed of the bus."""
    staging_buffers: int = 4
    """An upload waits for the device only when this many buffers' bytes are on their way."""
