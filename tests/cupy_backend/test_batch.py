"""A training batch's few rows, in two launches. These also run on a real GPU."""

import numpy as np
import pytest

from tests.contract.cases import SHAPES, draw_case, spoiled
from tests.cupy_backend.test_partition import check


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_with_bad_rows(limited, rng, shape):
    check(limited(), spoiled(rng, draw_case(rng, 4500, "float32", shape)))


@pytest.mark.parametrize("score_type", ["bool", "float16", "int64", "float64"])
def test_every_width(limited, rng, score_type):
    case = draw_case(rng, 250 if score_type == "bool" else 4500, score_type, "whole range")
    check(limited(), spoiled(rng, case))


@pytest.mark.parametrize(
    ("n_rows", "positives"), [(2047, 0.5), (2048, 1), (2049, 0), (4096, 0.001), (2**14, 0.1)]
)
def test_whole_tiles_and_rare_classes(limited, rng, n_rows, positives):
    check(limited(), draw_case(rng, n_rows, "float32", "narrow", positives))


def test_a_tile_whose_rows_are_all_skipped(limited, rng):
    case = draw_case(rng, 5000, "float32")
    case.scores[2048:4096] = np.nan
    check(limited(), case)
