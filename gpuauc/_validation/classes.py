"""Scores with a column for each class, given where one column is wanted."""

from __future__ import annotations

from typing import Literal, TypeAlias

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._process.warnings import warn
from gpuauc._validation.options import check_choice

Pooling: TypeAlias = Literal["micro"] | None

_SAMPLED_LABELS = 2**12
_LEAST_ROWS = 16


def one_column_advice(name: str) -> str:
    """The end of a sentence. Either logit alone can rank the rows quite unlike the model."""
    return (
        f"for two classes pass {name}[:, 1] if these are probabilities, but {name}[:, 1] - "
        f"{name}[:, 0] if they are logits"
    )


def check_pooling(labels: Column, average: Pooling) -> None:
    """Refuse to pool the columns of a label matrix unasked.

    Pooled, a model that knows only how common each label is seems to rank well. More dimensions
    are a batch of maps, whose pixels are meant to be pooled.
    """
    check_choice(average, "average", ("micro", None))
    shape = labels.values.shape
    if average is None and len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"{labels.name} has {shape[1]:,} columns, and pooling them gives no label's result. "
            'Pass one column at a time, or average="micro" to pool all cells, as for a mask.'
        )


def may_be_one_hot(labels: Column) -> bool:
    shape = labels.values.shape
    return len(shape) == 2 and shape[0] > shape[1] > 1 and labels.categories is None


def warn_if_one_hot(backend: Backend, labels: Column, scores_name: str) -> None:
    """Call it in a scope, for labels that `may_be_one_hot`. It waits for the device."""
    xp, (n_rows, n_columns) = backend.xp, labels.shape
    n_rows = min(n_rows, max(_SAMPLED_LABELS // n_columns, _LEAST_ROWS))
    first = backend.asarray(backend.to_float64(labels.part(0, n_rows)))
    ones = xp.reshape(xp.astype(first == 1, xp.int64), (n_rows, n_columns))
    if xp.all(xp.sum(ones, axis=1) == 1):
        advice = "for a class's own, pass its column of each, with probabilities and not logits"
        if n_columns == 2:
            advice = f"{one_column_advice(scores_name)}, with {labels.name}[:, 1]"
        warn(
            f"{labels.name} looks one-hot, and its {n_columns:,} columns are pooled, which gives "
            f"no class's AUC; {advice}. To pool them without this warning, flatten both."
        )
