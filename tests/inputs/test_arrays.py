"""What each kind of argument gets."""

from fractions import Fraction

import dask.array
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

import gpuauc
from gpuauc._inputs.read import read_numbers

Y = [0, 1, 0, 0, 1, 1, 0, 1]
K = list(range(1, 9))
AUC = 0.6875


class OnlyDLPack:
    def __init__(self, values):
        array = np.array(values)
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def read_only(values):
    array = np.array(values, np.float32)
    array.flags.writeable = False
    return array


CONTAINERS = {
    "tuple": tuple,
    "objects": lambda x: np.array(x, object),
    "strided": lambda x: np.repeat(x, 3)[::3],
    "reversed": lambda x: np.array(x[::-1], np.float32)[::-1],
    "read-only": read_only,
    "big-endian": lambda x: np.array(x, ">f4"),
    "unaligned": lambda x: np.frombuffer(b"." + np.array(x, "f8").tobytes(), "f8", offset=1),
    "one column": lambda x: np.array(x)[:, None],
    "masked": np.ma.array,
    "NumPy bfloat16": lambda x: np.array(x, ml_dtypes.bfloat16),
    "torch": torch.tensor,
    "torch with grad": lambda x: torch.tensor(x, dtype=torch.float32, requires_grad=True) * 1,
    "torch strided bfloat16": lambda x: torch.tensor([x, x], dtype=torch.bfloat16).T.contiguous()[
        :, 0
    ],
    "JAX": jnp.array,
    "JAX bfloat16": lambda x: jnp.array(x, jnp.bfloat16),
    "DLPack": OnlyDLPack,
    "pandas": lambda x: pd.Series(x, index=range(len(x), 0, -1)),
    "pandas nullable": lambda x: pd.array(x, "Float32"),
    "pandas categorical": lambda x: pd.Series(pd.Categorical(x, sorted(set(x), reverse=True))),
    "pandas Arrow": lambda x: pd.Series(x, dtype="int16[pyarrow]"),
    "pandas frame": lambda x: pd.DataFrame({"x": x}),
    "polars": pl.Series,
    "polars frame": lambda x: pl.DataFrame({"x": x}),
    "Arrow": pa.array,
    "Arrow chunks": lambda x: pa.chunked_array([x[:3], x[3:]]),
    "Arrow dictionary": lambda x: pa.array(x).dictionary_encode(),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(backend, container):
    make = CONTAINERS[container]
    assert gpuauc.roc_auc_score(make(Y), make(K), backend=backend) == AUC


@pytest.mark.parametrize("make", [np.asarray, torch.from_numpy, pa.array, pl.Series])
def test_reading_copies_nothing(make):
    scores = np.arange(100, dtype=np.float32)
    assert np.shares_memory(read_numbers(make(scores), "y_score").values, scores)


@pytest.mark.parametrize("method", ["rank", "pairwise", "trapezoid"])
@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64", "float32"])
def test_arguments_are_left_unchanged(backend, rng, method, dtype):
    labels, scores = rng.integers(0, 2, 300, np.uint8), rng.integers(0, 999, 300).astype(dtype)
    before = labels.tobytes(), scores.tobytes()
    gpuauc.pair_counts(labels, scores, method=method, backend=backend)
    assert (labels.tobytes(), scores.tobytes()) == before


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (list, np.ndarray),
        (pd.Series, np.ndarray),
        (jnp.array, np.ndarray),  # By default it cannot hold 64-bit counts.
        (torch.tensor, torch.Tensor),
    ],
)
def test_array_results_have_the_scores_type(backend, make, kind):
    table = gpuauc.tie_table(Y, make(K), backend=backend)
    assert {type(array) for array in (table.scores, table.pos, table.neg)} == {kind}
    assert str(table.pos.dtype).endswith("int64")


BIG = [2**60 + k for k in K]
WITH_A_NULL = {
    "NaN": lambda x: np.array([*x, np.nan], object).astype(float) if x is Y else [*K, np.nan],
    "None": lambda x: [*x, None],
    "masked": lambda x: np.ma.array([*x, 0], mask=[0] * 8 + [1]),
    "pandas": lambda x: pd.Series([*x, None], dtype="Int64"),
    "pandas categorical": lambda x: pd.Categorical(pd.array([*x, None], "Int64")),
    "polars": lambda x: pl.Series([*x, None]),
    "Arrow": lambda x: pa.array([*x, None]),
}


@pytest.mark.parametrize("kind", WITH_A_NULL)
@pytest.mark.parametrize("argument", ["y_true", "y_score"])
def test_nulls_are_refused_or_dropped(backend, kind, argument):
    arguments = {"y_true": [*Y, 1], "y_score": [*BIG, 0]}
    arguments[argument] = WITH_A_NULL[kind](Y if argument == "y_true" else BIG)
    with pytest.raises(ValueError, match=f'{argument} has 1 NaN or missing value; .*"omit"'):
        gpuauc.roc_auc_score(**arguments, backend=backend)
    assert gpuauc.roc_auc_score(**arguments, nan_policy="omit", backend=backend) == AUC


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float64"])
def test_standard_labels_need_no_pos_label(backend, dtype):
    assert gpuauc.pair_counts(np.array(Y, dtype), K, backend=backend).auc == AUC
    if dtype[0] in "if":
        assert gpuauc.pair_counts(2 * np.array(Y, dtype) - 1, K, backend=backend).auc == AUC


@pytest.mark.parametrize(
    "make",
    [
        list,
        np.array,
        pd.Series,
        pd.Categorical,
        pl.Series,
        pa.array,
    ],
)
@pytest.mark.parametrize(("low", "high"), [(1, 2), (0, 255), ("cat", "dog")])
def test_other_labels(backend, make, low, high):
    labels = make([high if y else low for y in Y])
    assert gpuauc.pair_counts(labels, K, pos_label=high, backend=backend).auc == AUC
    assert gpuauc.pair_counts(labels, K, pos_label=low, backend=backend).auc == 1 - AUC
    assert gpuauc.roc_auc_score(labels, K, backend=backend) == AUC  # As in scikit-learn.
    with pytest.raises(ValueError, match=f"has labels {low!r}, {high!r}, so pass pos_label"):
        gpuauc.pair_counts(labels, K, backend=backend)


def test_text_labels_that_first_appear_late():
    labels = np.repeat(["yes", "no"], [300_000, 1])
    counts = gpuauc.pair_counts(labels, np.arange(labels.size), pos_label="no")
    assert counts == gpuauc.PairCounts(1, 300_000, 300_000, 0)


def test_pixel_maps_are_pooled(backend):
    labels, scores = np.reshape(Y, (2, 2, 2)), np.asfortranarray(np.reshape(K, (2, 2, 2)))
    assert gpuauc.pair_counts(labels, scores, backend=backend).auc == AUC
    assert gpuauc.roc_auc_score(labels, scores, average="micro", backend=backend) == AUC


@pytest.mark.parametrize(
    ("labels", "scores", "options", "error", "message"),
    [
        ([], [], {}, ValueError, "y_true and y_score have no rows"),
        ([0, 1], [1, 2, 3], {}, ValueError, "y_score has 3 rows but y_true has 2"),
        (np.eye(2), np.ones((4, 1)), {}, ValueError, r"shape \(4, 1\) but y_true has shape"),
        ([0, 1], [[1], [2, 3]], {}, ValueError, "y_score has rows of unequal lengths"),
        ([0, 1], [1j, 2j], {}, TypeError, "y_score has dtype complex128"),
        ([0, 1], ["0.1", "0.2"], {}, TypeError, "y_score must hold real numbers, got text"),
        ([0, 1], [Fraction(1), Fraction(2)], {}, TypeError, "integers or floats, got a Fraction"),
        ([0, "a"], [1, 2], {}, TypeError, "y_true"),
        ([0, 1], [2**60 + 1, 0.5], {}, ValueError, "no one dtype of 64 bits"),
        (1, 0.5, {}, TypeError, "y_true must be an array or a sequence, got one int"),
        ([0, 1], scipy.sparse.csr_array([[1], [2]]), {}, TypeError, "y_score.toarray"),
        ([0, 1], dask.array.arange(2), {}, TypeError, r"use gpuauc\.dask"),
        ([0, 1, 0.3], [1, 2, 3], {}, ValueError, "soft label 0.3"),
        ([1, 0.5], [1, 2], {"pos_label": 1}, ValueError, "soft label 0.5"),
        ([0, 1, 2], [1, 2, 3], {}, ValueError, "more than two labels, among them 0, 1, 2"),
        ([-1, 0, 1], [1, 2, 3], {}, ValueError, "more than two labels"),
        ([0, 1], [1, 2], {"pos_label": 7}, ValueError, "pos_label=7 is not a label"),
        ([0.0, 1.0], [1, 2], {"pos_label": 10**400}, ValueError, "is not a label"),
        ([0, 1], [1, 2], {"pos_label": [1]}, TypeError, "pos_label must be one number"),
        ([0, 1], [np.nan] * 2, {"nan_policy": "omit"}, ValueError, "no rows without a missing"),
        ([0, 1], [1, 2], {"nan_policy": "drop"}, ValueError, "nan_policy must be"),
        ([0, 1], [1, 2], {"decimals": 1.5}, TypeError, "decimals must be an integer"),
        ([0, 1], [1, 2], {"decimals": 23}, ValueError, "decimals must be within ±22"),
        ([0, 1], [1, 2], {"method": "sort"}, ValueError, "method must be one of"),
    ],
)
def test_errors(backend, labels, scores, options, error, message):
    with pytest.raises(error, match=message):
        gpuauc.pair_counts(labels, scores, backend=backend, **options)


@pytest.mark.parametrize("weight", [-1, np.inf, np.nan, None])
@pytest.mark.parametrize("nan_policy", ["raise", "omit"])
def test_bad_weights(backend, weight, nan_policy):
    with pytest.raises(ValueError, match="sample_weight has 1 negative or non-finite value;"):
        gpuauc.tie_table(
            Y, K, sample_weight=[1] * 7 + [weight], nan_policy=nan_policy, backend=backend
        )


@pytest.mark.parametrize("absent", [np.nan, None])
def test_a_bad_weight_is_refused_in_an_omitted_row_too(backend, absent):
    options = {"sample_weight": [1, -1, np.nan], "nan_policy": "omit", "backend": backend}
    with pytest.raises(ValueError, match="sample_weight has 2 negative"):
        gpuauc.tie_table([0, 1, 1], [1, 2, absent], **options)
    options["sample_weight"] = [1, 1, np.nan]
    with pytest.raises(ValueError, match="sample_weight has 1 negative"):
        gpuauc.tie_table([0, 1, 1], [1, 2, absent], **options)
    with pytest.raises(ValueError, match="sample_weight has 1 negative"):
        gpuauc.grouped_auc([0, 1, 1], [1, 2, absent], [7, 7, 7], **options)
