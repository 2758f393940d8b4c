"""What all the metrics share: their life as a `torchmetrics.Metric`."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import operator
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
import torch.distributed as dist
from torch import Tensor
from torchmetrics import Metric

from gpuauc._compute.distributed import ALONE
from gpuauc._inputs.transfer import warn_of_host_copy
from gpuauc._process.undo import Undo, all_or_nothing
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc._settings.config import check_backend_name
from gpuauc._streaming.base import stream_policy
from gpuauc._streaming.bins import MAX_BINS
from gpuauc._validation.options import whole_number
from gpuauc._validation.policy import NO_WEIGHT, InputPolicy, NanPolicy, NoWeightError
from gpuauc.torch import _step
from gpuauc.torch._batch import CPU, Batch, BatchReader, TaskName, check_tensor, dtype_of, moved
from gpuauc.torch._checks import UNNORMALIZED, check, classify
from gpuauc.torch._eager import eager
from gpuauc.torch._evaluate import Evaluation, RankSummary
from gpuauc.torch._graphs import Tally, can_capture, is_capturing, outside_graphs, refusal
from gpuauc.torch._group import joined_group
from gpuauc.torch._logits import chosen_normalization
from gpuauc.torch._results import result_dtype
from gpuauc.torch._state import Cache, Pieces, State
from gpuauc.torch._stored import (
    check_layout,
    decoded,
    encoded,
    new_layout,
    pickled,
    read_state,
    unpickled,
)
from gpuauc.torch._thresholds import bin_edges, warn_of_doubt

# Work that is put off is done once this many batches wait for it, or about this many scores. On a
# GPU that spreads some forty launches over the batches. On the host the rows are still in cache.
_FLUSH_BATCHES = 64
_FLUSH_GPU_SCORES, _FLUSH_HOST_SCORES = 2**24, 2**18

_SET_DIRECTLY = frozenset({"layout", "_computed", "_update_count", *State._fields})
_NOT_STORED = {"_tally": None, "_tallies": (), "_step_doubt": None}
_get_states = operator.itemgetter(*State._fields)
_last_forward: weakref.WeakValueDictionary[bytes, RankingMetric] = weakref.WeakValueDictionary()
"""For each layout, the metric that was called last."""


class RankingMetric(Metric):
    """A subclass supplies `_result`. `AUROC` describes the arguments.

    Its states are the fields of `State`, and `layout`: JSON of the version and of each option that
    shapes them. A `MetricCollection` lets metrics whose states are equal after one batch share one,
    so options must show there.
    """

    is_differentiable = False
    higher_is_better: bool | None = True
    full_state_update = False
    plot_lower_bound = 0.0
    plot_upper_bound = 1.0

    if TYPE_CHECKING:  # TorchScript would try to read the annotation of an attribute.
        layout: Tensor
        _tally: Tally | None
        """Where an `update` adds its batch if a CUDA graph captures it."""
        _tallies: tuple[Tally, ...]
        """Those that graphs fill for it: its own, or that of a metric whose rows it shares."""
        _step_doubt: tuple[str, Tensor] | None
        """A figure's name, and the most doubt in its value for any batch that had no wait."""
    _task: ClassVar[TaskName]
    _takes_indexes: ClassVar[bool] = False
    _options: tuple[str, ...] = ()
    """The attributes that `_result` reads, on which all ranks must agree."""

    def __init__(
        self,
        n_columns: int,
        thresholds: Any,
        ignore_index: int | None,
        validate_args: bool,
        *,
        normalization: str | None = None,
        skip_undefined: bool | None = None,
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
        if self._task != "multiclass":
            policy = stream_policy(pos_label, nan_policy, decimals, ignore_index)
        elif pos_label is None:
            policy = InputPolicy.of(None, nan_policy, decimals, ignore_index=ignore_index)
        else:
            raise ValueError("pos_label is for binary and multilabel tasks, not for multiclass.")
        if isinstance(policy.pos_label, str | bytes):
            raise TypeError(f"pos_label must be a number, as a tensor's are, got {pos_label!r}.")
        self.thresholds = self._edges = None if thresholds is None else bin_edges(thresholds)
        self.ignore_index, self.validate_args = ignore_index, validate_args
        self.normalization, self.dataset_size = normalization, dataset_size
        self.skip_undefined = None if skip_undefined is None else bool(skip_undefined)
        listed = None if isinstance(thresholds, numbers.Number) else self._edges
        chosen = chosen_normalization(self._task, normalization, listed)
        self._reader, self._backend = BatchReader(self._task, n_columns, policy, chosen), backend
        self._in_forward = False
        vars(self).update(_NOT_STORED)
        self._add_states(thresholds)

    def _add_states(self, thresholds: Any) -> None:
        n_columns, edges = self._reader.n_columns, self._edges
        n_bins = 0 if edges is None else len(edges) + 1
        if n_columns * n_bins > MAX_BINS:
            raise ValueError(
                f"{n_columns:,} columns of {n_bins:,} bins are more than {MAX_BINS:,} bins; "
                "pass fewer thresholds."
            )
        kind = "retrieval" if self._takes_indexes else self._task
        self.add_state(
            "layout", new_layout(self._reader, thresholds, edges, self.dataset_size, kind)
        )
        for name, default in State.empty(self._reader, edges).plain().items():
            self.add_state(name, default)

    def _result(self, evaluation: Evaluation) -> Any:
        """What `compute` returns."""
        raise NotImplementedError

    def _undefined_result(self) -> Any:
        """NaN, in the shape of `_result`."""
        raise NotImplementedError

    def _step_figure(self) -> tuple[str, _step.Figure] | None:
        """Its name and formula, if `forward` can give the metric's value without a wait."""
        return None

    # Updating

    @eager
    def update(self, preds: Tensor, target: Tensor, sample_weight: Tensor | None = None) -> None:
        """Add a batch, on the device and current stream of `preds`, without waiting for a GPU.

        Parameters
        ----------
        preds : Tensor
            Real scores. Of shape ``(N, ...)`` for a binary task, and otherwise ``(N, C, ...)``.
        target : Tensor
            Labels of the same shape; for multiclass, classes of shape ``(N, ...)``.
        sample_weight : Tensor, optional
            Finite weights of at least 0, of shape ``(N,)`` or ``(N, ...)``; for multilabel, also
            ``(N, C, ...)``.
        """
        self._update(preds, target, sample_weight, None)

    def _update(self, preds: Tensor, target: Tensor, weights: Any, indexes: Any) -> None:
        try:
            if is_capturing():
                self._capture(preds, target, weights)
            else:
                self._add(preds, target, weights, indexes)
        except (TypeError, ValueError) as error:
            if not self._is_distributed():
                raise
            # To raise here would leave the other ranks waiting in their next collective.
            state, kept = self._state(), encoded([isinstance(error, TypeError), str(error)])
            self._set_state(state.changed(error=state.error or [kept]))

    def _capture(self, preds: Tensor, target: Tensor, weights: Any) -> None:
        """Record operations that add a batch to the tally. None of them runs until a replay."""
        if self._edges is None:
            raise refusal(
                f"{type(self).__name__}.update",
                "without thresholds it keeps every batch, and a replay would overwrite the last",
            )
        if self.dataset_size is not None or self.compute_on_cpu:
            raise refusal("update", "dataset_size and compute_on_cpu need the host for each batch")
        check_tensor(preds, "preds")
        tensors = [each for each in (preds, target, weights) if isinstance(each, Tensor)]
        tally = self._tally
        if tally is None or any(tensor.device != tally.device for tensor in tensors):
            raise refusal(
                "This update",
                "the metric and all its arguments must be on one GPU before the capture starts",
                "Move them there with .to(device)",
            )
        batch = self._reader.read(preds, target, weights, None, tally.device)
        if batch.scores.numel():
            tally.record(batch, preds.shape[0] if preds.ndim else 1)
        tally.serve(self)
        state = self._state().changed()
        state.cache.tally = tally
        self._set_state(state)
        self._update_count -= 1  # Each replay counts instead.

    def _add(self, preds: Tensor, target: Tensor, weights: Any, indexes: Any) -> None:
        check_tensor(preds, "preds")
        if self._takes_indexes:
            check_tensor(indexes, "indexes")
        device = CPU if preds.is_cpu else self._home(preds.device)
        if not preds.is_cpu and device is CPU and not self.compute_on_cpu:
            warn_of_host_copy(f"preds is on {preds.device}, which is not a CUDA device")
            self._device = preds.device
        batch = self._reader.read(preds, target, weights, indexes, device)
        if not (size := batch.scores.numel()):
            return
        state, n_samples = self._state(), preds.shape[0] if preds.ndim else 1
        seen, dtypes = state.seen + n_samples, state.dtypes_with([batch.scores])
        if self.dataset_size is not None:
            batch = self._without_padding(batch, n_samples, self.dataset_size)
            if not batch.scores.numel():
                self._set_state(state.changed(seen=seen, dtypes=dtypes))
                return
        if state.totals.device != device:
            self._move(device)
            state, self._device = self._state(), preds.device
        classes, before = None, state.summary
        summary, limit = before, _FLUSH_GPU_SCORES
        if _checks_at_once(device):
            (classes, summary), limit = classify(self._reader, batch, before), _FLUSH_HOST_SCORES
            if summary is not before and self.validate_args:
                check(self._reader, summary.on_host())
        state = state.with_batch(batch, classes, summary, seen, dtypes)
        self._set_state(state)
        n_waiting = len(state.targets if self._edges is None else state.scores)
        if n_waiting >= _FLUSH_BATCHES or n_waiting * size >= limit:
            self._flush()

    def _without_padding(self, batch: Batch, n_samples: int, dataset_size: int) -> Batch:
        """`DistributedSampler` pads its indices at the end, then deals them out in turn."""
        rank, n_ranks, group = 0, 1, self.process_group
        if self._is_distributed():
            rank, n_ranks = dist.get_rank(group), dist.get_world_size(group)
        seen, most = int(self._state().seen), -(-dataset_size // n_ranks)
        if seen + n_samples > most:
            raise ValueError(
                f"With dataset_size={dataset_size:,}, each of {n_ranks} ranks gets at most "
                f"{most:,} samples, but this one has had {seen + n_samples:,}; pass the "
                "length of the dataset, and call reset between epochs."
            )
        n_real = max(len(range(rank, dataset_size, n_ranks)) - seen, 0)
        if n_real >= n_samples:
            return batch
        return batch.first(n_real * (len(batch.scores) // n_samples))

    @torch.jit.unused
    @eager
    @outside_graphs
    @all_or_nothing
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """`update`, and return the value of this batch alone. It costs only that batch."""
        earlier = self._flush()
        origin = earlier.cache.identity if earlier.seen or earlier.error else None
        self._set_state(earlier.without_rows())
        self._in_forward, after = True, None
        try:
            self.update(*args, **kwargs)
            self._flush().cache.is_shared = earlier.cache.is_shared
            after = self._follow_twin(origin)
            self._forward_cache = value = self.compute()
        finally:
            self._in_forward, batch = False, self._flush()
            if after is None:
                if earlier.totals.device != batch.totals.device:
                    earlier = earlier.on(batch.totals.device)
                after = batch.after(earlier)
                after.cache.made_of = origin, batch
            self._set_state(after)
        return value

    def _follow_twin(self, origin: object) -> State | None:
        """If another metric has just taken this same step, share its rows, and give its new state.

        A `MetricCollection` shares states in `update`, but calls each member in `forward`.
        """
        layout = bytes(self.layout.tolist())
        twin, _last_forward[layout] = _last_forward.get(layout), self
        if twin is None or twin is self or self._figure_without_wait():  # Comparing rows waits.
            return None
        after = twin._state()
        step = after.cache.made_of
        if step is None or step[0] is not origin or not step[1].equals(self._state()):
            return None
        after.cache.is_shared = step[1].cache.is_shared = True
        self._set_state(step[1])
        # A wrapper may empty the lists that it takes from a metric, so each has its own.
        return State._make(field.copy() if isinstance(field, list) else field for field in after)

    def _figure_without_wait(self) -> tuple[str, _step.Figure] | None:
        """`_step_figure`, within a `forward` on a GPU whose batch it can take."""
        state = self._state()
        if not self._in_forward or _checks_at_once(state.totals.device):
            return None
        has_keys = len(state.scores) == 1 and state.scores[0].dtype != torch.uint64
        is_plain = self._reader.policy.decimals is None and (self._edges is not None or has_keys)
        return (
            self._step_figure() if is_plain and not (state.error or self._is_collective()) else None
        )

    def _step_value(self, name: str, figure: _step.Figure) -> Tensor:
        state = self._flush()
        totals = _step.falling_totals(state, self._reader)
        if self._edges is not None:
            doubt = _step.doubt(figure, *totals)
            if self._step_doubt is not None and self._step_doubt[1].device == doubt.device:
                doubt = torch.maximum(doubt, self._step_doubt[1])
            self._step_doubt = name, doubt
        return _step.unless_refused(figure(*totals), torch.add(*totals).sum(), state, self._reader)

    def _warn_of_steps(self) -> None:
        """The warning that `forward` would have had to wait for."""
        if self._step_doubt is not None and not self._in_forward:
            (name, doubt), self._step_doubt = self._step_doubt, None
            warn_of_doubt(name, 0 if doubt.is_meta else float(doubt), is_final=False)

    @outside_graphs
    @all_or_nothing
    def merge_state(self, incoming_state: dict[str, Any] | Metric) -> None:
        """Add the rows of a metric with the same options, or of its `metric_state`."""
        stored: Any = getattr(incoming_state, "metric_state", incoming_state)
        if not isinstance(stored, dict) or "layout" not in stored:
            raise ValueError("incoming_state must be a gpuauc metric, or its metric_state.")
        check_layout(stored["layout"], self.layout, "incoming_state")
        self._merge(read_state(stored, self._reader, self._edges, self._state().totals.device))

    def _merge(self, other: State) -> None:
        mine = self._flush()
        other = other.on(mine.totals.device).flushed(self._reader, self.thresholds, self._backend)
        self._set_state(mine.merged(other))
        self._computed = None

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        """How torchmetrics' `Running` puts its window together."""
        self.merge_state(incoming_state)

    @outside_graphs
    @all_or_nothing
    def reset(self) -> None:
        """Forget every batch."""
        # The base class empties the lists in place, and other metrics may share them.
        for name, default in self._defaults.items():
            if isinstance(default, list):
                setattr(self, name, [])
        super().reset()
        self._warn_of_steps()

    # Computing

    @eager
    def compute(self) -> Any:
        """The result over all batches. Under `torch.distributed` it is a collective."""
        if figure := self._figure_without_wait():
            return self._step_value(*figure)
        options = {name: getattr(self, name, None) for name in (*self._options, "skip_undefined")}
        try:
            return self._evaluate(self._result, {"metric": type(self).__name__} | options)
        except NoWeightError:
            if not self._in_forward:
                raise
            warn(f"The value of this batch is undefined: {NO_WEIGHT}.", UndefinedMetricWarning)
        except (TypeError, ValueError):
            # On one rank of several, the error waits for a call that all of them make.
            if not self._in_forward or not self._is_distributed() or self._is_collective():
                raise
        return self._undefined_result()

    @outside_graphs
    def _evaluate(self, read: Callable[[Evaluation], Any], options: dict[str, Any]) -> Any:
        """All ranks must have the same `options`."""
        with contextlib.ExitStack() as stack:
            group = ALONE
            if self._is_collective():
                device = self._state().totals.device
                group = stack.enter_context(joined_group(self.process_group, device))
            summary = self._summary(options)
            summaries = group.gather(summary)
            evaluation = Evaluation(
                self._state(),
                self._reader,
                self._edges,
                self._backend,
                summaries,
                group,
                is_final=not self._in_forward,
                result_dtype=result_dtype(self._device),
            )
            self._warn_of_steps()
            return read(evaluation)

    def _summary(self, options: dict[str, Any]) -> RankSummary:
        state = self._flush()
        if state.error:
            is_type_error, message = decoded(state.error[0])
            raise (TypeError if is_type_error else ValueError)(message)
        found = state.summary.on_host()
        check(self._reader, found)
        is_weighted = state.is_weighted
        return RankSummary(
            decoded(self.layout) | {"decimals": self._reader.policy.decimals} | options,
            found,
            int(state.seen),
            [dtype_of(marker).name for marker in state.dtypes],
            is_weighted,
            state.has_weight() if is_weighted or self._is_collective() else True,
            state.summary.has_logits(),
            bool(state.faults[UNNORMALIZED]),
            state.summary.defect_marks(),
        )

    def _threshold_count(self) -> int | None:
        """The `thresholds` argument, if it was a count."""
        count = decoded(self.layout)["thresholds"]
        return count if isinstance(count, int) else None

    def _nan(self, *shape: int) -> Tensor:
        return self._state().totals.new_full(shape, math.nan, dtype=result_dtype(self._device))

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
            with Undo() as undo:
                undo.attributes(self)
                vars(self).update(_computed=None, _update_count=self._update_count + 1)
                update(*args, **kwargs)

        return counted

    def _wrap_compute(self, compute: Callable[[], Any]) -> Callable[[], Any]:
        @functools.wraps(compute)
        def cached() -> Any:
            # A rank with no new batch must still join the others, so a collective is not cached.
            if self._in_forward or self._is_collective() or not self.compute_with_cache:
                return compute()
            self._collect_replays("compute")
            if self._computed is None:
                self._computed = compute()
            return self._computed

        return cached

    def _is_distributed(self) -> bool:
        return bool(self.distributed_available_fn())

    def _is_collective(self) -> bool:
        wanted = self.dist_sync_on_step if self._in_forward else self.sync_on_compute
        return wanted and self._is_distributed()

    # The state

    def _state(self) -> State:
        return State._make(_get_states(vars(self)))

    def _set_state(self, state: State) -> None:
        vars(self).update(zip(State._fields, state, strict=True))

    def _collect_replays(self, call: str) -> None:
        """Bring the state up to date with CUDA graphs, for a call that none can capture."""
        if is_capturing():
            raise refusal(call, "it needs the host, which a replay does not run")
        if not self._in_forward:
            for tally in self._tallies:
                tally.collect()

    def _flush(self) -> State:
        state = self._state().flushed(self._reader, self.thresholds, self._backend)
        self._set_state(state)
        return state

    def __setattr__(self, name: str, value: Any) -> None:
        # A collection sets every state of every member after each update. `Module.__setattr__`
        # would take several times as long as the update.
        if name not in _SET_DIRECTLY:
            super().__setattr__(name, value)
            return
        if name == "scores":
            if hasattr(value, "cache"):
                value.cache.is_shared = True
                if value.cache.tally is not None:  # A collection updates one member for the rest.
                    value.cache.tally.serve(self)
            else:
                value = Pieces(value)
                value.cache = Cache()
        self.__dict__[name] = value

    @property
    @outside_graphs
    def metric_state(self) -> dict[str, Any]:
        """The states, as plain tensors and lists of them."""
        return {"layout": self.layout, **self._flush().plain()}

    # Devices and checkpoints

    @outside_graphs
    @all_or_nothing
    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Self:
        """Follow a model to its device, but not to its dtype, which could narrow the scores."""
        # The meta device holds no values, so the state waits on the host while a model is there.
        self._device = fn(torch.zeros(1, device=_with_values(self._device))).device
        if self._state().totals.is_meta:
            self._set_state(State.empty(self._reader, self._edges))
        self._move(self._home(_with_values(self._device)))
        self._computed = None
        return self

    def _home(self, device: torch.device) -> torch.device:
        """Where to keep what comes from a device. Others than these may lack float64."""
        return device if device.type in ("cuda", "meta") and not self.compute_on_cpu else CPU

    def _move(self, device: torch.device) -> None:
        if self._state().totals.device != device:
            self._set_state(self._flush().on(device))
        if self._edges is not None:
            self.thresholds = moved(self._edges, device)
            # It must exist before a capture starts: one made within it is zeroed by every replay.
            if not can_capture(device):
                self._tally = None
            elif self._tally is None or self._tally.device != device:
                self._tally = Tally(self._reader, self.thresholds)

    @outside_graphs
    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """As plain tensors, and only after ``persistent(True)``."""
        self._flush()
        return super().state_dict(*args, **kwargs)

    @outside_graphs
    @all_or_nothing
    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if prefix + "layout" in state_dict:
            check_layout(state_dict[prefix + "layout"], self.layout, "The checkpoint")
        names = [name for name in self._defaults if prefix + name in state_dict]
        if names:
            stored = self.metric_state | {name: state_dict.pop(prefix + name) for name in names}
            device = self._state().totals.device
            self._set_state(read_state(stored, self._reader, self._edges, device))
            self._flush()
            self._computed = None
        super()._load_from_state_dict(state_dict, prefix, *args)

    @outside_graphs
    def __getstate__(self) -> dict[str, Any]:
        self._flush()
        attributes = super().__getstate__().items()
        return pickled({name: value for name, value in attributes if name not in _NOT_STORED})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpickled(state, self._task, type(self).__name__))
        vars(self).update(_NOT_STORED)
        self._move(self._state().totals.device)


def _checks_at_once(device: torch.device) -> bool:
    return device == CPU


def _with_values(device: torch.device) -> torch.device:
    return CPU if device.type == "meta" else device
