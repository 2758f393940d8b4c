"""Where columns are kept: in memory, or in temporary files if they are too large for it."""

from __future__ import annotations

import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpuauc._inputs.dtypes import HostArray

# While a value is read, DuckDB and NumPy each hold a copy, and checking it makes a third.
_BYTES_TO_READ = 24
_BLOCK_ROWS = (2**10, 2**22)
_RELEASE_SECONDS = 0.02

_maps: list[weakref.ref[mmap.mmap]] = []


class Store(NamedTuple):
    """Makes and scans columns a block of rows at a time. In memory, one block has every row."""

    block_rows: int | None = None
    """None if the columns are in memory."""

    @classmethod
    def of(cls, n_rows: int, n_columns: int, memory: int) -> Store:
        if n_rows * n_columns * _BYTES_TO_READ <= memory:
            return cls()
        return cls(int(np.clip(memory // (4 * _BYTES_TO_READ), *_BLOCK_ROWS)))

    @property
    def on_disk(self) -> bool:
        return self.block_rows is not None

    def blocks(self, n_rows: int) -> Iterator[slice]:
        step = self.block_rows or max(n_rows, 1)
        return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))

    def collect(self, blocks: Iterable[HostArray]) -> HostArray:
        """One array of all the blocks' rows, which is masked only if some row is."""
        if not self.on_disk:
            (whole,) = blocks
            return whole if np.ma.is_masked(whole) else np.ma.getdata(whole)
        with tempfile.TemporaryFile() as values, tempfile.TemporaryFile() as mask:
            n_rows, is_masked = 0, False
            try:
                with ThreadPoolExecutor(1) as writer:  # It writes a block while the next is made.
                    written = writer.submit(values.write, b"")
                    for block in blocks:
                        written.result()
                        items = np.ascontiguousarray(np.ma.getdata(block))
                        written = writer.submit(values.write, items.data)
                        if np.ma.is_masked(block):  # The rest of the mask is a hole, read as zeros.
                            mask.seek(n_rows)
                            mask.write(np.ma.getmaskarray(block).tobytes())
                            is_masked = True
                        n_rows += len(block)
                written.result()
                values.flush()
                mask.truncate(n_rows)
            except OSError as error:
                raise no_room(error) from error
            data = _mapped(values.fileno(), block.dtype)
            return np.ma.masked_array(data, _mapped(mask.fileno(), bool)) if is_masked else data

    def map(self, convert: Callable[..., HostArray], *columns: HostArray) -> HostArray:
        """A new column, converted from the same rows of these."""
        blocks = self.blocks(len(columns[0]))
        return self.collect(convert(*(column[rows] for column in columns)) for rows in blocks)

    def find(self, test: Callable[..., HostArray], *columns: HostArray) -> tuple[int, int]:
        """How many rows pass the test, and the first of them."""
        count = first = 0
        for rows in self.blocks(len(columns[0])):
            passed = test(*(column[rows] for column in columns))
            if found := int(np.count_nonzero(passed)):
                first = first if count else rows.start + int(passed.argmax())
                count += found
        return count, first


def no_room(error: OSError) -> RuntimeError:
    return RuntimeError(
        f"A temporary copy cannot be written in {tempfile.gettempdir()}: {error.strerror}; "
        "set TMPDIR to a folder with more room."
    )


def _mapped(descriptor: int, dtype: np.typing.DTypeLike) -> HostArray:
    """The file has no name, so its space is freed with the array, or however the process ends."""
    pages = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    _maps.append(weakref.ref(pages))
    return np.frombuffer(pages, dtype)


@contextmanager
def releasing_pages() -> Iterator[None]:
    """Keep handing the pages that were read from columns on disk back to the system's cache.

    The system would take them when it needs them. Until then they would count as this process's
    resident memory, for which a batch scheduler ends a job.
    """
    done = threading.Event()

    def release() -> None:
        while hasattr(mmap, "MADV_DONTNEED") and not done.wait(_RELEASE_SECONDS):
            for reference in _maps:
                if (pages := reference()) is not None:
                    pages.madvise(mmap.MADV_DONTNEED)

    thread = threading.Thread(target=release, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
