"""What a reader should know before trusting the figures, in plain words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gpuauc._report.formats import fixed, percent
from gpuauc._report.study import Study

# Below about this many rows in a class, the normal approximation behind the intervals is poor.
FEW_ROWS = 30
RARE_SHARE = 0.05
# Breaking this share of pairs one way or the other would move the AUC by 0.025.
HEAVY_TIES = 0.05


def about_rows(counts: Mapping[str, Any]) -> list[str]:
    base_rate = counts["base_rate"]
    kind, share = ("positive", base_rate) if base_rate <= 0.5 else ("negative", 1 - base_rate)
    weighted = counts["weight_pos"] is not None
    if not share:
        rows = "weight" if weighted else "rows"
        return [f"Only one class is present (no {kind} {rows}), so AUC is undefined."]
    found = []
    if share < RARE_SHARE:
        found.append(
            f"The {kind} class is rare: {percent(share)} of the {'weight' if weighted else 'rows'}."
            " A high AUC can then hide many errors for each rare case found; look at precision"
            " and recall too."
        )
    for kind, n_rows in (("positive", counts["n_pos"]), ("negative", counts["n_neg"])):
        if n_rows < FEW_ROWS:
            found.append(
                f"The {kind} class has only {n_rows} row{'s' * (n_rows > 1)}. With a class this "
                "rare or small, every figure is rough, and intervals may be too narrow."
            )
    return found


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


def notes(study: Study) -> list[str]:
    found = []
    if omitted := study.n_omitted:
        found.append(
            f"{omitted:,} row{'s' * (omitted > 1)} with a missing value "
            f"{'were' if omitted > 1 else 'was'} left out of every figure."
        )
    if study.weights is not None:
        found.append("Intervals and tests are not given, since their method takes no weights.")
    elif study.groups is not None:
        found.append("Intervals and tests are clustered: rows of one group may be alike.")
    return found
