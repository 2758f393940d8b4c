import logging
import tracemalloc

import numpy as np
import pytest

import gpuauc
from gpuauc._compute import engine
from gpuauc._dispatch import choose
from tests.compute import cases
from tests.oracles import midrank_counts

N = 6000
TIGHT = 1  # Ranges and chunks are then as small as they get.


def limited(limit=TIGHT):
    return gpuauc.config_context(memory_limit=limit)


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", cases.SCORES)
def test_auc_is_bit_identical(kind, target, rng):
    y, s = cases.make(kind, rng, 4000)
    with limited():
        auc = gpuauc.roc_auc_score(target.place(y), target.place(s), backend=target.name)
    assert auc == cases.exact_auc(y, s)


@pytest.mark.parametrize("limit", [1, 10**5, 3 * 10**5, 10**6, 10**12])
def test_the_limit_changes_no_count(limit, rng):
    y, s = cases.make("one huge tie", rng, 20_000)
    with limited(limit):
        counts = gpuauc.pair_counts(y, s, backend="numpy")
    assert counts == gpuauc.PairCounts(*midrank_counts(y, s))


@pytest.mark.parametrize("method", ["rank", "pairwise", "trapezoid"])
def test_every_method_on_host_arrays(method, backend, rng):
    y, s = cases.make("logits", rng, 3000)
    with limited():
        counts = gpuauc.pair_counts(y, s.round(2), method=method, backend=backend)
    assert counts == gpuauc.PairCounts(*midrank_counts(y, s.round(2)))


@pytest.mark.parametrize("kind", ["logits", "one huge tie", "float16"])
@pytest.mark.parametrize(
    ("metric", "weighted"),
    [
        ("roc_auc_score", True),
        ("average_precision_score", False),
        ("average_precision_score", True),
    ],
)
def test_weights_and_average_precision(metric, weighted, kind, backend, rng):
    y, s = cases.make(kind, rng, 4000)
    w = cases.weights_with_zeros(rng, 4000) if weighted else None
    with limited():
        found = getattr(gpuauc, metric)(y, s, sample_weight=w, backend=backend)
    assert found == pytest.approx(cases.reference(metric, y, s, w), abs=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("metric", ["roc_auc_score", "average_precision_score"])
def test_the_scale_of_the_weights_does_not_matter(metric, scale, rng):
    y, s = cases.make("logits", rng, N)
    w = 1 + rng.random(N)
    with limited():
        found = getattr(gpuauc, metric)(y, s, sample_weight=w * scale)
    assert found == pytest.approx(cases.reference(metric, y, s, w), abs=1e-12)


def test_a_perfect_weighted_ranking_is_exactly_one(rng):
    s, w = rng.random(N), rng.random(N)
    with limited():
        assert gpuauc.roc_auc_score(s > 0.4, s, sample_weight=w) == 1.0
        assert gpuauc.roc_auc_score(s < 0.4, s, sample_weight=w) == 0.0
        assert gpuauc.average_precision_score(s > 0.4, s, sample_weight=w) == 1.0


@pytest.mark.parametrize(
    ("labels", "scores"),
    [((N,), (N, 1)), ((60, 100), (60, 100)), ((2, 3000), (2, 1, 3000)), ((1, 2, 3000),) * 2],
)
def test_pixel_maps_are_cut_within_an_image(labels, scores, target, rng):
    y, s = cases.make("logits", rng, N)
    y_map, s_map = y.reshape(labels), np.asfortranarray(s.reshape(scores))
    with limited():
        maps = target.place(y_map), target.place(s_map)
        counts = gpuauc.pair_counts(*maps, average="micro", backend=target.name)
    assert counts.auc == cases.exact_auc(y, s)


def test_options_apply_in_every_pass(backend, rng):
    y, s = cases.make("logits", rng, 4000)
    s[::7] = np.nan
    kept = ~np.isnan(s)
    with limited():
        auc = gpuauc.roc_auc_score(
            np.where(y, "sick", "fit"), s, nan_policy="omit", decimals=3, backend=backend
        )
    assert auc == cases.exact_auc(y[kept], s[kept].astype(np.float64).round(3))


def test_masked_rows_are_dropped(rng):
    y, s = cases.make("logits", rng, N)
    mask = rng.random(N) < 0.2
    with limited():
        auc = gpuauc.roc_auc_score(y, np.ma.array(s, mask=mask), nan_policy="omit")
    assert auc == cases.exact_auc(y[~mask], s[~mask])


def test_bad_input_is_counted_over_all_chunks(rng):
    y, s = cases.make("logits", rng, N)
    ends = np.isin(np.arange(N), [0, N - 1])
    with limited():
        with pytest.raises(ValueError, match="y_score has 2 NaN"):
            gpuauc.roc_auc_score(y, np.where(ends, np.nan, s))
        with pytest.raises(ValueError, match="sample_weight has 2 negative"):
            gpuauc.roc_auc_score(y, s, sample_weight=np.where(ends, -1, 1))
        with pytest.raises(ValueError, match="more than two labels"):
            gpuauc.pair_counts(np.where(ends, 7, y), s)
        with pytest.raises(ValueError, match="more than float64 holds"):
            gpuauc.roc_auc_score(y, s, sample_weight=np.full(N, 1e305))


@pytest.mark.parametrize("weights", [None, np.ones(N)])
def test_one_class_warns_once(weights, rng):
    with limited(), pytest.warns(gpuauc.UndefinedMetricWarning, match="no negative") as caught:
        assert np.isnan(gpuauc.roc_auc_score(np.ones(N), rng.random(N), sample_weight=weights))
    assert len(caught) == 1


LAYOUTS = {
    "plain": lambda y, s: (y, s, {}),
    "strided": lambda y, s: (np.repeat(y.astype(np.int64), 2)[::2], np.repeat(s, 2)[::2], {}),
    "big-endian": lambda y, s: (y, s.astype(">f8"), {}),
    "rounded": lambda y, s: (y, s, {"decimals": 5}),
    "weighted": lambda y, s: (y, s, {"sample_weight": np.abs(s)}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("metric", ["roc_auc_score", "average_precision_score"])
@pytest.mark.parametrize("name", ["numpy", "numba"])
def test_allocations_stay_within_the_limit(name, metric, layout, rng):
    limit, histograms = 12 * 2**20, 4 * 2**20
    s = rng.standard_normal(10**6, np.float32)
    y, s, options = LAYOUTS[layout](s > rng.standard_normal(10**6), s)
    score = getattr(gpuauc, metric)
    expected = score(y, s, backend=name, **options)
    with limited(limit), gpuauc.config_context(threads=2):
        score(y[:2000], s[:2000], backend=name)
        found, peak = peak_bytes(lambda: score(y, s, backend=name, **options))
    assert found == pytest.approx(expected, abs=1e-12)
    assert peak < limit + histograms


def test_the_default_limit_is_what_is_free(monkeypatch, rng):
    y, s = rng.random(2 * 10**6) < 0.5, rng.random(2 * 10**6, np.float32)
    expected = gpuauc.roc_auc_score(y, s, backend="numpy")
    monkeypatch.setattr("gpuauc._backends.host.available_host_memory", lambda: 16 * 2**20)
    found, peak = peak_bytes(lambda: gpuauc.roc_auc_score(y, s, backend="numpy"))
    assert found == expected
    assert peak < 16 * 2**20


def test_small_calls_do_not_ask_what_is_free(target, monkeypatch, rng):
    monkeypatch.setattr(type(target.backend), "free_memory", lambda self: pytest.fail("asked"))
    y, s = cases.make("logits", rng, 5000)
    assert gpuauc.roc_auc_score(y, s, backend=target.name) == cases.exact_auc(y, s)
    assert len(gpuauc.tie_table(y, s, backend=target.name)) == len(np.unique(s))


def refuse_above(monkeypatch, backend, primitive, max_rows):
    """Make a primitive run out of memory. Gives the sizes that it is then called with."""
    original, sizes = getattr(type(backend), primitive), []

    def limited_primitive(self, rows):
        sizes.append(rows.size)
        if rows.size > max_rows:
            raise MemoryError("no room")
        return original(self, rows)

    monkeypatch.setattr(type(backend), primitive, limited_primitive)
    return sizes


def test_a_failed_allocation_is_retried_in_smaller_ranges(target, monkeypatch, caplog, rng):
    y, s = cases.make("logits", rng, 20_000)
    sizes = refuse_above(monkeypatch, target.backend, "rank_count", 3000)
    with caplog.at_level(logging.INFO, "gpuauc"):
        assert gpuauc.roc_auc_score(y, s, backend=target.name) == cases.exact_auc(y, s)
    assert sizes[0] == 20_000
    assert "An allocation failed" in caplog.text


def test_a_table_is_retried_too(monkeypatch, rng):
    y, s = cases.make("logits", rng, 20_000)
    expected = gpuauc.tie_table(y, s, backend="numpy")
    refuse_above(monkeypatch, expected._backend, "tie_table", 3000)
    found = gpuauc.tie_table(y, s, backend="numpy")
    assert found.scores.tolist() == expected.scores.tolist()
    assert found.pos.tolist() == expected.pos.tolist()


def test_retries_end_where_nothing_can_be_allocated(monkeypatch, rng):
    y, s = cases.make("logits", rng, 20_000)
    refuse_above(monkeypatch, choose("numpy", 0), "rank_count", 0)
    with pytest.raises(MemoryError, match="no room"):
        gpuauc.roc_auc_score(y, s, backend="numpy")


def test_a_long_sort_is_split_into_steps_although_it_fits(monkeypatch, rng):
    y, s = cases.make("logits", rng, 100_000)
    monkeypatch.setattr(engine, "LONG_SORT_ROWS", 30_000)
    sizes = refuse_above(monkeypatch, choose("numpy", 0), "tie_table", 10**9)
    found = gpuauc.average_precision_score(y, s, backend="numpy")
    assert found == pytest.approx(cases.reference("average_precision_score", y, s), abs=1e-12)
    assert max(sizes) <= 30_000


def test_a_pass_gathers_several_ranges_where_scratch_space_outweighs_the_rows(caplog, rng):
    y, s = cases.make("logits", rng, 50_000)
    with limited(500_000), caplog.at_level(logging.DEBUG, "gpuauc"):
        gpuauc.average_precision_score(y, s, backend="numpy")
    _, n_ranges, n_passes = caplog.records[-1].args
    assert n_passes <= 2 < 10 <= n_ranges
