"""What a stream's batches have been found to hold, and when that is an error."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import POSITIVE, RowCounts, Rows
from gpuauc._inputs.dtypes import Array, DType, HostArray
from gpuauc._sample.rule import Findings
from gpuauc._sample.sample import Sample
from gpuauc._sharding.histograms import new_counters
from gpuauc._streaming.plain import plain_classes


class _Account(NamedTuple):
    """Running row counts. Their keys are labels only beside their dtype and categories."""

    dtype: DType
    categories: HostArray | None
    counters: Array
    checked: tuple[int, ...] = ()
    """All that a rule looks at in the counters, when it last found them sound."""

    def findings(self, backend: Backend) -> Findings:
        row_counts = RowCounts.from_counters(backend.to_host(self.counters).tolist())
        return Findings.of(row_counts, self.dtype, self.categories)


class Ledger:
    """Settled findings, and row counts for each kind of label column. Use it within a scope."""

    def __init__(self) -> None:
        self._settled = Findings()
        self._accounts: dict[Any, _Account] = {}
        self._takes_plain = False
        """Whether the labels are known to be 0 and 1, so that more of those are no news."""

    def enter(self, sample: Sample, store: Callable[[Rows], None]) -> None:
        """Classify a batch, and `store` it as `Rows.classified`. If either fails, nothing changes.

        On the host, bad input raises. On a GPU it is only counted, so as not to wait.
        """
        backend, rows = sample.backend, sample.rows()
        if self._takes_plain and self._enter_plain(backend, rows, store):
            return
        dtype, categories = sample.labels.dtype, sample.labels.categories
        key = dtype.name, None if categories is None else tuple(categories.tolist())
        before = self._accounts.get(key) or _Account(dtype, categories, new_counters(backend))
        counters, checked = backend.xp.asarray(before.counters, copy=True), before.checked
        classes = backend.classify(rows, counters)
        if not backend.on_gpu:
            n_pos, n_neg, *others = backend.to_host(counters).tolist()
            checked = (n_pos > 0, n_neg > 0, *others)
        account = _Account(dtype, categories, counters, checked)
        is_zero_and_one = self._takes_plain
        if checked != before.checked:
            found = self._total(backend, self._accounts | {key: account})
            sample.rule.check(found)
            is_zero_and_one = found.negatives == (0,) and sample.rule.positive == POSITIVE
        if rows.size:
            store(Rows.classified(classes, rows.scores, rows.weights))
        self._accounts[key], self._takes_plain = account, is_zero_and_one

    def _enter_plain(self, backend: Backend, rows: Rows, store: Callable[[Rows], None]) -> bool:
        on_host = backend.xp is np and not backend.loads_to_gpu
        if not on_host or rows.weights is not None or not rows.size:
            return False
        if (classes := plain_classes(rows.labels, rows.scores)) is None:
            return False
        store(Rows.classified(classes, rows.scores))
        added, (n_pos, n_neg, *others) = int(np.count_nonzero(classes)), self._settled
        self._settled = Findings._make((n_pos + added, n_neg + rows.size - added, *others))
        return True

    def findings(self, backend: Backend) -> Findings:
        """Everything so far. This waits for the device, and leaves nothing on it."""
        self._settled, self._accounts = self._total(backend, self._accounts), {}
        return self._settled

    def include(self, found: Findings) -> None:
        self._settled = self._settled.merged(found)

    def _total(self, backend: Backend, accounts: dict[Any, _Account]) -> Findings:
        found = self._settled
        for account in accounts.values():
            found = found.merged(account.findings(backend))
        return found
