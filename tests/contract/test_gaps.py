"""`count_in_gaps`, against a search of the floats themselves."""

import numpy as np
import pytest

from gpuauc._backends.defaults.gaps import index_gaps
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES


def extremes(rng, size, dtype):
    info = np.finfo(dtype)
    values = [0, info.smallest_subnormal, info.tiny, 1, info.max, np.inf]
    return rng.choice(np.array(values, dtype), size) * rng.choice(np.array([-1, 1], dtype), size)


SCORES = {
    "normal": lambda rng, size, dtype: rng.normal(size=size),
    "whole": lambda rng, size, dtype: rng.integers(-40, 40, size),
    "neighbours": lambda rng, size, dtype: -1 - rng.integers(0, 5000, size) * np.finfo(dtype).eps,
    "subnormal": lambda rng, size, dtype: rng.integers(-99, 99, size) * np.finfo(dtype).tiny / 64,
    "huge": lambda rng, size, dtype: rng.uniform(-1, 1, size) * np.finfo(dtype).max,
    "extremes": extremes,
    "constant": lambda rng, size, dtype: np.full(size, 0.25),
}


def signed(values):
    bits = values.view(f"i{values.itemsize}")
    return np.where(bits < 0, -(bits & np.iinfo(bits.dtype).max), bits)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", SCORES)
def test_scores_are_counted_among_the_edges(target, rng, size, kind, dtype):
    backend, described = target.backend, DTYPES[dtype]
    scores = SCORES[kind](rng, 3 * size, dtype).astype(dtype)
    # More edges than a CUDA block keeps counters for, with many scores beyond each end.
    edges = np.unique(scores[: size // 2])
    edges = edges[edges.size // 8 : edges.size - edges.size // 8]
    scores[-3000:] = scores.min()
    scores[::101] = np.nan
    scores.view(f"i{scores.itemsize}")[1] = described.top - 1  # CUDA's NaN is the last edge.

    def put(array):
        return backend.asarray(Column(array.copy(), DTYPES[array.dtype.name]))

    keys = signed(edges)
    gaps = index_gaps(backend, put(keys[:-1]), int(keys[-1]), described)
    counts = put(np.zeros((keys.size + 1, 2), np.int64))
    lowest = put(np.full(keys.size + 1, described.top - 1, keys.dtype))
    for part in (scores[:77], scores[:0], scores[77:]):
        column = Column(put(part), described, on_gpu=backend.on_gpu)
        backend.count_in_gaps(column, gaps, counts, lowest)

    gap = np.searchsorted(edges, scores)  # NumPy puts a NaN last.
    tied = np.isin(scores, edges)
    tied[1] = True
    expected = np.bincount(2 * gap + tied, minlength=2 * edges.size + 2).reshape(-1, 2)
    np.testing.assert_array_equal(backend.to_host(counts), expected)
    least = np.full(keys.size + 1, described.top - 1, keys.dtype)
    np.minimum.at(least, gap[~tied], signed(scores[~tied]))
    np.testing.assert_array_equal(backend.to_host(lowest), least)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", SCORES)
def test_a_counter_of_many_tiles(target, rng, kind, dtype):
    """With few edges and many scores, its own counts fill up, and lower scores keep coming."""
    backend, described = target.backend, DTYPES[dtype]
    if not backend.short_cuts.gap_counter.takes(described):
        pytest.skip("it has no such short cut")
    scores = SCORES[kind](rng, 300_000, dtype).astype(dtype)
    edges = np.unique(np.append(scores[:20], np.inf).astype(dtype))
    scores[150_000:] = np.sort(scores[150_000:])[::-1]
    scores[:150_000] = np.sort(scores[:150_000])[rng.integers(0, 100, 150_000) * 1500]
    keys = signed(edges)
    gaps = index_gaps(backend, keys[:-1], int(keys[-1]), described)
    counts, lowest = (
        np.zeros((keys.size + 1, 2), np.int64),
        np.full_like(gaps.edges, described.top - 1),
    )
    least = lowest.copy()
    counter = backend.short_cuts.gap_counter.kernel(described, gaps, counts, lowest)
    for tile in np.array_split(scores, 7):
        counter.add(Column(tile, described))
    counter.finish()

    gap, tied = np.searchsorted(edges, scores), np.isin(scores, edges)
    np.testing.assert_array_equal(
        counts.ravel(), np.bincount(2 * gap + tied, minlength=counts.size)
    )
    np.minimum.at(least, gap[~tied], signed(scores[~tied]))
    np.testing.assert_array_equal(lowest, least)
