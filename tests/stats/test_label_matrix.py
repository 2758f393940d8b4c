"""Intervals, tests and reports of several labels a row."""

import tracemalloc
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

import gpuauc
from gpuauc import auc_interval, compare_auc, evaluate
from gpuauc._compute import budget
from tests.stats.reference import pair_matrix

RATES = np.array([0.1, 0.3, 0.5, 0.8])


@pytest.fixture
def cells(rng):
    """The first model mostly knows how common each label is. A row's errors are alike."""
    y = rng.random((150, 1)) * 0.7 + rng.random((150, 4)) * 0.3 < 0.2 + 0.6 * RATES
    a, b = rng.normal(size=(2, 150, 1)) + 0.5 * rng.normal(size=(2, 150, 4))
    return y, (a + 0.4 * y + 6 * RATES).round(1), (b + y).astype("f4")


def same(found, expected):
    assert astuple(found) == pytest.approx(astuple(expected), rel=1e-9)


def row_terms(y, scores, seen=None):
    """Each row's share of the macro average's deviation, from every pair of rows."""
    terms, seen = np.zeros(y.shape), np.ones(y.shape, bool) if seen is None else seen
    for j, kept in enumerate(seen.T):
        wins = pair_matrix(y[kept, j], scores[kept, j])
        for side, own in ((y[:, j], wins.mean(axis=1)), (~y[:, j], wins.mean(axis=0))):
            terms[kept & side, j] = (own - wins.mean()) / np.sqrt(own.size * (own.size - 1))
    return terms.mean(axis=1)


def test_the_macro_average_keeps_the_columns_correlation(place, cells):
    y, a, b = cells
    found, test = auc_interval(place(y), place(a)), compare_auc(place(y), place(a), place(b))
    assert found.estimate == pytest.approx(roc_auc_score(y, a), rel=1e-14)
    assert test.difference == pytest.approx(roc_auc_score(y, a) - roc_auc_score(y, b), rel=1e-12)
    # The oracle's factor n / (n - 1) differs a little in the covariance of the two classes.
    terms = row_terms(y, a)
    assert found.standard_error == pytest.approx(np.linalg.norm(terms), rel=5e-3)
    assert test.standard_error == pytest.approx(np.linalg.norm(terms - row_terms(y, b)), rel=5e-3)
    apart = [auc_interval(*column).standard_error for column in zip(y.T, a.T, strict=True)]
    assert found.standard_error > 1.3 * np.linalg.norm(apart) / 4


def test_copies_of_a_column_add_nothing(cells):
    y, a, b = (each[:, 1] for each in cells)
    copies = [np.tile(each[:, None], 3) for each in (y, a, b)]
    same(auc_interval(*copies[:2]), auc_interval(y, a, clusters=np.arange(150)))
    same(compare_auc(*copies), compare_auc(y, a, b, clusters=np.arange(150)))
    same(auc_interval(y[:, None], a[:, None]), auc_interval(y, a))


def test_micro_pools_with_each_row_as_a_cluster(place, cells):
    y, a, b = cells
    flat, ids = [each.ravel() for each in cells], np.arange(y.size) // 4
    found = auc_interval(place(y), place(a), average="micro")
    assert found.estimate == pytest.approx(roc_auc_score(y, a, average="micro"), rel=1e-14)
    same(found, auc_interval(*flat[:2], clusters=ids))
    same(compare_auc(y, a, b, average="micro"), compare_auc(*flat, clusters=ids))
    same(auc_interval(y.reshape(-1, 2, 2), a.reshape(-1, 2, 2)), found)


@pytest.mark.parametrize("average", ["macro", "micro"])
def test_weights_and_clusters(place, cells, rng, average):
    y, a, b = cells
    times, rows = rng.integers(0, 4, 150), [place(each) for each in cells]
    repeated = [each.repeat(times, axis=0) for each in cells]
    counted = {"sample_weight": place(times), "weight_type": "frequency", "average": average}
    same(auc_interval(*rows[:2], **counted), auc_interval(*repeated[:2], average=average))
    same(compare_auc(*rows, **counted), compare_auc(*repeated, average=average))

    ids, weights = np.arange(150) // 3, rng.random(150)
    same(
        compare_auc(*rows, clusters=place(ids), **counted),
        compare_auc(*repeated, clusters=ids.repeat(times), average=average),
    )
    options = {"weight_type": "sampling", "average": average}
    found = auc_interval(*rows[:2], sample_weight=place(weights), **options)
    expected = roc_auc_score(y, a, sample_weight=weights, average=average)
    assert found.estimate == pytest.approx(expected, rel=1e-12)
    same(found, auc_interval(y, a, sample_weight=np.tile(weights[:, None], 4), **options))

    doubled = [each.repeat(2, axis=0) for each in (y, a, b, np.arange(150))]
    found = compare_auc(*doubled[:3], clusters=doubled[3], average=average)
    expected = compare_auc(y, a, b, average=average)
    assert found.standard_error == pytest.approx(expected.standard_error, rel=1e-9)


def test_only_the_missing_cells_are_left_out(place, cells, rng):
    y, a, _ = cells
    seen = rng.random(y.shape) < 0.6
    gappy = place(np.where(seen, y, np.nan)), place(a)
    found = auc_interval(*gappy, nan_policy="omit")
    each = [roc_auc_score(y[kept, j], a[kept, j]) for j, kept in enumerate(seen.T)]
    assert found.estimate == pytest.approx(np.mean(each), rel=1e-14)
    assert found.standard_error == pytest.approx(np.linalg.norm(row_terms(y, a, seen)), rel=0.01)
    same(found, auc_interval(y, a, sample_weight=1.0 * seen, weight_type="sampling"))
    with pytest.raises(ValueError, match=f"y_true has {np.sum(~seen)} NaN"):
        auc_interval(*gappy)


def test_frames_are_matched_by_name(cells):
    y, a, b = (pd.DataFrame(each, columns=list("pqrs")) for each in cells)
    same(compare_auc(y[list("sprq")], a, b[list("qpsr")]), compare_auc(*cells))


@pytest.mark.parametrize(
    ("n_pos", "words"), [(0, "column 2 has only one class"), (1, "column 2 has a class with fewer")]
)
def test_a_column_with_too_few_positives_gives_nan(cells, n_pos, words):
    y, a, _ = cells
    y[:, 2] = np.arange(150) < n_pos
    with pytest.warns(gpuauc.UndefinedMetricWarning, match=words):
        found = auc_interval(y, a)
    assert (np.isnan(found.estimate), np.isnan(found.low)) == (not n_pos, True)


def test_refusals(cells):
    y, a, b = cells
    for call, words in [
        (lambda: auc_interval(y, a, average="samples"), "one of 'macro', 'weighted', 'micro'"),
        (lambda: auc_interval(y, a, method="bootstrap"), "several labels a row"),
        (lambda: compare_auc(y, a, b, y_true_b=y), "takes one label a row"),
        (lambda: auc_interval(y, a, sample_weight=[1] * 4, weight_type="sampling"), "has shape"),
        (lambda: gpuauc.tie_table(y, a), 'average="micro"'),
        (lambda: gpuauc.calibrate(y, a), 'average="micro"'),
        (lambda: gpuauc.mean_roc(y, a, np.arange(150) % 3), 'average="micro"'),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
    assert gpuauc.tie_table(y, a, average="micro").auc() == roc_auc_score(y.ravel(), a.ravel())


@pytest.mark.parametrize("average", ["macro", "micro"])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_report_agrees_with_the_functions(target, cells, rng, average, is_grouped):
    y, a, b = cells
    ids, half = np.arange(150) // 2 if is_grouped else None, np.arange(150) < 80
    times = rng.integers(1, 4, 150)
    options = {"average": average, "sample_weight": times, "weight_type": "frequency"}
    report = evaluate(y, {"a": a, "b": b}, groups=ids, by=half, backend=target.name, **options)
    summary = report.to_dict()
    variance = "delong" if average == "macro" and not is_grouped else "clustered"
    assert (summary["average"], summary["interval_method"]) == (average, f"{variance}-adjusted")
    model, peer = summary["models"]["b"], {"average": average, "sample_weight": times}
    assert model["average_precision"] == pytest.approx(average_precision_score(y, b, **peer))
    partial = roc_auc_score(y, b, max_fpr=0.05, **peer)
    assert model["partial_auc"]["standardized"] == pytest.approx(partial)
    if average == "macro":
        each = roc_auc_score(y, b, average=None, sample_weight=times)
        assert [label["auc"] for label in model["classes"].values()] == pytest.approx(each)
    for fields, own in [(model, slice(None)), (model["slices"]["slice"][1], half)]:
        alone = options | {
            "sample_weight": times[own],
            "clusters": ids[own] if is_grouped else None,
        }
        found, test = (
            auc_interval(y[own], b[own], **alone),
            compare_auc(y[own], b[own], a[own], **alone),
        )
        assert (fields["auc"], *fields["interval"].values()) == pytest.approx(astuple(found))
        assert fields["comparison"]["pvalue"] == pytest.approx(test.pvalue)


def test_a_macro_report_is_displayed(cells):
    y, a, b = cells
    report = evaluate(y, {"a": a, "b": b}, by=np.arange(150) % 2)
    page = report._repr_html_()
    for words in (f"{roc_auc_score(y, b):.4f}", "Paired tests", "Macro (b)"):
        assert words in page
    assert report.to_frame()["auc"][0] == pytest.approx(roc_auc_score(y, a))


def test_pooled_rates_of_repeated_rows(cells, rng):
    y, a, _ = cells
    times, options = rng.integers(0, 4, 150), {"average": "micro", "threshold": 2.5}
    counted = evaluate(y, a, sample_weight=times, weight_type="frequency", **options)
    repeated = evaluate(y.repeat(times, axis=0), a.repeat(times, axis=0), **options)
    found, expected = (r.to_dict()["models"]["score"]["at_threshold"] for r in (counted, repeated))
    assert found["intervals"]["tpr"] == pytest.approx(expected["intervals"]["tpr"])


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((50_000, 2), {}),
        ((50_000, 2), {"average": "micro"}),
        ((100_000,), {"clusters": range(100_000)}),
    ],
)
def test_the_memory_asked_for_is_enough(rng, monkeypatch, shape, options):
    y, (a, b), asked = rng.random(shape) < 0.5, rng.random((2, *shape)), []
    monkeypatch.setattr(budget, "require_memory", lambda _, n_bytes, *__: asked.append(n_bytes))
    compare_auc(y, a, b, backend="numpy", **options)  # The first call imports SciPy.
    tracemalloc.start()
    compare_auc(y, a, b, backend="numpy", **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < max(asked)


def test_the_macro_interval_holds_its_level(rng):
    def holds():
        y = np.arange(60)[:, None] < [4, 10, 30]
        errors = 0.8 * rng.normal(size=(60, 1)) + 0.6 * rng.normal(size=y.shape)
        found = auc_interval(y, errors + 2 * y, backend="numpy")
        return found.low <= stats.norm.cdf(np.sqrt(2)) <= found.high

    assert np.mean([holds() for _ in range(300)]) >= 0.93
