"""The part of ``python -m bench.coverage`` that is for `metric_interval` and `compare_models`.

A design's trials are the slices of one sample, so one call gives all their intervals. The truth is
the metric of a far larger sample.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from gpuauc._compute.measures import KINDS, Measure
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._metrics.ids import number_ids
from gpuauc._stats.design import Design
from gpuauc._stats.structure import align_cells, match_cells
from gpuauc._validation.policy import InputPolicy

SHAPES = "normal", "spread", "missed", "five levels", "two levels"
SIZES = (20, 20), (20, 200), (20, 1000), (100, 400), (200, 200)
AUCS = 0.65, 0.85, 0.98
_CLUSTERS = ((20, 200), 10, 1), ((100, 400), 50, 1), ((100, 400), 2, 1), ((100, 400), 10, 2)
TRUE_POSITIVES = 100_000
_RELATED = 3  # So many columns share half their noise. More are independent, which bares any bias.


class Population(NamedTuple):
    """Two models. A sample has, on average, so many rows of each class."""

    shape: str = "normal"
    size: tuple[int, int] = (20, 200)
    auc: float = 0.85
    correlation: float = 0.7
    """Of the two models' noise."""
    cluster: int = 1
    """How many rows share half of a model's noise within each class."""
    sigma: float = 0.0
    """Of log-normal sampling weights."""
    columns: int = 1
    average: Any = None
    blur: float = 1.0
    """What the second model's noise is multiplied by."""
    unevenness: int = 1
    """Above 1, the clusters differ in size, and `cluster` is their mean."""

    def ids(self, n_rows: int) -> Any:
        """Each row's cluster. None spans two samples."""
        size = sum(self.size)
        sample, place = np.divmod(np.arange(n_rows), size)
        count = size // self.cluster
        return sample * count + (count * ((place + 0.5) / size) ** self.unevenness).astype(int)

    def draw(self, rng: Any, n_rows: int, rate: float) -> tuple[Any, list[Any]]:
        """Labels, and each model's probabilities, which are calibrated only if it is "normal"."""
        shape = n_rows, self.columns
        y, z = rng.random(shape) < rate, NormalDist().inv_cdf(self.auc)
        noise = rng.standard_normal((2, *shape))
        if self.cluster > 1 or self.columns == _RELATED:
            ids = self.ids(n_rows)
            common = rng.standard_normal((2, 2, ids[-1] + 1, 1))[:, :, ids]
            noise = (noise + np.where(y, *common)) / 2**0.5
        noise[1] = self.correlation * noise[0] + (1 - self.correlation**2) ** 0.5 * noise[1]
        noise[1] *= self.blur
        gap = 2**0.5 * z
        scores = noise + gap * y
        if self.shape == "spread":
            scores = np.where(y, 3 * noise + 10**0.5 * z, noise)
        elif self.shape == "missed":
            scores = noise + 6 * (y & (rng.random(shape) < 2 * self.auc - 1))
        elif self.shape == "five levels":
            scores = scores.round().clip(-1, 3)
        elif self.shape == "two levels":
            scores = gap * (scores > gap / 2)
        logits = gap * (scores - gap / 2) + math.log(self.size[0] / self.size[1])
        return y, list(1 / (1 + np.exp(-logits.clip(-30, 30))))


def shares(
    population: Population, measures: list[Measure], n_trials: int, rng: Any
) -> Iterator[tuple[float, float]]:
    """For each metric: how often the interval holds the truth, and the test rejects the truth."""
    n_pos, n_neg = population.size
    n_rows, rate = n_pos + n_neg, n_pos / (n_pos + n_neg)
    y, scores = population.draw(rng, n_trials * n_rows, rate)
    weights = rng.lognormal(0, population.sigma, len(y)) if population.sigma else None
    trials = np.arange(len(y)) // n_rows
    design, samples = design_of(population, y, scores, weights, trials)
    if population.cluster > 1:  # Groups must keep their mix of classes.
        y, scores = population.draw(rng, 10 * TRUE_POSITIVES, rate)
        weights = None
    else:
        population = population._replace(columns=1, average=None)
        y, scores = population.draw(rng, 2 * TRUE_POSITIVES, 0.5)
        weights = np.where(y[:, 0], rate / y.mean(), (1 - rate) / (1 - y.mean()))
    whole, everyone = design_of(population, y, scores[: 1 + (population.blur != 1)], weights, None)
    for measure in measures:
        truths = [whole.means(measure.influences(whole, each))[0] for each in everyone]
        truth, difference = truths[0], truths[0] - truths[-1]
        a, b = (measure.influences(design, sample) for sample in samples)
        intervals = [each for each in measure.intervals(design, a, 0.95) if each.low == each.low]
        tests = measure.comparisons(design, a, b, 0.95)
        held = np.mean([each.low <= truth <= each.high for each in intervals])
        yield (
            float(held),
            sum(test.low > difference or test.high < difference for test in tests) / len(intervals),
        )


def design_of(
    population: Population, y: Any, scores: list[Any], weights: Any, trials: Any
) -> tuple[Design, list[Any]]:
    def numbers(values: Any) -> Any:
        return None if values is None else read_numbers(values, "")

    if population.columns == 1:
        y, scores = y[:, 0], [each[:, 0] for each in scores]
    ids = population.ids(len(y)) if population.cluster > 1 else None
    kind: Any = None if weights is None else "sampling"
    columns = read_labels(y, ""), list(map(numbers, scores)), numbers(weights)
    samples = match_cells(*columns, InputPolicy(), "numpy")
    samples, structure = align_cells(samples, numbers(ids), kind, population.average)
    slices = None
    if trials is not None:
        slices = number_ids(samples[0].backend, numbers(trials.repeat(population.columns)))
    return Design(samples[0], kind, structure, slices), samples


def families() -> Iterator[tuple[str, list[Population]]]:
    yield "independent rows", [Population(*each) for each in itertools.product(SHAPES, SIZES, AUCS)]
    yield (
        "models alike or not",
        [Population(auc=auc, correlation=rho) for auc in AUCS for rho in (0, 0.98)],
    )
    yield (
        "a worse model",
        [
            Population(*each, blur=1.3)
            for each in itertools.product(SHAPES[::3], SIZES[1:4:2], AUCS)
        ],
    )
    yield (
        "weights",
        [Population(size=size, auc=auc, sigma=1) for size in SIZES[1:4:2] for auc in AUCS],
    )
    yield (
        "clusters",
        [
            Population(size=size, auc=auc, cluster=cluster, unevenness=unevenness)
            for size, cluster, unevenness in _CLUSTERS
            for auc in AUCS
        ],
    )
    yield (
        "averages",
        [
            Population(size=(20, 80), auc=auc, columns=columns, average=average)
            for columns, average in ((3, "macro"), (30, "macro"), (3, "weighted"), (3, "micro"))
            for auc in AUCS
        ],
    )


def measures_of(population: Population) -> list[Measure]:
    names = [name for name in KINDS if name != "grouped_auc" or population.cluster > 1]
    rare = [Measure.of(name, 0.01) for name in names if KINDS[name].needs == "max_fpr"]
    return [Measure.of(name, 0.1, has_groups=True) for name in names] + rare


def main(n_trials: int) -> None:
    rng = np.random.default_rng(0)
    for family, populations in families():
        found: dict[Measure, list[tuple[float, float]]] = {}
        for population in populations:
            measures = measures_of(population)
            for measure, pair in zip(
                measures, shares(population, measures, n_trials, rng), strict=True
            ):
                found.setdefault(measure, []).append(pair)
        for (name, arguments), pairs in found.items():
            held, parted = np.transpose(pairs)
            print(
                f"{family}, {name}{list(arguments) or ''}: held in {held.min():.1%} at "
                f"{populations[held.argmin()][:]}; "
                f"the true difference rejected in {parted.max():.1%}",
                flush=True,
            )
