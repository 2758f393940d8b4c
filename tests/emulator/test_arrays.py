"""The stand-in arrays refuse, count and flush as CuPy's do."""

import operator

import numpy as np
import pytest

from tests import emulator
from tests.emulator import DeviceError, cupy, place, xp


@pytest.fixture
def array():
    return place(np.array([3, 1, 2], np.uint32))


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        np.sum,
        np.exp,
        lambda array: array + np.ones(3),
        lambda array: np.ones(3) + array,
        lambda array: xp.concat([array, np.ones(3)]),
        lambda array: xp.take(array, np.array([0])),
        lambda array: operator.index(array[0]),
        lambda array: xp.from_dlpack(np.ones(3)),
    ],
)
def test_host_and_device_do_not_mix(array, misuse):
    with pytest.raises((TypeError, AttributeError)):
        misuse(array)


def test_a_list_cannot_be_assigned(array):
    with pytest.raises(ValueError, match="non-scalar"):
        array[:] = [1, 2, 3]


def test_only_the_standard_is_offered(array):
    assert not hasattr(xp, "cumsum")
    with pytest.raises(DeviceError, match="cuBLAS"):
        xp.vecdot(array, array)


@pytest.mark.parametrize(
    ("work", "syncs"),
    [
        (lambda array: xp.sum(array * 2)[...], 0),
        (lambda array: array.sort(), 0),
        (lambda array: array.get(), 1),
        (lambda array: int(array[0]), 1),
        (lambda array: bool(xp.any(array > 1)), 1),
        (lambda array: array[array > 1], 1),
        (xp.nonzero, 1),
        (xp.unique_values, 1),
    ],
)
def test_syncs_are_counted(array, work, syncs):
    with emulator.watch() as usage:
        work(array)
    assert usage.syncs == syncs


def test_bytes_are_counted_once_and_until_the_last_view_goes():
    with emulator.watch() as usage:
        view = xp.reshape(xp.zeros(1000, dtype=xp.int64), (10, 100))[2:]
        assert usage.peak_bytes == 8000
        xp.ones(500, dtype=xp.uint8)
        del view
        xp.ones(8100, dtype=xp.uint8)
    assert usage.peak_bytes == 8500


def test_a_sort_takes_a_second_buffer():
    keys = place(np.arange(1000, dtype=np.uint32))
    with emulator.watch() as usage:
        keys.sort()
    assert usage.peak_bytes >= 4000
    assert usage.sorts == [1000]
    with pytest.raises(DeviceError, match="radix sort"):
        keys.reshape(1, 1000).sort()


def test_the_memory_cap():
    with emulator.memory_cap(1000):
        held = cupy.empty(600, np.uint8)
        assert emulator.backend().free_memory() == 400
        with pytest.raises(MemoryError):
            held.copy()
    assert held.copy().size == 600


def test_new_memory_is_poisoned():
    assert xp.empty(3, dtype=xp.uint8).tolist() == [0xA5] * 3


def test_float32_subnormals_are_flushed_by_arithmetic_and_kept_by_copies():
    tiny = place(np.array([1e-45], np.float32))
    assert (tiny == 0).tolist() == [True]
    assert xp.astype(tiny, xp.float64).tolist() == [0]
    assert xp.concat([tiny]).get()[0] > 0
    wide = xp.ones(1)
    assert xp.concat([tiny, wide]).tolist() == [0, 1]
    assert xp.where(wide > 0, tiny, wide).tolist() == [0]
    wide[:] = tiny
    assert wide.tolist() == [0]


def test_a_copy_on_another_stream_must_be_ordered_both_ways():
    main, side = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)
    target, source = cupy.zeros(4, np.uint8), np.ones(4, np.uint8)
    with pytest.raises(DeviceError, match="not ordered"):
        target.set(source, side)
    side.wait_event(main.record())
    target.set(source, side)
    assert target.tolist() == [0] * 4
    main.wait_event(side.record())
    assert target.tolist() == [1] * 4
    target.set(np.ones(4, np.uint8), side)
    with pytest.raises(DeviceError, match="freed before its copy"):
        side.synchronize()
