"""The stored form of a metric, in checkpoints and pickles."""

from __future__ import annotations

import hashlib
import json
import numbers
from typing import Any

import torch
from torch import Tensor

from gpuauc._pickling import check_version
from gpuauc._validation.policy import InputPolicy
from gpuauc.torch._batch import CPU, BatchReader, TaskName
from gpuauc.torch._state import State

VERSION = 2
"""Version 1 lacked ``normalization``, the last of ``faults``, ``targets`` and ``indexes``."""

_POLICY_OPTIONS = ("pos_label", "nan_policy", "decimals", "ignore_index")


def new_layout(
    reader: BatchReader, thresholds: Any, edges: Tensor | None, dataset_size: int | None, task: str
) -> Tensor:
    """JSON of the version, and of each option that shapes the state."""
    fingerprint: int | str | None = None
    if isinstance(thresholds, numbers.Integral):
        fingerprint = int(thresholds)
    elif edges is not None:
        fingerprint = hashlib.sha256(str(edges.tolist()).encode()).hexdigest()[:16]
    return encoded(
        {
            "version": VERSION,
            "task": task,
            "columns": reader.n_columns,
            "thresholds": fingerprint,
            "pos_label": reader.policy.pos_label,
            "ignore_index": reader.policy.ignore_index,
            "nan_policy": reader.policy.nan_policy,
            "dataset_size": dataset_size,
            "normalization": reader.normalization,
        }
    )


def check_layout(layout: Tensor, own: Tensor, source: str) -> None:
    theirs, mine = decoded(layout), decoded(own)
    if theirs.pop("version") > mine.pop("version"):
        raise ValueError(f"{source} is from a newer gpuauc; upgrade to read it.")
    check_same_options(theirs, mine, source, "this metric")


def check_same_options(
    first: dict[str, Any], second: dict[str, Any], first_name: str, second_name: str
) -> None:
    for name in first | second:
        if (one := first.get(name)) != (other := second.get(name)):
            raise ValueError(
                f"{first_name} has {name}={one!r}, but {second_name} has {name}={other!r}."
            )


def pickled(attributes: dict[str, Any]) -> dict[str, Any]:
    """A metric's attributes, with no class of ours among them."""
    _, n_columns, policy, normalization = attributes["_reader"]
    options = {name: getattr(policy, name) for name in _POLICY_OPTIONS}
    return attributes | {"version": VERSION, "_reader": (n_columns, options, normalization)}


def unpickled(stored: dict[str, Any], task: TaskName, name: str) -> dict[str, Any]:
    attributes = dict(stored)
    version = attributes.pop("version", 1)
    check_version(version, VERSION, name)
    if version == 1:
        _upgrade(attributes)
    n_columns, options, normalization = attributes["_reader"]
    edges = attributes["_edges"]
    # `torch.load` may have mapped every tensor to one device.
    return attributes | {
        "_reader": BatchReader(task, n_columns, InputPolicy.of(**options), normalization),
        "layout": attributes["layout"].cpu(),
        "_edges": None if edges is None else edges.cpu(),
        **State.read(attributes, attributes["totals"].device)._asdict(),
    }


def _upgrade(attributes: dict[str, Any]) -> None:
    """From version 1, which kept its options in tuples."""
    _, n_columns, (pos_label, nan_policy, decimals, _, ignore_index) = attributes.pop("_task")
    values = pos_label, nan_policy, decimals, ignore_index
    layout = encoded(decoded(attributes["layout"]) | {"version": VERSION, "normalization": None})
    defaults = {"layout": layout, **State.read(attributes["_defaults"], CPU).plain()}
    attributes.update(
        layout=layout,
        normalization=None,
        skip_undefined=attributes.pop("_goal")[3],
        _reader=(n_columns, dict(zip(_POLICY_OPTIONS, values, strict=True)), None),
        _edges=attributes["thresholds"],
        _warned_of_logits=False,
        _defaults=defaults,
        _persistent=dict.fromkeys(defaults, attributes["_persistent"]["scores"]),
        _reductions=dict.fromkeys(defaults),
    )


def encoded(value: Any) -> Tensor:
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8, device=CPU)


def decoded(tensor: Tensor) -> Any:
    return json.loads(bytes(tensor.tolist()))
