"""The short way to the AUC of a few rows, and the input that it must leave to the engine."""

import numpy as np
import pytest

import gpuauc
from gpuauc._compute.small import MAX_ROWS, small_auc
from tests.contract.cases import SHAPES, draw_scores
from tests.oracles import brute_force_counts, exact_auc


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("score_type", ["float32", "float64"])
@pytest.mark.parametrize("label_type", ["bool", "uint8", "int16", "int64"])
def test_it_is_the_exact_ratio(label_type, score_type, shape, rng):
    for n_rows in (2, 57, MAX_ROWS):
        y = (rng.random(n_rows) < 0.4).astype(label_type)
        y[:2] = 0, 1
        signed = draw_scores(rng, n_rows, score_type, shape)
        for s in (signed, np.abs(signed), np.abs(signed)[::-1]):
            s.flags.writeable = y.flags.writeable = False
            n_pos, n_neg, wins, ties = brute_force_counts(y != 0, s)
            assert small_auc(y, s, "auto") == (2 * wins + ties) / (2 * n_pos * n_neg)


@pytest.mark.parametrize(
    ("y", "s"),
    [
        ([0, 1, 1], [0.1, np.nan, 0.3]),
        ([0, 1, 1], [-0.1, -np.nan, np.inf]),
        ([0, 1, 2], [0.1, 0.2, 0.3]),
        ([-1, 1, 1], [0.1, 0.2, 0.3]),
        ([1, 1, 1], [0.1, 0.2, 0.3]),
        ([0, 0, 0], [0.1, 0.2, 0.3]),
        ([0, 1], [0.1, 0.2, 0.3]),
        ([[0, 1], [1, 0]], [[0.1, 0.2], [0.3, 0.4]]),
        (np.zeros(0, int), []),
        (np.array([0, 1], ">i4"), [0.1, 0.2]),
        ([0, 1], np.array([0.1, 0.2], ">f4")),
        ([0, 1], np.ma.array([0.1, 0.2], mask=[0, 1])),
    ],
)
def test_other_input_is_left_to_the_engine(y, s):
    assert small_auc(np.asanyarray(y), np.asanyarray(s), "auto") is None


def test_a_named_backend_is_heeded(monkeypatch):
    y, s = np.array([0, 1]), np.array([0.1, 0.2])
    monkeypatch.delenv("GPUAUC_BACKEND", raising=False)
    assert small_auc(y, s, None) == small_auc(y, s, "numpy") == 1
    assert small_auc(y, s, "numba") is None
    with gpuauc.config_context(backend="numba"):
        assert small_auc(y, s, None) is None
    monkeypatch.setenv("GPUAUC_BACKEND", "nonesuch")
    with pytest.raises(ValueError, match="GPUAUC_BACKEND"):
        gpuauc.roc_auc_score(y, s)


@pytest.mark.parametrize("name", ["numpy", "numba"])
@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (1, 2)])
def test_more_rows_go_straight_to_a_backend(name, labels, rng):
    is_pos, s = rng.random(2 * MAX_ROWS + 2) < 0.4, rng.integers(0, 99, 2 * MAX_ROWS + 2) / 7
    y = np.take(labels, is_pos)
    assert small_auc(y[::2], s[::-2], name) == exact_auc(is_pos[::2], s[::-2])
    y[0], s[1] = 7, np.nan
    with pytest.raises(ValueError, match="y_score has 1 NaN"):
        small_auc(y[1:], s[1:], name)
    with pytest.raises(ValueError, match="needs a column of scores for each class"):
        gpuauc.roc_auc_score(y[::2], s[::2], multi_class="ovr", backend=name)
