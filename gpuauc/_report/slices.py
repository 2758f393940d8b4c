"""Each slice's figures. All the slices of a column are ranked together, whatever their number."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.cutoffs import count_reached
from gpuauc._metrics.ids import Numbered
from gpuauc._metrics.running import blocks
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.uncertainty import Confidence, in_each_slice
from gpuauc._stats.design import FEW_ROWS, Design
from gpuauc._stats.inference import FEW_CLUSTERS
from gpuauc._stats.influences import auc_influences
from gpuauc._stats.shift import bin_floors, divergences

_PSI_BINS = 10


def psi_floors(data: ModelScores, table: Table, counts: Fields) -> list[float]:
    """Where the deciles of all of a model's scores start, from its table."""
    n_rows = counts["n_rows"]
    if data.weight_type == "frequency":
        n_rows = counts["weight_pos"] + counts["weight_neg"]
    with data.scope():
        return bin_floors(data.backend, table, n_rows, _PSI_BINS)


def slice_models(
    data: ModelScores, floors: Mapping[str, list[float] | None], confidence: Confidence
) -> dict[str, dict[str, list[Fields]]]:
    """By model and then by column, for the models in `floors`. Those with None get no PSI."""
    found: dict[str, dict[str, list[Fields]]] = {name: {} for name in floors}
    # What the warnings would say of a slice, its own fields show.
    with data.scope(), warnings.catch_warnings(action="ignore", category=UserWarning):
        for column, slices in data.slicings.items():
            for name, fields in _slice_by(data, slices, floors, confidence):
                found[name][column] = fields
    return found


def _slice_by(
    data: ModelScores,
    slices: Numbered,
    floors: Mapping[str, list[float] | None],
    confidence: Confidence,
) -> Iterator[tuple[str, list[Fields]]]:
    design = baseline = None
    for name, own_floors in floors.items():
        sample = data.sample(name)
        if design is None or data.class_columns:
            design = Design(sample, data.weight_type, data.structure, slices)
            counts = _counts(data, design, slices)
        placed = auc_influences(design, sample)
        uncertainty = in_each_slice(data, design, placed, baseline, confidence)
        aucs, psis = design.means(placed).tolist(), [None] * design.n_slices
        if own_floors is not None:
            psis = _psi(data, name, design, slices, own_floors).tolist()
        if name == data.baseline:
            baseline = placed
        del placed
        each = zip(counts, aucs, uncertainty, psis, strict=True)
        yield name, [n | {"auc": auc, **u, "psi": psi} for n, auc, u, psi in each if n["n_rows"]]


def _counts(data: ModelScores, design: Design, slices: Numbered) -> list[Fields]:
    few = FEW_ROWS if data.groups is None else FEW_CLUSTERS
    too_small = (design.effective.round() < few).tolist()
    rows, totals = (design.by_slice(each).sum(axis=1) for each in (design.rows, design.totals))
    weights = [(None, None)] * design.n_slices if data.weights is None else totals.tolist()
    return [
        {
            "name": name,
            "n_rows": n_neg + n_pos,
            "n_pos": n_pos,
            "n_neg": n_neg,
            "weight_pos": weight_pos,
            "weight_neg": weight_neg,
            "too_small": is_small,
        }
        for name, (n_neg, n_pos), (weight_neg, weight_pos), is_small in zip(
            slices.ids, rows.tolist(), weights, too_small, strict=True
        )
    ]


def _psi(
    data: ModelScores, name: str, design: Design, slices: Numbered, floors: list[float]
) -> HostArray:
    backend, xp, n_bins = data.backend, data.backend.xp, len(floors) + 1
    rows, numbers = data.sample(name).rows(), backend.asarray(slices.segments)
    weights = rows.weights and backend.asarray(rows.weights)
    bins = xp.zeros(design.n_slices * n_bins, dtype=xp.float64, device=backend.device)
    for block in blocks(backend, rows.size):
        reached = count_reached(backend, rows.scores.part(block.start, block.stop), floors)
        index = xp.astype(numbers[block], xp.int64) * n_bins + reached
        added = xp.ones_like(index, dtype=xp.float64) if weights is None else weights[block]
        backend.scatter_add(bins, index, added)
    each = backend.to_host(bins).reshape(-1, n_bins)
    whole, totals = each.sum(axis=0), each.sum(axis=1, keepdims=True)
    if weights is not None and data.weight_type != "frequency":
        # An empty bin gets half a row, so the weights are scaled to rows.
        each = each / np.where(totals > 0, totals, 1) * design.rows.sum(axis=1, keepdims=True)
        whole = whole / whole.sum() * rows.size
    return np.where(totals[:, 0] > 0, divergences(each, whole)[0], np.nan)
