"""JSON that every parser accepts: no NaN and no Infinity."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

_PLAIN = frozenset({int, bool, str, type(None)})


def plain(value: Any) -> Any:
    """A copy in JSON's own types. NaN becomes None, and infinities "inf" and "-inf"."""
    if isinstance(value, dict):
        # Slices make millions of numbers, and a call for each would take most of the time.
        return {
            key: item
            if (type(item) is float and math.isfinite(item)) or type(item) in _PLAIN
            else plain(item)
            for key, item in value.items()
        }
    if isinstance(value, np.ndarray):
        items = value.tolist()
        for index in np.flatnonzero(~np.isfinite(value)):
            items[index] = plain(items[index])
        return items
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def dumps(value: Any, indent: str = "") -> str:
    """`plain` data with a line for each field, so that a curve takes one line and not a million.

    A list of objects has a line for each.
    """
    inner = indent + "  "
    if isinstance(value, list) and value and isinstance(value[0], dict):
        items = (inner + json.dumps(item, allow_nan=False) for item in value)
        return "[\n" + ",\n".join(items) + f"\n{indent}]"
    if not isinstance(value, dict) or not value:
        return json.dumps(value, allow_nan=False)
    fields = (f"{inner}{json.dumps(key)}: {dumps(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
