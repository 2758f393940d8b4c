"""The kernels within the limits of a T4, a consumer card and an H100, each compiled for its own."""

import pytest

from tests import targets
from tests.contract.cases import draw_case, spoiled, weighted
from tests.contract.test_counts import check_counts
from tests.contract.test_one_vs_rest import check_one_vs_rest, draw_matrix
from tests.contract.test_short_cuts import check_weighted_count
from tests.contract.test_tie_table import check_table
from tests.cupy_backend.routes import on_route
from tests.oracles import midrank_counts


@pytest.fixture(params=["t4", "rtx4090", "h100"])
def card(request):
    return request.param


@pytest.fixture
def target(mock_device, monkeypatch, card):
    return targets.set_up(f"cupy-mock:{card}", monkeypatch)


# The other routes differ from these in nothing that a card's limits could affect.
@pytest.mark.parametrize(
    "route", ["batch", "sort", "search", "partition of large buckets", "partition of groups"]
)
def test_each_way_of_counting_float32(target, rng, route):
    case = spoiled(rng, draw_case(rng, 30_011, "float32"))
    check_counts(on_route(target, route), case, oracle=midrank_counts)


def test_the_weighted_partition(target, rng):
    case = spoiled(rng, draw_case(rng, 9_001, "float32", "narrow"))
    check_weighted_count(on_route(target, "partition"), case._replace(weights=rng.random(9_001)))


def test_one_vs_rest(target, rng):
    check_one_vs_rest(target, *draw_matrix(rng, 600, 40, "float32"), "float32")


def test_a_weighted_table(target, rng):
    check_table(target, weighted(rng, draw_case(rng, 9_001, "float32"), "float64"))


def test_a_histogram_takes_the_shared_memory_that_the_card_has(mock_device, card, target, rng):
    case = draw_case(rng, 70_001, "bfloat16", "whole range")
    with mock_device.watch() as usage:
        check_counts(target, case, oracle=midrank_counts)
    taken = max(launch.shared_bytes for launch in usage.launches)
    assert 0.9 < taken / mock_device.CARDS[card].opt_in_shared_bytes <= 1
