"""`roc_auc_score`."""

from __future__ import annotations

from typing import Any

from gpuauc._api.binary import Method, binary_auc, check_method
from gpuauc._sample.rule import Label, NanPolicy, Rule
from gpuauc._sample.sample import Sample


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    method: Method = "auto",
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> float:
    """The exact area under the ROC curve. See `pair_counts` for the options.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """
    check_method(method)
    rule = Rule.of(pos_label, nan_policy, decimals, "greater")
    sample = Sample.read(y_true, y_score, sample_weight, rule, backend)
    with sample.scope():
        return binary_auc(sample, method)
