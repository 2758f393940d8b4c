"""Tie tables, with weights and segments."""

import numpy as np
import pytest

from gpuauc._inputs.dtypes import DTYPES
from tests.contract.cases import SHAPES, draw_case, segmented, spoiled, weighted

WIDTHS = ["bfloat16", "float32", "float64"]


def expected_table(is_pos, scores, weights):
    distinct, index = np.unique(scores, return_inverse=True)
    totals = np.zeros((2, len(distinct)), weights.dtype)
    np.add.at(totals, (is_pos.astype(int), index), weights)
    return distinct[::-1], totals[1, ::-1], totals[0, ::-1]


def check_table(target, case):
    table = target.backend.tie_table(case.rows(target))
    scores, pos, neg = map(target.backend.to_host, table[:3])
    parts = [expected_table(*case.kept(s)) for s in range(case.n_segments)]
    expected = [np.concatenate(column) for column in zip(*parts, strict=True)]
    np.testing.assert_array_equal(scores, expected[0], strict=True)
    assert not np.signbit(scores[scores == 0]).any()
    for got, totals in zip((pos, neg), expected[1:], strict=True):
        if totals.dtype == np.int64:
            np.testing.assert_array_equal(got, totals, strict=True)
        else:  # Sums of non-negative terms in another order.
            np.testing.assert_allclose(got, totals, rtol=1e-11, strict=True, equal_nan=False)
    if case.n_segments == 1:
        assert table.offsets is None
    else:
        offsets = np.cumsum([0, *(len(part[0]) for part in parts)])
        np.testing.assert_array_equal(target.backend.to_host(table.offsets), offsets, strict=True)
    assert table.row_counts == case.row_counts()


@pytest.mark.parametrize("score_type", DTYPES)
def test_every_score_dtype(target, rng, size, score_type):
    check_table(target, draw_case(rng, size // 3, score_type, "whole range"))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("score_type", WIDTHS)
def test_every_shape_of_scores(target, rng, size, score_type, shape):
    check_table(target, spoiled(rng, draw_case(rng, size, score_type, shape)))


@pytest.mark.parametrize("kind", ["float64", "int64", "bad"])
@pytest.mark.parametrize("shape", ["whole range", "one huge tie"])
@pytest.mark.parametrize("score_type", WIDTHS)
def test_weights(target, rng, size, score_type, shape, kind):
    check_table(target, weighted(rng, spoiled(rng, draw_case(rng, size, score_type, shape)), kind))


@pytest.mark.parametrize("weights", [None, "float64"])
@pytest.mark.parametrize(("n_segments", "kind"), [(7, "columns"), (150, "groups")])
@pytest.mark.parametrize(
    ("score_type", "shape"),
    [("float16", "spread"), ("float32", "constant"), ("float32", "spread"), ("int64", "narrow")],
)
def test_segments(target, rng, size, score_type, shape, n_segments, kind, weights):
    case = spoiled(rng, draw_case(rng, size, score_type, shape))
    case = weighted(rng, case, weights) if weights else case
    check_table(target, segmented(rng, case, n_segments, kind))


@pytest.mark.parametrize("n_rows", [0, 1, 2, 33])
@pytest.mark.parametrize("positives", [0, 0.5, 1])
def test_few_rows_and_one_class(target, rng, n_rows, positives):
    case = draw_case(rng, n_rows, "float32", "few values", positives)
    check_table(target, case)
    check_table(target, case._replace(weights=np.zeros(n_rows)))
    check_table(target, segmented(rng, weighted(rng, case, "int64"), 3, "groups"))


@pytest.mark.parametrize("seed", range(9))
def test_seeded_mixtures_of_many_rows(target, seed):
    rng = np.random.default_rng(seed)
    n_rows = int(min(target.max_rows, 400_000) * rng.uniform(0.3, 1))
    case = draw_case(rng, n_rows, WIDTHS[seed % 3], SHAPES[seed % 7], rng.choice([0.02, 0.5]))
    case = weighted(rng, case, "float64") if seed % 2 else case
    check_table(target, segmented(rng, case, 3, "groups") if seed > 5 else case)
