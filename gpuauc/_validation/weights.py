"""What weights mean to a variance."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array
from gpuauc._validation.missing import bad_weights
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import bad_weights_error

WeightType: TypeAlias = Literal["frequency", "sampling"]


def check_weight_type(weight_type: object, has_weights: bool, required: bool = True) -> None:
    if weight_type is not None:
        check_choice(weight_type, "weight_type", get_args(WeightType))
        if not has_weights:
            raise ValueError("weight_type says what sample_weight means, but there is none.")
    elif has_weights and required:
        raise ValueError(
            "sample_weight needs a weight_type, since the variance depends on what a weight means. "
            "Pass 'frequency' if a row stands for that many identical rows that were all observed, "
            "or 'sampling' if it is one observation that counts for more or less than others, as "
            "in a survey or after downsampling."
        )


def checked_weights(backend: Backend, weights: Column, weight_type: WeightType | None) -> Array:
    """The weights as a flat float64 array."""
    xp = backend.xp
    if count := int(xp.count_nonzero(bad_weights(backend, weights))):
        raise bad_weights_error(count)
    values = backend.asarray(backend.to_float64(weights))
    if weight_type == "frequency" and (fractions := values[xp.floor(values) < values]).shape[0]:
        raise ValueError(
            f"The weight {float(fractions[0])!r} is no whole number, so it is not a frequency; "
            "the weight type 'sampling' takes any weights."
        )
    return values
