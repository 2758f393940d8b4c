"""What a stream's batches have been found to hold, and when that is an error."""

from __future__ import annotations

from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import N_COUNTERS, Rows, Tally
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array
from gpuauc._sample.rule import Findings
from gpuauc._sample.sample import Sample


class Ledger:
    """Findings on the host, and tallies still on a GPU. It is used within the backend's scope."""

    def __init__(self) -> None:
        self._found = Findings()
        # A tally holds the keys of labels, which mean something only beside their dtype and text.
        self._pending: dict[Any, tuple[Column, Array]] = {}

    def classify(self, sample: Sample) -> tuple[Rows, Findings]:
        """A batch as `Rows.classified`, and the findings to `record` once it is stored.

        On the host, bad input raises. On a GPU it is only counted, so as not to wait.
        """
        backend, labels, rows = sample.backend, sample.labels, sample.rows()
        found = self._found
        if backend.on_gpu:
            text = None if labels.categories is None else tuple(labels.categories.tolist())
            if (labels.dtype, text) not in self._pending:
                self._pending[labels.dtype, text] = labels._replace(values=None), _zeros(backend)
            classes = backend.classify(rows, self._pending[labels.dtype, text][1])
        else:
            counters = _zeros(backend)
            classes = backend.classify(rows, counters)
            found = found.merged(_read(backend, labels, counters))
            sample.rule.check(found)
        return Rows.classified(classes, rows.scores, rows.weights), found

    def record(self, found: Findings) -> None:
        self._found = found

    def findings(self, backend: Backend) -> Findings:
        """Everything so far. This waits for the device."""
        for labels, counters in self._pending.values():
            self._found = self._found.merged(_read(backend, labels, counters))
        self._pending.clear()
        return self._found


def _zeros(backend: Backend) -> Array:
    return backend.xp.zeros(N_COUNTERS, dtype=backend.xp.int64, device=backend.device)


def _read(backend: Backend, labels: Column, counters: Array) -> Findings:
    tally = Tally.from_counters(backend.to_host(counters).tolist())
    return Findings.of(tally, labels.dtype, labels.categories)
