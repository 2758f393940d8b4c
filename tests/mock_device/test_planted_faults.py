"""Each fault, planted in the CuPy backend, fails a check that the sound backend passes."""

import numpy as np
import pytest

from gpuauc._backends.cupy import arguments, create, transfer
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._inputs.read import read_numbers
from tests import targets
from tests.contract.cases import draw_case
from tests.contract.test_counts import check_counts
from tests.mock_device import sorts, streams
from tests.oracles import midrank_counts


def count_float64(target, rng):
    check_counts(target, draw_case(rng, 2**14 + 1, "float64"), oracle=midrank_counts)


def count_bfloat16(target, rng):
    check_counts(target, draw_case(rng, 70_000, "bfloat16"), oracle=midrank_counts)


def load_chunks(target, rng):
    chunks = rng.random((6, 1000))
    columns = ((read_numbers(chunk, "x"),) for chunk in chunks)
    copies = [column.values.copy() for (column,) in target.backend.load_ahead(columns)]
    np.testing.assert_array_equal([copy.get() for copy in copies], chunks)


def swap_two_fields_of_a_struct(monkeypatch):
    struct = arguments.struct
    monkeypatch.setattr(arguments, "struct", lambda a, b, *rest: struct(b, a, *rest))


def leave_out_the_sort(monkeypatch):
    monkeypatch.setattr(sorts, "_sort", lambda keys, order: None)


def leave_counters_uncleared(monkeypatch):
    monkeypatch.setattr(Gpu, "zeros", Gpu.empty)


def take_too_much_shared_memory(monkeypatch):
    hardware = Gpu.hardware
    monkeypatch.setattr(Gpu, "hardware", lambda gpu: hardware(gpu)._replace(shared_bytes=99 * 1024))


def _skip_waits(monkeypatch, blocking):
    wait_for = streams.Stream.wait_for

    def skipping(stream, event):
        if stream.blocking != blocking:
            wait_for(stream, event)

    monkeypatch.setattr(streams.Stream, "wait_for", skipping)


def read_a_chunk_before_it_arrives(monkeypatch):
    _skip_waits(monkeypatch, blocking=True)


def overwrite_a_chunk_before_it_is_read(monkeypatch):
    _skip_waits(monkeypatch, blocking=False)


def reuse_a_pinned_buffer_at_once(monkeypatch):
    monkeypatch.setattr(transfer.Loader, "_retire", lambda loader, _: loader._in_flight.clear())


@pytest.mark.parametrize(
    ("plant", "check"),
    [
        (swap_two_fields_of_a_struct, count_float64),
        (leave_out_the_sort, count_float64),
        (leave_counters_uncleared, count_bfloat16),
        (take_too_much_shared_memory, count_bfloat16),
        (read_a_chunk_before_it_arrives, load_chunks),
        (overwrite_a_chunk_before_it_is_read, load_chunks),
        (reuse_a_pinned_buffer_at_once, load_chunks),
    ],
)
def test_a_planted_fault_is_caught(mock_device, monkeypatch, rng, plant, check):
    def run():
        with mock_device.memory_cap(2**30):  # The pool starts empty, so memory starts as poison.
            check(targets.Target("cupy", create(), mock_device.place), rng)

    run()
    plant(monkeypatch)
    with pytest.raises((AssertionError, RuntimeError)):
        run()
