"""Each metric gives its whole table's answer however the rows are cut up.

tests/metrics holds the table's answers against independent ones.
"""

import dataclasses
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuauc
from gpuauc._backends.defaults.counts import precision_sum
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc._backends.records import Rows, Table, WeightedCounts
from gpuauc._backends.short_cuts import ShortCut, ShortCuts
from gpuauc._compute.distributed import Group
from gpuauc._compute.engine import SampleSource, compute, run, run_one
from gpuauc._compute.histograms import count_keys, count_windows, new_counters
from gpuauc._compute.pieces import PieceSource
from gpuauc._compute.plan import plan_ranges
from gpuauc._compute.ranges import Ranges, summarize
from gpuauc._compute.ranking import unranked
from gpuauc._compute.source import TableSource
from gpuauc._inputs.dtypes import DTYPES
from gpuauc._inputs.read import read_numbers
from gpuauc._metrics import at_fixed, thresholds
from gpuauc._metrics.area import AUC
from gpuauc._metrics.detection import MinDCF
from gpuauc._metrics.log_area import LogArea
from gpuauc._metrics.metric import HOST
from gpuauc._metrics.partial import area_over
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._stats.delong import DeLong
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample
from gpuauc.dask import _job
from tests.compute import cases
from tests.contract.cases import SHAPES, draw_scores
from tests.oracles import exact_auc

AT_FIXED = [
    at_fixed.TPRAtSpecificity,
    at_fixed.SpecificityAtTPR,
    at_fixed.RecallAtPrecision,
    at_fixed.PrecisionAtRecall,
]
METRICS = {
    "auc": AUC(),
    "average precision": AveragePrecision(),
    "ks": thresholds.KS(),
    "eer": thresholds.EqualErrorRate(),
    "equal_error": thresholds.EqualError(),
    "min_dcf": MinDCF.of(0.3, 1, 1),
    "max_fpr": thresholds.MaxFPR(0.25),
    "min_tpr": thresholds.MinTPR(0.75),
    "min_precision": thresholds.MinPrecision(0.5),
    "youden": thresholds.MinCost(None),
    "costs": thresholds.MinCost((1.0, 3.0)),
    "f1": thresholds.MaxF1(),
    "threshold": thresholds.AtThreshold(0.7),
    "whole threshold": thresholds.AtThreshold(3),
    **{rule.name: rule(0.7, ceiling=5) for rule in AT_FIXED},
    "fpr range": area_over((0.1, 0.3), None, False),
    "tpr range": area_over(None, (0.8, 1), True),
    "delong": DeLong(),
    "log auc": LogArea(0.01, 0.5),
}
IN_FLOATS = "log auc"  # Its logarithms are summed as floats, even with no weights.
EXTREME = [thresholds.MaxFPR, thresholds.MinTPR, thresholds.MinPrecision, *AT_FIXED]
each_metric = pytest.mark.parametrize("name", METRICS)


def as_rows(y, s, w=None):
    weights = None if w is None else read_numbers(w, "")
    return Rows.classified(y.view(np.uint8), read_numbers(s, ""), weights)


def of_table(metric, y, s, w=None):
    return metric.of_table(HOST, HOST.tie_table(as_rows(y, s, w)))


def numbers(result):
    return dataclasses.astuple(result) if dataclasses.is_dataclass(result) else result


def assert_same(found, expected, exactly):
    tolerance = 0 if exactly else 1e-11
    assert numbers(found) == pytest.approx(numbers(expected), rel=tolerance, abs=0, nan_ok=True)


def by_ranges(metric, rows, max_rows):
    first = count_keys(HOST, rows, new_counters(HOST))
    dtype = rows.scores.dtype
    plan = plan_ranges(first, lambda windows: count_windows(HOST, rows, windows), dtype, max_rows)
    ranges = Ranges(metric, plan, dtype)
    parts = [summarize(metric, HOST, HOST.select(rows, *k[:2]), k) for k in ranges.needed]
    return metric.combine(ranges.parts(parts))


def outcome(call):
    try:
        return numbers(call())
    except ValueError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.data(), st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 9), st.booleans())
def test_tiny_ranges_with_ties_and_absent_classes(data, seed, n_rows, max_rows, weighted):
    rng = np.random.default_rng(seed)
    y = rng.random(n_rows) < rng.choice([0, 0.2, 0.5, 0.5, 0.8, 1])
    # Each score has a bin of the first histogram to itself, so ranges need no refining.
    s = (rng.integers(0, rng.choice([4, 30]), n_rows) + y * rng.integers(0, 4)).astype("f4")
    w = rng.integers(0, 4, n_rows).astype(float) if weighted else None
    limit = data.draw(st.sampled_from([0, 0.25, 1 / 3, 0.5, 0.9, 1]))
    chosen = data.draw(
        st.sampled_from(sorted(METRICS.keys() - ({"delong"} if weighted else set())))
    )
    for metric in [METRICS[chosen], *(rule(limit) for rule in EXTREME)]:
        found = outcome(lambda m=metric: by_ranges(m, as_rows(y, s, w), max_rows))
        expected = outcome(lambda m=metric: of_table(m, y, s, w))
        assert found == pytest.approx(expected, abs=1e-13, nan_ok=True), metric


@pytest.mark.parametrize(
    ("name", "weighted"),
    [(name, False) for name in METRICS]
    + [(name, True) for name in ("auc", "average precision", "ks", "max_fpr", "fpr range")],
)
def test_under_a_memory_limit(name, weighted, target, rng):
    y, s = cases.make("logits", rng, 2100)
    w = cases.weights_with_zeros(rng, 2100) if weighted else None
    sample = Sample.read(y, s.round(3), w, InputPolicy(), target.name)
    with gpuauc.config_context(memory_limit=1), sample.scope():
        found = compute(METRICS[name], sample)
    assert_same(found, of_table(METRICS[name], y, s.round(3), w), w is None and name != IN_FLOATS)


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
@pytest.mark.parametrize("shape", [*SHAPES, "separated"])
@pytest.mark.parametrize("score_type", ["int16", "float32", "float64"])
def test_a_short_cut_gives_the_very_float_of_the_table(score_type, shape, target, rng):
    if not target.backend.short_cuts.focused_table.bytes_a_row(DTYPES[score_type]):
        pytest.skip(f"{target.name} takes the table")
    spans = [area_over((0, 1e-9), None, True), area_over(None, (1 / 3, 0.9), False)]
    metrics = [*METRICS.values(), *spans, *(rule(end) for rule in EXTREME for end in (0, 1))]
    samples = [(3, 0.5), (700, 0), (700, 1), (20_000, 0.002), (20_000, 0.4)]
    if target.backend.on_gpu:  # It is slow, and adds a table's floats in an order of its own.
        metrics = [
            m for m in metrics if m.short_cut_bytes(target.backend, DTYPES[score_type], False)
        ]
        metrics, samples = metrics[len(shape) % 3 :: 3], [(2500, 0.3)]
    for n_rows, positives in samples:
        y = rng.random(n_rows) < positives
        s = draw_scores(rng, n_rows, score_type, "sorted" if shape == "separated" else shape)
        y = np.sort(y) if shape == "separated" else y
        sample = Sample.read(y, s, None, InputPolicy(), target.name)
        for metric in metrics:
            found = outcome(lambda m=metric, sample=sample: compute(m, sample))
            expected = outcome(lambda m=metric, y=y, s=s: of_table(m, y, s))
            np.testing.assert_equal(found, expected, repr(metric))


@pytest.mark.parametrize("repeats", [1, 2**20, 2**43])
def test_exact_sums_of_long_tables_and_huge_counts(repeats, rng):
    y, s = rng.random(40_000) < 0.3, rng.integers(0, 300_000, 40_000)
    _, index = np.unique(-s, return_inverse=True)
    pos, neg = (np.bincount(index, side).astype(int).astype(object) * repeats for side in (y, ~y))
    tp, fp, n_pos, n_neg = pos.cumsum(), neg.cumsum(), pos.sum(), neg.sum()
    counts = np.full(y.size, repeats)

    def variance_of_mean(rows, doubled, n_other):
        n = rows.sum()
        squares = rows @ (n * doubled - rows @ doubled) ** 2
        return Fraction(squares, (2 * n_other * n) ** 2 * n * (n - 1))

    variance = variance_of_mean(pos, 2 * fp - neg, n_neg) + variance_of_mean(
        neg, 2 * tp - pos, n_pos
    )
    assert of_table(DeLong(), y, s, counts)[1] == float(variance)

    low, high, lost = Fraction(0.1) * n_neg, Fraction(0.95) * n_neg, 0
    for p, n, t, f in zip(pos, neg, tp, fp, strict=True):
        left, right = max(f - n, low), min(f, high)
        if left < right:
            lost += (right - left) * (n_pos - t + p * (f - Fraction(left + right, 2)) / n)
    shortfall = float(lost / ((high - low) * n_pos))
    assert of_table(area_over((0.1, 0.95), None, False), y, s, counts) == (0.95 - 0.1) * (
        1 - shortfall
    )


@pytest.mark.parametrize("kind", ["one huge tie", "top of uint64", "edges of float32", "int8"])
def test_thresholds_are_scores_of_any_kind(kind, rng):
    y, s = cases.make(kind, rng, 3000)
    with gpuauc.config_context(memory_limit=1):
        found = gpuauc.operating_point(y, s, maximize="youden", backend="numpy")
    assert found == gpuauc.tie_table(y, s, backend="numpy").operating_point(maximize="youden")
    assert found.threshold in s.tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda y, s: gpuauc.roc_auc_score(y, s, max_fpr=0.1),
        lambda y, s: gpuauc.partial_auc(y, s, tpr=(0.9, 1)),
        lambda y, s: gpuauc.operating_point(y, s, max_fpr=0.01),
        lambda y, s: gpuauc.auc_interval(y, s),
        lambda y, s: gpuauc.compare_auc(y, s, -s, y_true_b=y),
    ],
)
def test_single_figures_need_no_room_for_the_table(call, rng):
    y, s = cases.make("logits", rng, 100_000)
    with gpuauc.config_context(backend="numpy"):
        expected = call(y, s)
        with gpuauc.config_context(memory_limit=500_000):
            with pytest.raises(MemoryError, match="distinct values"):
                gpuauc.tie_table(y, s)
            assert_same(call(y, s), expected, exactly=True)


@pytest.mark.parametrize("name", ["eer", "max_fpr", "min_tpr"])
def test_a_point_gathers_only_the_ranges_around_it(name, caplog, rng):
    sample = Sample.read(*cases.make("logits", rng, 50_000), None, InputPolicy(), "numpy")
    with gpuauc.config_context(memory_limit=1), caplog.at_level(logging.DEBUG, "gpuauc"):
        compute(METRICS[name], sample)
    assert 1 <= caplog.records[-1].args[1] <= 2  # Of about fifty.


class Threads(Group):
    """Ranks that are threads of this process."""

    def __init__(self, rank, slots, barrier):
        self.rank, self.size, self._slots, self._barrier = rank, len(slots), slots, barrier

    def gather(self, item):
        self._slots[self.rank] = item
        self._barrier.wait()
        items = list(self._slots)
        self._barrier.wait()
        return items

    def sum(self, array):
        return np.sum(self.gather(array), axis=0)

    def exchange(self, backend, columns, sent, received):
        cut = [np.split(column.values, np.cumsum(sent)[:-1]) for column in columns]
        return [np.concatenate([own[self.rank] for own in self.gather(c)]) for c in cut]


def spread(rows, group):
    return PieceSource(HOST, [rows], rows.scores.dtype, group)


def on_ranks(read, shares, limits=(None,) * 3, source=spread):
    slots, barrier = [None] * len(shares), threading.Barrier(len(shares), timeout=300)

    def on_rank(rank):
        rows, group = shares[rank], Threads(rank, slots, barrier)
        with gpuauc.config_context(memory_limit=limits[rank]):
            return read(source(rows, group))

    with ThreadPoolExecutor(len(shares)) as pool:
        return list(pool.map(on_rank, range(len(shares))))


def dealt(y, s):
    return [as_rows(y[a:b], s[a:b]) for a, b in [(0, 100), (100, 100), (100, len(y))]]


@each_metric
def test_across_ranks(name, rng):
    y, s = cases.make("one huge tie", rng, 2000)
    for found in on_ranks(partial(run_one, METRICS[name]), dealt(y, s)):
        assert_same(found, of_table(METRICS[name], y, s), exactly=name != IN_FLOATS)


@pytest.mark.parametrize("positives", [0, 0.3])
def test_the_whole_table_across_ranks(positives, rng):
    y, s = rng.random(500) < positives, rng.standard_normal(500).round(1)
    distinct, index = np.unique(s, return_inverse=True)
    for table in on_ranks(lambda source: source.whole().table, dealt(y, s)):
        assert table.scores.tolist() == distinct[::-1].tolist()
        assert table.pos.tolist() == np.bincount(index, y)[::-1].tolist()
        assert table.neg.tolist() == np.bincount(index, ~y)[::-1].tolist()


def test_the_least_memory_limit_of_any_rank_bounds_the_ranges_of_all(monkeypatch, rng):
    y, s = rng.random(60_000) < 0.3, rng.random(60_000)
    sizes, count = [], NumpyBackend.rank_count
    monkeypatch.setattr(
        NumpyBackend, "rank_count", lambda self, rows: sizes.append(rows.size) or count(self, rows)
    )
    found = on_ranks(partial(run_one, AUC()), dealt(y, s), limits=(None, 200_000, None))
    assert found == [exact_auc(y, s)] * 3
    assert sum(sizes) == 60_000
    assert max(sizes) * (9 + HOST.bytes_per_row("rank", DTYPES["float64"], False)) < 200_000


@pytest.mark.parametrize("limit", [None, 200_000])
def test_ranks_take_whole_columns_only_if_they_fit(limit, monkeypatch, rng):
    y, s = rng.random((20_000, 3)) < 0.3, rng.random((20_000, 3))
    shares = [as_rows(y[i::3].ravel(), s[i::3].ravel())._replace(n_segments=3) for i in range(3)]
    sizes, exchange = [], Threads.exchange
    monkeypatch.setattr(Threads, "exchange", lambda *a: sizes.append(sum(a[-1])) or exchange(*a))
    limits, source = (limit, None, None), partial(unranked, HOST)
    for found in on_ranks(lambda columns: columns.values(AUC()), shares, limits, source):
        assert found.values.tolist() == [exact_auc(y[:, i], s[:, i]) for i in range(3)]
    assert max(sizes) * 9 < limit / 2 if limit else sizes == [20_000] * 3


@pytest.mark.parametrize("kind", ["in memory", "under a limit", "a table", "pieces", "ranks"])
def test_several_metrics_order_each_row_once(kind, monkeypatch, rng):
    y, s = cases.make("logits", rng, 5000)
    expected = [of_table(metric, y, s) for metric in METRICS.values()]
    sizes, order = [], NumpyBackend.tie_table
    monkeypatch.setattr(
        NumpyBackend, "tie_table", lambda self, rows: sizes.append(rows.size) or order(self, rows)
    )
    read = partial(run, list(METRICS.values()))
    with gpuauc.config_context(memory_limit=None if kind == "in memory" else 1):
        if kind == "ranks":
            found = on_ranks(read, dealt(y, s))[0]
        elif kind == "pieces":
            found = read(PieceSource(HOST, dealt(y, s), DTYPES["float64"]))
        elif kind == "a table":
            found = read(TableSource(HOST, HOST.tie_table(as_rows(y, s))))
        else:
            found = read(SampleSource(Sample.read(y, s, None, InputPolicy(), "numpy")))
    assert 0 < sum(sizes) <= 5000
    for name, mine, alone in zip(METRICS, found, expected, strict=True):
        assert_same(mine, alone, exactly=name != IN_FLOATS)


@each_metric
def test_on_dask(name, rng):
    y, s = cases.make("logits", rng, 4000)
    columns = da.from_array(y, 2500), da.from_array(s, 2500)
    with dask.config.set(scheduler="synchronous", num_workers=2):
        found = _job.compute(METRICS[name], *columns, None, InputPolicy(), "numpy")
    assert_same(found, of_table(METRICS[name], y, s), exactly=name != IN_FLOATS)


def test_a_metric_with_no_code_for_columns_gets_them_one_at_a_time(target, rng):
    from scipy.stats import ks_2samp

    y, s = rng.random((50, 3)) < [0.5, 0, 0.3], rng.random((50, 3))
    backend = target.backend
    rows = Sample.read(y, s, None, InputPolicy(), target.name).rows()._replace(n_segments=3)
    found = thresholds.KS().of_segments(backend, backend.tie_table(rows))
    first, last = (ks_2samp(s[y[:, i], i], s[~y[:, i], i]).statistic for i in (0, 2))
    assert backend.to_host(found.values) == pytest.approx([first, np.nan, last], nan_ok=True)
    assert backend.to_host(found.n_pos).tolist() == y.sum(axis=0).tolist()


def exact_average_precision(y, s, repeats=1):
    """Each precision is rounded to a float, and then nothing is until the last division."""
    _, index = np.unique(-s, return_inverse=True)
    pos, rows = (np.bincount(index, w).astype(int).astype(object) * repeats for w in (y, None))
    terms = zip(pos, pos.cumsum(), rows.cumsum(), strict=True)
    total = sum(n * (Fraction(float(tp) / float(k)) * 2**96 // 1) for n, tp, k in terms)
    return float(Fraction(total, pos.sum() << 96))


@pytest.mark.parametrize("positives", [0.002, 0.5])
def test_average_precision_is_one_float_on_every_backend_and_limit(positives, target, rng):
    y, s = rng.random(4000) < positives, rng.standard_normal(4000, np.float32).round(3)
    assert gpuauc.tie_table(y, s, backend=target.name).average_precision() == (
        expected := exact_average_precision(y, s)
    )
    for limit in (None, 1):
        with gpuauc.config_context(memory_limit=limit):
            assert gpuauc.average_precision_score(y, s, backend=target.name) == expected


@pytest.mark.parametrize("repeats", [1, 2**20, 2**44])
def test_average_precision_of_long_tables_and_huge_counts(repeats, rng):
    y, s = rng.random(70_000) < 0.02, rng.random(70_000)
    found = of_table(AveragePrecision(), y, s, np.full(70_000, repeats))
    assert found == exact_average_precision(y, s, repeats)


@pytest.mark.parametrize("repeats", [1, 2**15, 2**44])
def test_a_backends_own_sums_over_a_long_table(repeats, target, rng):
    y, s = rng.random(40_000) < np.linspace(0.9, 0, 40_000), -np.arange(40_000.0) // 2
    table = HOST.tie_table(as_rows(y, s, np.full(40_000, repeats)))
    backend = target.backend
    with backend.scope(read_numbers(s, "")):
        own = Table(*(backend.asarray(read_numbers(field, "")) for field in table[:3]))
        assert AUC().of_table(backend, own) == exact_auc(y, s)
        assert AveragePrecision().of_table(backend, own) == exact_average_precision(y, s, repeats)


class WithShortCuts(NumpyBackend):
    """Offers two short cuts at a byte a row, and notes the rows that each is given."""

    def __init__(self):
        self.sizes = []
        kernels = {"precision_sum": self.precision_sum, "weighted_count": self.weighted_count}
        self.short_cuts = ShortCuts(**{k: ShortCut(v, lambda dtype: 1) for k, v in kernels.items()})

    def precision_sum(self, rows, *above):
        self.sizes.append(rows.size)
        return precision_sum(self, rows, *above)

    def weighted_count(self, rows):
        self.sizes.append(rows.size)
        _, pos, neg, _, row_counts = HOST.tie_table(rows)
        won, lost = neg @ (pos.cumsum() - pos / 2), pos @ (neg.cumsum() - neg / 2)
        return WeightedCounts(float(pos.sum()), float(neg.sum()), won / 7, lost / 7, row_counts)

    def tie_table(self, rows):
        pytest.fail("A table was built.")


@pytest.mark.parametrize(("limit", "is_whole"), [(None, True), (5000, True), (4999, False)])
@pytest.mark.parametrize("name", ["average_precision_score", "roc_auc_score"])
def test_a_short_cut_and_its_cost_replace_the_table(name, limit, is_whole, rng):
    y, s = cases.make("logits", rng, 5000)
    w, backend = rng.random(5000) if name == "roc_auc_score" else None, WithShortCuts()
    with gpuauc.config_context(memory_limit=limit):
        found = getattr(gpuauc, name)(y, s, sample_weight=w, backend=backend)
    assert found == pytest.approx(cases.reference(name, y, s, w), abs=1e-12)
    assert sum(backend.sizes) == 5000
    assert (len(backend.sizes) == 1) == is_whole
