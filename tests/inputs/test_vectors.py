"""Embeddings as people hold them: a column with a vector in each cell."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import roc_auc_score

import gpuauc
from gpuauc._inputs.vectors import read_vectors
from tests.tiled import oracles

F4 = pa.float32()
OF_ANY_LENGTHS = {
    "pandas lists": lambda rows: pd.Series(rows, index=range(len(rows), 0, -1)),
    "pandas frame": lambda rows: pd.DataFrame({"embedding": rows}),
    "pandas on Arrow": lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(F4))),
    "objects": lambda rows: pd.Series(rows).to_numpy(),
    "lists": lambda rows: rows,
    "polars List": lambda rows: pl.Series([[0.0], *rows], dtype=pl.List(pl.Float32))[1:],
    "polars frame": lambda rows: pl.DataFrame({"embedding": rows}),
    "Arrow list": lambda rows: pa.array([[0.0], *rows], pa.list_(F4))[1:],
    "Arrow chunks": lambda rows: pa.chunked_array([rows[:2], rows[2:]], pa.large_list(F4)),
    "Arrow view": lambda rows: pa.array(rows, pa.list_view(F4)),
    "Arrow table": lambda rows: pa.table({"embedding": rows}),
}
OF_ONE_LENGTH = {
    "polars Array": lambda rows: pl.Series([[0.0] * 3, *rows], dtype=pl.Array(pl.Float32, 3))[1:],
    "Arrow fixed": lambda rows: pa.array([[0.0] * 3, *rows], pa.list_(F4, 3))[1:],
}
OF_A_MATRIX = {
    "pandas arrays": lambda x: pd.Series(list(x)),
    "pandas tensors": lambda x: pd.Series(list(torch.tensor(x, requires_grad=True))),
    "Arrow tensors": pa.FixedShapeTensorArray.from_numpy_ndarray,
    "Arrow tensors in a table": lambda x: pa.table(
        {"embedding": pa.FixedShapeTensorArray.from_numpy_ndarray(x)}
    )["embedding"],
    "polars from NumPy": pl.Series,
}
OF_LISTS = OF_ANY_LENGTHS | OF_ONE_LENGTH


@pytest.mark.parametrize("kind", OF_LISTS | OF_A_MATRIX)
def test_a_column_of_vectors_is_its_matrix(rng, kind):
    x, ids = rng.normal(size=(12, 3)).astype("f4"), np.arange(12) % 3
    held = OF_LISTS[kind](x.tolist()) if kind in OF_LISTS else OF_A_MATRIX[kind](x)
    values = read_vectors(held, "x").values
    np.testing.assert_array_equal(values, x)
    assert values.dtype == x.dtype or kind not in OF_A_MATRIX
    expected = roc_auc_score(*oracles.all_pairs(x, ids, "cosine"))
    assert gpuauc.verification(held, ids).auc() == pytest.approx(expected)


@pytest.mark.parametrize("kind", OF_ANY_LENGTHS)
@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([3, 3, 2, 3, 4], "Row 2 of embeddings has length 2, but row 0 has length 3"),
        ([0, 3, 3, 3, 3], "Row 0 of embeddings has length 0, but row 1 has length 3"),
        ([0] * 5, r"embeddings has shape \(5, 0\)"),
    ],
)
def test_the_first_ragged_row_is_named(kind, lengths, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.verification(OF_ANY_LENGTHS[kind]([[1.0] * n for n in lengths]), [0, 0, 1, 1, 1])


@pytest.mark.parametrize("kind", OF_LISTS)
@pytest.mark.parametrize("row", [None, [1.0, None, 2.0]])
def test_an_empty_cell_or_number_is_named(kind, row):
    held = OF_LISTS[kind]([[1.0, 2.0, 3.0], row, [3.0, 1.0, 2.0], [2.0, 2.0, 2.0]])
    with pytest.raises(ValueError, match=r"Row 1 of embeddings has (no vector|a missing|a NaN)"):
        gpuauc.verification(held, [0, 0, 1, 1])


@pytest.mark.parametrize("hold", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("row", [["a", "b"], [[1.0], [2.0]], "[1.0, 2.0]"])
def test_cells_of_text_or_of_matrices_are_refused(hold, row):
    with pytest.raises((TypeError, ValueError), match=r"^embeddings (must|has shape)"):
        gpuauc.verification(hold([row] * 4), [0, 0, 1, 1])
