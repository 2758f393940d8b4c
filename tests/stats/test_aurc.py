import itertools

import numpy as np
import pytest

from gpuauc import config_context, tie_table
from gpuauc._compute.engine import compute
from gpuauc._metrics.selective import AURC
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample


def mean_risk(is_correct):
    """Of rows in order of falling confidence."""
    return np.mean(np.cumsum(1 - is_correct) / np.arange(1, is_correct.size + 1))


@pytest.mark.parametrize("size", [1, 10, 40_000])
def test_distinct_scores(place, rng, size):
    confidence = rng.random(size)
    is_correct = rng.random(size) < confidence
    expected = mean_risk(is_correct[np.argsort(-confidence)])
    assert tie_table(place(is_correct), place(confidence)).aurc() == pytest.approx(
        expected, abs=1e-13
    )


def test_a_tie_is_the_mean_over_its_orders():
    ties = [1, 0, 1], [0], [0, 0, 1, 1], [1, 1]
    orders = itertools.product(*map(itertools.permutations, ties))
    expected = np.mean([mean_risk(np.concatenate(order)) for order in orders])
    scores = np.repeat([4, 3, 2, 1], list(map(len, ties)))
    assert tie_table(np.concatenate(ties), scores).aurc() == pytest.approx(expected, abs=1e-14)


def test_range_by_range(rng):
    confidence = rng.random(3000)
    is_correct = rng.random(3000) < confidence
    sample = Sample.read(is_correct, confidence, None, InputPolicy(), "numpy")
    with config_context(memory_limit=1), sample.scope():
        found = compute(AURC(), sample)
    assert found == pytest.approx(mean_risk(is_correct[np.argsort(-confidence)]), abs=1e-13)


def test_one_class():
    assert (tie_table([1, 1], [1, 2]).aurc(), tie_table([0, 0], [1, 2]).aurc()) == (0, 1)


def test_weights(place, rng):
    y, scores, times = rng.random(50) < 0.7, rng.integers(0, 20, 50), rng.integers(0, 9, 50)

    def aurc(weights):
        return tie_table(place(y), place(scores), sample_weight=place(weights)).aurc()

    assert aurc(times) == pytest.approx(tie_table(y.repeat(times), scores.repeat(times)).aurc())
    # Other weights give the limit of ever more rows, whatever their scale.
    for scale in 1e-200, 0.37:
        assert aurc(times * scale) == pytest.approx(aurc(times * 10**10), abs=1e-9)
