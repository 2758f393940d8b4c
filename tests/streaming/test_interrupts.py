import functools

import numpy as np
import pytest

import gpuauc
from gpuauc._streaming import stores
from tests.interrupts import assert_whole_or_not_at_all
from tests.streaming.data import sample

# Few bins are copied whole before a change. Of many, only those that the batch falls in.
KINDS = {
    "exact": (gpuauc.Accumulator, "float32"),
    "exact, in bins": (gpuauc.Accumulator, "int8"),
    "few bins": (functools.partial(gpuauc.BinnedAccumulator, 8, (-2, 2)), "float32"),
    "many bins": (functools.partial(gpuauc.BinnedAccumulator, 500, (-2, 2)), "float32"),
    "window": (functools.partial(gpuauc.WindowAccumulator, 300, 50, (-2, 2)), "float32"),
}


def stored(accumulator):
    arrays = accumulator.__getstate__()["arrays"]
    return {name: array.tolist() for name, array in arrays.items()}


def check(kind, rng, change, n_first=1):
    """The first batches wrap a window, and leave a block with less room than the next needs."""
    new, dtype = KINDS[kind]
    first, batch, last = (sample(rng, n_rows, dtype) for n_rows in (290, 20, 15))

    def make():
        accumulator = new(backend="numpy")
        for _ in range(n_first + (kind == "window")):
            accumulator.update(*first)
        return accumulator

    def observe(accumulator):
        state = stored(accumulator)
        accumulator.update(*last)
        return state, getattr(accumulator, "bounds", accumulator.compute)()

    other = new(backend="numpy")
    other.update(*batch)
    assert_whole_or_not_at_all(make, lambda subject: change(subject, batch, other), observe)


@pytest.mark.parametrize("weights", [None, np.linspace(1, 2, 20)], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", KINDS)
def test_update(kind, rng, weights):
    check(kind, rng, lambda subject, batch, _: subject.update(*(c[::-1] for c in batch), weights))


# With 0 no batch waits. With 600 the first two wait, and the next finds the buffer full.
@pytest.mark.parametrize("buffer_rows", [0, 600])
@pytest.mark.parametrize("kind", ["few bins", "many bins"])
def test_an_update_that_reaches_the_bins(kind, rng, monkeypatch, buffer_rows):
    def twice(subject, batch, _):
        subject.update(*(np.tile(column, 2) for column in batch))

    monkeypatch.setattr(stores, "_BUFFER_ROWS", buffer_rows)
    check(kind, rng, twice, n_first=2)


@pytest.mark.parametrize("kind", ["few bins", "many bins"])
def test_a_result_that_empties_the_buffer(kind, rng):
    def read_and_update(subject, batch, _):
        subject.bounds()
        subject.update(*batch)

    check(kind, rng, read_and_update)


def test_an_update_that_wraps_the_window(rng):
    check("window", rng, lambda subject, batch, _: subject.update(*(np.tile(c, 2) for c in batch)))


@pytest.mark.parametrize("kind", ["exact", "exact, in bins", "many bins"])
def test_merge(kind, rng):
    check(kind, rng, lambda subject, _, other: subject.merge(other))


def test_reset(rng):
    check("exact", rng, lambda subject, *_: subject.reset())


def test_loading_over_a_state(rng):
    check("exact", rng, lambda subject, _, other: subject.__setstate__(other.__getstate__()))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "float32", "float64"])
@pytest.mark.parametrize("kind", ["Accumulator", "BinnedAccumulator", "WindowAccumulator"])
def test_a_failure_after_the_kernel_is_undone_on_every_backend(
    target, rng, monkeypatch, kind, dtype
):
    def fail(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stores, "_BUFFER_ROWS", 0)
    accumulator = getattr(gpuauc, kind)(*[25] * (kind == "WindowAccumulator"), backend=target.name)
    first, second = ([target.place(c) for c in sample(rng, 20, dtype)] for _ in range(2))
    accumulator.update(*first)
    before = stored(accumulator)
    enter = type(accumulator._checker).enter
    monkeypatch.setattr(type(accumulator._checker), "enter", lambda *args: fail(enter(*args)))
    with pytest.raises(KeyboardInterrupt):
        accumulator.update(*second)
    assert stored(accumulator) == before
