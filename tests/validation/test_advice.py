"""Advice is followed here, to see that it leads to the right answer. And sizes have limits."""

import math
import re
import warnings

import dask.array as da
import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn import metrics

import gpuauc
import gpuauc.dask
import gpuauc.torch

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=200)
# What the two logits share says nothing of the class.
LOGITS = np.eye(2)[Y] + RNG.standard_normal((200, 2)) + 5 * RNG.standard_normal((200, 1))
PROBABILITIES = softmax(LOGITS, axis=1)
RIGHT = metrics.roc_auc_score(Y, PROBABILITIES[:, 1])
ONE_HOT = np.eye(2, dtype=int)[Y]


def streamed(y, scores):
    accumulator = gpuauc.Accumulator()
    accumulator.update(y, scores)
    return accumulator.compute()


AUCS = {
    "auc_interval": lambda *rows: gpuauc.auc_interval(*rows).estimate,
    "compare_auc": lambda y, s: gpuauc.compare_auc(y, s, 0 * s).difference + 0.5,
    "pair_counts": lambda *rows: gpuauc.pair_counts(*rows).auc,
    "tie_table": lambda *rows: gpuauc.tie_table(*rows).auc(),
    "torch": lambda y, s: float(gpuauc.torch.BinaryAUROC()(torch.tensor(s), torch.tensor(y))),
    "roc_auc_score": gpuauc.roc_auc_score,
    "Accumulator": streamed,
    "partial_auc": lambda *rows: gpuauc.partial_auc(*rows, fpr=(0, 1)),
    "evaluate": lambda *rows: gpuauc.evaluate(*rows).to_dict()["models"]["score"]["auc"],
    "roc_curve": lambda *rows: gpuauc.auc(*gpuauc.roc_curve(*rows)[:2]),
    "dask": lambda *rows: gpuauc.dask.roc_auc_score(*map(da.from_array, rows)),
}


def followed(message, logits):
    """The scores that a message tells the owner of these logits, or of their softmax, to pass."""
    found = re.search(
        r"pass (\S+ 1.) if these are probabilities, but (.+) if they are logits", message
    )
    name = found[1].partition("[")[0]
    return eval(found[1 + logits], {name: LOGITS if logits else PROBABILITIES})


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("name", AUCS)
def test_two_columns_of_scores(name, logits):
    assert metrics.roc_auc_score(Y, LOGITS[:, 1]) < RIGHT - 0.1
    with pytest.raises(ValueError, match="for two classes") as caught:
        AUCS[name](Y, LOGITS)
    assert AUCS[name](Y, followed(str(caught.value), logits)) == pytest.approx(RIGHT)


def test_pooled_one_hot_labels_warn_and_other_matrices_do_not():
    pooling = AUCS["torch"]
    with pytest.warns(UserWarning, match="looks one-hot") as caught:
        pooled = pooling(ONE_HOT, PROBABILITIES)
    scores = followed(str(caught[0].message), False)
    with warnings.catch_warnings(action="error"):
        assert pooling(ONE_HOT[:, 1], scores) == pytest.approx(RIGHT)
        assert pooling(ONE_HOT.ravel(), PROBABILITIES.ravel()) == pooled
        assert pooling(Y.reshape(-1, 2), scores.reshape(-1, 2)) == pytest.approx(RIGHT)


def test_one_hot_labels_are_seen_on_every_backend(target):
    rows = map(target.place, (np.eye(3, dtype=bool)[np.arange(9) % 3], RNG.random((9, 3))))
    with pytest.warns(UserWarning, match="looks one-hot, and its 3 columns"):
        gpuauc.brier_score(*rows, backend=target.name)


@pytest.mark.filterwarnings("error")
def test_one_hot_labels_that_are_meant_do_not_warn():
    gpuauc.roc_auc_score(ONE_HOT, PROBABILITIES, average="micro")
    gpuauc.grouped_auc(ONE_HOT, PROBABILITIES, np.arange(200))


def test_one_mask():
    mask = np.zeros((20, 10), bool)
    mask[5:15, 2:6] = True
    heat = mask + RNG.standard_normal(mask.shape)
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="one mask or map, pass average='micro'"):
        gpuauc.roc_auc_score(mask, heat)
    expected = metrics.roc_auc_score(mask.ravel(), heat.ravel())
    assert gpuauc.roc_auc_score(mask, heat, average="micro") == pytest.approx(expected)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_several_classes_with_one_column(multi_class):
    with pytest.raises(
        ValueError, match=f"'{multi_class}' needs a column of scores for each class"
    ):
        gpuauc.roc_auc_score([0, 1, 2], [0.1, 0.2, 0.3], multi_class=multi_class)
    assert gpuauc.roc_auc_score([0, 1, 1], [0.1, 0.2, 0.3], multi_class=multi_class) == 1


def test_classes_counted_from_one():
    with pytest.raises(ValueError, match="subtract 1 if the classes count from 1"):
        gpuauc.torch.MulticlassAUROC(3).update(torch.eye(3), torch.tensor([1, 2, 3]))


def test_a_window_is_not_sent_to_an_accumulator_that_has_none():
    window = gpuauc.WindowAccumulator(100, 1, (0, 1))
    window.update(Y, PROBABILITIES[:, 1])
    with pytest.warns(UserWarning, match="keep the window's rows and call roc_auc_score"):
        window.compute()


def test_a_statistic_that_is_none_on_a_resample_is_undefined():
    table = gpuauc.tie_table([1, 0, 1, 0, 1, 0], [6, 5, 4, 3, 2, 1])
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="of 50 resamples"):
        found = table.bootstrap(
            lambda t: t.operating_point(max_fpr=0).threshold, n_resamples=50, rng=0
        )
    assert found.estimate == 6
    assert math.isnan(found.low)


SIZES = [
    ("n_resamples", lambda n: gpuauc.auc_interval(Y, Y, method="bootstrap", n_resamples=n)),
    ("n_resamples", lambda n: gpuauc.tie_table(Y, Y).bootstrap(float, n_resamples=n)),
    ("n_resamples", lambda n: gpuauc.tie_table(Y, Y).roc_band(n_resamples=n)),
    ("bins", lambda n: gpuauc.score_shift(Y, Y, bins=n**2)),
    ("bins", lambda n: gpuauc.BinnedAccumulator(n, (0, 1))),
    ("window", gpuauc.WindowAccumulator),
    ("threads", lambda n: gpuauc.set_config(threads=n)),
    ("thresholds", lambda n: gpuauc.torch.BinaryAUROC(thresholds=n)),
    ("num_classes", gpuauc.torch.MulticlassAUROC),
    ("num_labels", gpuauc.torch.MultilabelAUROC),
]


@pytest.mark.parametrize(("name", "call"), SIZES, ids=[name for name, _ in SIZES])
def test_a_size_past_its_limit_is_refused(name, call):
    with pytest.raises(ValueError, match=rf"{name} must be at most [\d,]+, got"):
        call(10**12)
