"""Bins near 1, and what a table of bins says when they hide an answer."""

import pickle
import warnings
from functools import partial
from operator import methodcaller

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

import gpuauc
from gpuauc import BinnedAccumulator, WindowAccumulator
from tests.streaming.data import batches, fed

pytestmark = pytest.mark.filterwarnings("error:.*in doubt")


@pytest.mark.parametrize("make", [BinnedAccumulator, partial(WindowAccumulator, 5000)])
@pytest.mark.parametrize(("dtype", "shift"), [("float32", 8), ("float64", 25)])
def test_probabilities_near_one_need_no_set_up(target, rng, make, dtype, shift):
    labels = rng.random(5000) < 0.1
    scores = expit(rng.normal(size=5000) + 2 * labels + shift).astype(dtype)
    accumulator = fed(make(backend=target.name), target, batches(rng, 3, labels, scores))
    low, high = accumulator.bounds()
    assert low <= metrics.roc_auc_score(labels, scores) <= high < low + 1e-3
    expected = metrics.average_precision_score(labels, scores)
    assert accumulator.table().average_precision() == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("dtypes", [["float32"], ["float64"], ["float32", "float64", "float16"]])
def test_counts_near_one_are_exact_at_every_threshold(backend, rng, dtypes):
    edges = np.concatenate([1 - 2.0 ** -np.arange(2, 55), 0.5 + np.arange(1, 1025, 31) / 2048])
    near = [edges, np.nextafter(edges, 0), edges - 2**-25, np.nextafter(edges - 2**-25, 0)]
    scores = np.concatenate([*near, 1 - 2 ** -rng.uniform(1, 54, 500), [0.5, 0.25, 2, -1]])
    accumulator = BinnedAccumulator(backend=backend)
    for dtype in dtypes:
        accumulator.update(np.ones(scores.size, bool), scores.astype(dtype))
    table = accumulator.table()
    given = np.concatenate([scores.astype(dtype) for dtype in dtypes])
    assert table.pos.cumsum().tolist() == (given >= table.scores[:, None]).sum(axis=1).tolist()
    assert (table.scores.dtype == np.float32) == (dtypes == ["float32"])


def point(field, **rule):
    return lambda table: getattr(table.operating_point(**rule), field)


QUESTIONS = {
    **{name: methodcaller(name) for name in ("auc", "average_precision", "eer", "ks", "min_dcf")},
    "partial_auc": methodcaller("partial_auc", fpr=(0, 0.5), standardize=True),
    "max_fpr": point("tpr", max_fpr=0.1),
    "min_tpr": point("fpr", min_tpr=0.7),
    "min_precision": point("tpr", min_precision=0.6),
    "equal_error": point("fpr", equal_error=True),
    "threshold": point("tpr", threshold=0.7),
    "youden": lambda table: (found := table.operating_point(maximize="youden")).tpr - found.fpr,
    "f1": lambda t: 2 * (p := t.operating_point(maximize="f1")).tp / (2 * p.tp + p.fp + p.fn),
    "auc_interval": lambda table: table.auc_interval().estimate,
    "bootstrap": lambda table: table.bootstrap(gpuauc.TieTable.eer, n_resamples=2, rng=0).estimate,
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_an_answer_is_within_a_hundredth_or_warns(rng, name):
    labels = rng.random(4000) < 0.3
    scores = rng.normal(size=4000) + 2 * labels
    exact, warned = QUESTIONS[name](gpuauc.tie_table(labels, scores)), []
    for bins in (3, 20, 100, 500, 20_000):
        accumulator = BinnedAccumulator(bins, (-6.1, 8))
        accumulator.update(labels, scores)
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = QUESTIONS[name](accumulator.table())
        assert caught or abs(found - exact) <= 0.01
        warned.append([("Pass more bins" in str(each.message), each.filename) for each in caught])
    assert (warned[0], warned[-1]) == ([(True, __file__)], [])


def test_a_bin_of_positives_alone_can_hide_their_precision():
    accumulator = BinnedAccumulator(2, (0, 2))
    accumulator.update([0] * 50 + [1] * 50, np.linspace(1.99, 0, 100))
    table = accumulator.table()
    assert table.auc() == 0
    for each in (table, table.merged(table)):
        with pytest.warns(UserWarning, match=r"precision is in doubt by 0\.1[89]"):
            each.average_precision()
    restored = pickle.loads(pickle.dumps(table))
    assert (type(restored), restored.pos.tolist()) == (gpuauc.TieTable, [0, 50])


@pytest.mark.parametrize("options", [{}, {"bins": 10, "range": (0, 1)}])
def test_a_threshold_that_cuts_no_bin_leaves_no_doubt(options):
    accumulator = BinnedAccumulator(**options)
    accumulator.update([0, 1, 0, 1], [0.11, 0.51, 0.62, 0.93])
    for threshold in (0.35, 0.5):
        assert accumulator.table().operating_point(threshold=threshold).tp == 2
