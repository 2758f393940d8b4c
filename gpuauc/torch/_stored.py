"""The stored form of a metric, in checkpoints and pickles."""

from __future__ import annotations

import hashlib
import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gpuauc._backends.records import SKIPPED
from gpuauc._storage.pickling import check_version
from gpuauc._validation.policy import InputPolicy
from gpuauc.torch._batch import CPU, BatchReader, TaskName
from gpuauc.torch._checks import N_EXTREMES, N_FAULTS, OUTSIDE, UNNORMALIZED, is_outside
from gpuauc.torch._logits import chosen_normalization
from gpuauc.torch._state import State

VERSION = 3
"""Version 2 lacked the normalization "auto", ``normalized``, the last of ``faults`` and the last
two of ``extremes``, and kept normalized rows as probabilities. Version 1 also lacked
``normalization``, one more of ``faults``, ``targets`` and ``indexes``."""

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
    if (version := theirs.pop("version")) > mine.pop("version"):
        raise ValueError(f"{source} is from a newer gpuauc; upgrade to read it.")
    if version < 3 and mine["normalization"] == "auto":
        theirs["normalization"] = theirs.get("normalization") or "auto"
    check_same_options(theirs, mine, source, "this metric")


def check_same_options(
    first: dict[str, Any], second: dict[str, Any], first_name: str, second_name: str
) -> None:
    for name in first | second:
        if (one := first.get(name)) != (other := second.get(name)):
            raise ValueError(
                f"{first_name} has {name}={one!r}, but {second_name} has {name}={other!r}."
            )


def read_state(
    stored: Mapping[str, Any], reader: BatchReader, edges: Tensor | None, device: torch.device
) -> State:
    """From plain tensors and lists of any version, whose layout fits the reader."""
    fields = {"targets": [], "indexes": [], **stored}
    if decoded(stored["layout"])["version"] < 3:
        fields |= _upgraded_states(fields, reader, edges)
    return State(*(fields[name] for name in State._fields)).on(device)


def _upgraded_states(
    old: dict[str, Any], reader: BatchReader, edges: Tensor | None
) -> dict[str, Any]:
    pad = torch.nn.functional.pad
    faults = pad(old["faults"], (0, N_FAULTS - len(old["faults"])))
    new: dict[str, Any] = {
        "faults": faults,
        "extremes": pad(old["extremes"], (0, N_EXTREMES - len(old["extremes"])), value=math.inf),
        "normalized": State.empty(reader, edges).normalized,
    }
    if reader.normalization == "auto" and edges is None:
        rows = zip(old["scores"], old["classes"], strict=True)
        faults[OUTSIDE] = any((is_outside(s) & (classes != SKIPPED)).any() for s, classes in rows)
    elif reader.normalization == "auto" and edges is not None:
        in_use = old["totals"].cpu().sum((0, 2)) > 0
        faults[OUTSIDE] += int(in_use[:-1][edges <= 0].any() or in_use[1:][edges > 1].any())
        faults[UNNORMALIZED] = int(in_use.any())
    elif reader.normalization and old["scores"]:
        to_logits = torch.log if reader.normalization == "softmax" else torch.logit
        new["scores"] = [to_logits(piece.double()) for piece in old["scores"]]
        new["dtypes"] = [torch.empty(0, dtype=torch.float64, device=CPU)]
    return new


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
        _upgrade_from_1(attributes)
    n_columns, options, normalization = attributes["_reader"]
    # `torch.load` may have mapped every tensor to one device.
    edges = None if attributes["_edges"] is None else attributes["_edges"].cpu()
    layout = decoded(attributes["layout"])
    if version < 3:
        listed = edges if isinstance(layout["thresholds"], str) else None
        normalization = chosen_normalization(task, attributes["normalization"], listed)
    reader = BatchReader(task, n_columns, InputPolicy.of(**options), normalization)
    attributes.update(
        read_state(attributes, reader, edges, attributes["totals"].device)._asdict(),
        _reader=reader,
        _edges=edges,
        layout=encoded(layout | {"version": VERSION, "normalization": normalization}),
    )
    if version < 3:
        _upgrade_from_2(attributes)
    return attributes


def _upgrade_from_1(attributes: dict[str, Any]) -> None:
    """It kept its options in tuples."""
    _, n_columns, (pos_label, nan_policy, decimals, _, ignore_index) = attributes.pop("_task")
    values = pos_label, nan_policy, decimals, ignore_index
    attributes.update(
        normalization=None,
        skip_undefined=attributes.pop("_goal")[3],
        _reader=(n_columns, dict(zip(_POLICY_OPTIONS, values, strict=True)), None),
        _edges=attributes["thresholds"],
    )


def _upgrade_from_2(attributes: dict[str, Any]) -> None:
    empty = State.empty(attributes["_reader"], attributes["_edges"])
    defaults = {"layout": attributes["layout"], **empty.plain()}
    attributes.pop("_warned_of_logits", None)
    attributes.update(
        skip_undefined=attributes["skip_undefined"] or None,
        _computed=None,
        _defaults=defaults,
        _persistent=dict.fromkeys(defaults, attributes["_persistent"]["scores"]),
        _reductions=dict.fromkeys(defaults),
    )


def encoded(value: Any) -> Tensor:
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8, device=CPU)


def decoded(tensor: Tensor) -> Any:
    return json.loads(bytes(tensor.tolist()))
