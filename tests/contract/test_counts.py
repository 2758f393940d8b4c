"""Pair counts, overall and by segment, and placements."""

import numpy as np
import pytest

from gpuauc._inputs.dtypes import DTYPES
from tests.contract.cases import SHAPES, draw_case, segmented, spoiled
from tests.oracles import brute_force_counts, midrank_counts

PRIMITIVES = ["rank_count", "pairwise_count"]
WIDTHS = ["bfloat16", "float32", "float64"]


def check_counts(target, case, primitive="rank_count", oracle=brute_force_counts):
    counts = getattr(target.backend, primitive)(case.rows(target))
    assert counts == (*oracle(*case.kept()[:2])[2:], case.row_counts())
    assert {type(number) for number in (counts.wins, counts.ties, *counts.row_counts)} == {int}


@pytest.mark.parametrize("primitive", PRIMITIVES)
@pytest.mark.parametrize("score_type", DTYPES)
def test_every_score_dtype(target, rng, size, primitive, score_type):
    check_counts(target, draw_case(rng, size // 3, score_type, "whole range"), primitive)


@pytest.mark.parametrize("label_type", DTYPES)
def test_every_label_dtype(target, rng, size, label_type):
    check_counts(target, draw_case(rng, size // 9, "float32")._replace(label_type=label_type))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("score_type", WIDTHS)
def test_every_shape_of_scores(target, rng, size, score_type, shape):
    check_counts(target, draw_case(rng, size, score_type, shape))


@pytest.mark.parametrize("primitive", PRIMITIVES)
@pytest.mark.parametrize("positives", [0, 0.002, 0.998, 1])
def test_rare_and_absent_classes(target, rng, size, primitive, positives):
    check_counts(target, draw_case(rng, size, "float32", "few values", positives), primitive)


@pytest.mark.parametrize("primitive", PRIMITIVES)
def test_sizes_around_tile_edges(target, rng, size, primitive):
    for n_rows in [0, 1, 2, *(2**k + d for k in (5, 8, 10, 11, 12) for d in (-1, 0, 1))]:
        if n_rows <= size:
            check_counts(target, draw_case(rng, n_rows, "float32", "narrow"), primitive)


@pytest.mark.parametrize("primitive", PRIMITIVES)
@pytest.mark.parametrize("score_type", WIDTHS)
def test_bad_rows_are_skipped_and_counted(target, rng, size, primitive, score_type):
    check_counts(target, spoiled(rng, draw_case(rng, size // 3, score_type)), primitive)


def test_a_positive_label_that_the_dtype_cannot_hold(target, rng):
    check_counts(target, draw_case(rng, 50, "float32")._replace(positive=None))


@pytest.mark.parametrize("seed", range(12))
def test_seeded_mixtures_of_many_rows(target, seed):
    rng = np.random.default_rng(seed)
    n_rows = int(min(target.max_rows, 400_000) * rng.uniform(0.3, 1))
    positives = rng.choice([0.001, 0.03, 0.5, 0.99])
    case = draw_case(rng, n_rows, WIDTHS[seed % 3], SHAPES[seed % 7], positives)
    check_counts(target, spoiled(rng, case) if seed % 2 else case, oracle=midrank_counts)


@pytest.mark.parametrize(
    ("n_segments", "kind"), [(1, "columns"), (7, "columns"), (3, "groups"), (150, "groups")]
)
@pytest.mark.parametrize(
    ("score_type", "shape", "positives"),
    [
        ("int8", "spread", 0.4),
        ("float16", "whole range", 0.9),
        ("float32", "spread", 0.01),
        ("float32", "constant", 0.4),
        ("float64", "whole range", 0.4),
    ],
)
def test_segment_counts(target, rng, size, score_type, shape, positives, n_segments, kind):
    case = spoiled(rng, draw_case(rng, size, score_type, shape, positives))
    case = segmented(rng, case, n_segments, kind)
    counts = target.backend.segment_count(case.rows(target))
    got = np.stack([target.backend.to_host(array) for array in counts[:4]], axis=1)
    assert got.dtype == np.int64
    assert got.tolist() == [list(brute_force_counts(*case.kept(s)[:2])) for s in range(n_segments)]
    assert counts.row_counts == case.row_counts()


def test_segment_counts_of_no_rows(target, rng):
    case = segmented(rng, draw_case(rng, 0, "float32"), 3, "groups")
    counts = target.backend.segment_count(case.rows(target))
    assert [target.backend.to_host(array).tolist() for array in counts[:4]] == [[0, 0, 0]] * 4


@pytest.mark.parametrize("shape", ["whole range", "narrow", "one huge tie"])
@pytest.mark.parametrize("score_type", ["int8", *WIDTHS])
def test_placements(target, rng, size, score_type, shape):
    for n_rows, positives in [(0, 0.4), (20, 0), (size // 2, 0.4)]:
        case = spoiled(rng, draw_case(rng, n_rows, score_type, shape, positives))
        classes = case.classes()
        others = [case.scores[classes == 1], case.scores[classes == 0], case.scores[:0]]
        expected = [
            2 * np.count_nonzero(others[c] < score) + np.count_nonzero(others[c] == score)
            for c, score in zip(classes, case.scores, strict=True)
        ]
        placed = target.backend.placements(case.rows(target))
        doubled = target.backend.to_host(placed.doubled)
        assert doubled.dtype == np.int64
        assert doubled.tolist() == expected
        assert placed.positives_total in (None, doubled[classes == 1].sum())
        np.testing.assert_array_equal(target.backend.to_host(placed.classes), classes, strict=True)
        assert placed.row_counts == case.row_counts()
