"""Rows past 2**32, in memory that exists only where it is touched.

Every block gets one tile and only the last few are run, so a row's position is all that is large.
"""

import numpy as np
import pytest

from gpuauc._backends.cupy import passes, scans, sorting
from gpuauc._backends.cupy.arguments import rows_struct
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.metric import PAIRS
from gpuauc._backends.cupy.tuning import Limits
from gpuauc._backends.records import Bins, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import UINT8

TAIL = 1000
SIZE = 2**32 + 2**17 + TAIL


@pytest.fixture
def gpu(emulator, monkeypatch):
    monkeypatch.setattr(emulator.launch.RawKernel, "last_blocks", 2)
    gpu = Gpu(emulator.cupy, Limits(block_rows=2048, scan_chunks=2**23))
    monkeypatch.setattr(
        emulator.cupy.cuda.driver, "occupancyMaxActiveBlocksPerMultiprocessor", lambda *_: 2**29
    )
    with emulator.memory_cap(2**40):
        yield gpu


def ending_in(gpu, tail, size=SIZE):
    array = gpu.empty(size, tail.dtype)  # So large an array starts as zeros.
    array[-tail.size :].set(tail)
    return array


@pytest.fixture
def labels(rng):
    return rng.integers(0, 2, TAIL, dtype=np.uint8)


@pytest.fixture
def scores(rng):
    return rng.integers(1, 256, TAIL, dtype=np.uint8)


@pytest.fixture
def rows(gpu, labels, scores):
    return Rows(*(Column(ending_in(gpu, tail), UINT8, on_gpu=True) for tail in (labels, scores)))


def test_classify_split_and_convert(gpu, rows, labels, scores):
    classes = passes.classify(gpu, rows, passes.new_counters(gpu))
    np.testing.assert_array_equal(classes[-TAIL:].get(), labels)
    assert sorted(passes.split(gpu, rows).pos.tolist()) == sorted(scores[labels == 1])
    np.testing.assert_array_equal(passes.to_float64(gpu, rows.scores, None)[-9:].get(), scores[-9:])


def test_histogram_of_columns(gpu, rows, labels, scores):
    gpu.limits = gpu.limits._replace(block_rows=8192)
    out, expected = gpu.zeros((7, 255, 2), np.int64), np.zeros((7, 255, 2), np.int64)
    rows = rows._replace(n_segments=7)
    passes.histogram(gpu, rows, Bins(1, 0, 255), out, passes.new_counters(gpu))
    np.add.at(expected, (np.arange(SIZE - TAIL, SIZE) % 7, scores - 1, labels), 1)
    np.testing.assert_array_equal(out.get(), expected)


def test_a_scan_writes_past_two_to_the_32(gpu, rows, labels, scores):
    gpu.limits = gpu.limits._replace(chunk_items=2**14)
    chunks = scans.Chunks(gpu, SIZE)
    before = np.zeros((chunks.count + 1, 2), np.int64)
    before[:, 1] = np.arange(chunks.count + 1) * 2**14  # Every earlier row has been chosen.
    classes, chosen = gpu.empty(SIZE, np.uint8), gpu.empty(SIZE, np.uint8)
    source = (gpu.cupy.asarray(before), rows_struct(rows), np.uint64(0), np.uint64(255))
    chunks.launch("select_rows<u8>", *source, classes, chosen, None, None)
    np.testing.assert_array_equal(chosen[-TAIL:].get(), scores)
    np.testing.assert_array_equal(classes[-TAIL:].get(), labels)


def test_searching_and_merging(gpu, scores):
    tail, queries = np.sort(scores).astype(np.uint32), np.array([3, 100, 256], np.uint32)
    keys = ending_in(gpu, tail)
    expected = [
        int((SIZE - TAIL + tail.searchsorted(queries, side)).sum()) for side in ("left", "right")
    ]
    sides = (gpu.cupy.asarray(queries), 3, keys, SIZE)

    def counted(kernel, n_blocks, *arguments):
        pairs = gpu.zeros(6, np.int64)
        gpu.launch(kernel, n_blocks, *sides, *arguments, pairs)
        return [low + (middle << 32) for low, middle, _ in pairs.reshape(2, 3).tolist()]

    assert counted("count_by_search<u32>", 1) == expected
    # The tail lies within the last tile of the merge, whose two cuts are known.
    n_tiles = -(-(SIZE + 3) // sorting.MERGE_TILE)
    assert (SIZE + 3) % sorting.MERGE_TILE >= TAIL + 3
    cuts = np.zeros(n_tiles + 1, np.int64)
    cuts[-1] = 3
    assert (
        counted("count_by_merge<PAIRS, u32>", n_tiles, gpu.cupy.asarray(cuts), PAIRS.above())
        == expected
    )
    found = sorting.cut_merge(gpu, sides[0], keys)
    assert found[-3:].tolist() == [0, 0, 3]
