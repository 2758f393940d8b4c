"""Long doubles and decimals, which have more digits than float64."""

from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

import gpuauc
import gpuauc.dask

wide = pytest.mark.skipif(np.finfo(np.longdouble).nmant <= 52, reason="it is float64 here")
ONE = np.longdouble(1)


@wide
@pytest.mark.parametrize("kind", ["near 1", "near -3", "tiny", "huge", "thirds"])
def test_long_doubles_rank_exactly(backend, rng, kind):
    labels = rng.random(300) < 0.4
    ranks = rng.integers(-50, 50, 300) + 30 * labels
    scores = {
        "near 1": 1 + ranks * ONE / 2**62,
        "near -3": ranks * ONE / 2**56 - 3,
        "tiny": np.ldexp(ranks * ONE, -5000),
        "huge": np.ldexp(ranks * ONE, 5000),
        "thirds": ranks * ONE / 3,
    }[kind]
    scores[:3], ranks[:3] = [np.nan, np.inf, -np.inf], [0, 99, -99]
    options = {"nan_policy": "omit", "backend": backend}
    for name in ("roc_auc_score", "average_precision_score"):
        expected = getattr(metrics, name)(labels[1:], ranks[1:])
        found = getattr(gpuauc, name)(labels * ONE, pd.Series(scores), **options)
        assert found == pytest.approx(expected, abs=1e-14)
    assert len(gpuauc.tie_table(labels, scores, **options)) == np.unique(ranks[1:]).size


@wide
def test_a_threshold_among_long_doubles_gives_its_counts_or_is_refused(rng):
    labels, scores = rng.random(200) < 0.5, rng.permutation(200) * ONE / 7
    for limit in np.linspace(0.1, 0.9, 9):
        point = gpuauc.operating_point(labels, scores, min_tpr=limit)
        assert (scores >= point.threshold).sum() == point.tp + point.fp
    crowded = 1 - scores / 2**58
    assert gpuauc.brier_score(labels, crowded) == pytest.approx(1 - labels.mean())
    with pytest.raises(ValueError, match="more digits than float64"):
        gpuauc.operating_point(labels, crowded, min_tpr=0.5)


@pytest.mark.parametrize(
    "scores",
    [
        np.array([Decimal("0.1"), Decimal("0.10000000000000000001")]),
        pytest.param(ONE + np.array([0, 2.0**-60]), marks=wide),
    ],
)
def test_batches_and_chunks_make_no_false_tie(scores):
    exact, binned = gpuauc.Accumulator(), gpuauc.BinnedAccumulator()
    exact.update([0], scores[:1])
    with pytest.raises(ValueError, match="batches cannot be ranked together"):
        exact.update([1], scores[1:])
    with pytest.raises(ValueError, match="chunks cannot be ranked together"):
        gpuauc.dask.roc_auc_score(da.arange(2, chunks=1), da.from_array(scores, chunks=1))
    binned.update([0], scores[:1])
    binned.update([1], scores[1:])
    assert binned.bounds() == (0, 1)


@pytest.mark.parametrize("null", [[], [None]])
@pytest.mark.parametrize(
    "column",
    [
        lambda items: pa.array(items, pa.decimal128(38, 30)),
        lambda items: pa.array(items, pa.decimal256(60, 40)),
        lambda items: pl.Series(items, dtype=pl.Decimal(38, 30)),
        lambda items: pd.Series(items, dtype=pd.ArrowDtype(pa.decimal256(60, 40))),
        lambda items: pd.Series(items, dtype="category"),
    ],
)
def test_decimal_columns_make_no_false_tie(column, null):
    labels, options = [0, 1, *[0] * len(null)], {"nan_policy": "omit"}
    assert gpuauc.roc_auc_score(labels, column([Decimal("0.1"), Decimal(1), *null]), **options) == 1
    close = [Decimal("0.1"), Decimal("0.1" + "0" * 24 + "1"), *null]
    with pytest.raises(ValueError, match="would tie as float64"):
        gpuauc.roc_auc_score(labels, column(close), **options)
