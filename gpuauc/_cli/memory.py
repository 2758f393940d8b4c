"""``--memory-limit``: how the whole process's memory is shared out."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpuauc._process.memory import format_bytes

# Python, NumPy, DuckDB and Numba with its kernels, before any row is read.
_LIBRARIES = 320 * 2**20
_LEAST = 512 * 2**20
_SIZE = re.compile(r"\s*(\d{1,15}(?:\.\d+)?)\s*(?:([kmgt])(i?b?)|b)?\s*", re.IGNORECASE)


class Shares(NamedTuple):
    """In bytes, or None for what is free."""

    reading: int | None = None
    computing: int | None = None


def share_memory(limit: str | None) -> Shares:
    if limit is None:
        return Shares()
    if not (size := _SIZE.fullmatch(limit)):
        raise ValueError(f"--memory-limit must be a size, such as 2GiB or 800MB, got {limit!r}.")
    number, prefix, unit = (part.lower() for part in size.groups(""))
    power = "kmgt".index(prefix) + 1 if prefix else 0
    total = float(number) * (1000 if unit == "b" else 1024) ** power
    if total < _LEAST:
        raise ValueError(
            f"--memory-limit must be at least 512MiB, most of which the libraries take, got "
            f"{format_bytes(total)}."
        )
    # Columns that were read within half keep at most a quarter.
    return Shares(int(total - _LIBRARIES) // 2, int(total - _LIBRARIES) * 3 // 4)
