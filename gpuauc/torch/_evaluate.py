"""Handing a metric's state to the engine, in one process or across a group of them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from gpuauc._api.anomaly import PixelTable
from gpuauc._api.table import TieTable
from gpuauc._backends.contract import Backend
from gpuauc._backends.records import POSITIVE, SKIPPED, Rows, Table
from gpuauc._compute.budget import POINT_BYTES
from gpuauc._compute.by_column import ColumnSources, TableColumns
from gpuauc._compute.columns import table_of_bins
from gpuauc._compute.distributed import Group
from gpuauc._compute.doubt import doubt_in
from gpuauc._compute.engine import run_one
from gpuauc._compute.queries import PerQuery, compute_queries
from gpuauc._compute.ranking import KeptRows, opened, unranked
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, DTYPES, FLOAT64, Array, DType, HostArray
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.area import AUC
from gpuauc._metrics.metric import HOST, Metric, Result
from gpuauc._metrics.segments import PerSegment
from gpuauc._process.warnings import warn
from gpuauc._streaming.exact import stream_dtype
from gpuauc._validation.images import check_defect_values
from gpuauc._validation.policy import InputPolicy, InputSummary, require_weight
from gpuauc._validation.sample import Sample
from gpuauc.torch._batch import BatchReader
from gpuauc.torch._checks import check
from gpuauc.torch._logits import log_odds_of, probabilities
from gpuauc.torch._state import State
from gpuauc.torch._stored import check_same_options
from gpuauc.torch._thresholds import warn_of_doubt

Item = TypeVar("Item")


class RankSummary(NamedTuple):
    """What the ranks must know of each other before any rows move."""

    options: dict[str, Any]
    found: InputSummary
    n_samples: int
    dtypes: list[str]
    is_weighted: bool
    has_weight: bool
    """Whether any row counts, and weighs more than 0. Read only if some rank `is_weighted`."""
    has_logits: bool
    has_unnormalized_rows: bool
    defect_marks: list[float]


class Evaluation:
    """One call of `compute`. Across ranks, each method is a collective.

    `pooled` takes all the columns as one binary problem, except that of an ignored class.
    """

    def __init__(
        self,
        state: State,
        reader: BatchReader,
        edges: Tensor | None,
        backend: str | None,
        summaries: list[RankSummary],
        group: Group,
        *,
        is_final: bool,
        result_dtype: torch.dtype,
    ) -> None:
        """`is_final` is false for the value of one batch."""
        found = InputSummary()
        for i, summary in enumerate(summaries):
            check_same_options(summary.options, summaries[0].options, f"Rank {i}", "rank 0")
            found = found.merged(summary.found)
        check(reader, found)
        if is_final and not any(summary.n_samples for summary in summaries):
            raise ValueError("This metric has no rows; call update before compute.")
        if marks := [mark for summary in summaries for mark in summary.defect_marks]:
            check_defect_values("target", min(marks), max(marks))
        total = sum(summary.has_weight for summary in summaries)
        has_rows = bool(total or found.n_pos or found.n_neg)
        self._weighted = has_rows and any(summary.is_weighted for summary in summaries)
        if self._weighted:
            require_weight(float(total))
        dtypes = [DTYPES[name] for summary in summaries for name in summary.dtypes]
        self._kept_dtype = stream_dtype(dtypes or [BOOL], "preds")
        self._state, self._reader, self._edges = state, reader, edges
        self._requested, self._group, self._result_dtype = backend, group, result_dtype
        self.is_final = is_final
        self._is_normalized = _are_logits(reader, summaries)
        self._ranks_probabilities = self._is_normalized and reader.policy.decimals is not None

    @property
    def ranks_log_odds(self) -> bool:
        """Whether tables hold log-odds, of which thresholds are to be given as probabilities."""
        return self._is_normalized and self._edges is None and not self._ranks_probabilities

    def pooled(self, metric: Metric[float]) -> float:
        with self._opened(True, metric) as columns:
            (source,) = columns.sources()
            return run_one(metric, source)

    def columns(self, metric: Metric[float]) -> PerSegment:
        """On the host, with no warning of those in which the metric is undefined."""
        with self._opened(False, metric) as columns:
            return columns.values(metric)

    def each(self, metric: Metric[Result]) -> list[Result]:
        """Each column's result, which need not be a float."""
        is_single = self._reader.n_columns == 1
        with self._opened(is_single, metric if is_single else None) as columns:
            return columns.results(metric)

    def from_tables(
        self, read: Callable[[Backend, Table, DType], Item], pooled: bool
    ) -> list[Item]:
        """What `read` makes of each column's whole tie table."""
        dtype = self._key_dtype()
        with self._opened(pooled, None) as columns:
            return [read(each.backend, each.table, dtype) for each in columns.tables(POINT_BYTES)]

    def table(self) -> TieTable:
        origin, self._ranks_probabilities = Origin.of(self._state.faults), self._is_normalized
        if self._edges is not None:
            warn_of_doubt("The table's AUC", doubt_in(AUC(), self.totals(pooled=True))[0], True)

        def wrap(backend: Backend, table: Table, dtype: DType) -> TieTable:
            return TieTable._of(backend, table, dtype, origin)

        return self.from_tables(wrap, pooled=True)[0]

    def pixel_table(self) -> PixelTable:
        """Of a state whose weights are those of the defect pixels' regions."""
        self._ranks_probabilities = self._is_normalized
        backend, group = self._choose("table"), self._group
        with backend.scope(self._anchor):
            xp, rows = backend.xp, self._rows(backend, pooled=True)

            def defects() -> Rows:
                classes = backend.asarray(rows.labels)
                only = Rows.classified(xp.where(classes == POSITIVE, classes, SKIPPED), rows.scores)
                return backend.select(only._replace(weights=rows.weights), 0, max_key)

            max_key = rows.scores.dtype.max_key
            (pixels,) = unranked(backend, rows._replace(weights=None), group).tables()
            (weighted,) = unranked(backend, defects(), group).tables()
        dtype, origin = self._key_dtype(), Origin.of(self._state.faults)
        weights = weighted.table.pos
        return PixelTable._with_weights(pixels.backend, pixels.table, dtype, origin, weights)

    def queries(self, metric: Metric[float], top_k: int | None) -> PerQuery:
        backend, state = self._choose("segments"), self._state
        with backend.scope(self._anchor):
            ids = backend.load(read_numbers(state.matrix(state.indexes, torch.int64), ""))
            rows = self._rows(backend, pooled=True)
            return compute_queries(metric, backend, rows, ids, top_k, self._group)

    def totals(self, pooled: bool) -> HostArray:
        """Of a metric with thresholds: ``(columns, bins, 2)``."""
        if not pooled:
            return self._totals
        totals: HostArray = self._totals[self._reader.counted_columns()].sum(axis=0, keepdims=True)
        return totals

    @functools.cached_property
    def _totals(self) -> HostArray:
        is_second = self._is_normalized and self._reader.normalization == "auto"
        own = self._state.normalized if is_second else self._state.totals
        totals = own.cpu().numpy().astype(np.float64 if self._weighted else np.int64)
        return self._group.sum(totals)

    def precise(self, values: Array) -> Tensor:
        """Numbers, or an array of any backend, as float64 on the device of the state."""
        device = self._state.faults.device
        if hasattr(values, "__dlpack__"):
            values = Origin.of(self._state.faults).restore(values)
        return torch.as_tensor(values, dtype=torch.float64, device=device)

    def tensor(self, values: Array) -> Tensor:
        """The same in the dtype of results."""
        tensor = values if isinstance(values, Tensor) else self.precise(values)
        return tensor.to(self._state.faults.device, self._result_dtype)

    def _opened(
        self, pooled: bool, metric: Metric[Any] | None
    ) -> contextlib.AbstractContextManager[ColumnSources]:
        """With no `metric`, tables are wanted."""
        if self._edges is not None:
            lows = np.concatenate([[-np.inf], self._edges.numpy()])
            bins = TableColumns(HOST, table_of_bins(self.totals(pooled), lows))
            return contextlib.nullcontext(bins)
        cache = self._state.cache
        scale = self._reader.policy.decimals, self._is_normalized, self._ranks_probabilities
        kept = KeptRows(
            load=functools.partial(self._rows, pooled=pooled),
            size=self._size,
            is_pooled=pooled,
            is_weighted=self._weighted,
            anchor=self._anchor,
            backend=self._requested,
            rankings=cache.rankings,
            key=(pooled, scale, self._requested),
            is_shared=cache.is_shared,
        )
        return opened(kept, metric, self._group)

    def _choose(self, work: str) -> Backend:
        return choose(self._requested, self._size, self._anchor, work=work)

    @property
    def _size(self) -> int:
        return sum(piece.numel() for piece in self._state.scores)

    @property
    def _dtype(self) -> DType:
        """That of the scores which are ranked."""
        is_softmax = self._is_normalized and self._reader.task == "multiclass"
        return FLOAT64 if is_softmax or self._ranks_probabilities else self._kept_dtype

    @functools.cached_property
    def _anchor(self) -> Column:
        """It tells a backend the scores' dtype, device and stream."""
        dtype = getattr(torch, self._dtype.name)
        return read_numbers(torch.empty(1, dtype=dtype, device=self._state.faults.device), "preds")

    def _key_dtype(self) -> DType:
        is_as_given = self._edges is None and self._reader.policy.decimals is None
        return self._dtype.decoded if is_as_given else FLOAT64

    def _rows(self, backend: Backend, pooled: bool) -> Rows:
        state, reader = self._state, self._reader
        classes = state.matrix(state.classes, torch.uint8)
        if pooled and reader.ignored_class is not None:
            classes = classes.clone()
            classes[:, reader.ignored_class] = SKIPPED
        scores = state.matrix(state.scores, getattr(torch, self._kept_dtype.name))
        if self._ranks_probabilities:
            scores = probabilities(reader, scores)
        elif self._is_normalized:
            scores = log_odds_of(reader, scores)
        weights = None
        if self._weighted:
            weights = read_numbers(state.matrix(state.weights, torch.float64), "sample_weight")
        policy = InputPolicy(decimals=reader.policy.decimals)
        columns = read_numbers(classes, "target"), read_numbers(scores, "preds")
        rows = Sample(backend, *columns, weights, policy).rows()
        rows = Rows.classified(backend.asarray(rows.labels), rows.scores, rows.weights)
        return rows._replace(n_segments=1 if pooled else reader.n_columns)


def _are_logits(reader: BatchReader, summaries: list[RankSummary]) -> bool:
    """Decided for all the rows of all the ranks at once, so that they are on one scale."""
    if reader.normalization != "auto":
        return reader.normalization is not None
    has_logits = any(summary.has_logits for summary in summaries)
    if has_logits and any(summary.has_unnormalized_rows for summary in summaries):
        warn(
            "preds has logits, but this metric holds totals that gpuauc 0.1 counted with no "
            "softmax or sigmoid. Until reset, scores are compared with the thresholds as given."
        )
        return False
    return has_logits
