"""What an evaluation is asked for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpuauc._compute.measures import Measure
from gpuauc._stats.inference import TestMethod
from gpuauc._validation.options import real


class Settings(NamedTuple):
    max_fpr: float | None
    confidence_level: float
    thresholds: Mapping[str, float]
    """Of the models or classes that have one in use."""
    method: TestMethod = "auto"
    metrics: Sequence[str] = ()
    """Those that get an interval and a paired test by name, as the AUC always does."""
    min_tpr: float | None = None
    p_target: float | None = None

    @property
    def has_loss(self) -> bool:
        """Whether any of the metrics is a loss of probabilities."""
        return any(self.measure(name).kind.of_probabilities for name in self.metrics)

    def measure(self, metric: str) -> Measure:
        """The metric was checked against the groups already."""
        return Measure.of(metric, self.max_fpr, has_groups=True)


def check_min_tpr(value: object, name: str) -> float | None:
    if value is not None and not 0 <= real(value, name) <= 1:
        raise ValueError(f"{name} must be in [0, 1], such as 0.95, got {value!r}.")
    return None if value is None else real(value, name)


def check_p_target(value: object, name: str) -> float | None:
    if value is not None and not 0 < real(value, name) < 1:
        raise ValueError(f"{name} must be in (0, 1), such as 0.01, got {value!r}.")
    return None if value is None else real(value, name)
