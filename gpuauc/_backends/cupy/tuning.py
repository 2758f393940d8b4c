"""Tile sizes and crossovers, each with its reason. They are reasoned, and not yet measured."""

from __future__ import annotations

from typing import NamedTuple

from gpuauc._backends.records import PRECISION_BITS

WARP = 32
THREADS = 256
# Eight loads of each column in flight for each thread cover the latency of an H100's memory.
ROW_ITEMS = 8
# Odd, so that threads that walk consecutive shares of shared memory use different banks.
MERGE_ITEMS = 11
# Six blocks fit on an H100's multiprocessor. It is no power of two, or the first steps of every
# search would fall in one bank.
SPLITTER_BYTES = 32_000
# A block that takes a multiprocessor's whole shared memory brings all the threads it can.
FULL_THREADS = 1024

# A page (see kernels/pages.cuh) is then a quarter of a power of two in bfloat16 or float32.
PAGES = 2048
MIN_PAGE_SHIFT = 5
# A sampled row costs a whole sector, so this keeps the sample to a tenth of a pass.
ROWS_A_SAMPLE = 64
# A page that holds a thousandth of the rows is missed by one such sample in 3,000.
MOST_SAMPLES = 8192
# Enough for the static shared memory of a kernel with pages: 6 bytes each, and a block's sums.
PAGE_TABLE_BYTES = 6 * PAGES + 256

# A weighted row takes two more registers, and a full block has only 64 for each thread.
WEIGHTED_THREADS = 512

# A sample reads whole sectors of float32.
SAMPLE_RUN = 8
# It takes at most one row in 16, which costs a quarter of a byte a row. Past this many keys it gets
# sparser: a usual bucket's size is then known to 2%, which is well within the slack.
LEAST_SAMPLING_STEP = 16
SAMPLED_KEYS = 2**23
# What the rooms get beyond the sample's estimate, as a share of the rows. The estimate is rougher
# for fewer rows, so they get up to a quarter: with a twentieth, 2% of 10**7 confident probabilities
# would spill.
ROOM_SLACK, LEAST_SLACK = 1 / 20, 2**21
# Enough that, unless a few weights outweigh all the others, the total is known within a half.
WEIGHT_SAMPLES = 2**14

# With the class, these low bits of a key fill a 16-bit word (see kernels/buckets.cuh).
LOW_BITS = 15
# Comparing this many rows costs a warp less than clearing and scanning 2**15 counters costs a
# block.
SMALL_BUCKET_ROWS = 128
# A group is 16 pages, which fit on any card, and a tile still has 64 rows for each group.
GROUP_BITS = 7
# Enough for the static shared memory of the kernels that reduce buckets.
REDUCE_STATIC_BYTES = 1024

# Each lane then searches one tile of the largest batch.
BATCH_LANES = 8

# For each width of score, the top bits by which a focused table is planned: 128 bins to a power of
# two in float32, and 64 in float64.
FOCUS_BITS = {32: 16, 64: 18}
# In fewer bins, a single one would hold a large share of the rows.
CROWDED_BINS = 32

# Two such blocks fit on a multiprocessor of any card.
COLUMN_THREADS = 512
# The least rows of a strip of columns for one block: a round of loads for each of its warps.
COLUMN_ROWS = 128

# With float64's keys these take 32 KiB, so that two full blocks fit on a multiprocessor.
PRIVATE_GAPS = 2048
# The least scores for each thread, which repay its share of clearing and adding those counters.
GAP_ITEMS = 8

KERNEL_CONSTANTS = {
    "THREADS": THREADS,
    "FULL_THREADS": FULL_THREADS,
    "ROW_ITEMS": ROW_ITEMS,
    "MERGE_ITEMS": MERGE_ITEMS,
    "SPLITTER_BYTES": SPLITTER_BYTES,
    "PAGES": PAGES,
    "ROWS_A_SAMPLE": ROWS_A_SAMPLE,
    "MOST_SAMPLES": MOST_SAMPLES,
    "WEIGHTED_THREADS": WEIGHTED_THREADS,
    "SAMPLE_RUN": SAMPLE_RUN,
    "WEIGHT_SAMPLES": WEIGHT_SAMPLES,
    "BATCH_LANES": BATCH_LANES,
    "COLUMN_THREADS": COLUMN_THREADS,
    "LOW_BITS": LOW_BITS,
    "SMALL_BUCKET_ROWS": SMALL_BUCKET_ROWS,
    "GROUP_BITS": GROUP_BITS,
    "PRIVATE_GAPS": PRIVATE_GAPS,
    "HALF_PRECISION_BITS": PRECISION_BITS // 2,
}


class Limits(NamedTuple):
    """The sizes at which the host code changes its way. Tests shrink them."""

    sort_items: int = 2**30
    """The most that one call of CuPy's sort gets. It is well inside 32-bit offsets, takes 10**9
    rows whole, and keeps the pairs of two pieces within 64 bits."""
    block_rows: int = 2**31
    """The most rows for one block, whose counters have 32 bits."""
    striding_blocks: int = 2**31 - 1
    """The most blocks of a kernel that loops, besides the device's own limit."""
    rows_a_bin: int = 1
    """Narrow keys are counted in a histogram once there are this many rows for each bin."""
    batch_rows: int = 2**14
    """Up to this many rows are looked up in sorted tiles, of which there are then eight."""
    focused_rows: int = 2**22
    """From this many rows on, the bins that a focused table reads on the host are small beside
    them."""
    partition_rows: int = 2**23
    """32-bit keys may be partitioned from this many rows on. Its ten launches and 4 MiB of tables
    are then small beside the rows."""
    timed_rows: int = 2**26
    """The most rows on which the partition is timed against the sort: some 10 ms on an H100 in all.
    With 0 it is taken untimed."""
    sampled_rows: int = 2 * 10**9
    """The most rows whose rooms are sized from a sample. If all fell in the last room, their places
    would still be under 2**32."""
    spilled_share: float = 1 / 64
    """If more of the rows find their room full, all are counted again."""
    weighted_shared_bytes: int = 96 * 2**10
    """The least shared memory with which weights are partitioned. With less, a block has only four
    warps and reads each bucket nine times."""
    missed_share: float = 1 / 8
    """Rows are grouped first if more of them lie outside the pages that a block can keep. Each such
    row would cost two global atomics and a sector, and grouping costs 15 bytes for every row."""
    large_bucket_rows: int = 2**21
    """A bucket this large, with at least 1/512 of the rows, is split among blocks. Its 256 KiB of
    global counters are then an eighth of a byte a row."""
    packed_neg_bits: int = 16
    """The negatives' part of a 32-bit counter that both classes share. A bucket in which either
    part overflows is counted again, with a counter for each."""
    search_keys: int = 2**17
    """A class of at most this many is sorted alone and searched. A search then leaves shared memory
    for only two or three cache sectors, which should cost less than sorting the other class."""
    packed_rows: int = 2**31
    """Weighted rows are fewer than this, so that a key, a class and a position fit in 64 bits."""
    short_word_bits: int = 32
    """A segment, a key and a class that fit in this many bits are sorted as a 32-bit word."""
    chunk_items: int = 512
    """The least that a warp scans. Fewer would leave most of the work to the serial carry."""
    scan_chunks: int = 8192
    """About the warps that an H100 holds. It is fixed, so that every GPU adds in one order."""
    staging_bytes: int = 2**24
    """One pinned buffer: large enough for the full speed of the bus."""
    staging_buffers: int = 4
    """An upload waits for the device only when this many buffers' bytes are on their way."""
