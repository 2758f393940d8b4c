"""`ShortCuts.one_vs_rest`, wherever a backend offers it."""

import numpy as np
import pytest

from gpuauc._backends.records import RowCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, INT32
from tests.contract.cases import draw_scores, key_of, stored
from tests.contract.test_short_cuts import KINDS, runs


def check_one_vs_rest(target, classes, scores, score_type):
    backend, (n_rows, n_columns), dtype = target.backend, scores.shape, DTYPES[score_type]
    if not backend.short_cuts.one_vs_rest.takes(dtype, n_rows, n_columns):
        pytest.skip(f"{target.name} does not take this matrix in one read")
    columns = Column(classes.astype(np.int32), INT32), Column(stored(scores, score_type), dtype)
    got = backend.short_cuts.one_vs_rest.kernel(*map(backend.load, columns), n_columns)

    expected, precisions, is_number = [], [], ~np.isnan(scores)
    for column, kept in enumerate(is_number.T):
        tp = fp = wins = ties = precision = 0
        for neg, pos in runs(classes[kept] == column, scores[kept, column], [1] * kept.sum()):
            wins, ties, tp, fp = wins + tp * neg, ties + pos * neg, tp + pos, fp + neg
            precision += pos * tp / (tp + fp)
        expected.append([tp, fp, wins, ties])
        precisions.append(precision)
    found = np.array([backend.to_host(field) for field in got.counts[:4]])
    np.testing.assert_array_equal(found.T, np.array(expected, np.int64), strict=True)
    np.testing.assert_allclose(backend.to_host(got.precisions), precisions, rtol=1e-13)
    n_pos, n_neg = np.sum(expected, axis=0)[:2].tolist()
    assert got.row_counts == RowCounts(n_pos, n_neg, (~is_number).sum(), 0, 0, 0, 0)
    extremes = scores[is_number].min(), scores[is_number].max()
    assert [got.lowest, got.highest] == [key_of(score, score_type) for score in extremes]


def draw_matrix(rng, n_rows, n_columns, score_type, shape="spread"):
    scores = rng.permutation(draw_scores(rng, n_rows * n_columns, score_type, shape))
    return rng.integers(0, n_columns, n_rows), scores.reshape(n_rows, n_columns)


@pytest.mark.parametrize(("score_type", "shape"), KINDS)
def test_every_kind_of_score(target, rng, score_type, shape):
    classes, scores = draw_matrix(rng, 301, 35, score_type, shape)
    if scores.dtype.kind == "f":
        scores[rng.random(scores.shape) < 0.05] = np.nan
    check_one_vs_rest(target, classes, scores, score_type)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 16), (3, 700), (129, 32), (900, 33)])
def test_every_size(target, rng, n_rows, n_columns):
    check_one_vs_rest(target, *draw_matrix(rng, n_rows, n_columns, "float32"), "float32")


@pytest.mark.parametrize("score_type", ["float32", "float64"])
def test_a_long_tail_of_classes_and_a_good_model(target, rng, score_type):
    _, scores = draw_matrix(rng, 1000, 40, score_type)
    classes = (rng.random(1000) ** 6 * 37).astype(int)  # One has most rows, and three have none.
    scores[np.arange(1000), classes] += 3
    check_one_vs_rest(target, classes, scores.round(2), score_type)
