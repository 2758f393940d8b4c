"""Host syncs, device memory and sorts, as the emulator counts them."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.metrics import roc_auc_score

import gpuauc
from gpuauc import _backends
from gpuauc._backends.cupy.tuning import Limits
from gpuauc._backends.records import N_COUNTERS, Bins
from gpuauc._dispatch.reference import kernel_of
from gpuauc._inputs.dtypes import DTYPES
from tests import targets
from tests.contract.cases import draw_case, segmented, spoiled, weighted
from tests.oracles import midrank_counts


def scored(emulator, case):
    """The usage of one plain call, whose answer is checked."""
    labels, scores = emulator.place(case.labels), emulator.place(case.scores)
    with emulator.watch() as usage:
        auc = gpuauc.roc_auc_score(labels, scores)
    n_pos, n_neg, wins, ties = midrank_counts(case.labels, case.scores)
    assert auc == (2 * wins + ties) / (2 * n_pos * n_neg)
    return usage


def target_of(emulator, **limits):
    return targets.Target("cupy", emulator.backend(**limits), emulator.place)


@pytest.mark.parametrize("positives", [0.001, 0.01, 0.5, 0.99])
def test_float32_takes_two_syncs_and_eight_and_a_half_bytes_a_row(emulator, rng, positives):
    usage = scored(emulator, draw_case(rng, 100_000, "float32", "spread", positives))
    assert usage.syncs <= 2
    assert 4 <= usage.peak_bytes / 100_000 <= 8.5


def in_a_few_buckets(rng, n_rows):
    scores = rng.uniform(1, 1.02, n_rows).astype(np.float32)
    return draw_case(rng, n_rows, "float32")._replace(scores=scores)


@pytest.mark.parametrize(
    ("shape", "syncs", "attempts"), [("narrow", 1, 1), ("constant", 1, 1), ("whole range", 3, 2)]
)
def test_the_partition_takes_one_sync_and_no_sort(emulator, rng, shape, syncs, attempts):
    target = target_of(emulator, partition_rows=0, timed_rows=0)
    rows = draw_case(rng, 30_000, "float32", shape).rows(target)
    with emulator.watch() as usage:
        target.backend.rank_count(rows)
    assert (usage.syncs, usage.sorts, usage.kernels.count("plan_rooms")) == (syncs, [], attempts)
    assert ("group_rows" in usage.kernels) == (shape == "whole range")


@pytest.mark.parametrize(
    ("work", "n_moved", "n_kept"),
    [("plain", 5 + 2, 2.7), ("bfloat16 values", 5, 2.7), ("weighted", 13 + 10, 13.1)],
)
def test_what_the_partition_moves_and_keeps_for_each_further_row(
    emulator, rng, work, n_moved, n_kept
):
    target, found = target_of(emulator, partition_rows=0, timed_rows=0), []
    for n_rows in (2**16, 2**17):
        case = in_a_few_buckets(rng, n_rows)
        if work == "bfloat16 values":
            case.scores.view(np.uint16)[::2] = 0
        rows = case._replace(weights=np.ones(n_rows) if work == "weighted" else None).rows(target)
        with emulator.watch(traffic=True) as usage:
            (
                target.backend.short_cuts.weighted_count.kernel
                if rows.weights
                else target.backend.rank_count
            )(rows)
        assert usage.syncs == 1
        # Reducing reads the moved rows too: for each window, of which this small card has several.
        is_left_out = work != "bfloat16 values"
        steps = [s for s in usage.traffic if not (is_left_out and s.name.startswith("reduce"))]
        found.append([sum(step.n_bytes for step in steps), usage.peak_bytes])
    moved, kept = np.diff(found, axis=0)[0] / 2**16
    assert n_moved + 0.25 <= moved < n_moved + (1 if rows.weights else 0.5)  # With the sample.
    assert 2 < kept <= n_kept + 0.2


@pytest.mark.parametrize("n_rows", [1, 2**14])
@pytest.mark.parametrize("primitive", ["rank_count", "precision_sum", "placement_sums"])
def test_a_batch_takes_two_launches_and_one_sync(emulator, rng, primitive, n_rows):
    target = target_of(emulator, batch_rows=Limits().batch_rows)
    rows = draw_case(rng, n_rows, "float32").rows(target)
    with emulator.watch() as usage:
        kernel_of(target.backend, primitive)(rows, *[0, 0] * (primitive == "precision_sum"))
    assert (len(usage.traffic), usage.launches, usage.syncs) == (2, [], 1)  # Fills count too.


@pytest.mark.parametrize("shape", ["spread", "narrow"])
@pytest.mark.parametrize("score_type", ["float32", "float64"])
def test_a_threshold_sorts_few_rows(emulator, rng, score_type, shape):
    case = draw_case(rng, 30_000, score_type)
    if shape == "narrow":
        case = case._replace(scores=1 + case.scores / 1000)
    with emulator.watch() as usage:
        found = gpuauc.operating_point(*map(emulator.place, case[:2]), max_fpr=0.1)
    assert found == gpuauc.operating_point(*case[:2], max_fpr=0.1, backend="numpy")
    assert sum(usage.sorts) < 1000


@pytest.mark.parametrize("metric", ["roc_auc_score", "average_precision_score"])
def test_one_vs_rest_reads_the_matrix_once_and_copies_nothing(emulator, rng, metric):
    classes, scores = rng.permutation(2000) % 500, rng.dirichlet(np.ones(500), 2000).astype("f")
    options = {"multi_class": "ovr"} if metric == "roc_auc_score" else {}
    placed = emulator.place(classes), emulator.place(scores)
    with emulator.watch(traffic=True) as usage:
        found = getattr(gpuauc, metric)(*placed, **options)
    assert found == pytest.approx(getattr(metrics, metric)(classes, scores, **options), abs=1e-13)
    assert 4 < sum(step.n_bytes for step in usage.traffic) / scores.size < 6
    assert usage.peak_bytes < scores.size / 4


@pytest.mark.parametrize(
    ("cell", "message"), [(np.nan, "y_score has 1 NaN"), (-0.1, "normalization"), (2, "normaliz")]
)
def test_that_one_read_finds_bad_scores(emulator, rng, cell, message):
    classes, scores = np.arange(300) % 40, rng.random((300, 40))
    scores[7, 39] = cell
    with pytest.raises(ValueError, match=message):
        gpuauc.roc_auc_score(classes, emulator.place(scores), multi_class="ovr")


@pytest.mark.parametrize(
    "options", [{"normalization": "softmax"}, {"normalization": "none", "decimals": 1}]
)
def test_that_one_read_takes_logits_and_rounding(emulator, rng, options):
    classes, scores = np.arange(300) % 40, rng.normal(size=(300, 40))
    with emulator.watch() as usage:
        found = gpuauc.roc_auc_score(classes, emulator.place(scores), multi_class="ovr", **options)
    ranked = scores.round(1) if "decimals" in options else softmax(scores, axis=1)
    assert found == pytest.approx(roc_auc_score(np.eye(40)[classes], ranked), abs=1e-13)
    assert "count_among_positives<u64>" in usage.kernels


def test_short_cuts_build_no_table(emulator, rng):
    case = draw_case(rng, 50_000, "float32")
    labels, scores, weights = map(emulator.place, (*case[:2], rng.uniform(1, 2, 50_000)))
    with emulator.watch() as usage:
        gpuauc.average_precision_score(labels, scores)
    assert usage.syncs <= 3
    assert usage.peak_bytes <= 8.5 * 50_000
    with emulator.watch() as usage:
        gpuauc.roc_auc_score(labels, scores, sample_weight=weights)
    assert usage.syncs <= 3
    assert usage.peak_bytes <= 17 * 50_000


def test_more_weighted_rows_than_a_word_can_number_go_by_key_range(emulator, rng, monkeypatch):
    monkeypatch.setitem(_backends._loaded, "cupy", emulator.backend(packed_rows=4000))
    case, weights = draw_case(rng, 9000, "float32"), rng.uniform(1, 2, 9000)
    found = gpuauc.roc_auc_score(*case[:2], sample_weight=weights, backend="cupy")
    assert found == pytest.approx(roc_auc_score(*case[:2], sample_weight=weights), abs=1e-12)


@pytest.mark.parametrize("positives", [0.002, 0.998])
def test_a_rare_class_is_sorted_alone(emulator, rng, positives):
    case = draw_case(rng, 50_000, "float32", "spread", positives)
    assert scored(emulator, case).sorts == [np.bincount(case.labels).min()]


@pytest.mark.parametrize("n_rows", [2**16, 2**19])
def test_sixteen_bits_take_one_sync_no_sort_and_constant_memory(emulator, rng, n_rows):
    usage = scored(emulator, draw_case(rng, n_rows, "float16"))
    assert (usage.syncs, usage.sorts) == (1, [])
    assert usage.peak_bytes < 2**20 + 1024


@pytest.mark.parametrize("shape", ["constant", "spread", "sorted"])
def test_busy_bins_are_counted_in_shared_memory(emulator, rng, shape):
    """With plain global atomics there would be one for each row."""
    target, n_rows = target_of(emulator), 300_000
    rows = draw_case(rng, n_rows, "bfloat16", shape).rows(target)
    with emulator.watch() as usage:
        target.backend.rank_count(rows)
    assert 0 < usage.global_atomics < n_rows / 20


def test_classify_and_histogram_never_sync_even_from_the_host(emulator, rng):
    target = target_of(emulator)
    backend, xp = target.backend, target.backend.xp
    case = segmented(rng, weighted(rng, draw_case(rng, 3000, "float32"), "bad"), 3, "groups")
    with emulator.watch() as usage:
        rows, counters = case.rows(target), xp.zeros(N_COUNTERS, dtype=xp.int64)
        backend.classify(rows, counters)
        backend.histogram(rows, Bins(0, 24, 256), xp.zeros((3, 256, 2)), counters)
        values = backend.to_float64(rows.scores, 2).values
        index = xp.astype(rows.segments.values, xp.int64)
        backend.scatter_add(xp.zeros(3), index, xp.clip(values, -1, 1))
        backend.segmented_cumsum(values, xp.asarray([0, 10, 3000]))
    assert usage.syncs == 0


def test_no_library_call_passes_the_limit(emulator, rng):
    target = target_of(emulator, sort_items=700)
    case = draw_case(rng, 3000, "float32")
    with emulator.watch() as usage:
        target.backend.rank_count(case.rows(target))
        target.backend.placements(case.rows(target))
        target.backend.segment_count(segmented(rng, case, 3, "columns").rows(target))
        target.backend.tie_table(weighted(rng, case, "float64").rows(target))
    assert max(usage.sorts) == 700


@pytest.mark.parametrize("sort_items", [2**30, 9_000])
@pytest.mark.parametrize(
    "work", ["rank", "table", "weighted table", "segmented table", "segmented weighted table"]
)
@pytest.mark.parametrize("score_type", ["float32", "float64"])
def test_bytes_per_row_is_an_upper_bound_and_not_twice_too_high(
    emulator, rng, score_type, work, sort_items
):
    target, n_rows = target_of(emulator, sort_items=sort_items), 20_000
    case = draw_case(rng, n_rows, score_type, "spread", 0.03)
    case.scores[0] = np.nan  # One skipped row forces a copy of the others.
    if "weighted" in work:
        case = case._replace(weights=np.ones(n_rows))
    if "segmented" in work:
        case = segmented(rng, case, 10, "columns")
    rows, backend = case.rows(target), target.backend
    with emulator.watch() as usage:
        (backend.rank_count if work == "rank" else backend.tie_table)(rows)
    kind = DTYPES[score_type], case.weights is not None
    stated = backend.bytes_per_row(work.split()[-1], *kind)
    if "segmented" in work:
        stated = backend.bytes_per_row("segments", *kind)
    assert stated / 2 < usage.peak_bytes / n_rows <= stated


def test_a_failed_allocation_is_a_memory_error_and_leaks_nothing(emulator, rng):
    target = target_of(emulator)
    rows = spoiled(rng, draw_case(rng, 10_000, "float32")).rows(target)
    with emulator.memory_cap(45_000):
        with pytest.raises(MemoryError):
            target.backend.rank_count(rows)
        assert target.backend.free_memory() == 45_000
