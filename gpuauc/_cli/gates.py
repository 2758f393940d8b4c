"""``--min-auc``, ``--no-worse-than`` and ``--no-worse-by``: whether the models may ship."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuauc._compute.measures import KINDS
from gpuauc._report.formats import fixed, percent
from gpuauc._report.layout import Fields, estimate_of, metric_title, rankings

_AREAS = ("auc", "partial_auc", "grouped_auc")


class Gates(NamedTuple):
    metrics: Sequence[str]
    min_auc: float | None
    no_worse_than: Sequence[float]
    """One for each metric."""
    no_worse_by: Sequence[float]
    """One for all the metrics, or for each."""

    def check(self, n_models: int) -> None:
        """`n_models` is 0 for one model of several classes or labels."""
        if self.min_auc is not None and not 0 <= self.min_auc <= 1:
            raise ValueError(f"--min-auc must be in [0, 1], such as 0.8, got {self.min_auc}.")
        for flag, given, counts, how in (
            ("--no-worse-than", self.no_worse_than, (0, len(self.metrics)), "once"),
            ("--no-worse-by", self.no_worse_by, (0, 1, len(self.metrics)), "once, or once"),
        ):
            if len(given) not in counts:
                raise ValueError(
                    f"{flag} has {len(given)} value{'s' * (len(given) > 1)}; give it {how} for "
                    f"each --metric: {', '.join(self.metrics)}."
                )
        for metric, limit in _paired(self.metrics, self.no_worse_than):
            if not (0 <= limit <= 1 if KINDS[metric].is_bounded else 0 <= limit < math.inf):
                raise ValueError(
                    f"--no-worse-than must be a value that {metric} can have, got {limit}."
                )
        for metric, margin in _paired(self.metrics, self.no_worse_by):
            most = 1 if KINDS[metric].is_bounded else math.inf
            if not 0 <= margin < most:
                raise ValueError(
                    f"--no-worse-by is how much worse a model's {KINDS[metric].title} may be, and "
                    f"must be in [0, {most}), such as 0.01, got {margin}."
                )
        if self.no_worse_by and n_models < 2:
            raise ValueError(
                "--no-worse-by tests each model against the first; pass a second --score."
                if n_models
                else "--no-worse-by compares binary models; with --class, use --min-auc or "
                "--no-worse-than, as with --multilabel."
            )

    def judge(self, summary: Fields) -> list[Fields] | None:
        """The summary's `gates`: each that ran, on each metric and each model or class."""
        return list(self._verdicts(summary)) or None

    def _verdicts(self, summary: Fields) -> Iterator[Fields]:
        limits = [("no-worse-than", *each) for each in _paired(self.metrics, self.no_worse_than)]
        if self.min_auc is not None:
            areas = [metric for metric in self.metrics if metric in _AREAS] or ["auc"]
            limits[:0] = [("min-auc", metric, self.min_auc) for metric in areas]
        for gate, metric, limit in limits:
            for name, model in rankings(summary).items():
                found = _by_estimate(summary, metric, estimate_of(model, metric), limit)
                yield _record(gate, metric, name, limit, *found)
        for metric, margin in _paired(self.metrics, self.no_worse_by):
            for name, model in list(summary["models"].items())[1:]:
                found = _by_test(summary, metric, estimate_of(model, metric)["comparison"], margin)
                yield _record("no-worse-by", metric, name, margin, *found)


def failure(summary: Fields) -> str | None:
    """One line with every reason that a model fails, or None if all pass."""
    kind = {"binary": "", "multiclass": "The class ", "multilabel": "The label "}[summary["task"]]
    reasons = (
        f"{kind}{each['name']!r} fails --{each['gate']} {each['limit']}: {each['reason']}."
        for each in summary["gates"] or ()
        if not each["passed"]
    )
    return " ".join(reasons) or None


def _paired(metrics: Sequence[str], values: Sequence[float]) -> Iterator[tuple[str, float]]:
    return zip(metrics, itertools.cycle(values))


def _record(
    gate: str, metric: str, name: str, limit: float, value: object, passed: bool, reason: str
) -> Fields:
    judged = {"gate": gate, "metric": metric, "name": name, "limit": limit}
    return judged | {"value": value, "passed": passed, "reason": reason}


def _by_estimate(
    summary: Fields, metric: str, found: Fields, limit: float
) -> tuple[object, bool, str]:
    """The value that is judged, whether it passes, and why."""
    title, sign = metric_title(summary, metric), 1 if KINDS[metric].higher_is_better else -1
    if (value := found["estimate"]) is None:
        return None, False, f"its {title} is undefined"
    passed, shown = _judged(float(value), lambda x: sign * x >= sign * limit)
    return value, passed, f"its {title} is {shown}"


def _by_test(
    summary: Fields, metric: str, test: Fields | None, margin: float
) -> tuple[object, bool, str]:
    """A test of non-inferiority: the whole interval of the difference must clear the margin."""
    title, first = metric_title(summary, metric), next(iter(summary["models"]))
    end, sign, way = ("low", 1, "down") if KINDS[metric].higher_is_better else ("high", -1, "up")
    if test is None or test[end] is None:
        if summary["interval_method"] is None:
            why = "as weights need --weight-type"
        elif test is not None and not isinstance(test["difference"], float):
            why = "as a loss is infinite"
        else:
            why = "for too few rows of a class"
        return None, False, f"the test of its {title} against {first!r} is undefined, {why}"
    passed, shown = _judged(float(test[end]), lambda x: sign * x >= -margin)
    method = f" ({summary['interval_method']})" * (metric == "auc")
    reason = (
        f"its {title} minus that of {first!r} is {fixed(test['difference'], '+')}, and the "
        f"{percent(summary['confidence_level'])} interval{method} reaches {way} to {shown}"
    )
    return test[end], passed, reason


def _judged(value: float, passes: Callable[[float], bool]) -> tuple[bool, str]:
    """The value is shown to four decimals, unless it would then seem to get the other verdict."""
    passed = passes(value)
    return passed, fixed(value) if passes(round(value, 4)) == passed else repr(value)
