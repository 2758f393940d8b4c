"""Several models' scores for the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._compute.segments import require_room_for_groups
from gpuauc._inputs.column import Column
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._metrics.ids import Numbered, number_ids
from gpuauc._validation.aligned import align, match_samples, shared_scope
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample


class ModelScores(NamedTuple):
    """Columns of one length. A row that any of them lacked is gone from all."""

    backend: Backend
    labels: Column
    models: dict[str, Column]
    weights: Column | None
    groups: Numbered | None
    policy: InputPolicy
    n_omitted: int
    doubts: Sequence[str] = ()
    """Warnings from whoever read the columns."""

    @classmethod
    def read(
        cls,
        y_true: Any,
        y_scores: Mapping[str, Any],
        sample_weight: Any,
        groups: Any,
        policy: InputPolicy,
        backend: str | None,
    ) -> ModelScores:
        labels = read_labels(y_true, "y_true")
        scores = [read_numbers(data, f"y_scores[{name!r}]") for name, data in y_scores.items()]
        weights = None if sample_weight is None else read_numbers(sample_weight, "sample_weight")
        ids = None if groups is None else read_labels(groups, "groups")
        samples = match_samples(labels, scores, weights, policy, backend, "placements")
        with shared_scope(samples):
            samples, ids = align(samples, ids)
            if ids is not None:
                require_room_for_groups(samples[0], 1)
            numbered = ids and number_ids(samples[0].backend, ids)
        models = {name: sample.scores for name, sample in zip(y_scores, samples, strict=True)}
        kept = samples[0]
        n_omitted = labels.size - kept.size
        return cls(kept.backend, kept.labels, models, kept.weights, numbered, policy, n_omitted)

    def sample(self, name: str) -> Sample:
        return Sample(self.backend, self.labels, self.models[name], self.weights, self.policy)

    def scope(self) -> AbstractContextManager[object]:
        return shared_scope([self.sample(name) for name in self.models])
