"""The optional primitives that skip the tie table, wherever a backend offers them."""

import math
from fractions import Fraction

import numpy as np
import pytest

from gpuauc._inputs.dtypes import DTYPES
from tests.contract.cases import SHAPES, Case, draw_case, spoiled, weighted

WIDTHS = ["bfloat16", "float32", "float64"]
KINDS = [(name, "whole range") for name in DTYPES]
KINDS += [(name, shape) for name in WIDTHS for shape in SHAPES if shape != "whole range"]


def offered(target, primitive, score_type):
    short_cut = getattr(target.backend.short_cuts, primitive)
    n_bytes = short_cut.bytes_a_row(DTYPES[score_type])
    if n_bytes is None:
        pytest.skip(f"{target.name} has no {primitive} for {score_type}")
    assert n_bytes >= 0
    return short_cut.kernel


def runs(is_pos, scores, weights):
    """The negatives' and the positives' total at each score, from the highest, unrounded."""
    totals = {}
    for positive, score, weight in zip(is_pos.tolist(), scores.tolist(), weights, strict=True):
        totals.setdefault(score, [0, 0])[positive] += weight
    return [totals[score] for score in sorted(totals, reverse=True)]


def check_precision_sum(target, case, pos_above=0, neg_above=0):
    got = offered(target, "precision_sum", case.score_type)(case.rows(target), pos_above, neg_above)
    is_pos, scores, ones = case.kept()
    tp, fp, total = pos_above, neg_above, 0
    for neg, pos in runs(is_pos, scores, ones.tolist()):
        tp, fp = tp + pos, fp + neg
        total += pos * int(math.ldexp(float(tp) / float(tp + fp), 96))
    assert got == (total, case.row_counts())
    assert type(got.total) is int


@pytest.mark.parametrize(("score_type", "shape"), KINDS)
def test_precision_sum_of_every_kind_of_score(target, rng, size, score_type, shape):
    check_precision_sum(target, spoiled(rng, draw_case(rng, size, score_type, shape)))


@pytest.mark.parametrize("positives", [0, 0.002, 0.998, 1])
@pytest.mark.parametrize("score_type", WIDTHS)
def test_precision_sum_of_rare_classes_and_few_rows(target, rng, size, score_type, positives):
    for n_rows in (0, 1, 2, 33, size):
        check_precision_sum(target, draw_case(rng, n_rows, score_type, "spread", positives))


@pytest.mark.parametrize("above", [(5, 0), (0, 7), (2**33 + 1, 2**40), (0, 2**50)])
@pytest.mark.parametrize("score_type", WIDTHS)
def test_precision_sum_of_a_range_below_other_rows(target, rng, size, score_type, above):
    """Below 2**50 negatives, a precision has bits under the unit, which are rounded down."""
    check_precision_sum(target, draw_case(rng, size // 3, score_type, "one huge tie"), *above)


@pytest.mark.parametrize("seed", range(4))
def test_precision_sum_of_many_rows(target, seed):
    rng = np.random.default_rng(seed)
    shape = ["spread", "narrow", "one huge tie"][seed % 3]
    n_rows = min(target.max_rows, 150_000)
    check_precision_sum(target, draw_case(rng, n_rows, WIDTHS[1 + seed % 2], shape))


def whole(weight):
    """A float64 in units of 2**-1074, of which every one is a whole number."""
    numerator, denominator = weight.as_integer_ratio()
    return numerator * (2**1074 // denominator)


def check_weighted_count(target, case):
    got = offered(target, "weighted_count", case.score_type)(case.rows(target))
    is_pos, scores, weights = case.kept()
    tp = fp = won = 0
    for neg, pos in runs(is_pos, scores, map(whole, weights.tolist())):
        won += neg * (2 * tp + pos)
        tp, fp = tp + pos, fp + neg
    assert got.row_counts == case.row_counts()
    # Sums of non-negative terms in any order, so small shares keep their digits too.
    close = {"rel": 1e-11, "abs": 0}
    assert (got.total_pos, got.total_neg) == pytest.approx((tp / 2**1074, fp / 2**1074), **close)
    if tp and fp:
        share = Fraction(won, 2 * tp * fp)
        shares = [Fraction(x) / (Fraction(got.won) + Fraction(got.lost)) for x in got[2:4]]
        assert list(map(float, shares)) == pytest.approx([float(share), float(1 - share)], **close)
    else:
        assert (got.won, got.lost) == (0, 0)
    return got


@pytest.mark.parametrize(("score_type", "shape"), KINDS)
def test_weighted_count_of_every_kind_of_score(target, rng, size, score_type, shape):
    case = spoiled(rng, draw_case(rng, size // 3, score_type, shape))
    check_weighted_count(target, weighted(rng, case, "bad"))
    # Among weights of one size, no row's mistake is hidden by a heavier row.
    check_weighted_count(target, case._replace(weights=rng.uniform(1, 2, size // 3)))


@pytest.mark.parametrize("positives", [0, 0.002, 0.998, 1])
@pytest.mark.parametrize("score_type", WIDTHS)
def test_weighted_count_of_rare_classes_and_few_rows(target, rng, size, score_type, positives):
    for n_rows in (0, 1, 2, 33, size // 3):
        case = draw_case(rng, n_rows, score_type, "spread", positives)
        check_weighted_count(target, case._replace(weights=rng.uniform(1, 2, n_rows)))
    check_weighted_count(target, case._replace(weights=np.zeros(n_rows)))


@pytest.mark.parametrize("scales", [(1e-300, 1e-300), (1e300, 1e300), (1e300, 1e-300)])
@pytest.mark.parametrize("score_type", WIDTHS)
def test_weighted_count_where_products_leave_float64(target, rng, score_type, scales):
    case = draw_case(rng, 500, score_type)
    weights = rng.uniform(1, 2, 500) * np.where(case.labels, *scales)
    check_weighted_count(target, case._replace(weights=weights))


@pytest.mark.parametrize("score_type", WIDTHS)
def test_weighted_count_of_perfect_and_constant_models_is_exact(target, rng, score_type):
    labels, weights = (rng.random(900) < 0.4).astype(np.uint8), rng.exponential(size=900)
    apart = (rng.integers(0, 50, 900) + 64 * labels).astype(np.float32)
    perfect, reverse, constant = (
        check_weighted_count(target, Case(labels, scores, score_type, weights=weights))
        for scores in (apart, -apart, np.ones_like(apart))
    )
    assert (perfect.lost, reverse.won, constant.won) == (0, 0, constant.lost)


@pytest.mark.parametrize("seed", range(4))
def test_weighted_count_of_many_rows(target, seed):
    rng = np.random.default_rng(seed)
    shape = ["spread", "narrow", "one huge tie"][seed % 3]
    n_rows = min(target.max_rows, 80_000)
    case = draw_case(rng, n_rows, WIDTHS[1 + seed % 2], shape)
    check_weighted_count(target, case._replace(weights=rng.uniform(0, 2, n_rows)))
