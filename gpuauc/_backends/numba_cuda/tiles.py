"""The shape of the work. These sizes follow from the limits beside them; none is tuned on a GPU."""

DIGIT_BITS = 8
"""Four passes sort 32-bit keys."""
THREADS = 1 << DIGIT_BITS
"""In a block. The sort gives each thread one value of the digit to keep count of."""
LANES = 32
"""The threads that rank their keys together, each with one bit of a 32-bit mask."""
GROUPS = THREADS // LANES
GROUP_DIGITS = GROUPS * THREADS
ITEMS = 12
"""For each thread. The most with which the sort of 64-bit keys fits 48 KiB of shared memory."""
TILE = THREADS * ITEMS

MIN_BLOCKS = 128
"""Numba warns of a smaller grid. A block with no rows does next to nothing."""
MAX_BLOCKS = 2048
"""Three waves or so on the largest GPUs. A block's 32-bit counters hold up to 2**41 rows."""

CACHED_CELLS = 4096
"""The cells of a histogram that one block sums in shared memory: 48 KiB with weights."""
