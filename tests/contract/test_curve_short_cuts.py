"""The optional primitives for DeLong's variance and for a part of the ROC curve."""

import numpy as np
import pytest

from tests.contract.cases import draw_case, spoiled
from tests.contract.test_short_cuts import KINDS, WIDTHS, offered, runs
from tests.contract.test_tie_table import expected_table


def check_placement_sums(target, case):
    got = offered(target, "placement_sums", case.score_type)(case.rows(target))
    is_pos, scores, ones = case.kept()
    tp = fp = won = pos_squares = neg_squares = 0
    for neg, pos in runs(is_pos, scores, ones.tolist()):
        won += neg * (2 * tp + pos)
        pos_squares += pos * (2 * fp + neg) ** 2
        neg_squares += neg * (2 * tp + pos) ** 2
        tp, fp = tp + pos, fp + neg
    assert got == (won, pos_squares, neg_squares, case.row_counts())
    assert {type(number) for number in got[:3]} == {int}


def check_focused_table(target, rng, case, shares=(0.3, 0.5)):
    """Ranges are listed and counted at random, each with its own share."""
    asked = []

    def focus(pos, neg):
        asked.extend([pos.copy(), neg.copy(), *(rng.random(pos.size) < share for share in shares)])
        return asked[2], asked[3]

    table, net_wins = offered(target, "focused_table", case.score_type)(case.rows(target), focus)
    scores, pos, neg = expected_table(*case.kept())
    is_own_score, expected_net_wins = np.ones(scores.size, bool), 0
    # Where most rows are to be listed, all may be.
    is_whole = np.array_equal(target.backend.to_host(table.scores), scores) and not net_wins
    if asked and not (is_whole and 2 * (asked[0] + asked[1])[asked[2]].sum() > (pos + neg).sum()):
        range_pos, range_neg, is_listed, is_counted = asked
        assert (range_pos + range_neg).all()
        ranges = np.searchsorted((range_pos + range_neg).cumsum(), (pos + neg).cumsum())
        assert np.bincount(ranges, pos).tolist() == range_pos.tolist()
        assert np.bincount(ranges, neg).tolist() == range_neg.tolist()
        pos_above = pos.cumsum() - pos - (range_pos.cumsum() - range_pos)[ranges]
        pos_below = range_pos[ranges] - pos_above - pos
        expected_net_wins = (neg * (pos_above - pos_below))[(is_counted & ~is_listed)[ranges]].sum()
        starts = np.flatnonzero(is_listed[ranges] | (np.diff(ranges, prepend=-1) > 0))
        is_own_score, scores = is_listed[ranges[starts]], np.minimum.reduceat(scores, starts)
        pos, neg = np.add.reduceat(pos, starts), np.add.reduceat(neg, starts)
    got_scores, got_pos, got_neg = map(target.backend.to_host, table[:3])
    np.testing.assert_array_equal(got_pos, pos, strict=True)
    np.testing.assert_array_equal(got_neg, neg, strict=True)
    np.testing.assert_array_equal(got_scores[is_own_score], scores[is_own_score], strict=True)
    assert (got_scores <= scores).all()
    assert (net_wins, type(net_wins)) == (expected_net_wins, int)
    assert (table.offsets, table.row_counts) == (None, case.row_counts())


@pytest.mark.parametrize(("score_type", "shape"), KINDS)
def test_every_kind_of_score(target, rng, size, score_type, shape):
    case = spoiled(rng, draw_case(rng, size, score_type, shape))
    check_placement_sums(target, case)
    check_focused_table(target, rng, case)


@pytest.mark.parametrize("positives", [0, 0.002, 0.998, 1])
@pytest.mark.parametrize("score_type", WIDTHS)
def test_rare_classes_and_few_rows(target, rng, size, score_type, positives):
    for n_rows in (0, 1, 2, 33, size):
        case = draw_case(rng, n_rows, score_type, "spread", positives)
        check_placement_sums(target, case)
        check_focused_table(target, rng, case)


@pytest.mark.parametrize("shares", [(0, 0), (0, 1), (1, 0)])
def test_a_focus_on_nothing_or_on_all(target, rng, size, shares):
    check_focused_table(target, rng, draw_case(rng, size, "float32"), shares)
