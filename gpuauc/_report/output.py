"""Writing a report's files."""

from __future__ import annotations

import os

from gpuauc._files import atomic_write


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
