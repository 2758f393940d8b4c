"""Several models' scores for the same rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gpuauc._api.aligned import align, match_samples, shared_scope
from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._sample.rule import Rule
from gpuauc._sample.sample import Sample


class Study(NamedTuple):
    """Columns of one length. A row that any of them lacked is gone from all."""

    backend: Backend
    labels: Column
    models: dict[str, Column]
    weights: Column | None
    groups: Column | None
    rule: Rule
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
        rule: Rule,
        backend: str | None,
    ) -> Study:
        labels = read_labels(y_true, "y_true")
        scores = [read_numbers(data, f"y_scores[{name!r}]") for name, data in y_scores.items()]
        weights = None if sample_weight is None else read_numbers(sample_weight, "sample_weight")
        ids = None if groups is None else read_labels(groups, "groups")
        samples = match_samples(labels, scores, weights, rule, backend)
        with shared_scope(samples):
            samples, ids = align(samples, ids)
        models = {name: sample.scores for name, sample in zip(y_scores, samples, strict=True)}
        kept = samples[0]
        n_omitted = labels.size - kept.size
        return cls(kept.backend, kept.labels, models, kept.weights, ids, rule, n_omitted)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that every public function of labels and scores takes."""
        pos_label, decimals = self.rule.pos_label, self.rule.decimals
        return {"pos_label": pos_label, "decimals": decimals, "backend": self.backend.name}

    def sample(self, name: str) -> Sample:
        return Sample(self.backend, self.labels, self.models[name], self.weights, self.rule)
