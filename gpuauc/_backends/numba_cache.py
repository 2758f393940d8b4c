"""Numba's cache on disk, made safe to rely on: what cannot be read or written is compiled again."""

from __future__ import annotations

import contextlib
import pickle
import zlib
from typing import Any, TypeVar

Compiled = TypeVar("Compiled", bound=Any)


def cached(compiled: Compiled) -> Compiled:
    """Turn on the cache of a Numba function that has not yet been compiled."""
    try:
        compiled.enable_caching()
    except RuntimeError:  # Neither the install nor the user's cache folder can be written to.
        return compiled
    cache = compiled._cache
    cache._cache_file, save = _Files(cache._cache_file), cache.save_overload

    def save_if_possible(signature: Any, code: Any) -> None:
        with contextlib.suppress(OSError):  # The disk may be full.
            save(signature, code)

    cache.save_overload = save_if_possible
    return compiled


def is_on_disk(compiled: Any) -> bool:
    """Whether an earlier process left code for this function, this Numba and this processor."""
    files = getattr(compiled._cache, "_cache_file", None)
    target = compiled.targetctx.codegen().magic_tuple()
    return files is not None and any(key[1] == target for key in files.keys())  # noqa: SIM118


class _Files:
    """One function's index, and a file of code for each key in it.

    Numba numbers those files, and writes the index first. After a failed write, or two at once, the
    index may so point to another key's code. Each file therefore holds its key too. It also holds
    a checksum, since damaged machine code would load, and crash every later process.
    """

    def __init__(self, files: Any) -> None:
        self._files = files
        self.flush = files.flush

    def keys(self) -> list[Any]:
        try:
            return list(self._files._load_index())
        except Exception:  # A damaged pickle can raise anything.
            return []

    def load(self, key: Any) -> Any:
        try:
            stored_key, checksum, code = self._files.load(key)
            is_sound = stored_key == key and checksum == zlib.crc32(code)
            return pickle.loads(code) if is_sound else None
        except Exception:  # It is absent or damaged.
            return None

    def save(self, key: Any, code: Any) -> None:
        pickled = self._files._dump(code)
        stored = key, zlib.crc32(pickled), pickled
        try:
            self._files.save(key, stored)
        except OSError:
            raise
        except Exception:  # The index is damaged.
            self.flush()
            self._files.save(key, stored)
