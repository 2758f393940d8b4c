"""`evaluate` of several classes or labels, against scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics

import gpuauc
from tests.report.test_drawing import Page

NAMES = np.array(["<b>", "cat", "dog"])


@pytest.fixture
def rows(rng):
    kind = rng.choice(3, 300, p=[0.2, 0.3, 0.5])
    one_hot = np.eye(3)[kind]
    return kind, one_hot, rng.normal(one_hot * [0.5, 1, 2]), rng.normal(one_hot * 2)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_two_models(target, rows, task, average):
    kind, one_hot, *logits = rows
    a, b = softmax(logits, axis=2)
    y, models = kind if task == "multiclass" else one_hot, {"a": target.place(a), "b": b}
    options = {"average": average, "metric": "average_precision", "threshold": 0.4}
    summary = gpuauc.evaluate(y, models, backend=target.name, **options).to_dict()
    assert (summary["task"], summary["counts"]["n_rows"]) == (task, 300)
    model = summary["models"]["b"]
    assert model["auc"] == pytest.approx(metrics.roc_auc_score(one_hot, b, average=average))
    for name in ("macro", "weighted", "micro"):
        found, peer = model["averages"][name], {"average": name, "backend": "numpy"}
        precision = metrics.average_precision_score(one_hot, b, average=name)
        assert found["average_precision"] == pytest.approx(precision)
        assert found["metrics"]["average_precision"]["estimate"] == pytest.approx(precision)
        test = gpuauc.compare_models(y, b, a, metric="auc", **peer)
        assert found["comparison"]["low"] == pytest.approx(test.low)
    assert model["comparison"] == model["averages"][average]["comparison"]
    pairs = metrics.roc_auc_score(kind, b, multi_class="ovo") if task == "multiclass" else None
    assert model["averages"]["ovo"]["auc"] == pytest.approx(pairs)
    last = model["classes"]["2"]
    assert last["roc"]["fpr"] == pytest.approx(metrics.roc_curve(kind == 2, b[:, 2])[0].tolist())
    assert last["at_threshold"]["tp"] == np.sum(b[kind == 2, 2] >= 0.4)
    alone = gpuauc.compare_auc(kind == 2, b[:, 2], a[:, 2], backend="numpy")
    assert last["comparison"]["pvalue"] == pytest.approx(alone.pvalue)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
def test_the_loss_of_classes_is_the_cross_entropy_in_slices_too(rows, average):
    kind, _, logits, _ = rows
    p, half = softmax(logits, axis=1), np.arange(300) % 2
    report = gpuauc.evaluate(kind, p, metric="log_loss", average=average, by={"half": half})
    model = report.to_dict()["models"]["score"]
    for fields, own in (model, half >= 0), (model["slices"]["half"][1], half == 1):
        loss = metrics.log_loss(kind[own], p[own])
        assert fields["metrics"]["log_loss"]["estimate"] == pytest.approx(loss)


def test_logits_need_a_normalization_and_confident_rows_do_not_tie(target, rows):
    kind, one_hot, logits, _ = rows
    with pytest.raises(ValueError, match="normalization='softmax'"):
        gpuauc.evaluate(kind, logits)
    raw = gpuauc.evaluate(kind, logits, normalization="none").to_dict()["models"]["score"]
    assert raw["auc"] == pytest.approx(metrics.roc_auc_score(one_hot, logits))
    options = {"normalization": "softmax", "backend": target.name}
    found = gpuauc.evaluate(kind, target.place(logits), **options).to_dict()["classes"]["1"]
    loss = metrics.log_loss(kind == 1, softmax(logits, axis=1)[:, 1])
    assert found["calibration"]["log_loss"] == pytest.approx(loss)
    found = gpuauc.evaluate(kind, 100 * logits, **options).to_dict()["classes"]["1"]
    odds = 100 * logits[:, 1] - np.logaddexp(100 * logits[:, 0], 100 * logits[:, 2])
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(kind == 1, odds))


def test_frames_are_matched_by_name(rows):
    kind, one_hot, logits, _ = rows
    p = softmax(logits, axis=1)
    expected = dict(zip(NAMES, metrics.roc_auc_score(one_hot, p, average=None), strict=True))
    frame = pd.DataFrame(p, columns=[f"p_{name}" for name in NAMES]).iloc[:, [2, 0, 1]]
    cuts = dict(zip(NAMES, (0.2, 0.3, 0.5), strict=True))
    for y, scores, labels in [
        (NAMES[kind], frame, None),
        (pd.DataFrame(one_hot, columns=NAMES), frame, None),
        (one_hot, p, NAMES),
    ]:
        found = gpuauc.evaluate(y, scores, labels=labels, threshold=cuts).to_dict()["classes"]
        assert {name: each["auc"] for name, each in found.items()} == pytest.approx(expected)
        assert found["cat"]["at_threshold"]["fp"] == np.sum(p[kind != 1, 1] >= 0.3)
    with pytest.raises(ValueError, match="in the place of"):
        gpuauc.evaluate(pd.DataFrame(one_hot, columns=NAMES), p, labels=NAMES[::-1])
    unnamed = pd.DataFrame(p, columns=["old", "new", "newer"])
    with pytest.raises(ValueError, match="If they are models, y_true must have two"):
        gpuauc.evaluate(kind, unnamed)
    assert gpuauc.evaluate(kind, unnamed, labels=[0, 1, 2]).to_dict()["task"] == "multiclass"
    assert list(gpuauc.evaluate(kind == 1, unnamed).to_dict()["models"]) == list(unnamed)
    with pytest.raises(ValueError, match="or for each class"):
        gpuauc.evaluate(kind, p, threshold={0: 0.5})


def test_a_class_with_no_rows_leaves_the_weighted_average(rows):
    kind, _, logits, _ = rows
    p, kind = softmax(logits, axis=1), kind.clip(1)
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="The class '0' has no rows"):
        report = gpuauc.evaluate(kind, p, labels=[0, 1, 2], by=np.arange(300) % 2, metric="eer")
    averages = report.to_dict()["averages"]
    expected = metrics.roc_auc_score(np.eye(3)[kind][:, 1:], p[:, 1:], average="weighted")
    assert (averages["macro"]["auc"], averages["weighted"]["auc"]) == (
        None,
        pytest.approx(expected),
    )
    assert f"{expected:.4f}" in report._repr_html_()


def test_an_omitted_row_leaves_every_class_its_group_and_its_slice(target, rows, rng):
    kind, _, logits, _ = rows
    p, ids, w = softmax(logits, axis=1), np.arange(300) // 3, rng.random(300)
    p[:2, 1] = np.nan

    def summary(own, **options):
        options |= {"groups": ids[own], "by": ids[own] % 2, "sample_weight": w[own]}
        report = gpuauc.evaluate(kind[own], p[own], weight_type="sampling", **options)
        return report.to_frame().drop(columns="n_omitted").select_dtypes("number").to_numpy()

    found = summary(slice(None), nan_policy="omit", backend=target.name)
    np.testing.assert_allclose(found, summary(slice(2, None)), rtol=1e-6, atol=1e-9)


def test_the_page_the_frame_and_a_pickle(rows):
    kind, one_hot, *logits = rows
    a, b = softmax(logits, axis=2)
    options = {"by": np.arange(300) % 2, "threshold": 0.4, "metric": "eer"}
    report = pickle.loads(pickle.dumps(gpuauc.evaluate(NAMES[kind], {"a": a, "b": b}, **options)))
    page, frame = Page(report._repr_html_()), report.to_frame()
    for words in ("Multiclass comparison", "Paired tests against a", "EER, macro average"):
        assert words in page.text
    assert "<b> (a)" in page.text
    assert "<b> (a)" in page.pictures()[0]
    (auc,) = frame.query("model == 'b' and `class` == 'cat' and slice == '1'")["auc"]
    assert auc == pytest.approx(metrics.roc_auc_score(one_hot[1::2, 1], b[1::2, 1]))
    (auc,) = frame.query("model == 'a' and average == 'micro'")["auc"]
    assert auc == pytest.approx(metrics.roc_auc_score(one_hot, a, average="micro"))


def test_many_labels_have_figures_and_no_curves(rng):
    y = rng.random((80, 41)) < 0.5
    report = gpuauc.evaluate(y, scores := rng.normal(y), by=np.arange(80) % 2)
    assert report.to_dict()["classes"]["40"]["roc"] is None
    assert f"{metrics.roc_auc_score(y, scores):.4f}" in report._repr_html_()
    with pytest.raises(ValueError, match="too many columns"):
        report.plot()
