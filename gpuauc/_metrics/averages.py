"""Averaging a metric over classes, columns or groups, of which some may lack a class of rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.segments import PerSegment, undefined_as_nan
from gpuauc._process.warnings import UndefinedMetricWarning, warn

_NAMED_IN_WARNINGS = 5
_SKIP_ADVICE = "skip_undefined=True leaves these out of an average"


class Averager(NamedTuple):
    """What is to be done, and said, about the segments in which a metric is undefined."""

    backend: Backend
    metric: Metric[float]
    skip_undefined: bool
    kind: str = "class"
    """What a segment is, for warnings."""
    names: Sequence[Any] | None = None
    """Each segment's name, if that is not its number."""
    drops_empty: bool = False
    """Whether a segment with nothing in it is left out of a mean without a word."""

    def each(self, found: PerSegment) -> Array:
        """Every segment's value. Those that `skip_undefined` would leave out are then NaN."""
        if self.skip_undefined:
            return undefined_as_nan(self.backend.xp, found)
        self._warn_of_undefined(found)
        return found.values

    def mean(self, found: PerSegment, weights: Array | None = None) -> float:
        """The mean value. A segment of weight 0 is left out, even if its value is NaN."""
        xp = self.backend.xp
        weights = xp.ones_like(found.values) if weights is None else xp.astype(weights, xp.float64)
        counted = weights > 0
        if self.drops_empty:
            counted &= found.n_pos + found.n_neg > 0
        if self.skip_undefined:
            counted &= found.defined
        else:
            self._warn_of_undefined(found)
        values, weights = found.values[counted], weights[counted]
        if values.shape[0]:
            weights /= xp.max(weights)
            values *= weights
            return float(xp.sum(values)) / float(xp.sum(weights))
        if self.skip_undefined:
            warn(
                f"{self.metric.name} is undefined: no {self.kind} has both positive and negative "
                "rows.",
                UndefinedMetricWarning,
            )
        return math.nan if self.skip_undefined else self.metric.if_undefined

    def _warn_of_undefined(self, found: PerSegment) -> None:
        lacks = {"positive": found.n_pos}
        if self.metric.needs_negatives:
            lacks["negative"] = found.n_neg
        judged = found.n_pos + found.n_neg > 0 if self.drops_empty else found.n_pos >= 0
        causes = [
            f"{listed} no {absent}s"
            for absent, totals in lacks.items()
            if (listed := self._listed((totals == 0) & judged))
        ]
        if causes:
            value, advice = self.metric.if_undefined, _SKIP_ADVICE
            if self.kind in ("column", "row"):
                advice += ". For one mask or map, pass average='micro' to pool its items"
            warn(
                f"{self.metric.name} is {'undefined' if math.isnan(value) else f'{value:g}'} where "
                f"{', and '.join(causes)}; {advice}.",
                UndefinedMetricWarning,
            )

    def _listed(self, chosen: Array) -> str:
        """The start of a sentence about the chosen segments, if there are any."""
        indices = self.backend.xp.nonzero(chosen)[0]
        count = indices.shape[0]
        if not count:
            return ""
        first = self.backend.to_host(indices[: min(count, _NAMED_IN_WARNINGS)]).tolist()
        names = ", ".join(repr(i if self.names is None else self.names[i]) for i in first)
        if count == 1:
            return f"{self.kind} {names} has"
        more = f" and {count - len(first):,} more" if count > len(first) else ""
        return f"{self.kind}{'es' if self.kind.endswith('s') else 's'} {names}{more} have"
