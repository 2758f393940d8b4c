"""The primitives that make one pass: classify, select, histogram, conversions and helpers."""

import itertools

import numpy as np
import pytest

from gpuauc._backends.records import N_COUNTERS, Bins, RowCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, FLOAT64
from gpuauc._inputs.read import read_numbers
from tests.contract.cases import (
    decoded,
    draw_case,
    draw_scores,
    key_of,
    segmented,
    spoiled,
    stored,
    weighted,
)

WIDTHS = ["int8", "bfloat16", "float32", "float64"]


def put(target, array):
    return target.backend.asarray(Column(array.copy(), DTYPES[array.dtype.name]))


def keys_of(case):
    return [None if np.isnan(x) else key_of(x, case.score_type) for x in case.scores]


@pytest.mark.parametrize("score_type", WIDTHS)
def test_classify_adds_to_its_counters(target, rng, size, score_type):
    counters, row_counts = put(target, np.zeros(N_COUNTERS, np.int64)), RowCounts()
    for n_rows in (0, size, 7):
        case = weighted(rng, spoiled(rng, draw_case(rng, n_rows, score_type)), "bad")
        classes = target.backend.classify(case.rows(target), counters)
        np.testing.assert_array_equal(target.backend.to_host(classes), case.classes(), strict=True)
        row_counts = row_counts.merged(case.row_counts())
        assert RowCounts.from_counters(target.backend.to_host(counters)) == row_counts


def test_label_keys_use_all_64_bits(target, rng):
    labels = np.array([-(2**63), 1, 2**63 - 1])
    case = draw_case(rng, 3, "float32")._replace(labels=labels, label_type="int64")
    counters = put(target, np.zeros(N_COUNTERS, np.int64))
    target.backend.classify(case.rows(target), counters)
    assert RowCounts.from_counters(target.backend.to_host(counters)) == (
        1,
        2,
        0,
        0,
        0,
        0,
        2**64 - 1,
    )


@pytest.mark.parametrize("weights", [None, "float64"])
@pytest.mark.parametrize("score_type", WIDTHS)
def test_select(target, rng, size, score_type, weights):
    case = spoiled(rng, draw_case(rng, size // 3, score_type, "whole range"))
    case = weighted(rng, case, weights) if weights else case
    keys, classes = keys_of(case), case.classes()
    present = sorted(key for key in keys if key is not None)
    third, highest = len(present) // 3, DTYPES[score_type].max_key
    for low, high in [(0, highest), (present[third], present[-third]), (present[-1],) * 2, (1, 1)]:
        rows = target.backend.select(case.rows(target), low, high)
        chosen = [i for i, key in enumerate(keys) if classes[i] < 2 and low <= key <= high]
        scores = decoded(target.backend.to_host(rows.scores.values), score_type)
        got = [target.backend.to_host(rows.labels.values), scores]
        expected = [classes[chosen], case.scores[chosen]]
        if weights:
            got.append(target.backend.to_host(rows.weights.values))
            expected.append(case.weights[chosen])
        assert sorted(zip(*got, strict=True)) == sorted(zip(*expected, strict=True))
        assert (rows.positive, rows.ignored, rows.scores.dtype.name) == (1, 2, score_type)


@pytest.mark.parametrize(
    ("weights", "segments"), [(None, None), ("bad", "groups"), ("int64", "columns")]
)
@pytest.mark.parametrize(
    ("score_type", "shape", "bins"),
    [
        ("int8", "spread", Bins(0, 0, 256)),
        ("bfloat16", "spread", Bins(0, 0, 2**16)),
        ("float16", "constant", Bins(0, 0, 2**16)),
        ("float32", "whole range", Bins(0, 16, 2**16)),
        ("float32", "whole range", Bins(2**31 + 5, 27, 100)),
        ("float64", "whole range", Bins(2**62 + 1, 55, 200)),
        ("uint64", "narrow", Bins(2**62 + 9, 0, 30)),
    ],
)
def test_histogram_adds_in_place(target, rng, size, score_type, shape, bins, weights, segments):
    case = spoiled(rng, draw_case(rng, size // 3, score_type, shape))
    case = weighted(rng, case, weights) if weights else case
    case = segmented(rng, case, 3, segments) if segments else case
    expected = np.zeros((case.n_segments, bins.n_bins, 2), float if weights == "bad" else np.int64)
    out, counters = put(target, expected), put(target, np.zeros(N_COUNTERS, np.int64))
    each = zip(keys_of(case), case.classes(), case.segment_of_rows(), strict=True)
    for i, (key, row_class, segment) in enumerate(each):
        if row_class < 2 and 0 <= (index := (key - bins.low) >> bins.shift) < bins.n_bins:
            expected[segment, index, row_class] += 2 * (case.weights[i] if weights else 1)
    for _ in range(2):
        target.backend.histogram(case.rows(target), bins, out, counters)
    assert expected.any()
    tolerance = 1e-11 if weights == "bad" else 0
    np.testing.assert_allclose(target.backend.to_host(out), expected, rtol=tolerance)
    assert RowCounts.from_counters(target.backend.to_host(counters)) == case.row_counts().merged(
        case.row_counts()
    )


@pytest.mark.parametrize("name", DTYPES)
def test_to_float64_and_rounding(target, rng, name):
    values = np.concatenate([draw_scores(rng, 40, name, s) for s in ("spread", "whole range")])
    for decimals in (None, 0, 2, -1):
        column = target.backend.to_float64(Column(stored(values, name), DTYPES[name]), decimals)
        with np.errstate(over="ignore"):
            expected = values.astype(float)
            expected = expected if decimals is None else np.round(expected, decimals)
        got = target.backend.to_host(target.backend.asarray(column))
        np.testing.assert_array_equal(got, expected, strict=True)
        assert column.dtype == FLOAT64


def test_load_flattens_any_layout(target):
    matrix = np.arange(24, dtype=np.float32).reshape(4, 6)
    placed = target.place(matrix)
    views = [(placed, matrix), (placed[:, 1], matrix[:, 1]), (placed.T, matrix.T)]
    views += [(x, x) for x in (matrix.astype(">f4"), matrix[::-1, ::2])]
    for view, expected in views:
        loaded = target.backend.load(read_numbers(view, "x"))
        got = target.backend.to_host(target.backend.asarray(loaded))
        np.testing.assert_array_equal(got, expected.ravel())


def test_load_ahead_gives_each_chunk_in_turn(target):
    chunks = [
        (np.arange(n, dtype=np.float32) + n, np.arange(n) % 3 == 0) for n in (5, 90, 0, 40, 7)
    ]
    columns = (tuple(read_numbers(array[::-1], "x") for array in chunk) for chunk in chunks)
    for loaded, chunk in zip(target.backend.load_ahead(columns), chunks, strict=True):
        for column, array in zip(loaded, chunk, strict=True):
            got = target.backend.to_host(target.backend.asarray(column))
            np.testing.assert_array_equal(got, array[::-1], strict=True)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_scatter_add(target, rng, size, dtype):
    expected = np.ones(11, dtype)
    out = put(target, expected)
    for n_rows in (0, size):
        index, values = rng.integers(0, 11, n_rows), rng.integers(-9, 2**36, n_rows).astype(dtype)
        target.backend.scatter_add(out, put(target, index), put(target, values))
        for i, value in zip(index, values, strict=True):
            expected[i] += value
    np.testing.assert_array_equal(target.backend.to_host(out), expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_segmented_cumsum(target, rng, size, dtype):
    for lengths in ([0], [0, 0], [size], [0, 3, size // 2, 0, 0, 1, 1, size // 3, 2, 0], [2] * 99):
        offsets = np.cumsum([0, *lengths])
        values = rng.integers(0, 2**36, offsets[-1]).astype(dtype)
        if dtype == np.float64:  # Powers of two keep each segment's own sums exact.
            values *= np.repeat(2.0 ** rng.integers(-200, 200, len(lengths)), lengths)
        sums = target.backend.segmented_cumsum(put(target, values), put(target, offsets))
        expected = np.concatenate([values[a:b].cumsum() for a, b in itertools.pairwise(offsets)])
        np.testing.assert_array_equal(target.backend.to_host(sums), expected, strict=True)


def test_capacity_is_reported(target):
    backend = target.backend
    assert backend.free_memory() > 2**20
    assert all(isinstance(line, str) and line for line in backend.devices())
    table = backend.bytes_per_row("table", FLOAT64, True)
    assert 0 < backend.bytes_per_row("rank", DTYPES["float32"], False) < table
