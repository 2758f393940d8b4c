"""Intervals that are clustered by identity, and those that are refused."""

import gc
import pickle
import weakref
from dataclasses import astuple

import numpy as np
import pytest

import gpuauc
from gpuauc._compute.tiled import pairs, tiles
from tests.tiled import oracles
from tests.tiled.conftest import without_the_mock_device


def people(rng, n_ids, each=5):
    """Some are harder to recognise than others, and one in ten has a common face."""
    ids, centres = np.arange(n_ids * each) // each, rng.normal(size=(n_ids, 16))
    is_common = rng.random(n_ids) < 0.1
    centres[is_common] = 0.4 * centres[is_common] + 1
    noise = rng.uniform(0.3, 1.3, (n_ids, 1))[ids] * rng.normal(size=(ids.size, 16))
    return centres[ids] + noise, ids


def test_intervals_hold_the_truth():
    rng = np.random.default_rng(0)
    x, _ = people(rng, 100_000, 2)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    genuine, impostor = np.sort((x[::2] * x[1::2]).sum(1)), np.sort((x[2:] * x[:-2]).sum(1))

    def rates(threshold):
        return [1 - side.searchsorted(threshold) / side.size for side in (genuine, impostor)]

    rules = [
        ({"threshold": 0.5}, rates(0.5)),
        ({"max_fpr": 0.05}, [rates(np.quantile(impostor, 0.95))[0], None]),
        ({"min_tpr": 0.7}, [None, rates(np.quantile(genuine, 0.3))[1]]),
    ]
    held, found = [], []
    for _ in range(150):
        result = gpuauc.verification(*people(rng, 40, 4), backend="numpy")
        for rule, truths in rules:
            point = result.operating_point(**rule)
            for rate, truth, own in zip(
                ("tpr", "fpr"), truths, rates(point.threshold), strict=True
            ):
                interval = point.interval(rate)
                held.append(interval.low <= (truth or own) <= interval.high)
                found.append((interval.estimate, interval.high - interval.low))
    assert np.reshape(held, (-1, 6)).mean(axis=0).min() >= 0.93
    # Nor are they so wide as to say nothing: TAR and FAR at the threshold, and TAR at the FAR.
    estimates, widths = np.reshape(found, (-1, 6, 2))[:, :3].T
    assert (widths.mean(axis=1) < 2 * 3.92 * estimates.std(axis=1)).all()


@pytest.mark.parametrize("n_sets", [1, 2])
@without_the_mock_device
def test_the_standard_error_is_the_jackknifes(target, rng, monkeypatch, n_sets):
    for name in ("_HOST_SIDE", "_MAX_HOST_SIDE", "_GPU_SIDE"):
        monkeypatch.setattr(pairs, name, 32)
    x, ids = rng.normal(size=(100, 4)), rng.integers(0, 12, 100)
    a, b = (np.arange(100),) * 2 if n_sets == 1 else (np.arange(60), np.arange(40, 100))
    other = {"against": target.place(x[b]), "against_ids": ids[b]} if n_sets == 2 else {}
    found = gpuauc.verification(target.place(x[a]), ids[a], **other, backend=target.name)
    point = found.operating_point(threshold=0.3)

    y, s = oracles.all_pairs(x[a], ids[a], "cosine", x[b], ids[b])
    rows, columns = (grid.ravel() for grid in np.meshgrid(a, b, indexing="ij"))
    counts = rows < columns if n_sets == 1 else rows != columns
    for rate, own in ("tpr", y & counts), ("fpr", ~y & counts):
        without = [
            (s[own & (ids[rows] != i) & (ids[columns] != i)] >= 0.3).mean() for i in range(12)
        ]
        interval = point.interval(rate)
        assert interval.estimate == (s[own] >= 0.3).mean()
        assert interval.standard_error == pytest.approx(
            np.linalg.norm(without - np.float64(interval.estimate))
        )
    specificity = point.interval("specificity")
    assert (1 - specificity.high, 1 - specificity.low) == pytest.approx(astuple(interval)[1:3])


def test_no_errors_in_few_identities_prove_little():
    x, ids = np.repeat(np.eye(20), 30, axis=0), np.arange(600) // 30
    found = gpuauc.verification(x, ids)
    tar, far = map(found.operating_point(threshold=0.5).interval, ("tpr", "fpr"))
    # One identity in ten might always fail, and 20 would show none of them in 12% of samples.
    assert tar.low < 0.9 < tar.high == 1
    assert 0 == far.low < 3 / 190 < far.high
    assert found.operating_point(max_fpr=1e-4).interval("tpr").low == 0
    assert found.operating_point(max_fpr=0.2).interval("tpr").low == tar.low


@pytest.mark.parametrize(
    "rule",
    [
        {"max_fpr": 0},
        {"max_fpr": 1},
        {"min_tpr": 0},
        {"min_tpr": 1},
        {"equal_error": True},
        {"threshold": np.inf},
        {"threshold": -1e300},
        {"max_fpr": 0.1},
    ],
)
def test_any_rule_has_an_interval_that_grows_with_its_level(rng, monkeypatch, rule):
    x, ids = people(rng, 30)
    whole = gpuauc.verification(x.astype("f4"), ids).operating_point(**rule)
    monkeypatch.setattr(tiles, "_MAX_KEYS", 200)
    in_ranges = gpuauc.verification(x.astype("f4"), ids).operating_point(**rule)
    for rate in ("tpr", "fpr"):
        usual, wide = whole.interval(rate), whole.interval(rate, confidence_level=0.99)
        assert 0 <= wide.low <= usual.low <= getattr(whole, rate) <= usual.high <= wide.high <= 1
        assert astuple(in_ranges.interval(rate)) == pytest.approx(astuple(usual), abs=0.02)


def test_what_has_no_honest_interval_is_refused(rng):
    x, ids = people(rng, 30)
    found = gpuauc.verification(x, ids)
    point = found.operating_point(max_fpr=0.1)
    one_probe = gpuauc.verification(x[:2], ids[:2], against=x[2:], against_ids=ids[2:])
    one_crowd = gpuauc.verification(x, np.maximum(ids, 20) * (ids < 25) + ids * (ids >= 25))
    for refused, rate, message in [
        (point, "precision", "depends on the share that is genuine"),
        (found.operating_point(maximize="f1"), "tpr", "optimised on these pairs"),
        (one_probe.operating_point(threshold=0.5), "fpr", "at least 5 identities"),
        (one_crowd.operating_point(threshold=0.5), "tpr", "genuine pairs come in effect from 1"),
        (pickle.loads(pickle.dumps(point)), "tpr", "before pickling"),
        (pickle.loads(pickle.dumps(found)).operating_point(max_fpr=0.1), "tpr", "before pickling"),
    ]:
        with pytest.raises(ValueError, match=message):
            refused.interval(rate)
    assert pickle.loads(pickle.dumps(point)) == point


def test_dropping_a_point_frees_the_embeddings(rng):
    found = gpuauc.verification(*people(rng, 10))
    point, source = found.operating_point(max_fpr=0.1), weakref.ref(found._ranking.pairs)
    gc.disable()
    try:
        del found
        assert point.interval("tpr").high > point.tpr
        del point
        assert source() is None
    finally:
        gc.enable()


def test_a_table_of_pixels_gives_no_interval(rng):
    table = gpuauc.pixel_table(rng.random((2, 8, 8)) < 0.3, rng.random((2, 8, 8)))
    for each in (table, table.merged(table), pickle.loads(pickle.dumps(table))):
        point = pickle.loads(pickle.dumps(each.operating_point(maximize="f1")))
        calls = [
            each.auc_interval,
            each.roc_band,
            lambda each=each: each.bootstrap(gpuauc.TieTable.auc),
            lambda point=point: point.interval("tpr"),
        ]
        for call in calls:
            with pytest.raises(ValueError, match="pixels of an image err together"):
                call()
