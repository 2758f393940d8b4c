"""`count_by_row`, against a search of each row's floats."""

from functools import partial

import numpy as np
import pytest

from gpuauc._backends.defaults.by_row import count_by_row
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES
from tests.contract.test_gaps import SCORES, signed

# More rows than the mock device holds blocks; and more edges than a block keeps counters for, in
# rows longer than a CPU kernel's block.
SHAPES = [(70, 301, 1), (70, 301, 9), (3, 2600, 2300), (1, 1, 2)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["normal", "whole", "subnormal", "extremes", "constant"])
def test_each_row_is_counted_among_its_own_edges(target, rng, kind, dtype):
    backend, described = target.backend, DTYPES[dtype]
    short_cut = backend.short_cuts.count_by_row
    assert short_cut.takes(described) == (target.name in ("numba", "cupy"))
    count = short_cut.kernel if short_cut.takes(described) else partial(count_by_row, backend)

    def put(array):
        return backend.asarray(Column(array.copy(), DTYPES[array.dtype.name]))

    for n_rows, width, n_edges in SHAPES:
        drawn = SCORES[kind](rng, n_rows * (width + n_edges), dtype).astype(dtype)
        scores, edges = np.split(drawn.reshape(n_rows, -1), [width], axis=1)
        edges[:, 0] = scores[:, 0]
        edges[1::3, n_edges // 2 :] = np.inf
        edges.sort(axis=1)
        counts = put(np.ones((n_rows, n_edges, 2), np.int64))
        highest = put(np.full(n_rows, -described.infinity, signed(edges).dtype))
        for part in (scores[:, :7], scores[:, 7:]):
            if part.size:
                column = Column(put(part.ravel()), described, on_gpu=backend.on_gpu)
                count(column, put(signed(edges)), counts, highest)

        expected = np.ones((n_rows, n_edges, 2), np.int64)
        for row, own, total in zip(scores, edges, expected, strict=True):
            row = row[row >= own[0]]
            np.add.at(total, (own.searchsorted(row, "right") - 1, np.isin(row, own) * 1), 1)
        np.testing.assert_array_equal(backend.to_host(counts), expected)
        np.testing.assert_array_equal(backend.to_host(highest), signed(scores.max(axis=1)))
