"""How much host memory this process can still take."""

from __future__ import annotations

import os


def available_host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
