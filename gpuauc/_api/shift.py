"""`score_shift`."""

from __future__ import annotations

from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._compute.tables import compute_table
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT64, common_dtype
from gpuauc._inputs.read import read_numbers
from gpuauc._metrics.merge import widen
from gpuauc._stats.shift import Shift, table_shift
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.missing import complete_rows
from gpuauc._validation.options import whole_number
from gpuauc._validation.policy import InputPolicy, NanPolicy, require_rows
from gpuauc._validation.sample import Sample, flat

_POLYLINE_BYTES = 16


@shared_parameters
def score_shift(
    reference: Any,
    current: Any,
    *,
    bins: int = 10,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Shift:
    """How far the distribution of scores has moved: PSI, KL divergence and KS. It needs no labels.

    Parameters
    ----------
    reference, current : array_like
        Two samples of scores, of any sizes and shapes. They are compared in a dtype that holds
        both, or in float64 if none does.
    bins : int
        For PSI and KL. Each bin ends at a quantile of `reference`, which it includes. A tie is
        never split, and one larger than a bin has a bin to itself. Where only one sample has no
        row in a bin, it is given half a row. More bins than rows cost no more.
    {nan_policy, decimals, backend}

    Examples
    --------
    >>> shift = score_shift([1, 2, 3, 4], [2, 3, 4, 5], bins=2)
    >>> round(shift.psi, 4), round(shift.kl, 4), shift.ks
    (0.2747, 0.1308, 0.25)
    """
    n_bins = whole_number(bins, "bins", 2)
    policy = InputPolicy.of(None, nan_policy, decimals)
    first, second = read_numbers(reference, "reference"), read_numbers(current, "current")
    anchor = first if first.on_gpu else second
    chosen = choose(backend, first.size + second.size, anchor)
    xp, on_gpu = chosen.xp, chosen.on_gpu
    dtype = common_dtype(first.dtype, second.dtype) or FLOAT64
    with chosen.scope(anchor):
        parts = [widen(chosen, _present(chosen, part, policy), dtype) for part in (first, second)]
        scores = Column(xp.concat(parts), dtype, f"{first.name} with {second.name}", on_gpu)
        is_current = xp.ones(scores.size, dtype=xp.bool, device=chosen.device)
        is_current[: parts[0].shape[0]] = False
        sample = Sample(chosen, Column(is_current, BOOL, on_gpu=on_gpu), scores, None, policy)
        return table_shift(chosen, compute_table(sample, _POLYLINE_BYTES), n_bins)


def _present(backend: Backend, column: Column, policy: InputPolicy) -> Column:
    (kept,) = complete_rows(backend, [flat(backend, column)], policy.nan_policy)
    require_rows(kept.size, column.size, column.name)
    return kept
