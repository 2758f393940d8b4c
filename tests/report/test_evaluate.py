"""The figures of `evaluate`, against scikit-learn and SciPy."""

import json
import pickle
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import gpuauc
from gpuauc._report import contents
from tests.oracles import brute_force_counts, exact_auc

ROOT = Path(gpuauc.__file__).parents[1]


@pytest.fixture
def rows(rng):
    y = rng.integers(0, 2, 400)
    logit = (rng.normal(size=400) + y).round(2)
    return y, logit, 1 / (1 + np.exp(-rng.normal(size=400) - 2 * y))


def test_figures(target, rows):
    y, logit, probability = rows
    models = {"logit": target.place(logit), "p": target.place(probability)}
    found = gpuauc.evaluate(target.place(y), models, backend=target.name).to_dict()
    assert found["backend"] == target.name
    assert (found["counts"]["n_pos"], found["counts"]["n_rows"]) == (y.sum(), 400)
    assert found["warnings"] == found["notes"] == []
    for scores, model in zip((logit, probability), found["models"].values(), strict=True):
        n_pos, n_neg, _, ties = brute_force_counts(y, scores)
        fpr, tpr, thresholds = metrics.roc_curve(y, scores)
        assert model["auc"] == exact_auc(y, scores)
        assert model["tied_pairs"] == pytest.approx(ties / n_pos / n_neg)
        assert model["average_precision"] == pytest.approx(
            metrics.average_precision_score(y, scores)
        )
        partial = metrics.roc_auc_score(y, scores, max_fpr=0.05)
        assert model["partial_auc"]["standardized"] == pytest.approx(partial)
        assert model["ks"] == pytest.approx(
            stats.ks_2samp(scores[y == 1], scores[y == 0]).statistic
        )
        assert model["roc"] == {
            "complete": True,
            "fpr": pytest.approx(fpr.tolist()),
            "tpr": pytest.approx(tpr.tolist()),
            "thresholds": ["inf", *thresholds[1:]],
        }
        point = model["operating_point"]
        assert point["fp"] == ((scores >= point["threshold"]) & (y == 0)).sum() <= 0.05 * n_neg
    assert found["models"]["logit"]["brier_score"] is None
    assert model["brier_score"] == pytest.approx(metrics.brier_score_loss(y, probability))
    assert model["comparison"]["difference"] == pytest.approx(model["auc"] - exact_auc(y, logit))


def test_weights_and_groups(target, rows, rng):
    y, logit, _ = rows
    weights, groups = rng.random(400), np.arange(400) % 4
    found = gpuauc.evaluate(
        y, target.place(logit), sample_weight=weights, groups=groups, backend=target.name
    ).to_dict()
    model = found["models"]["score"]
    assert model["auc"] == pytest.approx(metrics.roc_auc_score(y, logit, sample_weight=weights))
    parts = [groups == group for group in range(4)]
    within = [metrics.roc_auc_score(y[p], logit[p], sample_weight=weights[p]) for p in parts]
    mean = np.average(within, weights=[weights[p].sum() for p in parts])
    assert model["grouped_auc"] == {"mean": pytest.approx(mean), "n_groups": 4, "n_skipped": 0}
    assert model["interval"] is model["band"] is found["interval_method"] is None
    assert found["counts"]["n_pos"] == y.sum()
    assert found["counts"]["base_rate"] == pytest.approx(np.average(y, weights=weights))


def test_groups_widen_the_interval_and_remove_the_band(rows):
    y, logit = (np.repeat(column, 9) for column in rows[:2])
    plain = gpuauc.evaluate(y, logit).to_dict()["models"]["score"]
    found = gpuauc.evaluate(y, logit, groups=np.arange(y.size) // 9).to_dict()
    clustered = found["models"]["score"]
    ratio = clustered["interval"]["standard_error"] / plain["interval"]["standard_error"]
    assert ratio == pytest.approx(3, rel=0.01)
    assert clustered["band"] is None
    assert any("no band" in note for note in found["notes"])


def test_the_band_is_pointwise_and_the_same_in_every_run(rows):
    first, second = (gpuauc.evaluate(*rows[:2]).to_dict()["models"]["score"] for _ in range(2))
    assert first["band"] == second["band"]
    width = np.subtract(first["band"]["high"], first["band"]["low"])
    assert width[-1] == 0 < 0.1 < width.max()


def test_omit_drops_a_row_from_every_model(backend):
    y, a, b = ["n", "p", "n", "p", None], [1, 2, np.nan, 0, 1], [1, 3, 4, 2, 1]
    options = {"pos_label": "p", "backend": backend}
    found = gpuauc.evaluate(y, {"a": a, "b": b}, nan_policy="omit", **options).to_dict()
    assert [model["auc"] for model in found["models"].values()] == [0.5, 1]
    assert found["counts"]["n_omitted"] == 2
    with pytest.raises(ValueError, match=r"y_scores\['a'\] has 1 NaN"):
        gpuauc.evaluate(y[:4], {"b": b[:4], "a": a[:4]}, **options)


def test_only_delongs_interval_of_a_perfect_model_needs_a_warning(rows):
    y, scores = rows[:2]
    found = gpuauc.evaluate(y, scores + 99 * y).to_dict()
    assert found["models"]["score"]["interval"]["low"] < 1
    assert not found["warnings"]
    (warning,) = gpuauc.evaluate(y, scores + 99 * y, method="delong").to_dict()["warnings"]
    assert "zero width" in warning


def test_decimals_round_every_figure():
    found = gpuauc.evaluate([0, 1, 0, 1], [0.11, 0.12, 0.0, 1.04], decimals=1).to_dict()
    assert found["models"]["score"]["auc"] == 0.875
    assert found["models"]["score"]["brier_score"] == pytest.approx(0.82 / 4)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda y, s: (np.arange(4000) < 40, np.tile(s, 10) + (np.arange(4000) < 40)),
            "positive class is rare: 1%",
        ),
        (
            lambda y, s: (np.arange(4000) >= 40, np.tile(s, 10) - (np.arange(4000) < 40)),
            "negative class is rare: 1%",
        ),
        (lambda y, s: (y[:40], s[:40]), "has only"),
        (lambda y, s: (y, s > 0.5), "heavy ties"),
        (lambda y, s: (y, -s), "is under 0.5"),
    ],
)
def test_warnings(rows, change, words):
    found = gpuauc.evaluate(*change(*rows[:2])).to_dict()["warnings"]
    assert found
    assert all(words in warning for warning in found)


@pytest.mark.parametrize("rare", ["negative", "positive"])
def test_a_class_that_weighs_next_to_nothing_is_still_present(rows, rare):
    y, logit, _ = rows
    weights = np.where(y == (rare == "positive"), 1e-20, 1)
    found = gpuauc.evaluate(y, logit, sample_weight=weights).to_dict()
    assert found["models"]["score"]["auc"] == pytest.approx(exact_auc(y, logit))
    assert f"The {rare} class is rare" in found["warnings"][0]


def test_one_class_is_null_with_a_warning(tmp_path):
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no negative rows"):
        report = gpuauc.evaluate([1, 1], [0.2, 0.3])
    assert set(report.to_dict()["models"]["score"].values()) == {None}
    report.to_html(tmp_path / "r.html")
    assert "AUC is undefined" in (tmp_path / "r.html").read_text()
    with pytest.raises(ValueError, match="nothing to plot"):
        report.plot()


@pytest.mark.parametrize(
    ("scores", "options", "error", "message"),
    [
        ({}, {}, ValueError, "y_scores is empty"),
        ({1: [1, 2]}, {}, TypeError, "model names as keys, got 1"),
        ({"a": [1, 2], "b": [1]}, {}, ValueError, r"y_scores\['b'\] has 1 rows"),
        (np.eye(2), {}, ValueError, "for several models a dict"),
        ([1, 2], {"sample_weight": [1e308] * 2}, ValueError, "more than float64 holds"),
        ([1, 2], {"max_fpr": 0}, ValueError, r"max_fpr must be in \(0, 1\]"),
        ([1, 2], {"max_fpr": None}, TypeError, "max_fpr must be a number"),
        ([1, 2], {"sample_weight": [0, 0]}, ValueError, "weight"),
    ],
)
def test_bad_arguments(scores, options, error, message):
    with pytest.raises(error, match=message):
        gpuauc.evaluate([0, 1], scores, **options)


def test_a_report_is_not_constructed():
    with pytest.raises(TypeError, match=r"made by gpuauc\.evaluate"):
        gpuauc.Report()


def test_json_is_strict_and_for_audit(tmp_path):
    report = gpuauc.evaluate([0, 1, 0, 0], [-np.inf, np.inf, 0, 1])
    report.to_json(tmp_path / "r.json")
    stored = json.loads((tmp_path / "r.json").read_text(), parse_constant=pytest.fail)
    assert stored == report.to_dict() == pickle.loads(pickle.dumps(report)).to_dict()
    assert (stored["version"], stored["versions"]["gpuauc"]) == (2, gpuauc.__version__)
    assert (
        0 <= (datetime.now(UTC) - datetime.fromisoformat(stored["created"])).total_seconds() < 600
    )
    model = stored["models"]["score"]
    assert model["operating_point"]["threshold"] == "inf"
    assert model["roc"]["thresholds"][-1] == "-inf"
    assert model["interval"]["low"] is None


def test_to_dict_is_a_copy(rows):
    report = gpuauc.evaluate(*rows[:2])
    report.to_dict()["counts"].clear()
    assert report.to_dict()["counts"]["n_rows"] == 400


def test_a_curve_too_long_to_store_is_marked(rows, monkeypatch):
    monkeypatch.setattr(contents, "MAX_STORED_POINTS", 50)
    monkeypatch.setattr(contents, "_STORED_STEPS", 5)
    model = gpuauc.evaluate(*rows[:2]).to_dict()["models"]["score"]
    assert not model["roc"]["complete"]
    assert len(model["roc"]["fpr"]) == len(model["roc"]["thresholds"]) <= 50
    assert model["auc"] == exact_auc(*rows[:2])


def test_the_manual_lists_every_field(rows):
    def fields(value):
        for key, item in value.items():
            yield key
            if isinstance(item, dict):
                yield from fields(item["b"] if key == "models" else item)
            elif isinstance(item, list) and item and isinstance(item[0], dict):
                yield from fields(item[0])

    y, logit, probability = rows
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/command.md").read_text()))
    for groups in (None, np.arange(400) % 4):
        models, options = {"a": logit, "b": probability}, {"by": {"slices": y}, "threshold": 0}
        options |= {"metric": "eer", "min_tpr": 0.9, "p_target": 0.1}
        found = gpuauc.evaluate(y, models, groups=groups, **options).to_dict()
        assert set(fields(found)) <= documented


def test_figures_and_json_need_no_extra(tmp_path):
    script = (
        "import sys; sys.modules.update(matplotlib=None, jinja2=None); import gpuauc\n"
        "report = gpuauc.evaluate([0, 1], [1, 2]); report.to_json(sys.argv[1]); report.plot()"
    )
    command = [sys.executable, "-c", script, tmp_path / "r.json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.stderr.endswith(
        'Report.plot needs matplotlib: pip install ".[cli]" in the checkout\n'
    )
    assert json.loads((tmp_path / "r.json").read_text())["models"]["score"]["auc"] == 1


def test_two_groups_give_no_false_significance_and_one_warning(rng):
    y, sex = np.arange(400) % 2, np.arange(400) // 200
    models = dict(zip("ab", y + rng.standard_normal((2, 400)), strict=True))
    summary = gpuauc.evaluate(y, models, groups=sex).to_dict()
    test = summary["models"]["b"]["comparison"]
    # Student's t with one degree of freedom is Cauchy's distribution.
    assert test["pvalue"] == pytest.approx(1 - 2 * np.arctan(abs(test["statistic"])) / np.pi)
    (warning,) = summary["warnings"]
    assert "only 2 groups" in warning
    assert "do not split the figures by subgroup" in warning
