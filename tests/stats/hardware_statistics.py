"""On millions of rows, a GPU gives what NumPy gives."""

import numpy as np
import pytest

import gpuauc
from tests.stats.calls import WORK, draw_columns
from tests.stats.reference import host


@pytest.mark.parametrize("work", WORK)
def test_agrees_with_numpy(target, place, rng, work):
    columns = draw_columns(rng, min(3_000_017, target.max_rows))
    found = WORK[work](*map(place, columns))
    with gpuauc.config_context(backend="numpy"):
        expected = WORK[work](*columns)
    for ours, theirs in zip(fields(found), fields(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-15)


def fields(result):
    values = [result] if isinstance(result, float) else vars(result).values()
    return [value if isinstance(value, float) else host(value) for value in values]
