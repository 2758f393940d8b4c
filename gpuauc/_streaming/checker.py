"""What a stream's batches have been found to hold, and when that is an error."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import POSITIVE, RowCounts, Rows
from gpuauc._compute.histograms import new_counters
from gpuauc._inputs.dtypes import Array, DType, HostArray
from gpuauc._validation.policy import InputSummary
from gpuauc._validation.sample import Sample
from gpuauc._validation.zero_one import zero_one_classes


class _Counters(NamedTuple):
    """Running row counts, with the dtype and categories that turn their keys back into labels."""

    dtype: DType
    categories: HostArray | None
    counters: Array
    checked: tuple[int, ...] = ()
    """What a policy looks at in the counters, as of its last check. It checks again on a change."""

    def summary(self, backend: Backend) -> InputSummary:
        row_counts = RowCounts.from_counters(backend.to_host(self.counters).tolist())
        return InputSummary.of(row_counts, self.dtype, self.categories)


class BatchChecker:
    """A summary of earlier batches, and row counts for each kind of label column since then.

    Use it within a scope. It only binds its attributes anew, so `Undo.attributes` restores it.
    """

    def __init__(self) -> None:
        self._on_host = InputSummary()
        self._counters: dict[Any, _Counters] = {}
        self._is_zero_one = False
        """Whether the labels are known to be 0 and 1, so that more such labels need no check."""

    def enter(self, sample: Sample, store: Callable[[Rows], None]) -> None:
        """Classify a batch, and `store` it as `Rows.classified`.

        On the host, bad input raises. On a GPU it is only counted, so as not to wait.
        """
        backend, rows = sample.backend, sample.rows()
        if self._is_zero_one and self._enter_zero_one(backend, rows, store):
            return
        dtype, categories = sample.labels.dtype, sample.labels.categories
        key = dtype.name, None if categories is None else tuple(categories.tolist())
        before = self._counters.get(key) or _Counters(dtype, categories, new_counters(backend))
        counters, checked = backend.xp.asarray(before.counters, copy=True), before.checked
        classes = backend.classify(rows, counters)
        if not backend.on_gpu:
            n_pos, n_neg, *others = backend.to_host(counters).tolist()
            checked = (n_pos > 0, n_neg > 0, *others)
        entry = _Counters(dtype, categories, counters, checked)
        is_zero_one = self._is_zero_one
        if checked != before.checked:
            found = self._total(backend, self._counters | {key: entry})
            sample.policy.check(found)
            is_zero_one = found.negatives == (0,) and sample.policy.positive == POSITIVE
        if rows.size:
            store(Rows.classified(classes, rows.scores, rows.weights))
        self._counters, self._is_zero_one = self._counters | {key: entry}, is_zero_one

    def _enter_zero_one(self, backend: Backend, rows: Rows, store: Callable[[Rows], None]) -> bool:
        on_host = backend.xp is np and not backend.loads_to_gpu
        if not on_host or rows.weights is not None or not rows.size:
            return False
        if (classes := zero_one_classes(rows.labels, rows.scores)) is None:
            return False
        store(Rows.classified(classes, rows.scores))
        added, (n_pos, n_neg, *others) = int(np.count_nonzero(classes)), self._on_host
        self._on_host = InputSummary._make((n_pos + added, n_neg + rows.size - added, *others))
        return True

    def summary(self, backend: Backend) -> InputSummary:
        """Everything so far. This waits for the device, and leaves nothing on it."""
        self._on_host, self._counters = self._total(backend, self._counters), {}
        return self._on_host

    def include(self, found: InputSummary) -> None:
        self._on_host = self._on_host.merged(found)

    def _total(self, backend: Backend, running: dict[Any, _Counters]) -> InputSummary:
        found = self._on_host
        for entry in running.values():
            found = found.merged(entry.summary(backend))
        return found
