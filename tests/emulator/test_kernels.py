"""The emulator catches faulty kernels and launches."""

import re
from pathlib import Path

import numpy as np
import pytest

from gpuauc._backends.cupy import counts
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.source import kernel_sources
from tests import emulator, targets
from tests.contract.cases import draw_case
from tests.emulator import DeviceError

SOURCE = Path(__file__).with_name("faults.cu").read_text()
NAMES = re.findall(r"__global__ void (\w+)", SOURCE)


def launch(name, *args, blocks=1, threads=64, shared_mem=256):
    kernel = emulator.cupy.RawModule(code=SOURCE, name_expressions=NAMES).get_function(name)
    kernel((blocks,), (threads,), args, shared_mem=shared_mem)


def numbers(size=64, dtype=np.int32):
    return emulator.place(np.arange(size, dtype=dtype))


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("reverse", 1, "missing barrier"),
        ("overwrite", 1, "missing barrier: two threads race"),
        ("leave_early", 1, "divergent barrier: only 63 threads"),
        ("two_barriers", 1, "divergent barrier: threads wait at lines"),
        ("shuffle_apart", 1, "divergent warp: only 16 lanes"),
        ("write_at", 1, "thread 63: out of bounds: a write of 4 bytes of global"),
        ("write_at", -1, "thread 0: out of bounds: a write of 4 bytes of global"),
        ("read_at", 1, "out of bounds: a read"),
        ("write_input", 1, "out of bounds: a write"),
        ("misalign", 1, "misaligned"),
        ("write_shared_at", 1, "out of bounds: a write of 4 bytes of shared"),
        ("load_four", 2, "misaligned access of 16 bytes"),
        ("load_written", 1, "__ldg reads an array that the launch may write"),
        ("count_in_a_block", 1, "race for a place in global memory"),
        ("overflow", 1, "a signed sum overflows"),
    ],
)
def test_a_faulty_kernel_fails_and_its_sound_form_runs(name, fault, message):
    values = numbers(128)[32:96]  # Memory on both sides exists, and is still out of bounds.
    with pytest.raises(DeviceError, match=message):
        launch(name, values, fault)
    launch(name, values, 0)


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("read_unwritten", 1, "read before it is written"),
        ("count_across_blocks", 1, "race for a place in global memory"),
        ("hand_over", 1, "race for a place in global memory"),
        ("hand_over", 2, "race for a place in global memory"),
    ],
)
def test_a_fault_between_blocks_fails_in_any_order_of_them(name, fault, message):
    for _ in range(8):
        with pytest.raises(DeviceError, match=message):
            launch(name, numbers(), fault, blocks=2)
        launch(name, numbers(), 0, blocks=2)


@pytest.mark.parametrize(
    ("stride", "n_bytes", "sectors"), [(0, 4, 1), (1, 128, 4), (2, 128, 8), (8, 128, 32)]
)
def test_traffic_is_counted_for_each_request_of_a_warp(stride, n_bytes, sectors):
    values = numbers(1024)
    with emulator.watch(traffic=True) as usage:
        launch("read_apart", values[-values.data.ptr % 32 // 4 :], stride, numbers(1), blocks=3)
    warps = 3 * 2
    assert usage.traffic[-1] == ("read_apart", warps * (n_bytes + 4), warps * (sectors + 1), warps)


def test_a_barrier_orders_shared_memory():
    values = numbers()
    launch("reverse", values, 0)
    assert values.tolist() == list(range(63, -1, -1))


def test_votes_and_shuffles_stay_within_a_warp():
    out = numbers(256)
    launch("talk", out)
    ballots, broadcast, shifted, any_is_40 = out.get().view(np.uint32).reshape(4, 64).tolist()
    assert ballots == [0x49249249] * 32 + [0x92492492] * 32
    assert broadcast == [7] * 32 + [39] * 32
    assert shifted == [thread if thread % 32 < 4 else thread - 4 for thread in range(64)]
    assert any_is_40 == [0] * 32 + [1] * 32


def test_blocks_warps_and_lanes_run_in_a_new_order_each_time():
    orders = []
    for _ in range(2):
        turns = numbers(16 * 256)
        launch("take_turns", turns, numbers(1), blocks=16, threads=256)
        orders.append(turns.get().reshape(16, 8, 32))
    assert sorted(orders[0].ravel()) == list(range(16 * 256))
    assert not np.array_equal(*orders)
    for axis in range(3):
        steps = np.diff(orders[0], axis=axis)
        assert steps.min() < 0 < steps.max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda: (numbers(), np.int32(0)), "argument 1 is i8, and got int32"),
        (lambda: (numbers(), 0.0), "argument 1 is i8, and got float as float64"),
        (lambda: (numbers(), False), "argument 1 is i8, and got bool"),
        (lambda: (numbers(), numbers(1, np.int64)[0]), "argument 1 is i8, and got a pointer"),
        (lambda: (0, 0), "argument 0 is a pointer to i4, and got int"),
        (lambda: (numbers(dtype=np.int64), 0), "got an array of int64"),
        (lambda: (numbers(dtype=np.float32), 0), "got an array of float32"),
        (lambda: (numbers(128)[::2], 0), "got a strided array"),
        (lambda: (np.zeros(64, np.int32), 0), "got a NumPy array"),
        (lambda: (numbers(),), "takes 2 arguments, and got 1"),
        (lambda: (None, 0), "out of bounds"),
    ],
)
def test_a_wrong_argument_fails(arguments, message):
    with pytest.raises(DeviceError, match=message):
        launch("write_at", *arguments())


@pytest.mark.parametrize(
    "shape", [{"blocks": 0}, {"blocks": 2**31}, {"threads": 1056}, {"shared_mem": 48 * 1024 + 1}]
)
def test_a_launch_beyond_the_limits_fails(shape):
    with pytest.raises(DeviceError, match="beyond the limits"):
        launch("write_at", numbers(), 0, **shape)


def test_an_array_of_another_device_fails():
    values = numbers()
    with emulator.cupy.cuda.Device(1), pytest.raises(DeviceError, match="of device 0 is used on 1"):
        launch("write_at", values, 0)


def test_a_plain_addition_in_the_histogram_is_a_race(monkeypatch, rng):
    """Blocks run one after another here, so the sums alone would still be right."""
    atomic = "atomicAdd(out + (page << cell_shift) + (cell & cell_mask), total)"
    spilled = "atomicAdd(out + cell, Total(weight))"
    source = kernel_sources()["histogram"]
    target = targets.set_up("cupy-emulated", monkeypatch)
    rows = draw_case(rng, 70_000, "float16", "whole range").rows(target)
    for sound, faulty in [
        (atomic, "out[(page << cell_shift) + (cell & cell_mask)] += total"),
        (spilled, "out[cell] += Total(weight)"),
    ]:
        assert sound in source
        monkeypatch.setitem(kernel_sources(), "histogram", source.replace(sound, faulty))
        with pytest.raises(DeviceError, match="race for a place in global memory"):
            counts.rank_count(Gpu(emulator.cupy), rows)
