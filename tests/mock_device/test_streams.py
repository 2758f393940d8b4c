"""Work runs in the least helpful order that CUDA's rules allow."""

import threading
import time

import numpy as np
import pytest


def filled(cupy, byte):
    array = cupy.asarray(np.full(4, byte, np.uint8))
    cupy.cuda.Device().synchronize()
    return array


def fill(array, byte, stream):
    array.data.memset_async(byte, array.nbytes, stream)


@pytest.mark.parametrize(("non_blocking", "seen"), [(True, 1), (False, 2)])
def test_the_default_stream_waits_only_for_blocking_streams(cupy, non_blocking, seen):
    array, side = filled(cupy, 1), cupy.cuda.Stream(non_blocking=non_blocking)
    fill(array, 2, side)
    assert array.get()[0] == seen
    cupy.cuda.Stream.null.wait_event(side.record())
    assert array.get()[0] == 2


@pytest.mark.parametrize(("waits", "seen"), [(False, 2), (True, 1)])
def test_a_write_that_does_not_wait_overtakes_a_read(cupy, waits, seen):
    array, main, side = filled(cupy, 1), cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)
    copied = array.copy()
    if waits:
        side.wait_event(main.record())
    fill(array, 2, side)
    main.wait_event(side.record())
    assert copied.get()[0] == seen


def test_each_thread_has_a_default_stream_of_its_own(cupy):
    array, own = filled(cupy, 1), cupy.cuda.Stream.ptds
    thread = threading.Thread(target=fill, args=(array, 2, own))
    thread.start()
    thread.join()
    assert array.get(own)[0] == 1
    assert array.get(cupy.cuda.Stream.null)[0] == 2


def test_pinned_memory_is_read_late_and_pageable_memory_at_once(cupy):
    pinned = np.frombuffer(cupy.cuda.alloc_pinned_memory(4), np.uint8, 4)
    for source, seen in [(pinned, 2), (np.empty(4, np.uint8), 1)]:
        array, source[:] = filled(cupy, 0), 1
        array.data.copy_from_host_async(source.ctypes.data, 4)
        source[:] = 2
        assert array.get()[0] == seen


def test_events_time_the_work_between_them(cupy, rng):
    keys, stream = cupy.asarray(rng.random(200_000)), cupy.cuda.get_current_stream()
    start = stream.record()
    keys.sort()
    end = stream.record()
    assert not end.done
    before = time.perf_counter()
    end.synchronize()
    assert 1 < cupy.cuda.get_elapsed_time(start, end) <= 1000 * (time.perf_counter() - before)


@pytest.mark.parametrize(
    ("work", "syncs"),
    [
        (lambda array: array.copy().sort(), 0),
        (lambda array: array.get(), 1),
        (lambda array: int(array[0]), 1),
        (lambda array: array.device.synchronize(), 1),
    ],
)
def test_syncs_are_counted(mock_device, cupy, work, syncs):
    array = filled(cupy, 1)
    with mock_device.watch() as usage:
        work(array)
    assert usage.syncs == syncs
