"""Awkward samples, and the means to hand them to a backend and to compare what comes back."""

import warnings
from contextlib import contextmanager

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES

# Sums of a few dozen float64 terms, added in another order than the oracle's.
TOLERANCE = 1e-12


def tied_scores(rng, shape, dtype=None):
    """Anything from one distinct score to nearly all distinct."""
    scores = rng.integers(0, rng.choice([1, 2, 5, 20, 1000]), shape) - 3
    dtype = np.dtype(dtype or rng.choice(["float32", "float64", "int64"]))
    return (scores / 8 if dtype.kind == "f" else scores).astype(dtype)


def some_labels(rng, shape):
    """0 and 1, of which one may well be absent."""
    return (rng.random(shape) < rng.choice([0, 0.1, 0.3, 0.5, 0.5, 0.9, 1])).astype(np.int64)


def both_labels(rng, n_rows):
    labels = some_labels(rng, n_rows)
    labels[:2] = 0, 1
    return labels


def some_weights(rng, n_rows):
    """None, or eighths, so that every sum is exact. The first two are never 0."""
    if rng.random() < 0.4:
        return None
    weights = rng.integers(0, rng.choice([2, 4, 40]), n_rows) / 8
    weights[:2] += 0.125
    return weights


def call(target, function, *arrays, **options):
    """Call one of our functions with its NumPy arguments placed for the target."""

    def place(value):
        is_numbers = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        return target.place(value) if is_numbers else value

    options = {name: place(value) for name, value in options.items()}
    return function(*map(place, arrays), **options, backend=target.name)


def to_host(target, array):
    if isinstance(array, np.ndarray | float | int):
        return array
    dtype = DTYPES[str(array.dtype).rpartition(".")[2]]
    backend = target.backend
    return backend.to_host(backend.asarray(Column(array, dtype, on_gpu=backend.on_gpu)))


def assert_close(target, found, expected, tolerance=TOLERANCE):
    """Equal shapes, NaNs and infinities in the same places, and close elsewhere."""
    found = to_host(target, found)
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=True)


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield
