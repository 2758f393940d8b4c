"""A metric within each query, or other group of rows, wherever its rows are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._compute.distributed import ALONE, Group
from gpuauc._compute.rows import fields, with_arrays
from gpuauc._compute.segments import require_room_for_groups
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.ids import number_ids
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.segments import PerSegment, by_segment
from gpuauc._validation.sample import Sample

_SCRAMBLE = 0x4F1BBCDCBFA53E0B  # Odd, near 2**63 over the golden ratio: it spreads regular ids.


class PerQuery(NamedTuple):
    """Host arrays with an item for each query that has rows, by rising id."""

    ids: HostArray
    values: HostArray
    n_pos: HostArray
    n_neg: HostArray
    """These three are of the rows that `top_k` keeps."""
    has_positives: HostArray
    """Among all its rows."""

    @property
    def found(self) -> PerSegment:
        return PerSegment(self.values, self.n_pos, self.n_neg)


def compute_queries(
    metric: Metric[float],
    backend: Backend,
    rows: Rows,
    ids: Column,
    top_k: int | None,
    group: Group,
) -> PerQuery:
    """`ids` is a loaded int64 column. In a group, each query's rows go to one rank."""
    if group is not ALONE:
        rows, ids = _dealt(backend, rows, ids, group)
    parts = group.gather(_own_queries(metric, backend, rows, ids, top_k))
    whole = PerQuery(*map(np.concatenate, zip(*parts, strict=True)))
    order = np.argsort(whole.ids, kind="stable")
    order = order[(whole.n_pos + whole.n_neg)[order] > 0]
    return PerQuery(*(field[order] for field in whole))


def _dealt(backend: Backend, rows: Rows, ids: Column, group: Group) -> tuple[Rows, Column]:
    xp = backend.xp

    def by_rank() -> tuple[list[Column], list[int]]:
        ranks = ((backend.asarray(ids) * _SCRAMBLE) >> 32) % group.size
        chosen = [xp.nonzero(ranks == rank)[0] for rank in range(group.size)]
        order = xp.concat(chosen)
        columns = [
            column._replace(values=xp.take(backend.asarray(column), order))
            for column in (*fields(rows), ids)
        ]
        return columns, [int(index.shape[0]) for index in chosen]

    columns, sent = by_rank()
    received = [sizes[group.rank] for sizes in group.gather(sent)]
    *arrays, own_ids = group.exchange(backend, columns, sent, received)
    return with_arrays(rows, arrays), ids._replace(values=own_ids)


def _own_queries(
    metric: Metric[float], backend: Backend, rows: Rows, ids: Column, top_k: int | None
) -> PerQuery:
    if not rows.size:
        counts = np.empty(0, np.int64)
        return PerQuery(counts, np.empty(0), counts, counts, np.empty(0, bool))
    sample = Sample.of_rows(backend, rows)
    require_room_for_groups(sample, 1)
    numbered = number_ids(backend, ids)
    require_room_for_groups(sample, numbered.n_segments)
    rows = rows._replace(segments=numbered.segments, n_segments=numbered.n_segments)
    if top_k is None:
        whole = found = metric.of_segments(backend, metric.tabulate_segments(backend, rows))
    else:
        table = backend.tie_table(rows)
        whole = by_segment(backend, table, lambda segments: segments.n_pos)
        found = metric.of_segments(backend, _top(backend, rows, table, top_k))
    return PerQuery(*map(backend.to_host, (numbered.ids, *found, whole.n_pos > 0)))


def _top(backend: Backend, rows: Rows, table: Table, top_k: int) -> Table:
    """With no rows left in the entries that have `top_k` rows of their segment above them."""
    xp, counted = backend.xp, table
    if rows.weights is not None:
        ones = xp.astype(backend.asarray(rows.weights) > 0, xp.float64)
        counted = backend.tie_table(rows._replace(weights=rows.weights._replace(values=ones)))
    sizes, offsets = counted.pos + counted.neg, table.offsets
    if offsets is None:
        offsets = xp.asarray([0, sizes.shape[0]], dtype=xp.int64, device=backend.device)
    kept = xp.astype(backend.segmented_cumsum(sizes, offsets) - sizes < top_k, sizes.dtype)
    return table._replace(pos=table.pos * kept, neg=table.neg * kept)
