"""The results of one binary sample on which the public functions are built.

Each is called within the sample's scope, raises for bad input, and keeps to the memory limit: it
takes the rows at once if they fit, and otherwise by key range.
"""

from __future__ import annotations

import functools
from typing import Literal, TypeAlias, get_args

from gpuauc._backends.records import Counts, Rows, Table
from gpuauc._metrics.area import auc_of_counts, count_table_pairs, table_auc
from gpuauc._metrics.options import check_choice
from gpuauc._metrics.precision import table_average_precision
from gpuauc._sample.sample import Sample
from gpuauc._sharding import pairwise
from gpuauc._sharding.budget import Work
from gpuauc._sharding.passes import counts_by_ranges, metric_by_ranges
from gpuauc._sharding.route import within_memory
from gpuauc._sharding.tables import table_within_memory

Method: TypeAlias = Literal["auto", "rank", "pairwise", "trapezoid"]
_METHODS = get_args(Method)


def check_method(method: Method) -> None:
    check_choice(method, "method", _METHODS)


def check_weighted_method(method: Method) -> None:
    if method in ("pairwise", "rank"):
        raise ValueError(
            f"method={method!r} counts unweighted pairs; with sample_weight use 'trapezoid'."
        )


def binary_table(sample: Sample, result_bytes: int = 0) -> Table:
    """The tie table, unless it cannot fit along with `result_bytes` for each of its entries."""
    return table_within_memory(sample, result_bytes)


def binary_counts(sample: Sample, method: Method = "auto") -> Counts:
    """The pairs of an unweighted sample."""
    backend = sample.backend
    work: Work = "rank"
    count = backend.rank_count
    if method == "trapezoid":
        work = "table"

        def count(rows: Rows) -> Counts:
            table = backend.tie_table(rows)
            return count_table_pairs(backend, table)._replace(row_counts=table.row_counts)

    elif method == "pairwise":
        pairwise.check_pairs(sample)
        work, count = "pairwise", functools.partial(pairwise.count_in_steps, backend)
    return within_memory(
        sample,
        work,
        lambda: sample.run(count),
        lambda budget: counts_by_ranges(sample, count, work, budget),
    )


def binary_auc(sample: Sample, method: Method = "auto") -> float:
    if sample.weights is None:
        wins, ties, row_counts = binary_counts(sample, method)
        return auc_of_counts(row_counts.n_pos, row_counts.n_neg, wins, ties)
    check_weighted_method(method)
    backend = sample.backend
    return within_memory(
        sample,
        "table",
        lambda: table_auc(backend, sample.run(backend.tie_table)),
        lambda budget: metric_by_ranges(sample, "auc", budget),
    )


def binary_average_precision(sample: Sample) -> float:
    backend = sample.backend
    return within_memory(
        sample,
        "table",
        lambda: table_average_precision(backend, sample.run(backend.tie_table)),
        lambda budget: metric_by_ranges(sample, "average_precision", budget),
    )
