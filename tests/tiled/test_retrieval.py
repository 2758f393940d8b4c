"""`retrieval` against each query's candidates, listed and sorted."""

import pickle
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import gpuauc
from gpuauc._compute.tiled import queries
from gpuauc._inputs.transfer import to_numpy
from gpuauc._process import progress
from tests.tiled import oracles
from tests.tiled.conftest import lend_cublas, without_the_mock_device
from tests.tiled.test_verification import SIMILARITIES, whole_numbers

ROUNDING = 1e-13


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    for name in ("_HOST_SIDE", "_GPU_SIDE"):
        monkeypatch.setattr(queries, name, 32)


def by_query(scores, is_match, is_kept=True, oracle=oracles.of_each_place):
    is_kept = np.broadcast_to(is_kept, scores.shape)
    return np.array(
        [
            oracle(own[kept], row[kept]) if own[kept].any() else np.full(15, np.nan)
            for row, own, kept in zip(scores, is_match, is_kept, strict=True)
        ]
    )


def of_one_set(x, ids, similarity="cosine", **options):
    scores, others = oracles.similarities(x, x, similarity), ~np.eye(len(x), dtype=bool)
    return by_query(scores, np.equal.outer(ids, ids), others, **options)


def assert_matches(found, expected):
    assert (found.n_queries, found.n_skipped) == (len(expected), np.isnan(expected[:, 0]).sum())
    np.testing.assert_allclose(to_numpy(found.average_precision), expected[:, 0], atol=ROUNDING)
    np.testing.assert_allclose(to_numpy(found.first_rank), expected[:, 3], rtol=ROUNDING)
    figures = [found.mean_average_precision(), found.map_at_r(), found.r_precision()]
    figures += [found.mean_reciprocal_rank(), *to_numpy(found.cmc(10))]
    means = np.delete(np.nanmean(expected, axis=0), 3)
    np.testing.assert_allclose(figures, means, rtol=0, atol=ROUNDING)
    assert [found.recall_at(k) for k in range(1, 11)] == figures[4:]
    assert found.recall_at(10**12) == 1


def clusters(rng, n_rows, n_ids, noise=1.0, width=6):
    ids = rng.integers(0, n_ids, n_rows)
    centres = np.random.default_rng(0).normal(size=(n_ids, width))
    return centres[ids] + noise * rng.normal(size=(n_rows, width)), ids


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_every_backend_equals_brute_force(target, rng, similarity):
    if target.name == "cupy" and similarity != "dot":
        pytest.skip("the other similarities are verification's")
    x, ids = whole_numbers(rng, 70, 25, spread=2, width=3)
    found = gpuauc.retrieval(target.place(x), ids, similarity=similarity, backend=target.name)
    assert_matches(found, of_one_set(x, ids, similarity))
    assert type(found.first_rank) is type(found.cmc(3)) is type(target.place(x))


@without_the_mock_device
def test_a_gallery_with_cameras_and_copies_on_every_backend(target, rng):
    (x, ids), (gallery, gallery_ids) = clusters(rng, 40, 6), clusters(rng, 130, 5)
    x, gallery = x.astype("f4"), gallery.astype("f4")
    gallery[::5] = gallery[1::5]
    cameras, gallery_cameras = rng.integers(0, 3, 40), rng.integers(0, 3, 130)
    found = gpuauc.retrieval(
        *(target.place(x), ids),
        against=target.place(gallery),
        against_ids=gallery_ids,
        cameras=cameras,
        against_cameras=gallery_cameras,
        backend=target.name,
    )
    is_match = np.equal.outer(ids, gallery_ids)
    is_kept = ~(is_match & np.equal.outer(cameras, gallery_cameras))
    assert_matches(found, by_query(oracles.similarities(x, gallery, "cosine"), is_match, is_kept))


def test_ties_count_as_the_mean_over_all_their_orders(rng):
    for _ in range(6):
        x, ids = rng.integers(0, 3, (9, 1)), np.arange(9) % rng.integers(2, 6)
        expected = of_one_set(x, ids, "euclidean", oracle=oracles.of_every_order)
        np.testing.assert_allclose(of_one_set(x, ids, "euclidean"), expected)
        assert_matches(gpuauc.retrieval(x, ids, similarity="euclidean"), expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(SIMILARITIES), st.sampled_from([2, 7, 60]))
def test_any_mix_of_identities_cameras_and_shared_rows(seed, similarity, n_ids):
    rng = np.random.default_rng(seed)
    n_queries, n_shared = rng.integers(1, 45), rng.integers(0, 9)
    x, ids = clusters(rng, 150, n_ids, rng.choice([0.1, 2]))
    ids[rng.random(150) < rng.choice([0, 0.7])] = 0
    ids[[0, 60, 61]] = 0, 0, 1
    cameras = rng.integers(0, 3, 150) if rng.random() < 0.5 else np.arange(150)
    cameras[[0, 60]] = 0, 200
    rows, columns = np.arange(n_queries), np.arange(max(n_queries - n_shared, 0), 150)
    options = {"against": x[columns], "against_ids": ids[columns], "similarity": similarity}
    if cameras[-1] < 3:
        options |= {"cameras": cameras[rows], "against_cameras": cameras[columns]}
    is_match = np.equal.outer(ids[rows], ids[columns])
    is_kept = ~(is_match & np.equal.outer(cameras[rows], cameras[columns]))
    expected = by_query(oracles.similarities(x[rows], x[columns], similarity), is_match, is_kept)
    assert_matches(gpuauc.retrieval(x[rows], ids[rows], **options), expected)


def test_average_precision_is_that_of_scikit_learn(rng):
    x, ids = clusters(rng, 30, 3)
    scores, is_match = oracles.similarities(x, x, "cosine"), np.equal.outer(ids, ids)
    expected = [
        average_precision_score(np.delete(is_match[i], i), np.delete(scores[i], i))
        for i in range(30)
    ]
    np.testing.assert_allclose(gpuauc.retrieval(x, ids).average_precision, expected, atol=ROUNDING)


@pytest.mark.parametrize("has_gallery", [False, True])
def test_it_equals_pytorch_metric_learning(rng, has_gallery):
    pytest.importorskip("faiss")
    peer = pytest.importorskip("pytorch_metric_learning.utils.accuracy_calculator")
    (x, ids), gallery = clusters(rng, 90, 30), clusters(rng, 80, 25) if has_gallery else ()
    options = dict(zip(("against", "against_ids"), gallery, strict=False))
    found = gpuauc.retrieval(x, ids, similarity="euclidean", **options)
    ours = {
        "precision_at_1": found.recall_at(1),
        "r_precision": found.r_precision(),
        "mean_average_precision": found.mean_average_precision(),
        "mean_average_precision_at_r": found.map_at_r(),
        "mean_reciprocal_rank": found.mean_reciprocal_rank(),
    }
    assert found.n_skipped
    theirs = peer.AccuracyCalculator(tuple(ours)).get_accuracy(x, ids, *gallery)
    assert ours == pytest.approx(theirs, abs=1e-6)  # It takes reciprocals in float32.


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_constant_embeddings_score_as_chance_does(rng, similarity, dtype):
    """A matrix product rounds equal rows differently in different places."""
    x, ids = np.tile(rng.normal(size=33).astype(dtype), (105, 1)), np.arange(105) % 7
    found = gpuauc.retrieval(x, ids, similarity=similarity)
    chance = oracles.of_each_place(np.arange(104) < 14, np.zeros(104))
    assert_matches(found, np.tile(chance, (105, 1)))
    assert found.recall_at(1) == pytest.approx(14 / 104) == found.r_precision()


def test_a_tie_far_down_keeps_its_digits(monkeypatch):
    monkeypatch.undo()
    n = 200_000
    gallery, ids = np.append(np.full(n, 2), [1, 1, 1])[:, None], np.append(np.ones(n), [0, 0, 1])
    found = gpuauc.retrieval([[3]], [0], against=gallery, against_ids=ids, similarity="dot")
    expected = (2 / (n + 1) + 3 / (n + 2) + 4 / (n + 3)) / 6
    assert found.mean_average_precision() == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize("similarity", ["cosine", "euclidean"])
def test_near_duplicates_keep_their_order(rng, similarity):
    x, ids = clusters(rng, 60, 12)
    x = (1 + 2e-4 * x).astype("f4")
    x[::2] *= -1
    assert_matches(gpuauc.retrieval(x, ids, similarity=similarity), of_one_set(x, ids, similarity))


def test_a_query_is_never_its_own_match(rng):
    x, ids = clusters(rng, 60, 20)
    expected, order = of_one_set(x, ids), rng.permutation(60)
    again = {"against": x[order].astype("f4"), "against_ids": ids[order]}
    assert_matches(gpuauc.retrieval(x, ids, **again), expected)
    assert_matches(gpuauc.retrieval(x[:9], ids[:9], **again), expected[:9])
    no_rule = {"cameras": ["query"] * 60, "against_cameras": ["gallery"] * 60}
    assert_matches(gpuauc.retrieval(x, ids, **again, **no_rule), expected)
    assert gpuauc.retrieval(x, ids, **again, shared_rows="distinct").recall_at(1) == 1


def test_the_camera_rule_in_one_set_leaves_out_only_matches():
    x, ids, cameras = [[0], [1], [2], [4], [4]], list("aabaa"), list("xxxyz")
    found = gpuauc.retrieval(x, ids, cameras=cameras, similarity="euclidean")
    np.testing.assert_array_equal(found.first_rank, [2, 2, np.nan, 1, 1])
    # The last two are equal, and each is left out only for itself.
    gallery = {"against": x[::-1], "against_ids": ids[::-1], "against_cameras": cameras[::-1]}
    again = gpuauc.retrieval(x, ids, cameras=cameras, similarity="euclidean", **gallery)
    np.testing.assert_array_equal(again.average_precision, found.average_precision)


@pytest.mark.parametrize("draw", [clusters, whole_numbers])
def test_the_open_set_identification_rate(rng, draw):
    (x, ids), (gallery, gallery_ids) = draw(rng, 90, 20), draw(rng, 50, 20)
    gallery, gallery_ids = gallery[gallery_ids < 12], gallery_ids[gallery_ids < 12]
    options = {"against": gallery, "against_ids": gallery_ids, "shared_rows": "distinct"}
    found = gpuauc.retrieval(x, ids, similarity="dot", **options)
    scores, is_match = oracles.similarities(x, gallery, "dot"), np.equal.outer(ids, gallery_ids)
    is_known = is_match.any(axis=1)
    alarms, best = scores[~is_known].max(axis=1), np.where(is_match, scores, -np.inf).max(axis=1)
    curves = by_query(scores, is_match)[is_known, 5:]
    for max_fpir in (0, 0.1, 7 / alarms.size, 0.5, 1):
        threshold = min(t for t in [*np.unique(scores), np.inf] if (alarms >= t).mean() <= max_fpir)
        for rank in (1, 3):
            expected = np.mean(curves[:, rank - 1] * (best[is_known] >= threshold))
            rate = found.identification_rate(max_fpir=max_fpir, rank=rank)
            assert rate == pytest.approx(expected, abs=ROUNDING)
    assert 0 < found.identification_rate(max_fpir=0.5) < found.recall_at(1)


def test_columns_of_vectors_and_ids_of_text(rng):
    x, ids = clusters(rng, 40, 9)
    names = pd.Series(ids).map("person {}".format)
    for held in (pd.Series(list(x)), pl.Series(x.tolist())):
        assert_matches(gpuauc.retrieval(held, names), of_one_set(x, ids))


EYE, PAIRS = np.eye(4), [0, 0, 1, 1]
GALLERY = {"against": EYE + 1, "against_ids": PAIRS}


@pytest.mark.parametrize(
    ("x", "ids", "options", "message"),
    [
        (EYE, range(4), {}, "No id occurs twice in ids"),
        (EYE, [5] * 4, GALLERY, "No id is in both ids and against_ids"),
        (EYE, [5] * 4, {}, "All the embeddings have one id"),
        (EYE, range(4), {"against": EYE, "against_ids": range(4)}, "only match .* is itself"),
        (EYE, PAIRS, {"cameras": PAIRS}, "Every match is from its query's own camera"),
        (EYE, PAIRS, {"cameras": [0, 1]}, r"cameras has shape \(2,\) but embeddings has 4 rows"),
        (EYE, PAIRS, {"cameras": [0, None, 1, 2]}, "Row 1 of cameras has a missing value"),
        (EYE, PAIRS, {"against_cameras": PAIRS}, "against_cameras needs against"),
        (EYE, PAIRS, GALLERY | {"cameras": PAIRS}, "Pass cameras and against_cameras together"),
        (EYE, PAIRS, {"against": EYE}, "Pass against and against_ids together"),
        (EYE[:, :3], PAIRS, GALLERY, "embeddings has width 3 but against has width 4"),
        (EYE[:, :3], PAIRS, {}, "Row 3 of embeddings has only zeros"),
        (EYE, PAIRS, GALLERY | {"against": EYE * np.nan}, "rows of against, .* have a NaN"),
        (EYE, PAIRS, {"similarity": "l2"}, "similarity must be one of"),
    ],
)
def test_bad_input_is_named(x, ids, options, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.retrieval(x, ids, **options)


def test_bad_questions_are_named():
    found = gpuauc.retrieval(EYE, PAIRS)
    for ask, message in [
        (lambda: found.recall_at(0), "k must be at least 1"),
        (lambda: found.cmc(10**12), "max_rank must be at most"),
        (lambda: found.identification_rate(max_fpir=5), r"max_fpir must be in \[0, 1\]"),
        (lambda: found.identification_rate(max_fpir=0.1, rank=0), "rank must be at least 1"),
        (lambda: found.identification_rate(max_fpir=0.1), "Every query has a match"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()
    with pytest.raises(TypeError, match=r"made by gpuauc\.retrieval"):
        gpuauc.Retrieval()
    with gpuauc.config_context(max_pairs=5), pytest.raises(ValueError, match="max_pairs is 5"):
        gpuauc.retrieval(EYE, PAIRS)


@pytest.mark.parametrize(("n_ids", "spread"), [(2, 2), (2, 10**4), (400, 10**4)])
def test_the_memory_limit_holds(rng, monkeypatch, n_ids, spread):
    monkeypatch.undo()  # Tiles of the usual size.
    x, ids = whole_numbers(rng, 800, n_ids, spread)
    expected, limit = gpuauc.retrieval(x, ids), 2**21
    tracemalloc.start()
    with gpuauc.config_context(memory_limit=limit, backend="numpy"):
        found = gpuauc.retrieval(x, ids)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit
    np.testing.assert_allclose(found.average_precision, expected.average_precision, atol=ROUNDING)
    with (
        gpuauc.config_context(memory_limit=2**18),
        pytest.raises(MemoryError, match=r"Ranking 800 queries .* memory_limit is 256 KiB"),
    ):
        gpuauc.retrieval(x, ids)


def test_a_pickle_has_public_names_and_plain_arrays(rng):
    x, ids = whole_numbers(rng, 50, 25)
    found = gpuauc.retrieval(x, ids)
    stored = pickle.dumps(found)
    assert b"gpuauc._" not in stored
    assert_matches(loaded := pickle.loads(stored), of_one_set(x, ids))
    assert loaded.identification_rate(max_fpir=0.5) == found.identification_rate(max_fpir=0.5)
    with pytest.raises(ValueError, match="newer gpuauc"):
        found.__setstate__(found.__getstate__() | {"version": 2})


def test_a_long_job_shows_progress(rng, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with gpuauc.config_context(progress=True):
        gpuauc.retrieval(*clusters(rng, 100, 9))
    assert "gpuauc: searching" in capsys.readouterr().err


def test_an_interrupt_stops_the_other_threads_within_their_bands(rng, monkeypatch):
    started, made, product = threading.Event(), [], np.matmul

    def interrupted(*arrays, out):
        if threading.current_thread() is threading.main_thread():
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        made.append(time.sleep(0.01))
        product(*arrays, out=out)

    monkeypatch.setattr(np, "matmul", interrupted)
    (x, ids), (gallery, gallery_ids) = clusters(rng, 64, 9), clusters(rng, 20_000, 9)
    with gpuauc.config_context(threads=2), pytest.raises(KeyboardInterrupt):
        gpuauc.retrieval(x, ids, against=gallery, against_ids=gallery_ids)
    assert 0 < len(made) < 300  # A band has over 600 tiles.


def test_cupy_is_checked_before_its_first_use(mock_device, rng, monkeypatch):
    from gpuauc._backends.cupy.gpu import Gpu

    lend_cublas(monkeypatch)
    launch = Gpu.launch

    def losing_a_row(gpu, name, grid, *arguments, **options):
        if name.startswith("count_by_row"):
            arguments = arguments[0], arguments[1] - 1, *arguments[2:]
        launch(gpu, name, grid, *arguments, **options)

    monkeypatch.setattr(Gpu, "launch", losing_a_row)
    x, ids = whole_numbers(rng, 30, 9)
    with pytest.warns(UserWarning, match="count_by_row disagrees with NumPy"):
        found = gpuauc.retrieval(mock_device.place(x), ids, similarity="dot")
    assert_matches(found, of_one_set(x, ids, "dot"))
