"""The log-odds of a softmax, against arithmetic of 60 digits."""

import decimal
import math

import numpy as np
import pytest

from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64
from gpuauc._metrics.softmax import Softmax, fill_scores, log_odds

INF = math.inf


def computed(name, logits):
    column = Column(np.asarray(logits, float), FLOAT64)
    backend = choose(name, column.size, column)
    with backend.scope(column):
        return backend.to_host(log_odds(backend.xp, backend.asarray(column)))


def exact(row):
    with decimal.localcontext(prec=60):
        powers = [decimal.Decimal(z).exp() for z in row]
        return [float((p / sum(powers[:j] + powers[j + 1 :])).ln()) for j, p in enumerate(powers)]


@pytest.mark.parametrize("n_classes", [2, 3, 4, 7])
def test_log_odds_are_accurate_at_any_scale(backend, n_classes):
    rng = np.random.default_rng(n_classes)
    logits = rng.normal(size=(24, n_classes)) * np.repeat([0.1, 3, 50, 2000], 6)[:, None]
    right = [exact(row) for row in logits.tolist()]
    np.testing.assert_allclose(computed(backend, logits), right, rtol=1e-14, atol=1e-15)


def test_permuted_rows_tie_in_any_batch_and_layout(backend):
    rng = np.random.default_rng(0)
    row = rng.normal(size=37) * 3
    orders = np.array([rng.permutation(37) for _ in range(101)])
    alone = computed(backend, row[None])[0]
    for layout in "CF":
        assert (computed(backend, np.asarray(row[orders], order=layout)) == alone[orders]).all()


def test_infinities_and_nan(backend):
    third = -math.log(2)
    rows = {
        (1, -INF, 3): (-2, -INF, 2),
        (-INF, 5, -INF): (-INF, INF, -INF),
        (INF, 1, 2): (INF, -INF, -INF),
        (INF, INF, 0): (0, 0, -INF),
        (-INF, -INF, -INF): (third, third, third),
        (1, math.nan, INF): (math.nan,) * 3,
    }
    np.testing.assert_allclose(computed(backend, list(rows)), list(rows.values()), rtol=1e-15)


@pytest.mark.parametrize("n_classes", [3, 40, 1500])
def test_scores_are_in_the_order_of_the_exact_log_odds(n_classes):
    rng = np.random.default_rng(n_classes)
    logits = rng.normal(size=(8, n_classes)) * np.repeat([0.1, 3, 50, 2000], 2)[:, None]
    logits[:2, :3] = [[99, 99, 49], [99, 99, 39]]  # Both are within 1e-21 of a half.
    logits[2, 1:], logits[3, :2] = -INF, INF
    scores, in_place = Softmax.of(np, logits).scores(np, logits), np.empty_like(logits)
    assert not fill_scores(logits, in_place)
    np.testing.assert_array_equal(in_place, scores)
    assert scores[0, 0] < scores[1, 0] < scores[3, 0] == 0 < scores[2, 0] == INF
    with decimal.localcontext(prec=60):
        for row, ours in zip(logits[4:].tolist(), scores[4:], strict=True):
            powers = [decimal.Decimal(z).exp() for z in row]
            top, total = int(np.argmax(row)), sum(powers)
            right = [float((2 * power / total).ln()) for power in powers[:3]]
            if top < len(right) and right[top] > 0:
                right[top] = float((powers[top] / sum(powers[:top] + powers[top + 1 :])).ln())
            np.testing.assert_allclose(ours[:3], right, rtol=1e-13)
