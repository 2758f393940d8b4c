"""Gini, gains, a given threshold, and what weights and the confidence level change."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import gpuauc
from gpuauc._report.models import ModelScores
from gpuauc._report.settings import Settings
from gpuauc._report.summary import summarize
from gpuauc._validation.policy import InputPolicy
from tests.oracles import brute_force_counts


def model_of(*arguments, **options):
    return gpuauc.evaluate(*arguments, **options).to_dict()["models"]["score"]


def flat(intervals):
    return [end for ends in intervals.values() for end in ends.values()]


@pytest.fixture
def rows(rng):
    y = rng.random(500) < 0.3
    return y, rng.normal(y)


def test_gini_and_gains(rows):
    y, scores = rows
    model = model_of(y, scores)
    n_pos, n_neg, wins, _ = brute_force_counts(y, scores)
    assert model["gini"] == pytest.approx((2 * wins - n_pos * n_neg) / (n_pos * n_neg))
    order = np.argsort(-scores).reshape(10, 50)
    for decile, (row, own) in enumerate(zip(model["gains"], order, strict=True), 1):
        so_far = y[order[:decile]]
        assert row == pytest.approx(
            {
                "decile": decile,
                "threshold": scores[own].min(),
                "pos": y[own].sum(),
                "neg": 50 - y[own].sum(),
                "rate": y[own].mean(),
                "lift": y[own].mean() / y.mean(),
                "depth": decile / 10,
                "gain": so_far.sum() / y.sum(),
                "cumulative_lift": so_far.mean() / y.mean(),
            }
        )


def test_gains_split_no_tie_and_go_by_weight():
    gains = model_of([1, 0, 1, 0], [3, 2, 2, 1], sample_weight=[1, 4, 2, 3])["gains"]
    found = [(row["decile"], row["threshold"], row["pos"], row["neg"]) for row in gains]
    assert found == [(1, 3, 1, 0), (7, 2, 2, 4), (10, 1, 0, 3)]


def test_the_confidence_level_reaches_every_interval(rows):
    y, scores = rows
    usual, model = model_of(*rows), model_of(*rows, confidence_level=0.8, threshold=0.5)
    assert model["interval"]["low"] == gpuauc.auc_interval(*rows, confidence_level=0.8).low
    assert np.sum(model["band"]["low"]) > np.sum(usual["band"]["low"])
    tpr = stats.binomtest(np.sum(scores[y] >= 0.5), y.sum()).proportion_ci(0.8, "exact")
    assert list(model["at_threshold"]["intervals"]["tpr"].values()) == pytest.approx(list(tpr))


def test_a_threshold_for_each_model(rows):
    y, scores = rows
    report = gpuauc.evaluate(y, {"a": scores, "b": 2 * scores}, threshold={"b": 1, "a": 0.5})
    a, b = (model["at_threshold"] for model in report.to_dict()["models"].values())
    assert a == b | {"threshold": 0.5}
    assert a["npv"] == pytest.approx(1 - y[scores < 0.5].mean())


def test_rates_with_weights(target, rows, rng):
    times, options = rng.integers(0, 4, 500), {"threshold": 0.5, "backend": target.name}
    repeated = model_of(*(column.repeat(times) for column in rows), threshold=0.5)
    counted = model_of(*rows, sample_weight=times, weight_type="frequency", **options)
    assert counted["at_threshold"] == repeated["at_threshold"]
    assert counted["interval"] == pytest.approx(repeated["interval"])
    even = model_of(*rows, sample_weight=[7.5] * 500, weight_type="sampling", **options)
    plain = model_of(*rows, threshold=0.5)["at_threshold"]["intervals"]
    assert flat(even["at_threshold"]["intervals"]) == pytest.approx(flat(plain))
    assert model_of(*rows, sample_weight=times, threshold=0.5)["at_threshold"]["intervals"] is None


@pytest.mark.parametrize("threshold", [0.5, -99])
def test_copies_within_a_group_add_nothing_to_the_rates(target, rows, threshold):
    copies = [column.repeat(9) for column in (*rows, np.arange(500))]
    grouped = model_of(*copies[:2], groups=copies[2], threshold=threshold, backend=target.name)
    plain = model_of(*rows, threshold=threshold)
    found, expected = (flat(model["at_threshold"]["intervals"]) for model in (grouped, plain))
    assert found == pytest.approx(expected, abs=2e-3)  # Student's t is a little wider.


def test_weighted_tests_are_those_of_compare_auc(rows, rng):
    y, a = rows
    b, options = rng.normal(y), {"sample_weight": rng.random(500), "weight_type": "sampling"}
    found = gpuauc.evaluate(y, {"a": a, "b": b}, **options).to_dict()
    test = found["models"]["b"]["comparison"]
    assert test["pvalue"] == gpuauc.compare_auc(y, b, a, **options).pvalue
    assert (found["interval_method"], found["weight_type"]) == ("linearized-adjusted", "sampling")
    assert found["models"]["a"]["comparison"] is None


def test_a_threshold_among_negatives_is_counted_by_key_range(rng):
    """No other figure needs the rows of a range that has one class."""
    y = rng.random(50_000) < 0.3
    scores = rng.random(y.size) + y
    data = ModelScores.read(y, {"score": scores}, None, None, InputPolicy(), "numpy")
    with gpuauc.config_context(memory_limit=2**20):
        found = summarize(data, Settings(None, 0.95, {"score": 0.3}))["models"]["score"]
    assert found["at_threshold"]["tn"] == np.sum(scores < 0.3)


def test_eer_min_dcf_and_a_point_by_recall(target, rows):
    y, scores = rows
    model = model_of(y, target.place(scores), min_tpr=0.9, p_target=0.2, backend=target.name)
    fpr, tpr, _ = metrics.roc_curve(y, scores, drop_intermediate=False)
    assert model["eer"] == pytest.approx(np.interp(1, fpr + tpr, fpr))
    assert model["min_dcf"] == pytest.approx(np.min(0.2 * (1 - tpr) + 0.8 * fpr) / 0.2)
    assert model["at_min_tpr"]["fpr"] == fpr[tpr >= 0.9].min()


def test_calibration_is_given_for_probabilities_and_may_be_infinite(rows):
    y, scores = rows
    p = 1 / (1 + np.exp(-scores))
    assert model_of(*rows)["calibration"] is None
    found = model_of(y, p)["calibration"]
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert found["predicted_over_observed"] == pytest.approx(p.sum() / y.sum())
    sure = np.where(np.arange(500) == y.argmax(), 0, p)
    report = gpuauc.evaluate(y, {"a": p, "b": sure}, metric="log_loss")
    assert report.to_dict()["models"]["b"]["calibration"]["log_loss"] == "inf"
    assert report.to_frame()["calibration_log_loss"][1] == np.inf
    assert ">inf<" in report._repr_html_()


def test_calibration_that_cannot_fit_is_left_out_with_a_warning(rng):
    p = rng.random(50_000)
    with gpuauc.config_context(memory_limit=80 * p.size):
        found = gpuauc.evaluate(rng.random(p.size) < p, p, backend="numpy").to_dict()
    assert found["models"]["score"]["calibration"] is None
    assert found["warnings"] == ["score: Calibration is not given, as it did not fit in memory."]
