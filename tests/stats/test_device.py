import math

import pytest

import gpuauc
from tests.stats.calls import WORK, draw_columns

N_ROWS = 5000
CALLS = WORK | {"platt": lambda y, a, b, ids: gpuauc.calibrate(y, a, method="platt")(a)}


@pytest.mark.parametrize("work", CALLS)
def test_only_summaries_are_fetched(target, place, rng, monkeypatch, work):
    columns = [place(column) for column in draw_columns(rng, N_ROWS)]
    fetched, to_host = [], target.backend.to_host

    def counting(array):
        fetched.append(math.prod(array.shape))
        return to_host(array)

    monkeypatch.setattr(target.backend, "to_host", counting)
    CALLS[work](*columns)
    assert sum(fetched) < N_ROWS / 10
