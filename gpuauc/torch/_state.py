"""What a metric keeps of its batches: their rows, or their totals between thresholds.

A `MetricCollection` shares one member's state with the others, and tensors made in inference mode
cannot be written outside it. So nothing here changes a state's list or tensor in place.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuauc._backends.records import SKIPPED
from gpuauc._streaming.exact import stream_dtype
from gpuauc.torch._batch import CPU, Batch, BatchReader, copy_of, dtype_of, moved, signed
from gpuauc.torch._checks import TensorSummary, classify
from gpuauc.torch._logits import counted_scores
from gpuauc.torch._thresholds import add_to_bins

if TYPE_CHECKING:
    from gpuauc.torch._graphs import Tally

# Every so many pieces, the latest small ones are joined. A piece is small if a tensor's own
# overhead matters beside it, or if copying the lists, as each update does, costs a fair part of
# what the piece did: an item of the three lists costs about as much as two or three scores.
_JOIN_EVERY = 32
_SMALL_PIECE = 2**13
_SMALL_PER_ITEM = 8
_SCANNED_ROWS = 2**14

_NO_WEIGHTS = torch.empty(0, dtype=torch.uint8, device=CPU)
TOTALS = ("totals", "normalized")
_ON_HOST = ("seen", "dtypes", "error")


class Cache:
    """What has been worked out from one state, for every metric that has that state."""

    is_shared = False
    flushed: State | None = None
    made_of: tuple[object, State] | None = None
    """After `forward`, the `identity` of the state before it, and the state of the batch."""
    tally: Tally | None = None
    """After an `update` that a CUDA graph captured, where its replays will add their rows."""

    @functools.cached_property
    def identity(self) -> object:
        """Stands for the state, without keeping its rows alive."""
        return object()

    @functools.cached_property
    def rankings(self) -> dict[Any, Any]:
        return {}


class Pieces(list[Tensor]):
    """A list of tensors that never change, so that a deep copy need not copy them.

    A `MetricCollection` makes a deep copy for each member whenever one is taken by its name.
    """

    cache: Cache
    """Set only on `State.scores`."""

    def copy(self) -> Pieces:
        pieces = Pieces(self)
        vars(pieces).update(vars(self))
        return pieces

    def __deepcopy__(self, _: Any) -> Pieces:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class State(NamedTuple):
    """The lists from `scores` on hold the rows, a piece for each batch or run of batches.

    Work on the latest batches may be put off, and done for many at once by `flushed`: giving rows
    their classes, on a GPU, and counting them into `totals`, if there are thresholds.
    """

    seen: Tensor
    """The samples given so far. It stays on the host, as do the next two."""
    dtypes: list[Tensor]
    """An empty tensor of each dtype that the scores have had."""
    error: list[Tensor]
    """The first error that is waiting for `compute`, as JSON."""
    faults: Tensor
    extremes: Tensor
    """A `TensorSummary` of the rows that have classes."""
    totals: Tensor
    """``(columns, bins, 2)``: int64 rows, or float64 once any row has had a weight."""
    normalized: Tensor
    """The same for the scores' softmax or sigmoid, if the normalization is "auto": a later batch or
    another rank may yet show that they are logits. Otherwise it has no bins."""
    scores: Pieces
    classes: Pieces
    targets: Pieces
    """The labels of the last pieces, which have no classes yet."""
    weights: Pieces
    """A piece is empty where the rows came with none."""
    indexes: Pieces
    """No pieces, unless the metric takes them."""

    @classmethod
    def empty(cls, reader: BatchReader, edges: Tensor | None, device: torch.device = CPU) -> State:
        n_bins = 0 if edges is None else len(edges) + 1
        totals = [
            torch.zeros((reader.n_columns, count, 2), dtype=torch.int64, device=device)
            for count in (n_bins, n_bins * (reader.normalization == "auto"))
        ]
        seen = torch.zeros((), dtype=torch.int64, device=CPU)
        fields = [seen, [], [], *TensorSummary.empty(device), *totals, *_no_rows().values()]
        return cls._make(fields).changed()

    def plain(self) -> dict[str, Any]:
        """As tensors and lists of them, which `read_state` takes."""
        return {name: f if isinstance(f, Tensor) else list(f) for name, f in self._asdict().items()}

    @property
    def cache(self) -> Cache:
        return self.scores.cache

    @property
    def summary(self) -> TensorSummary:
        return TensorSummary(self.faults, self.extremes)

    @property
    def is_weighted(self) -> bool:
        return self.totals.is_floating_point() or any(piece.numel() for piece in self.weights)

    def has_weight(self) -> bool:
        """Whether any row of a flushed state counts, and weighs more than 0. Few need reading."""
        for classes, weights in zip(self.classes, self.weights, strict=True):
            if weights.numel() and weights[0, 0].item() and classes[0, 0].item() != SKIPPED:
                return True  # As in nearly every step of training, for a fraction of the time.
            for start in range(0, len(classes), _SCANNED_ROWS):
                rows = slice(start, start + _SCANNED_ROWS)
                counts = classes[rows] != SKIPPED
                if (counts & (weights[rows] > 0) if weights.numel() else counts).any():
                    return True
        return bool(self.totals.any())

    def changed(self, **fields: Any) -> State:
        """`_replace`, with nothing in the cache. A given list of scores must be a new one."""
        scores = fields["scores"] = fields["scores"] if "scores" in fields else Pieces(self.scores)
        scores.cache = Cache()
        return self._replace(**fields)

    def on(self, device: torch.device) -> State:
        def move(name: str, field: Any) -> Any:
            place = CPU if name in _ON_HOST else device
            if isinstance(field, Tensor):
                return moved(field, place)
            return Pieces(moved(piece, place if piece.numel() else CPU) for piece in field)

        return self.changed(**{name: move(name, field) for name, field in self._asdict().items()})

    def without_rows(self) -> State:
        """Of a flushed state, only what is known of its input."""
        totals = {name: torch.zeros_like(getattr(self, name), dtype=torch.int64) for name in TOTALS}
        return self.changed(**totals, **_no_rows())

    def equals(self, other: State) -> bool:
        """This waits for the device."""
        mine, theirs = list(self._tensors()), list(other._tensors())
        return len(mine) == len(theirs) and all(
            (a.dtype, a.device) == (b.dtype, b.device) and torch.equal(signed(a), signed(b))
            for a, b in zip(mine, theirs, strict=True)
        )

    def _tensors(self) -> Iterator[Tensor]:
        for field in self:
            yield from [field] if isinstance(field, Tensor) else field

    def dtypes_with(self, others: list[Tensor]) -> list[Tensor]:
        """Raises if no dtype holds all of their scores exactly."""
        if len(others) == len(self.dtypes) == 1 and others[0].dtype == self.dtypes[0].dtype:
            return self.dtypes
        known = [marker.dtype for marker in self.dtypes]
        new = [other.dtype for other in others if other.dtype not in known]
        if not new or self.totals.numel():
            return self.dtypes
        markers = self.dtypes + [torch.empty(0, dtype=dtype, device=CPU) for dtype in new]
        stream_dtype([dtype_of(marker) for marker in markers], "preds")
        return markers

    def with_batch(
        self,
        batch: Batch,
        classes: Tensor | None,
        summary: tuple[Tensor, Tensor],
        seen: Tensor,
        dtypes: list[Tensor],
    ) -> State:
        """With no `classes`, the batch waits for them. Every update runs this."""
        scores = _appended(self.scores, batch.scores)
        scores.cache = Cache()
        state = State(
            seen,
            dtypes,
            self.error,
            *summary,
            self.totals,
            self.normalized,
            scores,
            self.classes if classes is None else _appended(self.classes, classes),
            _appended(self.targets, copy_of(batch.labels)) if classes is None else self.targets,
            _appended(self.weights, _NO_WEIGHTS if batch.weights is None else batch.weights),
            self.indexes if batch.indexes is None else _appended(self.indexes, batch.indexes),
        )
        is_due = classes is not None and not len(scores) % _JOIN_EVERY
        return state._with_small_pieces_joined() if is_due else state

    def after(self, other: State) -> State:
        """With another state's rows and totals before its own. Both are flushed."""
        lists = {name: Pieces(getattr(other, name) + getattr(self, name)) for name in _no_rows()}
        totals = {name: getattr(self, name) + getattr(other, name) for name in TOTALS}
        return self.changed(**totals, **lists)._with_small_pieces_joined()

    def merged(self, other: State) -> State:
        """`after`, and with all that is known of the other's input."""
        known = self.changed(
            seen=self.seen + other.seen,
            dtypes=self.dtypes_with(other.dtypes),
            error=self.error or other.error,
            **self.summary.merged(other.summary)._asdict(),
        )
        return known.after(other)

    def flushed(self, reader: BatchReader, edges: Tensor | None, backend: str | None) -> State:
        """With all the work done that was put off. It does not wait for the device."""
        if not (self.targets or (edges is not None and self.scores)):
            return self
        if self.cache.flushed is None:
            state = self._classified(reader)
            self.cache.flushed = state if edges is None else state._binned(reader, edges, backend)
        self.cache.flushed.cache.is_shared = self.cache.is_shared
        return self.cache.flushed

    def _classified(self, reader: BatchReader) -> State:
        first = len(self.classes)
        lists = {name: Pieces(getattr(self, name)[:first]) for name in _no_rows()}
        state = self.changed(**lists | {"targets": Pieces()})
        for batch in self._runs(first, self.targets):
            classes, summary = classify(reader, batch, state.summary)
            state = state.with_batch(batch, classes, summary, self.seen, self.dtypes)
        return state

    def _binned(self, reader: BatchReader, edges: Tensor, backend: str | None) -> State:
        totals = {name: getattr(self, name) for name in TOTALS}
        for scores, classes, weights, _ in self._runs(0, self.classes):
            for name, own in zip(TOTALS, counted_scores(reader, scores), strict=False):
                totals[name] = add_to_bins(totals[name], edges, (own, classes, weights), backend)
        return self.changed(**totals, **_no_rows())

    def _runs(self, first: int, labels: Pieces) -> Iterator[Batch]:
        """The pieces from `first` on, with neighbours joined where their dtypes allow."""
        indexes: Iterable[Tensor] = self.indexes[first:] or itertools.repeat(_NO_WEIGHTS)
        pieces = zip(self.scores[first:], labels, self.weights[first:], indexes, strict=False)
        for _, run in itertools.groupby(pieces, lambda p: (p[0].dtype, p[1].dtype, p[2].shape[1:])):
            scores, joined_labels, *optional = map(_joined, zip(*run, strict=True))
            weights, ids = (part if part.numel() else None for part in optional)
            yield Batch(scores, joined_labels, weights, ids)

    def _with_small_pieces_joined(self) -> State:
        scores, weights = self.scores, self.weights
        if not scores or len(scores) % _JOIN_EVERY or self.totals.numel():
            return self
        start, small = len(scores), max(_SMALL_PIECE, _SMALL_PER_ITEM * len(scores))
        last = scores[-1].dtype, weights[-1].shape[1:]
        while start and scores[start - 1].numel() < small:
            if (scores[start - 1].dtype, weights[start - 1].shape[1:]) != last:
                break
            start -= 1
        lists = {name: getattr(self, name) for name in _no_rows()}
        return self.changed(
            **{
                name: Pieces([*pieces[:start], _joined(pieces[start:])])
                for name, pieces in lists.items()
                if pieces[start:]
            }
        )

    def matrix(self, pieces: Pieces, dtype: torch.dtype) -> Tensor:
        """One of the lists as one tensor, with a row's weight or index in each of its columns."""
        sizes, n_columns = [piece.shape[0] for piece in self.scores], len(self.totals)
        is_uniform = all(piece.dtype == dtype and piece.shape[-1] == n_columns for piece in pieces)
        if is_uniform and len(pieces) == 1:
            return pieces[0]
        whole = _empty((sum(sizes), n_columns), dtype, self.totals.device)
        if is_uniform and pieces:
            torch.cat(list(map(signed, pieces)), out=signed(whole))
            return whole
        for place, piece in zip(torch.split(whole, sizes), pieces, strict=False):
            place.copy_(piece) if piece.numel() else place.fill_(1)
        return whole


def _appended(pieces: Pieces, piece: Tensor) -> Pieces:
    pieces = Pieces(pieces)
    pieces.append(piece)
    return pieces


def _no_rows() -> dict[str, Pieces]:
    return {name: Pieces() for name in ("scores", "classes", "targets", "weights", "indexes")}


def _joined(pieces: list[Tensor] | tuple[Tensor, ...]) -> Tensor:
    if len(pieces) == 1 or not pieces[0].numel():
        return pieces[0]
    # Without `out`, the host's autocast refuses one 16-bit float type or the other.
    views = list(map(signed, pieces))
    return torch.cat(views, out=views[0].new_empty(0)).view(pieces[0].dtype)


def _empty(shape: tuple[int, int], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu" or not shape[0]:
        return torch.empty(shape, dtype=dtype, device=device)
    # Unlike torch, NumPy asks for huge pages, and filling new memory is mostly page faults.
    return torch.from_numpy(np.empty(shape, f"i{dtype.itemsize}")).view(dtype)
