"""Metrics within CUDA graphs.

A capture records operations on the GPU without running them. A replay runs them on the same memory,
and runs no Python. So a captured `update` can only add in place to tensors that were there before.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import torch
from torch import Tensor

from gpuauc._process.undo import Undo
from gpuauc.torch._batch import Batch, BatchReader
from gpuauc.torch._checks import TensorSummary, classes_and_summary
from gpuauc.torch._logits import counted_scores
from gpuauc.torch._state import TOTALS, State
from gpuauc.torch._thresholds import add_in_place

if TYPE_CHECKING:
    from gpuauc.torch._metric import RankingMetric

Method = TypeVar("Method", bound=Callable[..., Any])

_CALLED = {
    "forward": "Calling a metric",
    "_evaluate": "compute or table",
    "_apply": "Moving a metric",
    "_load_from_state_dict": "load_state_dict",
    "__getstate__": "Copying a metric",
}


def is_capturing() -> bool:
    # A build of torch without CUDA raises if it is asked.
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


def refusal(call: str, reason: str, remedy: str = "Call it outside the graph") -> RuntimeError:
    return RuntimeError(
        f"{call} cannot be captured in a CUDA graph: {reason}. {remedy}. What a graph can hold is "
        "the update of a metric that has thresholds."
    )


def outside_graphs(method: Method) -> Method:
    """For a method of a metric that reads or replaces its state."""
    call = _CALLED.get(method.__name__, method.__name__)

    @functools.wraps(method)
    def current(metric: RankingMetric, *args: Any, **kwargs: Any) -> Any:
        metric._collect_replays(call)
        return method(metric, *args, **kwargs)

    return cast(Method, current)


class Tally:
    """What replays have added since it was last collected. Its tensors are never replaced.

    Totals are float64, since a graph may have weights. That counts exactly up to 2**53 rows.
    """

    def __init__(self, reader: BatchReader, edges: Tensor) -> None:
        self.device = edges.device
        self._reader, self._edges, self._is_weighted = reader, edges, False
        self._served = weakref.WeakValueDictionary[int, "RankingMetric"]()
        with torch.inference_mode(False):  # Or they could be written only in inference mode.
            empty = State.empty(reader, edges, self.device)
            self._totals = [getattr(empty, name).double() for name in TOTALS]
            self._summary = empty.summary
            self._counts = torch.zeros(2, dtype=torch.int64, device=self.device)
            """Of samples and of batches."""

    def record(self, batch: Batch, n_samples: int) -> None:
        classes, found = classes_and_summary(self._reader, batch)
        for own, merged in zip(self._summary, self._summary.merged(found), strict=True):
            own.copy_(merged)
        counted = counted_scores(self._reader, batch.scores)
        for totals, scores in zip(self._totals, counted, strict=False):
            add_in_place(totals, self._edges, (scores, classes, batch.weights))
        self._counts[0].add_(n_samples)
        self._counts[1].add_(1)
        self._is_weighted |= batch.weights is not None

    def serve(self, metric: RankingMetric) -> None:
        """From now on, what is collected goes to this metric too."""
        if self not in metric._tallies:
            self._served[id(metric)] = metric
            metric._tallies += (self,)

    def collect(self) -> None:
        """Move the rows into the state of every metric that is served. This waits for the GPU."""
        n_samples, n_batches = self._counts.tolist()
        if not n_batches:
            return
        dtype = torch.float64 if self._is_weighted else torch.int64
        tensors = [*self._summary, *self._totals, self._counts]
        copies = [tensor.clone() for tensor in tensors]
        empty = State.empty(self._reader, None)
        added = empty.changed(
            seen=empty.seen + n_samples,
            **TensorSummary(*copies[:2])._asdict(),
            **{name: copy.to(dtype) for name, copy in zip(TOTALS, copies[2:], strict=False)},
        )
        with Undo() as undo:
            for metric in list(self._served.values()):
                undo.attributes(metric)
                metric._merge(added)
                metric._update_count += n_batches
            for tensor, copy in zip(tensors, copies, strict=True):
                undo.items(tensor, ..., copy)
                tensor.fill_(math.inf if tensor is self._summary.extremes else 0)
