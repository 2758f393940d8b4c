"""Each slice's figures, against those of its rows alone."""

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from scipy import stats
from scipy.special import expit
from sklearn import metrics
from sklearn.metrics import roc_auc_score

import gpuauc
from gpuauc._backends.numpy.backend import NumpyBackend
from tests.oracles import exact_auc
from tests.report.test_drawing import Page

pytestmark = pytest.mark.filterwarnings("ignore:.*(rest on|cut off|so uneven)")


@pytest.fixture
def rows(rng):
    y, city = rng.random(600) < 0.4, rng.choice(["a", "b", "c"], 600, p=[0.5, 0.45, 0.05])
    old = (rng.normal(size=600) + y * (1 + (city == "a"))).round(1)
    return y, {"old": old, "new": (rng.normal(size=600) + y).astype(np.float32)}, city


def slices_of(report, model="new", column="slice"):
    return {each["name"]: each for each in report.to_dict()["models"][model]["slices"][column]}


@pytest.mark.parametrize(
    ("weight_type", "clustered"),
    [(None, False), (None, True), ("frequency", False), ("sampling", False), ("sampling", True)],
)
def test_a_slice_has_the_figures_of_its_own_rows(target, rows, rng, weight_type, clustered):
    y, models, city = rows
    # Slices of far different weight must not disturb each other.
    w = weight_type and rng.integers(0, 4, 600) * np.where(city == "a", 1e12, 1)
    users = rng.integers(0, 90, 600) if clustered else None
    placed = {name: target.place(scores) for name, scores in models.items()}
    options = {"weight_type": weight_type, "confidence_level": 0.9}
    report = gpuauc.evaluate(
        y, placed, by=city, sample_weight=w, groups=users, backend=target.name, **options
    )
    assert list(slices_of(report)) == ["a", "b", "c"]
    for name in "abc":
        own = city == name
        options |= {"sample_weight": weight_type and w[own]}
        options |= {"clusters": users[own] if clustered else None, "backend": "numpy"}
        for model, scores in models.items():
            found = slices_of(report, model)[name]
            alone = gpuauc.auc_interval(y[own], scores[own], **options)
            auc = roc_auc_score(y[own], scores[own], sample_weight=options["sample_weight"])
            assert found["auc"] == pytest.approx(auc, rel=1e-12)
            assert weight_type or found["auc"] == exact_auc(y[own], scores[own])
            assert found["interval"] == pytest.approx(
                {k: vars(alone)[k] for k in found["interval"]}
            )
        test = gpuauc.compare_auc(y[own], models["new"][own], models["old"][own], **options)
        assert found["comparison"].pop("against") == "old"
        assert found["comparison"] == pytest.approx({k: vars(test)[k] for k in found["comparison"]})
        assert (found["n_rows"], found["n_pos"]) == (own.sum(), y[own].sum())
        assert found["too_small"] == (name == "c")


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "i8", "u4", "u8", "bool"])
def test_many_tiny_slices_of_tied_scores(rng, dtype):
    y, ids = rng.random(400) < 0.5, 2 * rng.integers(-40 * (dtype[0] == "f"), 40, 400)
    scores = rng.integers(-2, 3, 400).astype(dtype)
    for weights in (None, np.ones(400)):
        found = slices_of(gpuauc.evaluate(y, scores, by=ids, sample_weight=weights), "score")
        assert list(found) == list(map(str, np.unique(ids)))
        for name, each in found.items():
            own = ids == int(name)
            auc = exact_auc(y[own], scores[own]) if 0 < y[own].mean() < 1 else None
            assert each["auc"] == pytest.approx(auc)


@pytest.mark.parametrize("ties", ["none", "some", "heavy"])
def test_psi_is_that_of_score_shift(rows, rng, ties):
    y, models, city = rows
    shifted = models["new"] + 1.5 * (city == "a") - 2 * (city == "c")
    scores = {"none": shifted, "some": shifted.round(1), "heavy": shifted.clip(0, 1)}[ties]
    times = rng.integers(0, 4, 600)
    plain = slices_of(gpuauc.evaluate(y, scores, by=city), "score")
    report = gpuauc.evaluate(y, scores, by=city, sample_weight=times, weight_type="frequency")
    scaled = slices_of(gpuauc.evaluate(y, scores, by=city, sample_weight=[2.0**-20] * 600), "score")
    for name, weighted in slices_of(report, "score").items():
        own = city == name
        expected = gpuauc.score_shift(scores, scores[own]).psi
        assert [plain[name]["psi"], scaled[name]["psi"]] == pytest.approx([expected] * 2)
        repeated = gpuauc.score_shift(scores.repeat(times), scores[own].repeat(times[own]))
        assert weighted["psi"] == pytest.approx(repeated.psi)


@pytest.mark.parametrize("design", ["rows", "weights", "groups"])
def test_a_psi_is_given_only_above_chance(rng, design):
    """Of 400 slices of 60 rows, the first 20 have drifted."""
    y, ids, options = rng.random(24_000) < 0.5, np.arange(24_000) // 60, {}
    scores = rng.normal(3.0 * (ids < 20))
    if design == "weights":
        options = {"sample_weight": rng.exponential(size=y.size), "weight_type": "sampling"}
    elif design == "groups":
        scores, options = scores[::3].repeat(3), {"groups": np.arange(y.size) // 3}
    drifted = slices_of(gpuauc.evaluate(y, scores, by=ids, **options), "score")
    assert all(drifted[str(index)]["psi"] > 1 for index in range(20))
    alike = slices_of(gpuauc.evaluate(y, scores - 3 * (ids < 20), by=ids, **options), "score")
    assert 0.015 < np.mean([each["psi"] is not None for each in alike.values()]) < 0.09


@pytest.mark.parametrize(
    ("weight_type", "clustered"), [(None, False), ("frequency", False), ("sampling", True)]
)
def test_a_slice_has_every_figure(target, rows, rng, weight_type, clustered):
    y, models, city = rows
    p, w = expit(models["old"]), weight_type and rng.integers(1, 4, 600)
    users = rng.integers(0, 90, 600) if clustered else None
    options = {"weight_type": weight_type, "threshold": 0.6, "metric": "brier_score"}
    report = gpuauc.evaluate(
        y, target.place(p), by=city, sample_weight=w, groups=users, backend=target.name, **options
    )
    for name, found in slices_of(report, "score").items():
        own = city == name
        peer = {"sample_weight": weight_type and w[own]}
        precision = metrics.average_precision_score(y[own], p[own], **peer)
        assert found["average_precision"] == pytest.approx(precision)
        loss = metrics.log_loss(y[own], p[own], **peer)
        assert found["calibration"]["log_loss"] == pytest.approx(loss)
        tn, fp, fn, tp = metrics.confusion_matrix(y[own], p[own] >= 0.6, **peer).ravel()
        point = found["at_threshold"]
        assert (point["tp"], point["fpr"]) == pytest.approx((tp, fp / (fp + tn)))
        if not clustered:
            exact = stats.binomtest(int(tp), int(tp + fn)).proportion_ci()
            assert tuple(point["intervals"]["tpr"].values()) == pytest.approx(tuple(exact))
        groups = users[own] if clustered else None
        alone = gpuauc.evaluate(y[own], p[own], groups=groups, **peer, **options).to_dict()
        alone = alone["models"]["score"]
        assert found["calibration"] == pytest.approx(alone["calibration"])
        for rate, ends in point["intervals"].items():
            assert ends == pytest.approx(alone["at_threshold"]["intervals"][rate])
        brier = found["metrics"]["brier_score"]["interval"]
        assert brier == pytest.approx(alone["metrics"]["brier_score"]["interval"])


def test_equal_aucs_do_not_hide_unequal_false_positive_rates():
    y, scores = np.tile([0] * 100 + [1] * 100, 2), np.tile(np.r_[0:100, 50:150], 2)
    scores[:200] += 22
    report = gpuauc.evaluate(y, scores, by=["a"] * 200 + ["b"] * 200, threshold=77)
    frame = report.to_frame()[1:]
    assert (frame["auc"].nunique(), frame["at_threshold_fpr"].tolist()) == (1, [0.45, 0.23])
    text = Page(report._repr_html_()).text
    assert all(words in text for words in ("45%35% to 55.3%", "23%15.2% to 32.5%"))


def test_a_slice_of_one_class_has_its_rate():
    found = slices_of(
        gpuauc.evaluate([0, 1, 0, 0], [1, 2, 1, 3], by=[0, 0, 1, 1], threshold=2), "score"
    )
    point = found["1"]["at_threshold"]
    assert (found["1"]["average_precision"], point["tpr"], point["fpr"]) == (None, None, 0.5)


def test_the_sorts_do_not_depend_on_the_number_of_slices(rows, monkeypatch):
    calls, placements = [], NumpyBackend.placements
    monkeypatch.setattr(NumpyBackend, "placements", lambda *a: calls.append(1) or placements(*a))
    gpuauc.evaluate(rows[0], rows[1]["new"], by=np.arange(600) // 2, backend="numpy")
    assert len(calls) == 1


def test_missing_values_are_a_slice_and_omitted_rows_leave_theirs():
    y, scores = [0, 1, 0, 1, 1, 0], [1, 2, 4, 3, np.nan, 0]
    by = {"text": ["a", "a", None, None, "gone", "a"], "number": [0.5, 0.5, np.nan, np.nan, 7, 0.5]}
    report = gpuauc.evaluate(y, scores, by=by, nan_policy="omit")
    assert report.to_dict()["counts"]["n_rows"] == 5
    for column, name in (("text", "a"), ("number", "0.5")):
        found = slices_of(report, "score", column)
        assert {k: (v["n_rows"], v["auc"]) for k, v in found.items()} == {
            name: (3, 1),
            None: (2, 0),
        }


def test_dates_bands_and_crossed_columns():
    frame = pd.DataFrame({"shop": ["a", "a", "b", "b"], "age": [20, 20, 70, 70]})
    by = {
        "day": pd.to_datetime(["2024-01-31"] * 2 + ["2024-02-01"] * 2),
        "band": pd.cut(frame.age, [0, 50, 100]),
        "both": frame,
    }
    report = gpuauc.evaluate([0, 1, 0, 1], [1, 2, 4, 3], by=by)
    names = ["2024-01-31", "2024-02-01", "(0, 50]", "(50, 100]", "a, 20", "b, 70"]
    assert report.to_frame()[["slice", "auc"]][1:].values.tolist() == [
        [name, 1 - index % 2] for index, name in enumerate(names)
    ]


def test_a_slice_for_each_image(rng):
    masks, heat = rng.random((4, 5, 5)) < 0.5, rng.random((4, 5, 5))
    found = slices_of(gpuauc.evaluate(masks, heat, by=["x", "y", "x", "y"]), "score")
    assert found["y"]["auc"] == exact_auc(masks[1::2].ravel(), heat[1::2].ravel())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_data_frames_go_in(rows, make):
    y, models, city = rows
    by = {"city": city.tolist(), "odd": np.arange(600) % 2 == 1}
    found = gpuauc.evaluate(y, make(models), by=make(by)).to_dict()["models"]
    assert found == gpuauc.evaluate(y, models, by=by).to_dict()["models"]
    assert list(found["old"]["slices"]) == ["city", "odd"]


def test_names_of_a_series_and_of_one_column(rows):
    y, models, city = rows
    report = gpuauc.evaluate(y, pd.DataFrame(models)[["old"]], by=pd.Series(city, name="city"))
    assert list(slices_of(report, "score", "city")) == ["a", "b", "c"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_data_frames_come_out(rows, library):
    y, models, city = rows
    report = gpuauc.evaluate(y, models, by=city)
    frame = report.to_frame(library)
    assert type(frame).__module__.startswith(library)
    assert frame["model"].to_list() == ["old"] * 4 + ["new"] * 4
    assert frame["slice"].to_list()[5:] == ["a", "b", "c"]
    assert frame["n_rows"].to_list()[4:6] == [600, (city == "a").sum()]
    assert frame["auc"][4] == exact_auc(y, models["new"])
    assert frame["difference_low"][6] == slices_of(report)["b"]["comparison"]["low"]
    assert frame["too_small"].to_list() == [False, False, False, True] * 2
    groups = gpuauc.grouped_auc(y, models["new"], city.astype(object)).to_frame(library)
    assert (groups["group"] == "b").to_list() == [False, True, False]
    assert groups["auc"].to_list() == frame["auc"].to_list()[5:]


def test_the_frame_has_every_figure_of_the_json(rows, rng):
    def numbers(value):
        if isinstance(value, dict):
            for key, item in value.items():
                if key not in ("roc", "band", "gains", "slices"):
                    yield from numbers(item)
        elif isinstance(value, int | float):
            yield value

    y, models, city = rows
    options = {"threshold": 0.5, "metric": ["tpr", "auc"], "min_tpr": 0.9, "p_target": 0.1}
    models = {name: expit(scores) for name, scores in models.items()}
    report = gpuauc.evaluate(y, models, by=city, groups=rng.integers(0, 90, 600), **options)
    summary, frame = report.to_dict(), report.to_frame()
    model = summary["models"]["new"]
    for index, fields in enumerate([model | summary["counts"], *model["slices"]["slice"]], 4):
        assert set(numbers(fields)) <= set(frame.iloc[index])
    assert frame["calibration_ece"][4] == model["calibration"]["ece"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"by": [1, 2, 3]}, ValueError, "by has 3 rows"),
        ({"by": "city"}, TypeError, "by must be an array"),
        ({"by": {1: [1, 2]}}, TypeError, "names as keys, got 1"),
        ({"by": pd.DataFrame(np.eye(2), columns=["a", "a"])}, ValueError, "columns named 'a'"),
        ({"by": np.arange(100_001)}, ValueError, "at most 100,000"),
        ({"metric": "f1"}, ValueError, "metric must be one of 'auc', 'average_precision'"),
        ({"metric": ["grouped_auc"]}, ValueError, "needs groups=. The choices are 'auc'"),
        ({"metric": "log_loss"}, ValueError, "probabilities"),
        ({"min_tpr": 95}, ValueError, "min_tpr must be in"),
        ({"p_target": 0}, ValueError, "p_target must be in"),
        ({"labels": [0, 1]}, ValueError, "labels is for multiclass"),
        ({"confidence_level": 95}, ValueError, "confidence_level must be in"),
        ({"weight_type": "sampling"}, ValueError, "there is none"),
        ({"threshold": {"other": 1}}, ValueError, "one for each model"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        gpuauc.evaluate([0, 1], [1, 2], **options)


def test_the_forest_plot_is_worst_first_and_marks_small_slices(rows):
    matplotlib.use("agg")
    y, models, city = rows
    report = gpuauc.evaluate(y, models["old"], by=city)
    figure = report.plot()
    pyplot.close(figure)
    axes, found = figure.axes[-1], slices_of(report, "score")
    assert [label.get_text() for label in axes.get_yticklabels()] == ["b", "a", "c"]
    assert ["too small" in text.get_text() for text in axes.texts] == [False, False, True]
    drawn = [line.get_xydata().tolist() for line in axes.lines]
    assert [[found["b"]["interval"][end], 0] for end in ("low", "high")] in drawn
    assert [[found["a"]["auc"], 1]] in drawn


def test_many_slices_keep_the_page_small_and_their_names_text(rng):
    names = ["<script>x</script>", r"$\frac{$ {{ 7*7 }}", "bell\x07"]
    y, by = rng.random(6000) < 0.5, [*names * 1000, *map(str, range(3000))]
    html = gpuauc.evaluate(y, rng.normal(y), by={"<i>": by}, threshold=0.5)._repr_html_()
    page = Page(html)
    assert len(html) < 500_000
    assert "script" not in page.tags
    assert "By <i>: the first 100 of 3,003 slices" in page.text
    for name in [*names[:2], "bell\\x07"]:
        assert name in page.text
        assert name in page.pictures()[0]
