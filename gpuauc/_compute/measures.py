"""The metrics that have intervals and paired tests, in one table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from gpuauc._compute.budget import require_memory
from gpuauc._compute.group_influences import group_influences
from gpuauc._compute.segments import Weighting
from gpuauc._metrics.interval import Interval
from gpuauc._stats import curve_influences as curves
from gpuauc._stats.design import Design, Influences
from gpuauc._stats.inference import Alternative, Comparison, TestMethod
from gpuauc._stats.influences import auc_influences
from gpuauc._stats.interval import IntervalMethod
from gpuauc._stats.losses import brier_influences, log_loss_influences
from gpuauc._stats.scale import Scale
from gpuauc._stats.structure import weighing_columns
from gpuauc._validation.options import check_choice, check_max_fpr
from gpuauc._validation.sample import Sample

MetricName: TypeAlias = Literal[
    "auc",
    "average_precision",
    "partial_auc",
    "tpr",
    "eer",
    "grouped_auc",
    "log_loss",
    "brier_score",
]


class Kind(NamedTuple):
    title: str
    influences: Callable[..., Influences]
    """Of a design, a sample, and the argument that it `needs`: for groups, their weighting."""
    higher_is_better: bool = True
    needs: Literal["max_fpr", "groups"] | None = None
    of_probabilities: bool = False
    """If so, it is a mean loss, which one class alone has too."""
    reads_curves: bool = False
    is_bounded: bool = True


KINDS: dict[str, Kind] = {
    "auc": Kind("AUC", auc_influences),
    "average_precision": Kind("average precision", curves.precision_influences, reads_curves=True),
    "partial_auc": Kind("partial AUC", curves.partial_influences, True, "max_fpr", False, True),
    "tpr": Kind("TPR", curves.tpr_influences, needs="max_fpr", reads_curves=True),
    "eer": Kind("EER", curves.eer_influences, higher_is_better=False, reads_curves=True),
    "grouped_auc": Kind("grouped AUC", group_influences, needs="groups"),
    "log_loss": Kind(
        "log loss", log_loss_influences, False, of_probabilities=True, is_bounded=False
    ),
    "brier_score": Kind("Brier score", brier_influences, False, of_probabilities=True),
}

_SPELLING = {"metric": "metric", "max_fpr": "max_fpr=", "groups": "groups="}


class Measure(NamedTuple):
    """A metric with its argument. Its methods are called within the rows' scope."""

    name: str
    arguments: tuple[Any, ...] = ()

    @classmethod
    def of(
        cls,
        name: object,
        max_fpr: Any = None,
        has_groups: bool = False,
        spelling: Mapping[str, str] | None = None,
        weighting: Weighting = "size",
    ) -> Measure:
        """`spelling` is how the user writes "metric", "max_fpr" and "groups"."""
        words = spelling or _SPELLING
        choices = ", ".join(
            repr(key) + (f" (with {words[kind.needs]})" if kind.needs else "")
            for key, kind in KINDS.items()
        )
        if not isinstance(name, str) or name not in KINDS:
            raise ValueError(f"{words['metric']} must be one of {choices}; got {name!r}.")
        if (needs := KINDS[name].needs) is None:
            return cls(name)
        if not (has_groups if needs == "groups" else max_fpr is not None):
            raise ValueError(
                f"{words['metric']} {name!r} needs {words[needs]}. The choices are {choices}."
            )
        check_choice(weighting, "weighting", get_args(Weighting))
        return cls(name, (weighting if needs == "groups" else check_max_fpr(max_fpr),))

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    def influences(self, design: Design, sample: Sample) -> Influences:
        """Of one model. `Design.means` of them is the estimate in each slice."""
        if self.kind.reads_curves:
            n_pos = int(design.rows[:, 1].sum())
            what = f"The variance of {self.kind.title}, with {n_pos:,} positives,"
            way_out = "It needs all the rows at once, so pass a subsample"
            n_bytes = 2 * n_pos * curves.ENTRY_BYTES + sample.size * curves.ROW_BYTES
            require_memory(design.backend, n_bytes, what, way_out)
        return weighing_columns(design, self.kind.influences(design, sample, *self.arguments))

    def intervals(
        self, design: Design, model: Influences, level: float, method: IntervalMethod = "auto"
    ) -> list[Interval]:
        """One for each slice."""
        each = zip(design.means(model).tolist(), design.spreads(model), strict=True)
        return [
            scale.interval(method, estimate, spread, level)
            for scale, (estimate, spread) in zip(self.scales(design, model), each, strict=True)
        ]

    def comparisons(
        self,
        design: Design,
        model: Influences,
        other: Influences,
        level: float,
        alternative: Alternative = "two-sided",
        method: TestMethod = "auto",
    ) -> list[Comparison]:
        """Of the model's estimate less the other's, for each slice."""
        others, spreads = design.contrast(model, other)
        scales, own = self.scales(design, model, other), design.means(model).tolist()
        return [
            scale.compare(method, first, second, spread, level, alternative)
            for scale, first, second, spread in zip(
                scales, own, others.tolist(), spreads, strict=True
            )
        ]

    def scales(self, design: Design, *models: Influences) -> list[Scale]:
        """One for each slice."""
        best = float(self.kind.higher_is_better)
        each = [1 - best if model.worst is None else model.worst for model in models]
        worst = np.max([np.broadcast_to(values, design.n_segments) for values in each], axis=0)
        by_slice = worst.reshape(design.n_slices, -1).max(axis=1).tolist()
        return [Scale(own, best, self.kind.is_bounded) for own in by_slice]
