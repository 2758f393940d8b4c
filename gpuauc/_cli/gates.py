"""``--min-auc`` and ``--no-worse-by``: whether the models are good enough to ship."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from gpuauc._report.formats import percent
from gpuauc._report.layout import Fields, rankings


class Gates(NamedTuple):
    min_auc: float | None = None
    no_worse_by: float | None = None

    def check(self, n_models: int) -> None:
        if self.min_auc is not None and not 0 <= self.min_auc <= 1:
            raise ValueError(f"--min-auc must be in [0, 1], such as 0.8, got {self.min_auc}.")
        if self.no_worse_by is None:
            return
        if not 0 <= self.no_worse_by < 1:
            raise ValueError(
                "--no-worse-by is the AUC that a model may lose, and must be in [0, 1), such as "
                f"0.01, got {self.no_worse_by}."
            )
        if n_models < 2:
            raise ValueError(
                "--no-worse-by tests each model against the first; pass a second --score."
                if n_models
                else "--no-worse-by compares binary models; with --class, use --min-auc."
            )

    def failure(self, summary: Fields) -> str | None:
        """One line with every reason that a model fails, or None if all pass."""
        return " ".join([*self._too_low(summary), *self._worse(summary)]) or None

    def _too_low(self, summary: Fields) -> Iterator[str]:
        if (least := self.min_auc) is None:
            return
        for name, model in rankings(summary).items():
            fails = f"{'The class ' * bool(summary['classes'])}{name!r} fails --min-auc {least}"
            if model["auc"] is None:
                yield f"{fails}: its AUC is undefined."
            elif model["auc"] < least:
                auc = _shown(model["auc"], lambda auc: auc < least)
                yield f"{fails}: its AUC is {auc}."

    def _worse(self, summary: Fields) -> Iterator[str]:
        """A test of non-inferiority: the whole interval of the difference must clear the margin."""
        if (margin := self.no_worse_by) is None:
            return
        (first, _), *others = summary["models"].items()
        for name, model in others:
            fails = f"{name!r} fails --no-worse-by {margin}"
            test = model["comparison"]
            if test is None or test["low"] is None:
                untested = summary["interval_method"] is None
                why = "as weights need --weight-type" if untested else "for too few rows of a class"
                yield f"{fails}: its test against {first!r} is undefined, {why}."
            elif test["low"] < -margin:
                low = _shown(test["low"], lambda low: low < -margin)
                yield (
                    f"{fails}: its AUC minus that of {first!r} is {test['difference']:+.4f}, and "
                    f"the {percent(summary['confidence_level'])} interval "
                    f"({summary['interval_method']}) reaches down to {low}."
                )


def _shown(value: float, fails: Callable[[float], bool]) -> str:
    """To four decimals, unless it would then seem to pass."""
    return f"{value:.4f}" if fails(round(value, 4)) else repr(value)
