"""The results of one binary sample on which the public functions are built.

Each is called within the sample's scope, and raises for bad input.
"""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

from gpuauc._backends.records import Counts, Table
from gpuauc._metrics.area import auc_of_counts, count_table_pairs, table_auc
from gpuauc._metrics.precision import table_average_precision
from gpuauc._sample.sample import Sample

Method: TypeAlias = Literal["auto", "rank", "pairwise", "trapezoid"]
_METHODS = get_args(Method)


def check_method(method: Method) -> None:
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _METHODS))}, got {method!r}.")


def binary_table(sample: Sample) -> Table:
    return sample.run(sample.backend.tie_table)


def binary_counts(sample: Sample, method: Method = "auto") -> Counts:
    """The pairs of an unweighted sample."""
    if method == "trapezoid":
        return count_table_pairs(sample.backend, binary_table(sample))
    if method == "pairwise":
        return sample.run(sample.backend.pairwise_count)
    return sample.run(sample.backend.rank_count)


def binary_auc(sample: Sample, method: Method = "auto") -> float:
    if sample.weights is None:
        wins, ties, tally = binary_counts(sample, method)
        return auc_of_counts(tally.n_pos, tally.n_neg, wins, ties)
    if method in ("pairwise", "rank"):
        raise ValueError(
            f"method={method!r} counts unweighted pairs; with sample_weight use 'trapezoid'."
        )
    return table_auc(sample.backend, binary_table(sample))


def binary_average_precision(sample: Sample) -> float:
    return table_average_precision(sample.backend, binary_table(sample))
