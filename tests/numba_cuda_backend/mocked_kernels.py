"""Compiled kernels, with their real typing and tile sizes, on the mock device.

Compiling takes most of the time, so this keeps to a few dtypes. For all of them, run the contract
suite with ``GPUAUC_TEST_BACKENDS=numba-cuda-mock``.
"""

import numpy as np
import pytest
from numba import cuda

import gpuauc
from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels import pairs
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import UINT8
from tests.contract.cases import draw_case, segmented, spoiled, weighted
from tests.contract.test_counts import check_counts
from tests.contract.test_tie_table import check_table
from tests.oracles import exact_auc


@pytest.fixture(autouse=True)
def _in_scope(target):
    with target.backend.scope(Column(np.zeros(0, np.uint8), UINT8)):
        yield


@pytest.mark.filterwarnings("error")
def test_a_public_call(target, rng):
    """Its grid is small, of which Numba must not warn."""
    labels, scores, *_ = draw_case(rng, 5000, "float32")
    found = gpuauc.roc_auc_score(labels, target.place(scores), backend="numba-cuda")
    assert found == exact_auc(labels, scores)


def test_an_empty_array_can_be_launched_with(target):
    one = device.upload(np.zeros(1, np.int64))
    pairs.place_sorted(one, one, device.empty(0, np.int64), doubled := device.upload(np.array([7])))
    assert device.download(doubled).tolist() == [0]


@pytest.mark.parametrize("primitive", ["rank_count", "pairwise_count"])
def test_keys_of_64_bits_are_not_rounded(target, rng, primitive):
    case = draw_case(rng, 2500, "uint64", "whole range")
    case.scores[::2] = 2**63 + rng.integers(0, 9, 1250, np.uint64)
    check_counts(target, case, primitive)


def test_a_weighted_table_of_groups_with_bad_rows(target, rng):
    case = weighted(rng, spoiled(rng, draw_case(rng, 2500, "float32", "few values")), "float64")
    check_table(target, segmented(rng, case, 3, "groups"))


@pytest.mark.filterwarnings("ignore:Grid size")
def test_mixed_signs_round_here_as_they_would_on_a_gpu(target):
    """The simulator computes in Python's integers, and would give the exact sum."""

    @cuda.jit
    def mixed(signed, unsigned):
        either = signed[0] if signed[1] else unsigned[0]
        signed[0] = either + 1

    signed = target.place(np.array([2**60, 1]))
    mixed[1, 1](signed, target.place(np.zeros(1, np.uint64)))
    assert signed.copy_to_host()[0] == 2**60
