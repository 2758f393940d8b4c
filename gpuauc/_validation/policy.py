"""How rows are to be read, and which of the things found in them are errors."""

from __future__ import annotations

import functools
import numbers
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from gpuauc._backends.records import RowCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType

Label: TypeAlias = bool | int | float | str | bytes
NanPolicy: TypeAlias = Literal["raise", "omit"]
Convention: TypeAlias = Literal["strict", "greater", "rest"]
"""What is done with labels other than bool, {0, 1} and {-1, 1}.

strict
    Two labels, of which `pos_label` names one.
greater
    The same, but with no `pos_label` the greater of two is positive.
rest
    The same as strict, but `pos_label` may stand against any number of other classes.
"""

NO_WEIGHT = "sample_weight is 0 in every row"
MAX_DECIMALS = 22  # The highest power of ten that float64 holds exactly.


class ManyLabelsError(ValueError):
    """A binary metric was given more than two labels."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ValueError, self.args  # Pickles hold no private names.


class NoWeightError(ValueError):
    """A result was asked of rows whose weights are all zero."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ValueError, self.args


class InputSummary(NamedTuple):
    """A `RowCounts` with labels in place of keys, so that it merges across label dtypes."""

    n_pos: int = 0
    n_neg: int = 0
    nan_scores: int = 0
    nan_labels: int = 0
    bad_weights: int = 0
    negatives: tuple[Any, ...] = ()
    """The lowest and highest label of the negative rows: two, one or none."""

    @classmethod
    def of(cls, row_counts: RowCounts, dtype: DType, categories: Any = None) -> InputSummary:
        """`dtype` and `categories` are those of the label column."""
        if not row_counts.n_neg:
            return cls(*row_counts[:5])
        low, high = row_counts.low_label, row_counts.high_label
        found: tuple[Any, ...] = (_value(dtype, low),)
        if high != low:
            found += (_value(dtype, high),)
        if categories is not None:
            found = tuple(categories[list(found)].tolist())
        return cls(*row_counts[:5], found)

    def merged(self, other: InputSummary) -> InputSummary:
        labels = _in_order({*self.negatives, *other.negatives})
        counts = (mine + theirs for mine, theirs in zip(self[:5], other[:5], strict=True))
        return InputSummary(*counts, (*labels[:1], *labels[1:][-1:]))  # type: ignore[call-arg, arg-type]


class InputPolicy(NamedTuple):
    """The options that every function of labels and scores takes. Build it with `of`."""

    pos_label: Label | None = None
    nan_policy: NanPolicy = "raise"
    decimals: int | None = None
    convention: Convention = "strict"
    ignore_index: Label | None = None
    allow_empty: bool = False
    """Whether a sample may have no rows, as a stream's batch or an array's chunk may."""

    @classmethod
    def of(
        cls,
        pos_label: object = None,
        nan_policy: NanPolicy = "raise",
        decimals: int | None = None,
        convention: Convention = "strict",
        ignore_index: object = None,
    ) -> InputPolicy:
        """Check the options as a caller gave them."""
        if pos_label is decimals is ignore_index is None and nan_policy == "raise":
            return _DEFAULTS[convention]
        if nan_policy not in ("raise", "omit"):
            raise ValueError(f"nan_policy must be 'raise' or 'omit', got {nan_policy!r}.")
        if decimals is not None:
            if isinstance(decimals, bool) or not isinstance(decimals, numbers.Integral):
                raise TypeError(f"decimals must be an integer or None, got {decimals!r}.")
            decimals = int(decimals)
            if abs(decimals) > MAX_DECIMALS:
                raise ValueError(f"decimals must be within ±{MAX_DECIMALS}, got {decimals}.")
        positive, ignored = _label(pos_label, "pos_label"), _label(ignore_index, "ignore_index")
        return cls(positive, nan_policy, decimals, convention, ignored)

    @property
    def positive(self) -> Label:
        return 1 if self.pos_label is None else self.pos_label

    def revised(self, found: InputSummary) -> InputPolicy | None:
        """The policy to read the rows by again, if their labels show that 1 is not the positive."""
        if self.convention != "greater" or self.pos_label is not None or _is_standard(found):
            return None
        labels = self._labels(found)
        if len(labels) > 2 or _soft(labels) is not None:
            return None
        return self._replace(pos_label=labels[-1])

    def check(self, found: InputSummary, labels: str = "y_true", scores: str = "y_score") -> None:
        """Raise for what this policy does not allow. `labels` and `scores` name the arguments."""
        if self.nan_policy == "raise":
            if found.nan_labels:
                raise missing_values_error(labels, found.nan_labels)
            if found.nan_scores:
                raise missing_values_error(scores, found.nan_scores)
        if found.bad_weights:
            raise bad_weights_error(found.bad_weights)
        if self.pos_label is None and _is_standard(found):
            return
        seen = self._labels(found)
        listed = ", ".join(map(repr, seen))
        named = self.pos_label is not None and (len(seen) < 2 or found.n_pos > 0)
        soft = _soft(seen)
        # Two fractions are labels like any others, if `pos_label` is one of them.
        if named and len(seen) <= 2 and (soft is None or _soft([self.pos_label]) is not None):
            return
        if soft is not None:
            raise soft_label_error(labels, soft)
        if self.convention == "rest" and self.pos_label is not None:
            return
        if len(seen) > 2:
            raise ManyLabelsError(
                f"{labels} has more than two labels, among them {listed}; "
                "a binary metric takes two."
            )
        if self.pos_label is not None:
            raise ValueError(
                f"pos_label={self.pos_label!r} is not a label of {labels}, which has {listed}."
            )
        raise ValueError(
            f"{labels} has labels {listed}, so pass pos_label to name the positive one; "
            "only bool, {0, 1} and {-1, 1} need none."
        )

    def _labels(self, found: InputSummary) -> list[Any]:
        return _in_order({*found.negatives, *([self.positive] if found.n_pos else [])})


_DEFAULTS = {name: InputPolicy(convention=name) for name in get_args(Convention)}


def label_key(labels: Column, label: Label | None) -> int | None:
    """The key that a label has in this column, or None if no row could have it."""
    if label is None:
        return None
    if labels.categories is not None:
        index = np.flatnonzero(labels.categories.astype(object) == label)
        return _key(labels.dtype, int(index[0])) if index.size else None
    return None if isinstance(label, str | bytes) else _key(labels.dtype, label)


def require_rows(n_kept: int, n_given: int, *names: str) -> None:
    """Refuse the arguments with these names if they have no rows, or none that was kept."""
    if not n_kept:
        subject = (
            f"{', '.join(names[:-1])} and {names[-1]} have" if names[1:] else f"{names[0]} has"
        )
        raise ValueError(f"{subject} no rows{' without a missing value' * bool(n_given)}.")


def require_weight(total: float) -> None:
    """Refuse a result of rows whose weights add up to 0, as scikit-learn does.

    The total of rows that have no weights is an integer, and is never refused here.
    """
    if isinstance(total, float) and not total:
        raise NoWeightError(f"{NO_WEIGHT}, which leaves no rows.")


def missing_values_error(name: str, count: int) -> ValueError:
    return ValueError(
        f"{name} has {count:,} NaN or missing value{'s' * (count > 1)}; "
        'pass nan_policy="omit" to drop those rows.'
    )


def bad_weights_error(count: int) -> ValueError:
    return ValueError(
        f"sample_weight has {count:,} negative or non-finite value{'s' * (count > 1)}; "
        "weights must be finite and at least 0."
    )


def too_many_digits_error(name: str, consequence: str) -> ValueError:
    return ValueError(
        f"{name} has more digits than float64 holds, so {consequence}. Convert it to float64 to "
        "accept any ties that this makes, or pass its ranks."
    )


def soft_label_error(name: str, label: float) -> ValueError:
    return ValueError(
        f"{name} has the soft label {label!r}; pass classes, such as 0 and 1. If these are the "
        "scores, the two arguments are the wrong way round."
    )


# One scalar through NumPy takes as long as a tenth of a small call.
_key = functools.lru_cache(256)(DType.key)
_value = functools.lru_cache(256)(DType.value)


def _label(value: Any, name: str) -> Label | None:
    if value is None:
        return None
    if hasattr(value, "item") and getattr(value, "ndim", None) == 0:
        value = value.item()
    if not isinstance(value, Label):
        raise TypeError(f"{name} must be one number or string, got {value!r}.")
    return value


def _is_standard(found: InputSummary) -> bool:
    return found.negatives in ((), (0,), (-1,))


def _soft(labels: list[Any]) -> float | None:
    return next((x for x in labels if isinstance(x, float) and not x.is_integer()), None)


def _in_order(labels: set[Any]) -> list[Any]:
    return sorted(labels, key=lambda x: (isinstance(x, str), isinstance(x, bytes), x))
