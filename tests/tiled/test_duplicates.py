"""Samples that are in both sets, and embeddings that nearly coincide."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

import gpuauc
from gpuauc._compute.tiled import pairs
from tests.tiled import oracles
from tests.tiled.conftest import without_the_mock_device


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    for name in ("_HOST_SIDE", "_MAX_HOST_SIDE", "_GPU_SIDE"):
        monkeypatch.setattr(pairs, name, 64)


def summary(found):
    return found.n_genuine, found.n_impostor, found.auc(), found.eer()


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda x: np.where(x == 0, -0.0, x),
        lambda x: x.astype("f4"),
        lambda x: x.astype("f2"),
        lambda x: torch.tensor(x).bfloat16(),
    ],
)
def test_a_set_against_itself_is_one_set(rng, convert):
    x, ids, order = rng.normal(size=(90, 7)), rng.integers(0, 20, 90), rng.permutation(90)
    x[:, 1] *= 1e-5  # Subnormal in float16.
    x[::5, 0], x[1], ids[1] = 0, x[0], ids[0]  # A true duplicate still makes a pair.
    expected = summary(gpuauc.verification(x, ids))
    copy = convert(x[order])
    assert summary(gpuauc.verification(x, ids, against=copy, against_ids=ids[order])) == expected
    swapped = gpuauc.verification(copy, ids[order], against=x, against_ids=ids)
    assert summary(swapped) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("first", "second"), [((0, 30), (0, 150)), ((0, 100), (99, 150))])
@without_the_mock_device
def test_a_sample_in_both_sets_is_not_paired_with_itself(target, rng, first, second):
    x, ids = rng.normal(size=(150, 6)), rng.integers(0, 12, 150)
    x[:, :2] = 0  # As in sparse embeddings.
    a, b = np.arange(*first), rng.permutation(np.arange(*second))
    y, s = oracles.all_pairs(x[a], ids[a], "dot", x[b], ids[b])
    for shared_rows, kept in ("auto", np.not_equal.outer(a, b).ravel()), ("distinct", ...):
        found = gpuauc.verification(
            target.place(x[a]),
            ids[a],
            against=target.place(x[b]),
            against_ids=ids[b],
            similarity="dot",
            shared_rows=shared_rows,
            backend=target.name,
        )
        assert (found.n_genuine, found.n_impostor) == (y[kept].sum(), (~y).sum())
        assert found.auc() == pytest.approx(metrics.roc_auc_score(y[kept], s[kept]), abs=1e-12)


@pytest.mark.parametrize("scale", [1, 12**-0.5])
def test_codes_that_are_equal_by_chance_are_separate_samples(rng, scale):
    ids = np.arange(600) % 10
    x = scale * rng.choice([-1, 1], (10, 12))[ids] * rng.choice([-1, 1], (600, 12), p=[0.05, 0.95])
    found = gpuauc.verification(x[:100], ids[:100], against=x[100:], against_ids=ids[100:])
    assert found.n_genuine == 10 * 10 * 50


@pytest.mark.parametrize(("width", "n_shared"), [(8, 20), (64, 1)])
def test_codes_that_chance_does_not_explain_are_refused(rng, width, n_shared):
    x, ids = rng.integers(-128, 128, (100, width), dtype="i1"), np.arange(100) % 10
    probes, gallery = (x[:n_shared], ids[:n_shared]), {"against": x, "against_ids": ids}
    with pytest.raises(ValueError, match=f"{n_shared} rows of embeddings are also in against"):
        gpuauc.verification(*probes, **gallery)
    assert gpuauc.verification(*probes, **gallery, shared_rows="same").n_genuine == n_shared * 9
    assert gpuauc.verification(x, ids, **gallery).n_genuine == 450


def near_duplicates(rng, n_groups, gap, dtype):
    """Identities `gap` apart within a group, each with two samples a tenth of that apart."""
    ids = np.arange(240) // 2
    x = rng.normal(size=(n_groups, 24))[ids % n_groups] + gap * rng.normal(size=(120, 24))[ids]
    return (x + gap / 10 * rng.normal(size=x.shape)).astype(dtype), ids


@pytest.mark.parametrize(
    ("n_groups", "gap", "dtype"), [(100, 1e-5, "f4"), (2, 1e-5, "f4"), (3, 1e-11, "f8")]
)
@without_the_mock_device
def test_near_duplicates_keep_their_distances(target, rng, n_groups, gap, dtype):
    x, ids = near_duplicates(rng, n_groups, gap, dtype)
    x[:, :8] += 3
    x[:, 0] = np.where(
        ids % n_groups, 1e4, x[:, 0]
    )  # Moving the rest by the mean would round them.
    found = gpuauc.verification(target.place(x), ids, similarity="euclidean", backend=target.name)
    y, s = oracles.all_pairs(x, ids, "euclidean")
    assert found.auc() == pytest.approx(metrics.roc_auc_score(y, s), abs=1e-12)
    for share in (0.25, 1):
        expected = np.sort(s[y])[-int(120 * share)]
        point = found.operating_point(threshold=expected * (1 + 1e-5))
        assert point.tp == (s[y] >= expected * (1 + 1e-5)).sum()


@pytest.mark.parametrize("n_groups", [2, 100])
@without_the_mock_device
def test_near_duplicates_keep_their_cosines(target, rng, n_groups):
    x, ids = near_duplicates(rng, n_groups, 1e-4, "f4")
    found = gpuauc.verification(target.place(x), ids, backend=target.name)
    assert (found.auc(), found.operating_point(max_fpr=0).tpr) == (1, 1)


@pytest.mark.parametrize(("similarity", "best"), [("cosine", 1), ("euclidean", 0)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_equal_vectors_tie(rng, similarity, best, dtype):
    x, ids = np.tile(rng.normal(size=(40, 50)).astype(dtype), (3, 1)), np.arange(120) % 80
    point = gpuauc.verification(x, ids, similarity=similarity).operating_point(threshold=best)
    assert (point.tp, point.fp) == (40, 80)


def test_duplicates_within_an_identity_leave_cosines_in_float32(rng):
    x = np.tile(rng.normal(size=(60, 50)).astype("f4"), (2, 1))
    thresholds = gpuauc.verification(x, np.arange(120) % 30).roc_curve()[2]
    assert (thresholds == thresholds.astype("f4")).all()
