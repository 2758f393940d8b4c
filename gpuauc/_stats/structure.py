"""Labels of any shape as flat rows, with the `Structure` that says which belong together."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32, INT64
from gpuauc._metrics.ids import Numbered, number_ids
from gpuauc._metrics.running import blocks
from gpuauc._stats.design import Design, Influences, Structure, or_one
from gpuauc._validation.aligned import align, for_each_score, match_samples
from gpuauc._validation.missing import complete_rows
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, bad_weights_error
from gpuauc._validation.sample import Sample, flat
from gpuauc._validation.weights import WeightType

LabelAverage: TypeAlias = Literal["macro", "weighted", "micro"]


def average_of(labels: Column, average: LabelAverage) -> LabelAverage | None:
    """None for one label a row. A stack of images has no columns, so it is always pooled."""
    check_choice(average, "average", get_args(LabelAverage))
    if labels.size == labels.shape[0]:
        return None
    return average if len(labels.shape) == 2 else "micro"


def match_cells(
    labels: Column,
    scores: Sequence[Column],
    weights: Column | None,
    policy: InputPolicy,
    backend: str | None,
    times: int = 1,
) -> list[Sample]:
    """`match_samples`, where the weights of several labels a row may be one for each row."""
    row_shapes = labels.shape[:1], (labels.shape[0], 1)
    by_row = weights is not None and labels.size > weights.size and weights.shape in row_shapes
    samples = match_samples(
        labels, scores, None if by_row else weights, policy, backend, "placements", False, times
    )
    return [sample._replace(weights=weights) for sample in samples] if by_row else samples


def align_cells(
    samples: Sequence[Sample],
    ids: Column | None,
    weight_type: WeightType | None,
    average: LabelAverage | None,
    groups: Column | None = None,
) -> tuple[list[Sample], Structure]:
    """`align`, which drops only the cells that lack a value. Without `ids`, a row is a cluster.

    `groups` are those of a grouped AUC, if they are not the clusters that `ids` gives.
    """
    backend, labels, scores, weights, _ = samples[0]
    xp, n_models = backend.xp, len(samples)
    if groups is not None:  # As a further column of scores, they lose the rows that the others do.
        if samples[0].policy.nan_policy == "raise":
            complete_rows(backend, [groups], "raise")
        extra = samples[0]._replace(scores=for_each_score(backend, groups, scores))
        (*kept, extra), structure = align_cells([*samples, extra], ids, weight_type, average)
        return kept, structure._replace(groups=_nested(backend, extra.scores, structure))
    if average is None:
        kept, ids = align(samples, ids)
        return kept, Structure(ids and number_ids(backend, ids))

    def numbers(count: int) -> Column:
        values = xp.arange(count, dtype=xp.int32, device=backend.device)
        return Column(values, INT32, on_gpu=backend.on_gpu)

    is_repeated = False
    if weights is not None and weights.size < labels.size:
        if weights.missing is not None:
            raise bad_weights_error(int(weights.missing.sum()))
        weights = for_each_score(backend, backend.load(weights), scores)
        is_repeated = weight_type == "frequency"
    of_cells = [sample.scores for sample in samples]
    if average != "micro":  # As a further column of scores, it loses the cells that the others do.
        column = numbers(labels.shape[1])
        of_cells.append(column._replace(values=xp.broadcast_to(column.values, labels.shape)))
    whole = samples[0]._replace(
        labels=flat(backend, labels), weights=weights and flat(backend, weights)
    )
    kept, cluster_ids = align(
        [whole._replace(scores=flat(backend, column)) for column in of_cells],
        flat(backend, for_each_score(backend, ids or numbers(labels.shape[0]), scores)),
    )
    columns = None
    if average != "micro":
        columns = Numbered(backend.load(kept[-1].scores), np.arange(labels.shape[1]))
    structure = Structure(columns=columns, by_positives=average == "weighted")
    if ids is not None:
        return kept[:n_models], structure._replace(clusters=number_ids(backend, cluster_ids))
    rows = Numbered(backend.load(cluster_ids), numbers(labels.shape[0]).values)
    unit: Literal["repeated row", "row"] = "repeated row" if is_repeated else "row"
    return kept[:n_models], structure._replace(clusters=rows, unit=unit)


def _nested(backend: Backend, ids: Column, structure: Structure) -> Numbered:
    """The groups, numbered, unless one spans clusters."""
    xp, groups, clusters = backend.xp, number_ids(backend, ids), structure.clusters
    assert clusters is not None
    pairs = xp.astype(backend.asarray(groups.segments), xp.int64) * clusters.n_segments
    pairs += backend.asarray(clusters.segments)
    if (
        number_ids(backend, Column(pairs, INT64, on_gpu=backend.on_gpu)).n_segments
        > groups.n_segments
    ):
        raise ValueError(
            "Some of the groups have rows in several clusters, which are then not independent. "
            "Pass clusters that hold whole groups, or none: each group is then a cluster."
        )
    return groups


def weighing_columns(design: Design, model: Influences) -> Influences:
    """Scaled so that the columns' plain mean is the average that the structure asks for."""
    if not design.structure.by_positives:
        return model
    positives, left_out = design.totals[:, 1].reshape(design.n_slices, -1), design.is_left_out()
    estimates = np.where(left_out, 0.0, model.estimates)
    factors = positives / or_one(positives.sum(axis=1, keepdims=True)) * design.n_columns
    factors = factors.ravel()
    with np.errstate(invalid="ignore"):
        means = np.repeat(
            design.means(model._replace(estimates=factors * estimates)), design.n_columns
        )
        # A positive also adds to its own column's weight.
        gains = np.nan_to_num(factors * (estimates - means), posinf=0, neginf=0)
        estimates = factors * estimates
    factor = design.of_cell(np.stack([factors, factors], axis=1))
    gain, share = design.of_cell(np.stack([0 * gains, gains], axis=1)), design.share_of_cell()
    for block in blocks(design.backend, design.cells.shape[0]):
        model.values[block] = model.values[block] * factor(block) + gain(block) * share(block)
    if not factors.all():  # With no positives at all, even a loss has no weighted mean.
        estimates[(factors == 0) & ~left_out] = np.nan
    rows = design.effective_rows.min(axis=1) if model.rows is None else model.rows
    return model._replace(
        estimates=estimates,
        rows=np.where(left_out, np.inf, rows / or_one(factors)),
        groups=None if model.groups is None else np.where(left_out, np.inf, model.groups),
        leeway=None if model.leeway is None else model.leeway * factors[:, None] ** 2,
        bias=None if model.bias is None else model.bias * factors,
    )
