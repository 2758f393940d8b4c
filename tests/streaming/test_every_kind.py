"""What the three accumulators promise alike."""

import ml_dtypes
import numpy as np
import pytest

import gpuauc
from tests.streaming.data import KINDS, batches, fed, sample

GOOD = ([0, 1, 0, 1], [0.0, 1.0, 2.0, 3.0])  # AUC 0.75

BAD = {
    "y_score has 2 NaN": ([0, 1, 1], [np.nan, 0.0, np.nan]),
    "y_true has 1 NaN": ([np.nan, 1.0], [0.0, 1.0]),
    "more than two labels, among them 0, 1, 2": ([2, 1], [0.0, 1.0]),
    "more than two labels, among them -1, 0, 1": ([-1, 1], [0.0, 1.0]),
    "soft label 0.5": ([0.5, 1.0], [0.0, 1.0]),
    "sample_weight has 1 negative or non-finite": ([0, 1], [0.0, 1.0], [1.0, -1.0]),
}


def near(value):
    return pytest.approx(value, abs=1e-11)


@pytest.mark.parametrize("message", BAD)
def test_bad_values_raise_at_once_on_the_host_and_in_compute_on_a_gpu(make, target, message):
    accumulator = fed(make(), target, [GOOD])
    if target.backend.on_gpu:
        fed(accumulator, target, [BAD[message], GOOD])
        for _ in range(2):
            with pytest.raises(ValueError, match=message):
                accumulator.compute()
        accumulator.reset()
    else:
        with pytest.raises(ValueError, match=message):
            fed(accumulator, target, [BAD[message]])
        assert accumulator.compute() == 0.75
    assert fed(accumulator, target, [GOOD]).compute() == 0.75


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32", ">f8"])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_nan_is_found_in_a_stream_that_has_been_clean(dtype, nan):
    accumulator, scores = gpuauc.Accumulator(), np.array([-np.inf, np.inf, nan, 0]).astype(dtype)
    for _ in range(2):
        accumulator.update(np.array([0, 1]).astype(dtype), scores[:2])
    with pytest.raises(ValueError, match="y_score has 1 NaN"):
        accumulator.update([0, 1, 0, 1], scores)
    assert accumulator.table().pos.tolist() == [2, 0]


def test_positives_that_come_late_are_counted(make, target):
    accumulator = fed(make(), target, [([0], [0.0]), ([0], [2.0]), ([1, 1], [1.0, 3.0])])
    assert accumulator.compute() == 0.75


def test_bad_shapes_and_types_raise_at_once_and_change_nothing(make, target):
    accumulator = fed(make(), target, [GOOD])
    with pytest.raises(ValueError, match="y_score has 1 rows but y_true has 2"):
        accumulator.update([0, 1], [1.0])
    with pytest.raises(ValueError, match="sample_weight has 1 rows but y_true has 2"):
        accumulator.update([0, 1], [1.0, 0.0], [1])
    with pytest.raises(TypeError, match="y_score must hold real numbers"):
        accumulator.update([0, 1], ["a", "b"])
    assert accumulator.compute() == 0.75


def test_overwriting_the_input_changes_nothing(make, target):
    columns = [target.place(np.array(column)) for column in (*GOOD, [1.0] * 4)]
    accumulator = make()
    accumulator.update(*columns)
    for column in columns:
        column[...] = 0
    assert accumulator.compute() == near(0.75)


def test_no_rows_is_an_error_and_one_class_is_nan(make, target):
    accumulator = make(ignore_index=-100)
    accumulator.update([], [])
    with pytest.raises(ValueError, match="has no rows; call update first"):
        accumulator.compute()
    with pytest.raises(ValueError, match="no rows: all 1 were ignored or omitted"):
        fed(accumulator, target, [([-100], [1.0])]).compute()
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no negative rows"):
        assert np.isnan(fed(accumulator, target, [([1, 1], [1.0, 2.0])]).compute())


def test_reset_forgets_the_labels_too(make, target):
    accumulator = fed(make(), target, [GOOD])
    accumulator.reset()
    assert fed(accumulator, target, [([-1, 1], [1, 0])]).compute() == 0.0


def test_ignored_and_missing_rows_are_left_out(make, target):
    accumulator = make(ignore_index=255, nan_policy="omit")
    fed(accumulator, target, [GOOD, ([255, 1], [4.0, np.nan]), ([np.nan, 255], [4.0, np.nan])])
    accumulator.update([None, 0], [4.0, None])
    accumulator.update(np.ma.array([0], mask=[True]), [4.0])
    assert accumulator.compute() == 0.75


def test_label_dtypes_may_change(make, target):
    parts = [(np.array(GOOD[0], dtype), GOOD[1]) for dtype in (bool, np.int8, np.float32)]
    assert fed(make(), target, parts).compute() == 0.75


def test_text_labels_are_matched_across_batches(make):
    accumulator = make(pos_label="spam", ignore_index="?")
    accumulator.update(["ham"], [0.0])
    accumulator.update(["spam", "?"], [1.0, 4.0])
    accumulator.update(["ham", "spam"], [2.0, 3.0])
    assert accumulator.compute() == 0.75
    with pytest.raises(ValueError, match="among them 'eggs', 'ham', 'spam'"):  # noqa: PT012
        accumulator.update(["eggs"], [0.0])
        accumulator.compute()


def test_decimals_round_first(make, target):
    parts = [([0, 1], np.array([0.6, 1.4], np.float32)), ([0, 1], [1, 1])]
    accumulator = fed(make(decimals=0), target, parts)
    assert getattr(accumulator, "bounds", accumulator.compute)() in (0.5, (0.0, 1.0))


def test_pixel_maps_are_pooled(make, target):
    maps = [np.array(column).reshape(1, 2, 2) for column in GOOD]
    assert fed(make(), target, [maps]).compute() == 0.75


@pytest.mark.parametrize("kind", KINDS)
def test_the_state_follows_the_backend(kind, target, rng):
    parts = batches(rng, 6, *sample(rng, 3000))
    moved, still = KINDS[kind](), KINDS[kind](backend="numpy")
    for part, name in zip(parts, ["numpy", target.name] * 3, strict=True):
        with gpuauc.config_context(backend=name):
            moved.update(*part)
        still.update(*part)
    with gpuauc.config_context(backend="numpy"):
        assert moved.compute() == still.compute()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nan_policy": "drop"}, "nan_policy must be"),
        ({"backend": "tpu"}, "backend must be one of"),
        ({"ignore_index": 1}, "ignore_index=1 is the positive label"),
    ],
)
def test_options_are_checked_at_construction(kind, options, message):
    with pytest.raises(ValueError, match=message):
        KINDS[kind](**options)


@pytest.mark.parametrize("kind", ["exact", "binned"])
def test_a_refused_merge_changes_nothing(kind):
    accumulator, signed = KINDS[kind](), KINDS[kind]()
    accumulator.update(*GOOD)
    signed.update([-1], [4.0])
    with pytest.raises(TypeError, match=r"other must be another \w+, got WindowAccumulator"):
        accumulator.merge(KINDS["window"]())
    with pytest.raises(ValueError, match="other has decimals=1 but this has decimals=None"):
        accumulator.merge(KINDS[kind](decimals=1))
    with pytest.raises(ValueError, match="more than two labels"):
        accumulator.merge(signed)
    assert accumulator.compute() == 0.75
