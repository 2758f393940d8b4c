"""`Interval`, the result of every method that bounds an estimate."""

from __future__ import annotations

from dataclasses import dataclass

from gpuauc._storage.pickling import public_result


@public_result
@dataclass(frozen=True)
class Interval:
    """An estimate with its confidence interval.

    Attributes
    ----------
    estimate : float
        The statistic on the data as given.
    low, high, standard_error : float
        NaN if the data is too little to show any variation.
    """

    estimate: float
    low: float
    high: float
    standard_error: float
