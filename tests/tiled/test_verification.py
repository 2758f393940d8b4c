"""`verification` against every pair, listed."""

import pickle
import threading
import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from threadpoolctl import threadpool_info, threadpool_limits

import gpuauc
from gpuauc._compute.tiled import pairs, tiles
from gpuauc._inputs.transfer import to_numpy
from gpuauc._process import progress
from tests.tiled import oracles
from tests.tiled.conftest import lend_cublas, without_the_mock_device

SIMILARITIES = ["cosine", "dot", "euclidean"]
LAST_BIT = 3e-16  # torch's square roots are not always the nearest float.
RULES = [
    {"max_fpr": 0},
    {"max_fpr": 0.05},
    {"min_tpr": 0.9},
    {"costs": (1, 7)},
    {"maximize": "f1"},
    {"maximize": "youden"},
]


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    for name in ("_HOST_SIDE", "_MAX_HOST_SIDE", "_GPU_SIDE"):
        monkeypatch.setattr(pairs, name, 64)


def whole_numbers(rng, n_rows, n_ids, spread=3, width=5):
    """With duplicates, within an identity and across two."""
    ids = rng.integers(0, n_ids, n_rows)
    centres = np.random.default_rng(0).integers(-spread, spread + 1, (n_ids, width))
    x = centres[ids] + rng.integers(-spread, spread + 1, (n_rows, width))
    x[~x.any(axis=1)] = 1
    x[: n_rows // 8] = x[n_rows - n_rows // 8 :]
    return x, ids


def assert_close(found, expected):
    """A threshold of None counts as NaN."""
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol=LAST_BIT)


def assert_matches(found, y, s, rules=RULES):
    """Areas are scikit-learn's. Rules that it lacks are read from the table of all the pairs."""
    assert (found.n_genuine, found.n_impostor) == (y.sum(), (~y).sum())
    with gpuauc.config_context(memory_limit=None):
        table = gpuauc.tie_table(y, s, backend="numpy")
    assert found.auc() == table.auc() == pytest.approx(metrics.roc_auc_score(y, s), abs=1e-13)
    precision = metrics.average_precision_score(y, s)
    assert found.average_precision() == pytest.approx(precision, abs=1e-13)
    assert found.eer() == pytest.approx(table.eer(), abs=1e-14)
    assert found.min_dcf(p_target=0.2) == pytest.approx(oracles.min_dcf(y, s, 0.2), abs=1e-14)
    assert found.partial_auc(fpr=(0.01, 0.2)) == table.partial_auc(fpr=(0.01, 0.2))
    for rule in rules:
        points = (astuple(each.operating_point(**rule)) for each in (found, table))
        assert_close(*points)
    point = found.operating_point(equal_error=True)
    assert_close((point.threshold, point.tp, point.fp), oracles.equal_error(y, s))


def assert_curves_match(found, y, s):
    """The points are the full curve's, except for those between two steps of impostors alone."""
    thresholds, tp, fp = oracles.points(y, s)
    rises = np.diff(tp) > 0
    kept = np.concatenate([[True], rises[:-1] | rises[1:], [True]])
    curve = list(map(to_numpy, found.roc_curve(drop_intermediate=False)))
    expected = np.array([fp / fp[-1], tp / tp[-1], thresholds])[:, kept]
    assert_close(curve, expected)
    curve = list(map(to_numpy, found.det_curve(drop_intermediate=True)))
    assert_close(curve, metrics.det_curve(y, s, drop_intermediate=True))


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("n_sets", [1, 2])
@without_the_mock_device
def test_whole_numbers_equal_brute_force(target, rng, similarity, n_sets):
    x, ids = whole_numbers(rng, 140, 9)
    other = dict(zip(["against", "against_ids"], whole_numbers(rng, 70, 12), strict=True))
    other = other if n_sets == 2 else {}
    placed = {name: target.place(array) for name, array in other.items()}
    found = gpuauc.verification(
        target.place(x), target.place(ids), **placed, similarity=similarity, backend=target.name
    )
    y, s = oracles.all_pairs(x, ids, similarity, **other)
    assert_matches(found, y, s, RULES[1:3])
    assert_curves_match(found, y, s)
    assert type(found.roc_curve()[0]) is type(target.place(x))


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_float32_that_rounds_nothing_equals_brute_force(target, rng, similarity):
    """Halves that sum to 0 in each column, and to 4 in squares, need few bits at any step."""
    x = rng.choice([-0.5, 0.5], (64, 16))
    x, ids = np.vstack([x, -x]), np.tile(np.arange(64) % 7, 2)
    found = gpuauc.verification(
        target.place(x.astype("f4")), ids, similarity=similarity, backend=target.name
    )
    y, s = oracles.all_pairs(x, ids, similarity)
    assert_matches(found, y, s.astype("f4"), RULES[:2])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(SIMILARITIES), st.booleans(), st.booleans())
def test_any_mix_of_identities(seed, similarity, is_one_set, is_limited):
    rng = np.random.default_rng(seed)
    n_ids, spread = rng.choice([2, 3, 40]), rng.choice([1, 4, 1000])
    x, ids = whole_numbers(rng, rng.choice([4, 33, 64, 65, 130]), n_ids, spread)
    ids[:3] = 0, 0, 1
    other = (None, None) if is_one_set else whole_numbers(rng, rng.choice([1, 64, 90]), n_ids)
    if not is_one_set:
        other[1][0] = 0
    with gpuauc.config_context(memory_limit=2**16 if is_limited else None, threads=3):
        found = gpuauc.verification(
            x, ids, against=other[0], against_ids=other[1], similarity=similarity
        )
        y, s = oracles.all_pairs(x, ids, similarity, *other)
        assert_matches(found, y, s)
    assert_curves_match(found, y, s)


@without_the_mock_device
def test_many_genuine_scores_take_several_passes(target, rng, monkeypatch):
    monkeypatch.setattr(tiles, "_MAX_KEYS", 400)
    x, ids = whole_numbers(rng, 70, 2, spread=100)
    x = (x / 2).astype("f4")
    found = gpuauc.verification(target.place(x), ids, similarity="dot", backend=target.name)
    assert found._ranking._is_coarse
    y, s = oracles.all_pairs(x, ids, "dot")
    assert_matches(found, y, s, RULES[1:2])
    assert_curves_match(found, y, s)


@pytest.mark.parametrize("spread", [10**4, 4])
def test_few_identities_take_few_passes_and_ties_do_not_add_any(rng, monkeypatch, spread):
    monkeypatch.setattr(tiles, "_MAX_KEYS", 100 if spread == 4 else 1000)
    x, ids = whole_numbers(rng, 400, 2, spread)
    x[0] *= 1000  # An outlier stretches the range of the scores.
    found, passes, each = gpuauc.verification(x, ids, similarity="dot"), [], pairs.Pairs.each
    monkeypatch.setattr(pairs.Pairs, "each", lambda *given: passes.append(each(*given)))
    y, s = oracles.all_pairs(x, ids, "dot")
    assert found.auc() == pytest.approx(metrics.roc_auc_score(y, s), abs=1e-13)
    assert 0 < len(passes) <= 16  # Counting among 1,000 genuine scores at a time would take 60.


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_real_embeddings_differ_only_by_rounding(rng, similarity, dtype):
    ids = rng.integers(0, 20, 200)
    offset = 100 * (similarity == "euclidean")  # Float32 would lose the distances, uncentred.
    x = (rng.normal(size=(20, 24))[ids] + 1.5 * rng.normal(size=(200, 24)) + offset).astype(dtype)
    found = gpuauc.verification(x, ids, similarity=similarity)
    y, s = oracles.all_pairs(x, ids, similarity)
    tolerance = 1e-12 if dtype == "float64" else 2e-6
    assert found.auc() == pytest.approx(metrics.roc_auc_score(y, s), abs=tolerance)
    threshold = found.operating_point(equal_error=True).threshold
    assert threshold == pytest.approx(oracles.equal_error(y, s)[0], rel=tolerance)


@pytest.mark.parametrize(
    ("scale", "dtype", "similarity"),
    [
        (2.0**600, "f8", "cosine"),
        (2.0**-600, "f8", "cosine"),
        (2.0**100, "f4", "dot"),
        (2.0**-100, "f4", "euclidean"),
    ],
)
def test_the_scale_of_the_embeddings_does_not_matter(rng, scale, dtype, similarity):
    x, ids = rng.normal(size=(50, 4)).astype(dtype), np.arange(50) % 5
    expected = metrics.roc_auc_score(*oracles.all_pairs(x, ids, similarity))
    found = gpuauc.verification(x * scale, ids, similarity=similarity)
    assert found.auc() == pytest.approx(expected, abs=1e-13)


def test_ids_and_embeddings_of_any_kind(rng):
    import pandas as pd
    import torch

    (x, ids), (other, other_ids) = whole_numbers(rng, 40, 5), whole_numbers(rng, 30, 8)
    expected = metrics.roc_auc_score(*oracles.all_pairs(x, ids, "cosine", other, other_ids))
    text = [f"é{7 - i}" for i in ids], pd.Series([f"é{7 - i}" for i in other_ids], dtype="category")
    large = ids.astype("u8") + 2**62, other_ids + 2**62
    kinds = [
        (pd.DataFrame(x), text),
        (x, [pd.DataFrame({"a": own // 3, "b": own % 3}) for own in (ids, other_ids)]),
        (torch.tensor(x, dtype=torch.bfloat16, requires_grad=True), large),
        (np.asfortranarray(x, ">f4"), (ids[:, None] * 1.0, other_ids.astype("i1"))),
    ]
    for embeddings, (own, others) in kinds:
        found = gpuauc.verification(embeddings, own, against=other.tolist(), against_ids=others)
        assert found.auc() == pytest.approx(expected, abs=1e-14)


EYE = np.eye(4)


def with_rows(value, rows):
    x = EYE.copy()
    x[rows] = value
    return x


@pytest.mark.parametrize(
    ("x", "ids", "options", "message"),
    [
        (with_rows(0, [2]), [0, 0, 1, 1], {}, "Row 2 of embeddings has only zeros"),
        (with_rows(np.nan, [1, 3]), [0, 0, 1, 1], {}, "2 rows of embeddings, from row 1 on, have"),
        (EYE, [0, 1, 2, 3], {"against": with_rows(np.inf, 3), "against_ids": [0] * 4}, "3 of aga"),
        (EYE, [0, 0, 1, 1], {"against": EYE[:, :3], "against_ids": [0] * 4}, "has width 3"),
        (EYE, [0, 0, 1, 1], {"against": EYE}, "against and against_ids together"),
        (EYE, [0, 1, 2, 3], {}, "No id occurs twice in ids, so there is no genuine pair"),
        (EYE, [0, 1, 2, 3], {"against": EYE, "against_ids": list("0123")}, "No id is in both"),
        (EYE, [5, 5, 5, 5], {}, "no impostor pair"),
        (EYE, [0, 0, 1], {}, "pass one id per embedding"),
        (EYE, ["a", "a", None, "b"], {}, "Row 2 of ids has a missing value"),
        (EYE, [0, 0, np.nan, 0.5], {}, "2 rows of ids, .* neither an integer nor text"),
        (EYE[0], [0, 0, 1, 1], {}, r"shape \(4,\); pass a matrix"),
        (EYE[:0], [], {}, r"shape \(0, 4\)"),
        (EYE * 1e200, [0, 0, 1, 1], {"similarity": "dot"}, "would overflow"),
        (EYE * 1e-200, [0, 0, 1, 1], {"similarity": "euclidean"}, "would underflow"),
        (EYE, [0, 1, 2, 3], {"against": EYE, "against_ids": range(4)}, "only match .* is itself"),
        (EYE, [0, 0, 1, 1], {"shared_rows": True}, "shared_rows must be one of"),
        (EYE, [0, 0, 1, 1], {"similarity": "l2"}, "similarity must be one of"),
    ],
)
def test_bad_input_is_named(x, ids, options, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.verification(x, ids, **options)


def test_a_zero_vector_has_a_distance_and_a_dot_product():
    x = [[0, 0], [0, 1], [5, 5], [5, 6]]
    assert gpuauc.verification(x, [0, 0, 1, 1], similarity="euclidean").auc() == 1
    assert gpuauc.verification(x, [0, 0, 1, 1], similarity="dot").auc() == 5 / 8


def test_too_many_pairs_are_refused_before_anything_is_read():
    x, ids = np.broadcast_to(np.nan, (2 * 10**6, 512)), np.broadcast_to(0, 2 * 10**6)
    with pytest.raises(ValueError, match=r"1,999,999,000,000 pairs, and max_pairs .* set_config"):
        gpuauc.verification(x, ids)
    with gpuauc.config_context(max_pairs=6):
        assert gpuauc.verification(EYE, [0, 0, 1, 1]).auc() == 0.5
    with gpuauc.config_context(max_pairs=5), pytest.raises(ValueError, match="max_pairs is 5"):
        gpuauc.verification(EYE, [0, 0, 1, 1])


@pytest.mark.parametrize("n_ids", [2, 300])
def test_the_memory_limit_holds_for_any_mix_of_identities(rng, n_ids, monkeypatch):
    monkeypatch.undo()  # Tiles of the usual size.
    x, ids = whole_numbers(rng, 600, n_ids, spread=10**4)
    expected, limit = gpuauc.verification(x, ids), 2**22
    tracemalloc.start()
    with gpuauc.config_context(memory_limit=limit, backend="numpy"):
        found = gpuauc.verification(x, ids)
        answers = found.auc(), found.operating_point(equal_error=True)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        if n_ids == 2:
            with pytest.raises(MemoryError, match=r"A curve of at least .* memory_limit is 4 MiB"):
                found.roc_curve()
    assert peak < limit
    assert answers == (expected.auc(), expected.operating_point(equal_error=True))
    with gpuauc.config_context(memory_limit=2**14), pytest.raises(MemoryError, match="A copy of"):
        gpuauc.verification(x, ids)


@without_the_mock_device
def test_a_pickle_answers_without_the_embeddings(target, rng):
    x, ids = whole_numbers(rng, 60, 20, spread=1000, width=400)
    stored = pickle.dumps(gpuauc.verification(target.place(x), ids, backend=target.name))
    assert b"gpuauc._" not in stored
    assert len(stored) < x.size
    y, s = oracles.all_pairs(x, ids, "cosine")
    assert_matches(pickle.loads(stored), y, s)
    assert_curves_match(pickle.loads(stored), y, s)


@pytest.mark.parametrize("max_keys", [20, 10**4])
def test_the_counts_at_any_threshold(rng, monkeypatch, max_keys):
    monkeypatch.setattr(tiles, "_MAX_KEYS", max_keys)
    x, ids = whole_numbers(rng, 40, 12, spread=30)
    found, (y, s) = gpuauc.verification(x, ids, similarity="dot"), oracles.all_pairs(x, ids, "dot")
    for threshold in [-np.inf, np.inf, s.min(), s.max() + 1, *s[y][:5], *s[~y][:9], *s[:9] + 0.5]:
        point = found.operating_point(threshold=threshold)
        expected = threshold, (s[y] >= threshold).sum(), (s[~y] >= threshold).sum()
        assert (point.threshold, point.tp, point.fp) == expected
    stored = pickle.loads(pickle.dumps(found))
    for threshold in found.roc_curve()[2]:
        assert stored.operating_point(threshold=threshold).fp == (s[~y] >= threshold).sum()
    with pytest.raises(ValueError, match="which a pickle does not hold"):
        stored.operating_point(threshold=s.min() + 0.5)


def test_the_callers_embeddings_may_change_afterwards(rng):
    x, ids = whole_numbers(rng, 50, 30, spread=1000)
    y, s = oracles.all_pairs(x, ids, "dot")
    found = gpuauc.verification(x := x.astype(float), ids, similarity="dot")
    x[:] = 0
    assert_matches(found, y, s)


def test_a_long_job_shows_progress(rng, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with gpuauc.config_context(progress=True):
        gpuauc.verification(*whole_numbers(rng, 200, 9))
    assert "gpuauc: comparing" in capsys.readouterr().err


def test_concurrent_calls_leave_the_blas_threads_as_they_were(rng):
    x, ids = whole_numbers(rng, 300, 9)
    found = []
    with threadpool_limits(3, "blas"):
        calls = [
            threading.Thread(target=lambda: found.append(gpuauc.verification(x, ids).auc()))
            for _ in range(4)
        ]
        for step in ("start", "join"):
            for call in calls:
                getattr(call, step)()
        assert {
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        } == {3}
    assert found == [gpuauc.verification(x, ids).auc()] * 4


def test_an_error_in_one_thread_stops_the_others(rng, monkeypatch):
    made, product = [], np.matmul

    def failing(*arrays, out):
        made.append(None)
        if len(made) == 3:
            raise KeyboardInterrupt
        product(*arrays, out=out)

    monkeypatch.setattr(np, "matmul", failing)
    with gpuauc.config_context(threads=2), pytest.raises(KeyboardInterrupt):
        gpuauc.verification(*whole_numbers(rng, 3000, 3))
    assert len(made) < 100  # Of 400 tiles with genuine pairs.


def test_autocast_and_fast_products_change_no_score(rng, monkeypatch):
    import torch

    x, ids = torch.tensor(rng.normal(size=(90, 32)), dtype=torch.float32), np.arange(90) % 9
    expected = gpuauc.verification(x, ids, backend="torch").roc_curve()
    seen, product = set(), torch.mm

    def watched(*arrays, out):
        seen.add((torch.get_float32_matmul_precision(), torch.is_autocast_enabled("cpu")))
        product(*arrays, out=out)

    monkeypatch.setattr(torch, "mm", watched)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            found = gpuauc.verification(x, ids, backend="torch").roc_curve()
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {("highest", False)}
    assert all(map(torch.equal, found, expected))


def test_cupy_without_cublas(mock_gpu, rng, monkeypatch):
    from gpuauc._backends.cupy import tiled
    from gpuauc._dispatch import payback

    monkeypatch.setattr(tiled, "has_cublas", lambda cupy: False)
    x, ids = whole_numbers(rng, 200, 3)
    with pytest.raises(ImportError, match=r'pip install "cuda-toolkit\[cublas\]==13.\*"'):
        gpuauc.verification(mock_gpu.place(x), ids)
    # Host data that "auto" would send to the GPU stays on the host.
    monkeypatch.setattr(payback, "STARTING_A_GPU", 0)
    monkeypatch.setattr(payback, "LEAST_GPU_SAVING", 0)
    assert not gpuauc.verification(x, ids)._ranking.backend.loads_to_gpu
    monkeypatch.setattr(tiled, "has_cublas", lambda cupy: True)
    lend_cublas(monkeypatch)
    assert gpuauc.verification(x, ids)._ranking.backend.name == "cupy"


def test_cupy_is_checked_and_keeps_full_precision(mock_device, rng, monkeypatch):
    import cupy

    from gpuauc._backends.cupy import tiled

    lend_cublas(monkeypatch)
    x, ids = rng.normal(size=(40, 3)).astype("f4"), np.arange(40) % 4
    count = tiled.count_in_gaps

    def losing_one(gpu, scores, *rest):
        count(gpu, scores.part(1, scores.size), *rest)

    monkeypatch.setattr(tiled, "count_in_gaps", losing_one)
    cupy._core.set_compute_type("f", half := cupy._core._routines_linalg.COMPUTE_TYPE_FP16)
    try:
        with pytest.warns(UserWarning, match="count_in_gaps disagrees with NumPy"):
            found = gpuauc.verification(mock_device.place(x), ids)
        assert cupy._core.get_compute_type("f") == half
    finally:
        cupy._core.set_compute_type("f", 1)
    assert found.auc() == gpuauc.verification(x, ids).auc()


def test_a_distance_is_not_taken_for_a_threshold():
    found = gpuauc.verification([[0], [1], [5], [6]], [0, 0, 1, 1], similarity="euclidean")
    with pytest.raises(ValueError, match=r"negated distances.*threshold=-1\.5"):
        found.operating_point(threshold=1.5)
    assert [found.operating_point(threshold=t).tp for t in (-1.5, 0, np.inf)] == [2, 0, 0]
