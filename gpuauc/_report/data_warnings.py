"""What a reader should know before trusting the figures, in plain words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpuauc._report.formats import fixed, percent, rows
from gpuauc._report.models import ModelScores
from gpuauc._stats.inference import few_clusters

# Below about this many rows in a class, the normal approximation behind the intervals is poor.
FEW_ROWS = 30
RARE_SHARE = 0.05
# Breaking this share of pairs one way or the other would move the AUC by 0.025.
HEAVY_TIES = 0.05


def class_sizes(counts: Mapping[str, Any]) -> tuple[float, float]:
    """The weight of the positives and of the negatives, or with no weights their rows."""
    field = "n" if counts["weight_pos"] is None else "weight"
    return counts[f"{field}_pos"], counts[f"{field}_neg"]


def about_rows(counts: Mapping[str, Any]) -> list[str]:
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
    for kind, n_rows in (("positive", counts["n_pos"]), ("negative", counts["n_neg"])):
        if n_rows < FEW_ROWS:
            found.append(
                f"The {kind} class has only {rows(n_rows)}. With a class this "
                "rare or small, every figure is rough, and intervals may be too narrow."
            )
    return found


def about_groups(n_groups: int, freedom: float | None) -> list[str]:
    if (few := few_clusters(n_groups, freedom, "groups")) is None:
        return []
    return [
        f"{few} Groups (--group) mark rows that are not independent, such as one patient's. They "
        "do not split the figures by subgroup: if that was the aim, leave them out."
    ]


def about_model(name: str, model: Mapping[str, Any]) -> list[str]:
    found = []
    if model["auc"] < 0.5:
        found.append(
            f"{name}: the AUC of {fixed(model['auc'])} is under 0.5, so negatives tend to score "
            "higher than positives. Check which label is positive and which way the score runs; "
            "neither was flipped."
        )
    if model["tied_pairs"] >= HEAVY_TIES:
        found.append(
            f"{name}: heavy ties. {percent(model['tied_pairs'])} of the pairs of a positive and a "
            "negative have equal scores, and count as half. If these scores were rounded or are "
            "predicted classes, use the raw scores."
        )
    return found


def notes(data: ModelScores) -> list[str]:
    found = []
    if omitted := data.n_omitted:
        found.append(
            f"{rows(omitted)} with a missing value "
            f"{'were' if omitted > 1 else 'was'} left out of every figure."
        )
    if data.weights is not None:
        found.append("Intervals and tests are not given, since their method takes no weights.")
    elif data.groups is not None:
        found.append("Intervals and tests are clustered: rows of one group may be alike.")
    return found
