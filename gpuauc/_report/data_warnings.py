"""What a reader should know before trusting the figures, in plain words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpuauc._report.formats import fixed, percent, rows
from gpuauc._report.models import ModelScores
from gpuauc._stats.design import FEW_ROWS
from gpuauc._stats.inference import FEW_CLUSTERS, few_clusters
from gpuauc._validation.weights import WeightType

RARE_SHARE = 0.05
# Breaking this share of pairs one way or the other would move the AUC by 0.025.
HEAVY_TIES = 0.05


def class_sizes(counts: Mapping[str, Any]) -> tuple[float, float]:
    """The weight of the positives and of the negatives, or with no weights their rows."""
    field = "n" if counts["weight_pos"] is None else "weight"
    return counts[f"{field}_pos"], counts[f"{field}_neg"]


def _observed(counts: Mapping[str, Any], weight_type: WeightType | None) -> tuple[int, int]:
    """The positives and the negatives that were observed."""
    field = "weight" if weight_type == "frequency" else "n"
    return int(counts[f"{field}_pos"]), int(counts[f"{field}_neg"])


def about_rows(counts: Mapping[str, Any], weight_type: WeightType | None) -> list[str]:
    pos, neg = class_sizes(counts)
    kind, rarer = ("positive", pos) if pos <= neg else ("negative", neg)
    unit = "rows" if counts["weight_pos"] is None else "weight"
    if not rarer:
        return [f"Only one class is present (no {kind} {unit}), so AUC is undefined."]
    found = []
    if (share := rarer / (pos + neg)) < RARE_SHARE:
        found.append(
            f"The {kind} class is rare: {percent(share)} of the {unit}."
            " A high AUC can then hide many errors for each rare case found; look at precision"
            " and recall too."
        )
    for kind, n_rows in zip(("positive", "negative"), _observed(counts, weight_type), strict=True):
        if n_rows < FEW_ROWS:
            found.append(
                f"The {kind} class has only {rows(n_rows)}. With a class this "
                "rare or small, every figure is rough."
            )
    return found


def about_classes(
    data: ModelScores, counts: Mapping[str, Mapping[str, Any]], task: str
) -> list[str]:
    found, kind = [], "class" if task == "multiclass" else "label"
    for name, own in counts.items():
        pos, neg = class_sizes(own)
        if not (pos and neg):
            unit = "rows" if data.weights is None else "weight"
            found.append(
                f"The {kind} {name!r} has {'all the' if pos else 'no'} {unit}, so its AUC is "
                "undefined, and so is the macro average."
            )
        elif (n_rows := _observed(own, data.weight_type)[0]) < FEW_ROWS:
            found.append(f"The {kind} {name!r} has only {rows(n_rows)}, so its figures are rough.")
    return sorted(found, key=lambda warning: "undefined" not in warning)


def about_labels(counts: Mapping[str, Mapping[str, Any]], n_omitted: int) -> list[str]:
    """`n_omitted` rows are gone from every label."""
    if not (n_cells := sum(own["n_omitted"] - n_omitted for own in counts.values())):
        return []
    return [f"Cells with a missing value were left out of their own label only: {n_cells:,}."]


def about_groups(n_groups: int, freedom: float | None) -> list[str]:
    if (few := few_clusters(n_groups, freedom, "groups")) is None:
        return []
    return [
        f"{few} Groups (--group) mark rows that are not independent, such as one patient's. They "
        "do not split the figures by subgroup: for that, pass the column to --by instead (in "
        "Python, by)."
    ]


def about_model(name: str, model: Mapping[str, Any]) -> list[str]:
    found = []
    if model["auc"] < 0.5:
        found.append(
            f"{name}: the AUC of {fixed(model['auc'])} is under 0.5, so negatives tend to score "
            "higher than positives. Check which label is positive and which way the score runs; "
            "neither was flipped."
        )
    if (model["tied_pairs"] or 0) >= HEAVY_TIES:
        found.append(
            f"{name}: heavy ties. {percent(model['tied_pairs'])} of the pairs of a positive and a "
            "negative have equal scores, and count as half. If these scores were rounded or are "
            "predicted classes, use the raw scores."
        )
    return found


def notes(data: ModelScores, omitted: int) -> list[str]:
    found = []
    if data.average is not None:
        found.append(
            "Each row has several labels. The figures are of all cells pooled, and the counts are "
            "of cells. Intervals and tests do not take a row's cells to be independent."
        )
    if omitted:
        found.append(
            f"{rows(omitted)} with a missing value "
            f"{'were' if omitted > 1 else 'was'} left out of every figure."
        )
    if not data.has_variance:
        found.append(
            "Intervals and tests are not given, since they depend on what the weights mean. Pass "
            "--weight-type (in Python, weight_type): frequency if a row stands for that many "
            "identical rows, or sampling for a survey or after downsampling."
        )
    elif data.groups is not None:
        found.append("Intervals and tests are clustered: rows of one group may be alike.")
    if data.slicings:
        least = f"{FEW_ROWS} rows" if data.groups is None else f"{FEW_CLUSTERS} groups"
        is_even = data.groups is None and (data.weights is None or data.weight_type == "frequency")
        found.append(
            f"A slice is too small to judge if a class has under {least} there"
            f"{'' if is_even else ', counting uneven ones as fewer'}. Among many slices, a few "
            "will look worse, or differ between models, by chance alone. A slice's PSI is given "
            "only where it is above chance."
        )
    return found
