"""What every accumulator does alike: take batches, follow them to their device, and be stored."""

from __future__ import annotations

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Self

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import UINT8, DType
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import Origin
from gpuauc._process.undo import Undo, all_or_nothing
from gpuauc._settings.config import check_backend_name
from gpuauc._streaming import archive, version_1
from gpuauc._streaming.archive import Snapshot
from gpuauc._streaming.checker import BatchChecker
from gpuauc._streaming.stores import Arrays
from gpuauc._validation.classes import Pooling, check_pooling
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy, too_many_digits_error
from gpuauc._validation.sample import Sample, anchor_of, read_columns

_ON_HOST = Column(np.empty(0, np.uint8), UINT8)


class Stream(ABC):
    """A subclass supplies the stores. Its abstract methods are called within `_scope`.

    Every change is made within `_change`, which can bind the stream's own attributes back. Whatever
    changes the objects that they hold tells the `Undo` first.
    """

    _kind: ClassVar[str]
    _is_exact: ClassVar[bool] = False
    _checker: BatchChecker
    _rows: int
    _anchor = _ON_HOST

    def __init__(
        self,
        *,
        average: Pooling = None,
        pos_label: Label | None = None,
        nan_policy: NanPolicy = "raise",
        decimals: int | None = None,
        ignore_index: Label | None = None,
        backend: str | None = None,
    ) -> None:
        self._policy = stream_policy(pos_label, nan_policy, decimals, ignore_index)
        check_choice(average, "average", ("micro", None))
        self._average = average
        if backend is not None:
            check_backend_name(backend, "backend")
        self._requested, self._checker = backend, BatchChecker()
        self.reset()

    @abstractmethod
    def _clear(self) -> None:
        """Drop the stores. New ones are made when they are first needed."""

    @abstractmethod
    def _add(self, rows: Rows, undo: Undo) -> None:
        """Store some classified rows, without waiting for the device."""

    @abstractmethod
    def _export(self) -> dict[str, Arrays]:
        """The stores on the host."""

    @abstractmethod
    def _absorb(self, parts: dict[str, Arrays], undo: Undo) -> None:
        """Add copies of exported stores."""

    def _admit(self, dtype: DType) -> None:  # noqa: B027
        """Raise if scores of this dtype cannot join those so far."""

    def _thinned(
        self, sample: Sample, labels: Column, scores: Column, weights: Column | None
    ) -> Sample:
        """What to store of these columns, given the sample that omits their null rows."""
        return sample

    def _options(self) -> dict[str, Any]:
        """Those that decide what is stored, and so must be equal in a merge."""
        names = ("pos_label", "nan_policy", "decimals", "ignore_index")
        return {name: getattr(self._policy, name) for name in names}

    def update(self, y_true: Any, y_score: Any, sample_weight: Any = None) -> None:
        """Add a batch. Nothing refers to its arrays afterwards.

        It is added wholly or not at all, even on Ctrl-C.
        On the host, a bad batch raises and changes nothing. On a GPU, bad labels, scores and
        weights are raised when a result is asked for, so that a batch of CuPy arrays or of torch
        tensors need not wait for the device.

        Parameters
        ----------
        y_true, y_score : array_like
            Labels and real scores of one shape, perhaps empty. Maps of three or more dimensions
            are pooled, and a matrix if the accumulator has ``average="micro"``.
        sample_weight : array_like, optional
            A finite weight of at least 0 for each row. Rows given without one weigh 1.
        """
        self._refuse_capture("update", y_score)
        labels, scores, weights = read_columns(y_true, y_score, sample_weight)
        check_pooling(labels, self._average)
        size = scores.size
        backend = self._choose("batch", size, anchor_of(labels, scores, weights))
        sample = Sample.of(labels, scores, weights, self._policy, backend, pooled=False)
        if not size:
            return
        if self._policy.decimals is None:
            self._admit(scores.dtype)
            if scores.inexact and (self._is_exact or scores.inexact == "moved apart"):
                raise too_many_digits_error(scores.name, "its batches cannot be ranked together")
        self._move(backend, sample.anchor)
        with self._scope(), self._change() as undo:
            if sample.size < size:
                sample = self._thinned(sample, labels, scores, weights)
            self._checker.enter(sample, lambda rows: self._add(rows, undo))
            if not self._rows:
                self._origin = Origin.of(y_score)
            self._rows += size

    @abstractmethod
    def compute(self) -> float:
        """The AUC."""

    def reset(self) -> None:
        """Forget every row, and any bad input that a GPU has counted."""
        self._refuse_capture("reset")
        with self._change():
            self._backend = choose("numpy", 0)
            self._anchor, self._library = _ON_HOST, type(_ON_HOST.values)
            self._origin = Origin()
            self._checker = BatchChecker()
            self._rows = 0
            self._clear()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the state to exactly this path, whole or not at all, as an ``.npz`` archive."""
        archive.write(path, self._snapshot().pack())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, backend: str | None = None) -> Self:
        """Read what `save` wrote, with the options that it had. No pickle is ever loaded.

        Raises
        ------
        ValueError
            If the file is truncated, damaged, of another kind, or from a newer version.
        """
        if backend is not None:
            check_backend_name(backend, "backend")
        self = object.__new__(cls)
        self._restore(archive.read(path), os.fspath(path), backend)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"arrays": self._snapshot().pack(), "backend": self._requested}

    @all_or_nothing
    def __setstate__(self, state: dict[str, Any]) -> None:
        self._restore(state["arrays"], "This pickle", state["backend"])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} given {self._rows:,} rows>"

    def _restore(self, packed: Arrays, source: str, backend: str | None) -> None:
        snapshot = Snapshot.unpack(packed, source)
        if snapshot.kind != self._kind:
            raise ValueError(
                f"{source} was saved by {snapshot.kind}, so {self._kind} cannot load it."
            )
        with archive.blaming(source):
            if snapshot.version == 1:
                snapshot = version_1.upgraded(snapshot)
            type(self).__init__(self, **snapshot.options, backend=backend)
            self._include(snapshot, Origin())

    def _merge(self, other: Stream) -> None:
        if not isinstance(other, Stream) or other._kind != self._kind:
            raise TypeError(f"other must be another {self._kind}, got {type(other).__name__}.")
        self._refuse_capture("merge")
        theirs = other._options()
        for name, mine in self._options().items():
            if mine != theirs[name]:
                raise ValueError(
                    f"other has {name}={theirs[name]!r} but this has {name}={mine!r}; "
                    "only accumulators with the same options merge."
                )
        snapshot = other._snapshot()
        with self._scope():
            self._policy.check(self._checker.summary(self._backend).merged(snapshot.found))
        self._include(snapshot, other._origin)

    def _snapshot(self) -> Snapshot:
        self._refuse_capture("Copying or saving")
        options = self._options() | {"average": self._average}
        with self._scope():
            found = self._checker.summary(self._backend)
            return Snapshot(self._kind, options, self._rows, found, self._export())

    def _include(self, snapshot: Snapshot, origin: Origin) -> None:
        with self._scope(), self._change() as undo:
            self._absorb(snapshot.parts, undo)
            self._checker.include(snapshot.found)
            if not self._rows:
                self._origin = origin
            self._rows += snapshot.rows

    def _change(self) -> Undo:
        undo = Undo()
        undo.attributes(self)
        undo.attributes(self._checker)
        return undo

    @contextmanager
    def _checked(self, n_rows: int = 0) -> Iterator[None]:
        """The scope in which to rank this many rows. It raises if one was bad, or none counts."""
        self._refuse_capture("A result")
        self._move(self._choose("rank", n_rows, _ON_HOST))
        with self._scope():
            found = self._checker.summary(self._backend)
            self._policy.check(found)
            if not (found.n_pos or found.n_neg):
                dropped = f": all {self._rows:,} were ignored or omitted" * (self._rows > 0)
                raise ValueError(f"This {self._kind} has no rows{dropped}; call update first.")
            yield

    def _refuse_capture(self, call: str, batch: object = None) -> None:
        """A CUDA graph's replay runs no Python, and so would leave the row counts behind."""
        if any(map(_is_capturing, (batch, self._anchor.values))):
            raise RuntimeError(
                f"{call} of this {self._kind} cannot be captured in a CUDA graph. Call it outside "
                "the graph, or use a gpuauc.torch metric with thresholds."
            )

    def _choose(self, work: str, n_rows: int, anchor: Column) -> Backend:
        # Host batches are never sent to a GPU, where bad input could not be raised at once.
        anchor = anchor if anchor.on_gpu or not self._backend.on_gpu else self._anchor
        return choose(self._requested, n_rows, anchor, work=work, host_to_gpu=False)

    def _move(self, backend: Backend, anchor: Column = _ON_HOST) -> None:
        """Move the stores to this backend, and onto the CUDA stream that `anchor` is used on."""
        library = type(anchor.values) if anchor.on_gpu else None
        if backend is self._backend and library in (None, self._library):
            return
        marker = _marker(backend, anchor)
        with self._scope():
            self._checker.summary(self._backend)
            stays = backend.xp is self._backend.xp and not backend.on_gpu
            parts = None if stays else self._export()
        with self._change():  # The device may be full.
            self._backend, self._anchor = backend, marker
            self._library = library or type(marker.values)
            if parts is not None:
                self._clear()
                with self._scope():
                    self._absorb(parts, Undo())  # The new stores are simply dropped.

    def _scope(self) -> AbstractContextManager[object]:
        return self._backend.scope(self._anchor)


def stream_policy(
    pos_label: object, nan_policy: NanPolicy, decimals: int | None, ignore_index: object
) -> InputPolicy:
    policy = InputPolicy.of(pos_label, nan_policy, decimals, "strict", ignore_index)
    if policy.ignore_index == policy.positive:
        raise ValueError(f"ignore_index={ignore_index!r} is the positive label.")
    return policy._replace(allow_empty=True)


def _is_capturing(array: object) -> bool:
    """Whether this is a GPU array whose library's current stream is recording a graph."""
    if array is None or isinstance(array, np.ndarray):
        return False
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return bool(array.is_cuda and torch.cuda.is_current_stream_capturing())
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(array, cupy.ndarray):
        return bool(cupy.cuda.get_current_stream().is_capturing())
    return False


def _marker(backend: Backend, anchor: Column) -> Column:
    """An empty column that gives the same scope as `anchor`, without keeping its memory alive."""
    origin = Origin.of(anchor.values) if anchor.on_gpu else Origin()
    with backend.scope(anchor):
        if origin.xp is not None:
            return read_numbers(origin.empty(), "")
        empty = backend.xp.empty(0, dtype=backend.xp.uint8, device=backend.device)
    return Column(empty, UINT8, on_gpu=backend.on_gpu)
