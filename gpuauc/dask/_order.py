"""Refusing columns whose rows Dask may put in different orders.

A shuffle, which a merge has too, gives its rows in the order in which they arrive. So two columns
match by position only if they come out of the very same one.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

# An array made from a dataframe has only the names of its tasks. These are within a shuffle, so a
# persisted result has none of them. An array's own reordering keeps to a given order.
_SHUFFLE_TASK = re.compile(
    r"zpartd|split-(task|simple)shuffle|shuffle-transfer|hash-join-transfer|inter-broadcastjoin"
)
_SHUFFLE_STEPS = {"DiskShuffle", "TaskShuffle", "SimpleShuffle", "P2PShuffle"}
_SHUFFLE_STEPS |= {"HashJoinP2P", "BroadcastJoin"}
_SORTS, _SCRAMBLES = ("SortValues", "SetIndex"), ("Merge", "RearrangeByColumn")


def check_same_order(columns: Mapping[str, Any], plans: Mapping[str, Any]) -> None:
    """`plans` has the optimised expression of each column that is a series, and not an array."""
    shuffles = {name: _shuffles(column, plans.get(name)) for name, column in columns.items()}
    for name, column in columns.items():
        if not shuffles[name] or (name in plans and _is_sorted(column)):
            continue
        if others := [other for other in columns if shuffles[other] != shuffles[name]]:
            raise ValueError(
                f"{name} comes from a merge or a shuffle that {others[0]} does not share, so their "
                "rows may be in different orders. Pass the series of one dataframe, without "
                ".values or .to_dask_array(); or persist() the dataframe first."
            )


def _shuffles(column: Any, plan: Any) -> set[str]:
    if plan is not None:
        return {step._name for step in plan.walk() if type(step).__name__ in _SHUFFLE_STEPS}
    names = {str(key[0] if isinstance(key, tuple) else key) for key in column.__dask_graph__()}
    return set(filter(_SHUFFLE_TASK.search, names))


def _is_sorted(series: Any) -> bool:
    """Whether the last step that moves its rows puts them in an order that the caller chose."""
    kinds = (type(step).__name__ for step in series.expr.walk())
    return next((kind for kind in kinds if kind in _SORTS + _SCRAMBLES), None) in _SORTS
