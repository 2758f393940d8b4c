"""The Numba backend's ways with few rows, few distinct scores, many columns and many groups."""

import numpy as np
import pytest

import gpuauc
from gpuauc._backends.numba_cpu import cached, columns, groups, threads, ties
from gpuauc._backends.numpy import NumpyBackend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._streaming.float_bins import codes_of
from tests import targets
from tests.contract.cases import SHAPES, Case, draw_case, draw_scores, segmented, spoiled
from tests.contract.test_counts import check_counts
from tests.contract.test_one_vs_rest import check_one_vs_rest, draw_matrix
from tests.contract.test_tie_table import check_table
from tests.oracles import brute_force_counts, midrank_counts

pytestmark = pytest.mark.skipif("numba" not in targets.DECLARED, reason="numba is not declared")
NUMPY = NumpyBackend()
KINDS = [(name, shape) for name in ("float32", "float64") for shape in SHAPES]
KINDS += [(name, "whole range") for name in ("int32", "uint64")]


@pytest.fixture
def target(monkeypatch):
    return targets.set_up("numba", monkeypatch)


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(threads, "ROWS_PER_THREAD", 100)
    with gpuauc.config_context(threads=3):
        yield


def assert_same_counts(got, expected, chosen=slice(None)):
    for ours, right in zip(got[:4], expected[:4], strict=True):
        np.testing.assert_array_equal(ours, right[chosen], strict=True)
    assert got.row_counts == expected.row_counts


@pytest.mark.parametrize(("score_type", "shape"), KINDS)
def test_rows_that_fit_in_cache(target, rng, score_type, shape):
    for n_rows, positives in (50, 0.5), (3_001, 0.9), (70_001, 0.5):
        case = spoiled(rng, draw_case(rng, n_rows, score_type, shape, positives))
        assert cached.suits(case.rows(target))
        check_counts(target, case, oracle=midrank_counts)


@pytest.mark.parametrize("score_type", ["int32", "int64", "uint32", "uint64"])
def test_the_highest_key_ties_with_no_padding(target, rng, score_type):
    for n_rows in (2, 9, 40, 200, 3_000):
        below_highest = rng.integers(0, n_rows // 2 + 1, n_rows).astype(score_type)
        scores = np.iinfo(score_type).max - below_highest
        check_counts(target, Case(rng.integers(0, 2, n_rows), scores, score_type))


def test_a_good_models_probabilities_crowd_at_both_ends(target, rng):
    labels = rng.integers(0, 2, 100_000)
    scores = (1 / (1 + np.exp(rng.normal(9 - 18 * labels, 7)))).astype(np.float32)
    check_counts(target, Case(labels, scores, "float32"), oracle=midrank_counts)


@pytest.mark.parametrize("score_type", ["float32", "float64", "uint32", "int64"])
@pytest.mark.parametrize("n_values", [1, 200])
def test_few_distinct_scores_are_totalled_in_one_pass(target, rng, score_type, n_values):
    values = draw_scores(rng, n_values, score_type, "whole range")
    case = spoiled(rng, Case(rng.integers(0, 2, 2**18), rng.choice(values, 2**18), score_type))
    assert ties.tied_totals(case.rows(target)) is not None
    check_counts(target, case, oracle=midrank_counts)
    check_table(target, case)


def test_distinct_scores_that_the_sample_misses(target, rng):
    n_rows = 2**18 + 1
    labels, scores = rng.integers(0, 2, n_rows), rng.random(n_rows, np.float32)
    scores[:: n_rows // ties._SAMPLED | 1] = 0.5
    case = Case(labels, scores, "float32")
    assert ties._estimate_distinct(scores) == 1
    assert ties.tied_totals(case.rows(target)) is None
    check_counts(target, case, oracle=midrank_counts)


def check_columns(target, case):
    """Both CPU backends' short cuts, against the tie table."""
    rows, metric = case.rows(target), AveragePrecision()
    counts, expected = NUMPY.segment_count(rows), metric.of_segments(NUMPY, NUMPY.tie_table(rows))
    assert [field[0] for field in counts[:4]] == list(midrank_counts(*case.kept(0)[:2]))
    for backend in (NUMPY, target.backend):
        got = backend.short_cuts.column_count.kernel(rows, True)
        assert_same_counts(got.counts, counts)
        np.testing.assert_array_equal(metric.of_column_counts(NUMPY, got).values, expected.values)


@pytest.mark.parametrize(("score_type", "shape"), [*KINDS, ("bfloat16", "whole range")])
def test_columns_of_every_kind_of_score(target, rng, score_type, shape):
    case = spoiled(rng, draw_case(rng, 7_000, score_type, shape))
    check_columns(target, segmented(rng, case, 7, "columns"))


@pytest.mark.parametrize("n_positives", [0, 1, 15, 16, 17, 25, 255, 256, 257, 4095, 4096, 4500])
def test_trees_around_their_full_sizes(target, rng, n_positives):
    labels = np.stack([rng.permutation(4500) < n_positives for _ in range(3)], axis=1).reshape(-1)
    scores = rng.integers(0, 3000, labels.size).astype(np.float32)
    check_columns(target, Case(labels, scores, "float32", n_segments=3))


@pytest.mark.parametrize(("n_rows", "n_columns"), [(32, 256), (33, 257), (300, 700), (3000, 2)])
def test_strips_tiles_and_threads(target, rng, three_threads, n_rows, n_columns):
    case = draw_case(rng, n_rows * n_columns, "float32", positives=0.05)
    check_columns(target, case._replace(n_segments=n_columns))
    n_rows = min(n_rows, 10_000 // n_columns)
    check_one_vs_rest(target, *draw_matrix(rng, n_rows, n_columns, "float32"), "float32")


def test_too_many_positives_take_the_partition(target, rng, monkeypatch):
    monkeypatch.setattr(columns, "_MOST_POSITIVES", 100)
    y, s = rng.random((3000, 3)) < 0.5, rng.random((3000, 3), np.float32)
    case = Case(y.reshape(-1), s.reshape(-1), "float32", n_segments=3)
    assert columns.column_count(case.rows(target), False) is None
    assert columns.column_count(case.rows(target), True) is not None
    expected = gpuauc.roc_auc_score(y, s, average=None, backend="numpy")
    assert (gpuauc.roc_auc_score(y, s, average=None, backend="numba") == expected).all()


def draw_ids(rng, n_rows):
    """From groups of one row to groups of thousands, with many ids absent."""
    return (rng.random(n_rows) ** 9 * n_rows).astype(np.int32)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize(("score_type", "shape"), [*KINDS, ("float16", "whole range")])
def test_groups_of_every_kind_of_score(target, rng, score_type, shape, in_order):
    ids = draw_ids(rng, 5_000)
    ids = np.sort(ids) if in_order else ids
    case = spoiled(rng, draw_case(rng, ids.size, score_type, shape))
    rows = case._replace(segments=ids, n_segments=ids.size).rows(target)
    assert_same_counts(groups.segment_count(rows), NUMPY.segment_count(rows))


@pytest.mark.parametrize(("in_order", "spacing"), [(True, 1), (False, 1), (False, 2**45 + 1)])
def test_groups_across_chunks_and_threads(target, rng, three_threads, in_order, spacing):
    ids = draw_ids(rng, 300_000)
    ids[:140_000] = 77  # In order, it covers a whole tile.
    ids = np.sort(ids) if in_order else rng.permutation(ids)
    rows = draw_case(rng, ids.size, "float32").rows(target)
    wide = (ids.astype(np.int64) - 150_000) * spacing
    got, distinct = groups.group_count(rows, Column(wide, DTYPES["int64"])), np.unique(ids)
    assert (got.ids == np.unique(wide)).all()
    segments = {"segments": Column(ids, DTYPES["int32"]), "n_segments": ids.size}
    assert_same_counts(got.counts, NUMPY.segment_count(rows._replace(**segments)), distinct)


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize(
    "id_type", ["bool", "int8", "uint16", "int32", "uint32", "int64", "uint64"]
)
def test_ids_of_every_dtype_in_strided_rows(rng, id_type, in_order):
    for shape in ("whole range", "narrow"):
        ids = rng.choice(draw_scores(rng, 40, id_type, shape), 1200)
        ids = (np.sort(ids) if in_order else ids)[::2]
        y, s = rng.integers(0, 2, 1200)[::2], rng.integers(0, 9, 1200).astype(np.float32)[::-2]
        got = gpuauc.grouped_auc(y, s, ids, backend="numba")
        np.testing.assert_array_equal(got.groups, np.unique(ids), strict=True)
        n_pos, n_neg, wins, tied = np.transpose(
            [brute_force_counts(y[ids == each], s[ids == each]) for each in got.groups]
        )
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(got.auc, (wins + tied / 2) / (n_pos * n_neg))


def test_a_group_too_long_for_a_chunk_takes_the_partition(rng, monkeypatch):
    monkeypatch.setattr(groups, "ROWS_PER_STEP", 100)
    y, s, ids = rng.integers(0, 2, 2000), rng.random(2000), draw_ids(rng, 2000)
    for each in (ids, np.sort(ids)):
        ours, numpys = (gpuauc.grouped_auc(y, s, each, backend=name) for name in ("numba", "numpy"))
        np.testing.assert_array_equal(ours.auc, numpys.auc)


@pytest.mark.parametrize("score_type", ["float32", "float64"])
def test_the_default_bins_are_numpys(target, rng, score_type):
    near_one = 1 - 2.0 ** -rng.uniform(0, 56, 3000)
    scores = [draw_scores(rng, 3000, score_type, "whole range"), near_one, rng.random(3000)]
    column = Column(np.concatenate(scores, dtype=score_type), DTYPES[score_type])
    expected = codes_of(NUMPY, column)
    np.testing.assert_array_equal(codes_of(target.backend, column), expected, strict=True)
