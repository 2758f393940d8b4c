"""`Tiles`: a source of scores that can be gone through again and again, on several threads."""

from __future__ import annotations

import contextvars
import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.budget import MIN_ROWS
from gpuauc._inputs.dtypes import Array, DType
from gpuauc._process.progress import Progress
from gpuauc._settings.config import thread_count

TILE_BYTES = 160
"""For each score of a tile, at worst: all are positives, in float64, and are being sorted."""
# For each distinct positive score: merging two tables of them, or a metric's work on two entries.
_KEY_BYTES = 400
_COUNTER_BYTES = 40  # And for each thread, two counts, a lowest key and a CPU kernel's zones.
_MAX_KEYS = 2**28  # The index of the gaps has 32 bits.
_TILE_SHARE = 1 / 3


class Sizes(NamedTuple):
    """How a budget is shared."""

    n_threads: int
    tile: int
    """The most scores in a tile."""
    n_keys: int
    """The most distinct positive scores that one pass takes."""

    @classmethod
    def within(cls, backend: Backend, budget: int, best_tile: int, least_tile: int) -> Sizes:
        # NumPy and our CPU kernels work on the calling thread. Other libraries spread out alone.
        n_threads = thread_count() if is_threaded(backend) else 1
        room = int(budget * _TILE_SHARE / TILE_BYTES)
        n_threads = min(n_threads, max(room // max(best_tile // 4, least_tile), 1))
        tile = max(min(room // n_threads, best_tile), least_tile)
        n_keys = (budget - n_threads * tile * TILE_BYTES) // (
            _KEY_BYTES + _COUNTER_BYTES * n_threads
        )
        return cls(n_threads, tile, min(max(n_keys, MIN_ROWS), _MAX_KEYS))

    def n_gathered(self, backend: Backend, dtype: DType) -> int:
        """The most scores that one pass keeps, in three quarters of the room for `n_keys`."""
        # NumPy sorts a copy in place. Other libraries also make an order, and double both.
        each = dtype.width // 4 if backend.xp is np else dtype.width // 2 + 16
        return self.n_keys * (_KEY_BYTES * 3 // 4) // each


def is_threaded(backend: Backend) -> bool:
    return backend.xp is np and not backend.loads_to_gpu


class Tiles(ABC):
    """Every pass must give the same scores. Call its methods within the backend's scope."""

    backend: Backend
    dtype: DType
    """float32 or float64."""
    sizes: Sizes
    activity: str
    """What the progress bar says."""

    @abstractmethod
    def tiles(self, positive: bool) -> Iterator[Any]:
        """Names for the tiles that may have scores of this class."""

    @abstractmethod
    def positives(self, tile: Any, thread: int) -> tuple[Array, Array | None]:
        """New flat arrays: a tile's positive scores, and their float64 weights if they have any."""

    @abstractmethod
    def negatives(self, tile: Any, thread: int) -> Array:
        """A tile's scores, flat, with NaN for all but negatives. Valid until the thread's next."""

    def each(self, positive: bool, work: Callable[[Any, int], object]) -> None:
        """Call ``work(tile, thread)`` on each of `tiles`."""
        tiles = functools.partial(self.tiles, positive)
        each_tile(self.activity, tiles, self.sizes.n_threads, work, threading.Event())


def each_tile(
    activity: str,
    tiles: Callable[[], Iterator[Any]],
    n_threads: int,
    work: Callable[[Any, int], object],
    failed: threading.Event,
) -> None:
    """Call ``work(tile, thread)`` on each. An error sets `failed`, and no other is then started."""
    n_tiles = sum(1 for _ in tiles())
    waiting, lock = tiles(), threading.Lock()

    def take() -> Any:
        with lock:
            return None if failed.is_set() else next(waiting, None)

    def drain(thread: int, others: Sequence[Future[None]] = ()) -> None:
        try:
            while (tile := take()) is not None:
                work(tile, thread)
                with lock:
                    progress.advance()
            for other in others:
                other.result()
        except BaseException:
            failed.set()
            raise

    threads = range(1, min(n_threads, n_tiles))
    with (
        Progress(activity, n_tiles) as progress,
        ThreadPoolExecutor(max(len(threads), 1), "gpuauc") as pool,
    ):
        drain(0, [pool.submit(contextvars.copy_context().run, drain, own) for own in threads])


def own_products(backend: Backend) -> AbstractContextManager[None]:
    """Within it, a matrix product stays on its thread, if the tiles are shared among ours."""
    return _one_blas_thread() if is_threaded(backend) else nullcontext()


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """Each of our threads makes its own products, and the BLAS's threads would spin beside them.

    The limit is the whole process's, so the last caller to leave restores what the first found.
    """
    with _blas_lock:
        _blas_limits.append(_blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()
