"""What all the metrics share: their life as a `torchmetrics.Metric`."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torchmetrics import Metric

from gpuauc._backends.records import SKIPPED
from gpuauc._compute.columns import AveragedMetric
from gpuauc._config import check_backend_name
from gpuauc._inputs.transfer import warn_of_host_copy
from gpuauc._metrics.partial import PartialAUC, area_up_to
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._pickling import check_version
from gpuauc._streaming.base import stream_policy
from gpuauc._streaming.bins import MAX_BINS, whole_number
from gpuauc._streaming.exact import stream_dtype
from gpuauc._validation.policy import InputPolicy, NanPolicy
from gpuauc.torch._batch import Audit, Batch, Kind, Task, check_tensor, dtype_of, moved
from gpuauc.torch._eager import eager
from gpuauc.torch._evaluate import Evaluation, Summary, check_same_options
from gpuauc.torch._history import History, threshold_edges

_VERSION = 1  # Of the state, as checkpoints hold it.
_CPU = torch.device("cpu")
_DEVICE_STATES = (*Audit._fields, *History._fields)


class RankingMetric(Metric):
    """See `AUROC` for the arguments.

    Every state is declared with `add_state`, and is replaced rather than changed. Beside the
    fields of `Audit` and `History`, these four stay on the host:

    layout
        JSON of the version and of each option that shapes the state. A `MetricCollection` lets
        metrics whose states are equal after one batch share one, so options must show there.
    seen
        The samples given so far.
    dtypes
        An empty tensor of each dtype that the scores have had.
    error
        The first error that is waiting for `compute`, as JSON.
    """

    is_differentiable = False
    higher_is_better = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    layout: Tensor
    seen: Tensor
    dtypes: list[Tensor]
    error: list[Tensor]
    faults: Tensor
    extremes: Tensor
    scores: list[Tensor]
    classes: list[Tensor]
    weights: list[Tensor]
    totals: Tensor

    def __init__(
        self,
        kind: Kind,
        n_columns: int,
        goal: AveragedMetric,
        thresholds: Any,
        ignore_index: int | None,
        validate_args: bool,
        *,
        skip_undefined: bool = False,
        dataset_size: int | None = None,
        pos_label: float | None = None,
        nan_policy: NanPolicy = "raise",
        decimals: int | None = None,
        backend: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.dist_sync_fn is not None:
            raise ValueError("dist_sync_fn gathers every row, which this metric never does.")
        if ignore_index is not None:
            ignore_index = whole_number(ignore_index, "ignore_index", -(2**62))
        if dataset_size is not None:
            dataset_size = whole_number(dataset_size, "dataset_size", 1)
        if backend is not None:
            check_backend_name(backend, "backend")
        if decimals is not None and thresholds is not None:
            raise ValueError("Pass decimals or thresholds, not both.")
        if kind != "multiclass":
            rule = stream_policy(pos_label, nan_policy, decimals, ignore_index)
        elif pos_label is None:
            rule = InputPolicy.of(None, nan_policy, decimals, ignore_index=ignore_index)
        else:
            raise ValueError("pos_label is for binary and multilabel tasks, not for multiclass.")
        if isinstance(rule.pos_label, str | bytes):
            raise TypeError(f"pos_label must be a number, as a tensor's are, got {pos_label!r}.")
        self.thresholds = None if thresholds is None else threshold_edges(thresholds)
        self.ignore_index, self.validate_args = ignore_index, validate_args
        self.dataset_size = dataset_size
        self._task, self._backend = Task(kind, n_columns, rule), backend
        self._goal = goal._replace(skip_undefined=bool(skip_undefined))
        self._in_forward = False
        self._add_states(thresholds)

    def _add_states(self, thresholds: Any) -> None:
        (kind, n_columns, rule), edges = self._task, self.thresholds
        n_bins = 0 if edges is None else len(edges) + 1
        if n_columns * n_bins > MAX_BINS:
            raise ValueError(
                f"{n_columns:,} columns of {n_bins:,} bins are more than {MAX_BINS:,} bins; "
                "pass fewer thresholds."
            )
        layout = {
            "version": _VERSION,
            "task": kind,
            "columns": n_columns,
            "thresholds": None if edges is None else _fingerprint(thresholds, edges),
            "pos_label": rule.pos_label,
            "ignore_index": rule.ignore_index,
            "nan_policy": rule.nan_policy,
            "dataset_size": self.dataset_size,
        }
        totals = torch.zeros((n_columns, n_bins, 2), dtype=torch.int64, device=_CPU)
        states = {
            "layout": _encoded(layout),
            "seen": torch.tensor(0, device=_CPU),
            "dtypes": [],
            "error": [],
            **Audit.empty()._asdict(),
            **History([], [], [], totals)._asdict(),
        }
        for name, default in states.items():
            self.add_state(name, default)

    @eager
    def update(self, preds: Tensor, target: Tensor, sample_weight: Tensor | None = None) -> None:
        """Add a batch, on the device and current stream of `preds`, without waiting for a GPU.

        Parameters
        ----------
        preds : Tensor
            Real scores, which are ranked as given. Of shape ``(N, ...)`` for a binary task, and
            otherwise ``(N, C, ...)``.
        target : Tensor
            Labels of the same shape; for multiclass, classes of shape ``(N, ...)``.
        sample_weight : Tensor, optional
            Finite weights of at least 0, of shape ``(N,)`` or ``(N, ...)``.
        """
        try:
            self._add(preds, target, sample_weight)
        except (TypeError, ValueError) as error:
            if not self._is_distributed():
                raise
            # To raise here would leave the other ranks waiting in their next collective.
            self.error = self.error or [_encoded([isinstance(error, TypeError), str(error)])]

    def _add(self, preds: Tensor, target: Tensor, sample_weight: Tensor | None) -> None:
        check_tensor(preds, "preds")
        device = self._home(preds.device)
        if device != preds.device and not self.compute_on_cpu:
            warn_of_host_copy(f"preds is on {preds.device}, which is not a CUDA device")
        batch = self._task.read(preds, target, sample_weight, device)
        if not batch.scores.numel():
            return
        dtypes = self._dtypes_with([batch.scores])
        if self.faults.device != device:
            self._move(device)
            self._device = preds.device
        before = Audit(self.faults, self.extremes)
        classes, audit = self._task.classify(batch, before)
        if audit is not before and device == _CPU and self.validate_args:
            self._task.check(audit.findings())
        if self.dataset_size is not None:
            classes[self._rows_before_padding(batch, self.dataset_size) :].fill_(SKIPPED)
        if self.thresholds is None:
            history = self._history.with_rows(batch.scores, classes, batch.weights)
        else:
            edges = self.thresholds
            history = self._history.with_binned(edges, batch.scores, classes, batch.weights)
        self._set(audit, history, seen=self.seen + batch.n_samples, dtypes=dtypes)

    def _dtypes_with(self, others: list[Tensor]) -> list[Tensor]:
        known = [marker.dtype for marker in self.dtypes]
        new = [other.dtype for other in others if other.dtype not in known]
        if not new or self.thresholds is not None:
            return self.dtypes
        markers = self.dtypes + [torch.empty(0, dtype=dtype, device=_CPU) for dtype in new]
        stream_dtype([dtype_of(marker) for marker in markers], "preds")
        return markers

    def _rows_before_padding(self, batch: Batch, dataset_size: int) -> int:
        """`DistributedSampler` pads its indices at the end, then deals them out in turn."""
        rank, n_ranks, group = 0, 1, self.process_group
        if self._is_distributed():
            rank, n_ranks = dist.get_rank(group), dist.get_world_size(group)
        seen, most = int(self.seen), -(-dataset_size // n_ranks)
        if seen + batch.n_samples > most:
            raise ValueError(
                f"With dataset_size={dataset_size:,}, each of {n_ranks} ranks gets at most "
                f"{most:,} samples, but this one has had {seen + batch.n_samples:,}; pass the "
                "length of the dataset, and call reset between epochs."
            )
        n_real = len(range(rank, dataset_size, n_ranks))
        return max(n_real - seen, 0) * (len(batch.scores) // batch.n_samples)

    @eager
    def compute(self) -> Tensor:
        """The value over all batches, as float64. Under `torch.distributed` it is a collective."""
        is_final = not self._in_forward
        evaluation = Evaluation(self._task, self._goal, self._backend, self._history, is_final)
        if self._is_collective():
            value = evaluation.together(self._summary, self.process_group)
        else:
            try:
                value = evaluation.alone(self._summary)
            except (TypeError, ValueError):
                if is_final or not self._is_distributed():
                    raise
                is_each = self._goal.average is None
                value = np.full(self._task.n_columns, math.nan) if is_each else math.nan
        return torch.tensor(value, dtype=torch.float64, device=self.totals.device).squeeze()

    def _summary(self) -> Summary:
        if self.error:
            is_type_error, message = _decoded(self.error[0])
            raise (TypeError if is_type_error else ValueError)(message)
        found = Audit(self.faults, self.extremes).findings()
        self._task.check(found)
        goal = self._goal
        options = _decoded(self.layout) | {
            "metric": goal.metric.name,
            "max_fpr": goal.metric.span.high if isinstance(goal.metric, PartialAUC) else None,
            "average": goal.average,
            "skip_undefined": goal.skip_undefined,
            "decimals": self._task.rule.decimals,
        }
        dtypes = [dtype_of(marker).name for marker in self.dtypes]
        return Summary(options, found, int(self.seen), dtypes, self._history.is_weighted)

    @eager
    def forward(self, *args: Any, **kwargs: Any) -> Tensor:
        """`update`, and return the value of this batch alone. It costs only that batch."""
        earlier = self._history
        self._set(History([], [], [], torch.zeros_like(earlier.totals, dtype=torch.int64)))
        self._in_forward = True
        try:
            self.update(*args, **kwargs)
            self._forward_cache = value = self.compute()  # type: ignore[assignment]
        finally:
            self._in_forward = False
            self._set(History(*_moved_all(earlier, self.totals.device)).merged(self._history))
        return value

    def merge_state(self, incoming_state: dict[str, Any] | Metric) -> None:
        """Add the rows of a metric with the same options, or of its `metric_state`."""
        state: Any = getattr(incoming_state, "metric_state", incoming_state)
        if not isinstance(state, dict) or state.keys() != self._defaults.keys():
            raise ValueError("incoming_state must be a gpuauc metric, or its metric_state.")
        self._check_layout(state["layout"], "incoming_state")
        dtypes, device = self._dtypes_with(state["dtypes"]), self.totals.device
        audit = Audit(*_moved_all([state[name] for name in Audit._fields], device))
        history = History(*_moved_all([state[name] for name in History._fields], device))
        self._set(
            Audit(self.faults, self.extremes).merged(audit),
            self._history.merged(history),
            seen=self.seen + state["seen"],
            dtypes=dtypes,
            error=self.error or list(state["error"]),
        )
        self._computed = None

    def reset(self) -> None:
        """Forget every batch."""
        # The base class empties the lists in place, and other metrics may share them.
        self._set(**{name: [] for name, empty in self._defaults.items() if isinstance(empty, list)})
        super().reset()

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one or several values, by default that of `compute`."""
        return self._plot(val, ax)

    # The base class would gather every rank's rows. `compute` does its own exchange instead.

    def sync(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing: the state always holds this rank's rows alone."""

    def unsync(self, should_unsync: bool = True) -> None:
        """Does nothing, as `sync` does."""

    def _wrap_update(self, update: Callable[..., None]) -> Callable[..., None]:
        """The base class's bookkeeping, without its switches of grad mode and of device."""

        @functools.wraps(update)
        def counted(*args: Any, **kwargs: Any) -> None:
            self._set(_computed=None, _update_count=self._update_count + 1)
            update(*args, **kwargs)

        return counted

    def _wrap_compute(self, compute: Callable[[], Tensor]) -> Callable[[], Tensor]:
        @functools.wraps(compute)
        def cached() -> Tensor:
            # A rank with no new batch must still join the others, so a collective is not cached.
            if self._in_forward or self._is_collective() or not self.compute_with_cache:
                return compute()
            if self._computed is None:
                self._computed = compute()  # type: ignore[assignment]
            return self._computed  # type: ignore[return-value]

        return cached

    def _is_distributed(self) -> bool:
        return bool(self.distributed_available_fn())

    def _is_collective(self) -> bool:
        wanted = self.dist_sync_on_step if self._in_forward else self.sync_on_compute
        return wanted and self._is_distributed()

    # Devices and checkpoints

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Self:
        """Follow a model to its device, but not to its dtype, which could narrow the scores."""
        self._device = fn(torch.zeros(1, device=self._device)).device
        self._move(self._home(self._device))
        self._computed = None
        return self

    def _home(self, device: torch.device) -> torch.device:
        """Where to keep what comes from a device. Others than these may lack float64."""
        return device if device.type in ("cuda", "meta") and not self.compute_on_cpu else _CPU

    def _move(self, device: torch.device) -> None:
        states = _moved_all([getattr(self, name) for name in _DEVICE_STATES], device)
        self._set(**dict(zip(_DEVICE_STATES, states, strict=True)))
        if self.thresholds is not None:
            self.thresholds = moved(self.thresholds, device)

    def __getstate__(self) -> dict[str, Any]:
        (kind, n_columns, rule), goal = self._task, self._goal
        name = "average_precision" if isinstance(goal.metric, AveragePrecision) else "auc"
        span = tuple(goal.metric.span) if isinstance(goal.metric, PartialAUC) else None
        return super().__getstate__() | {
            "version": 1,
            "_task": (kind, n_columns, tuple(rule[:5])),
            "_goal": (name, span, *goal[1:]),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_version(state.pop("version", 1), 1, type(self).__name__)
        (kind, n_columns, rule), (name, span, *others) = state["_task"], state["_goal"]
        state["_task"] = Task(kind, n_columns, InputPolicy(*rule))
        metric = area_up_to(span and span[1]) if name == "auc" else AveragePrecision()
        state["_goal"] = AveragedMetric(metric, *others)
        super().__setstate__(state)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if prefix + "layout" in state_dict:
            self._check_layout(state_dict[prefix + "layout"], "The checkpoint")
        device = self.totals.device
        super()._load_from_state_dict(state_dict, prefix, *args)
        for name, state in self.metric_state.items():
            setattr(self, name, *_moved_all([state], device if name in _DEVICE_STATES else _CPU))
        self._computed = None

    def _check_layout(self, layout: Tensor, source: str) -> None:
        theirs = _decoded(layout)
        if theirs["version"] != _VERSION:
            raise ValueError(f"{source} is from a newer gpuauc; upgrade to read it.")
        check_same_options(theirs, _decoded(self.layout), source, "this metric")

    @property
    def _history(self) -> History:
        return History(self.scores, self.classes, self.weights, self.totals)

    def _set(self, *records: Audit | History, **states: Any) -> None:
        # States are plain attributes. `Module.__setattr__` would take a third of a small update.
        for record in records:
            self.__dict__.update(zip(record._fields, record, strict=True))
        self.__dict__.update(states)


def _moved_all(states: Any, device: torch.device) -> list[Any]:
    def move(state: Any) -> Any:
        if isinstance(state, Tensor):
            return moved(state, device)
        # A list's pieces are all in one place.
        in_place = not state or state[0].device == device
        return state if in_place else [moved(piece, device) for piece in state]

    return [move(state) for state in states]


def _fingerprint(thresholds: Any, edges: Tensor) -> int | str:
    if isinstance(thresholds, numbers.Integral):
        return int(thresholds)
    return hashlib.sha256(str(edges.tolist()).encode()).hexdigest()[:16]


def _encoded(value: Any) -> Tensor:
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8, device=_CPU)


def _decoded(tensor: Tensor) -> Any:
    return json.loads(bytes(tensor.tolist()))
