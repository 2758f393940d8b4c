"""How much host memory this process can still take."""

from __future__ import annotations

import functools
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

# The folder, the limit, the usage and the prefix of the statistics, in cgroup v2 and v1.
_UNIFIED = ("sys/fs/cgroup", "memory.max", "memory.current", "")
_LEGACY = ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_NO_LIMIT = 2**62  # For none, v1 gives nearly 2**63.


def available_host_memory(root: Path = Path("/")) -> int:
    """The least that the machine, the container and the process's own limits leave, in bytes."""
    if sys.platform == "win32":
        return sys.maxsize  # Windows refuses what it cannot back, and a refusal is retried.
    if not (root / "proc/meminfo").exists():
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    machine = 1024 * _field((root / "proc/meminfo").read_text(), "MemAvailable:")
    return max(min([machine, *_left_in_cgroups(root), *_left_in_rlimits(root)]), 0)


def format_bytes(n_bytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1024
    return f"{n_bytes:,.1f} TiB"


def _left_in_cgroups(root: Path) -> Iterator[int]:
    for folder, limit, usage_file, prefix in _limited_cgroups(root, int(time.monotonic())):
        try:
            usage = int((folder / usage_file).read_text())
            statistics = (folder / "memory.stat").read_text()
        except OSError:
            continue
        # Cached file pages count as used, but the kernel drops them to make room.
        cached = sum(_field(statistics, f"{prefix}{age}_file") for age in ("active", "inactive"))
        yield limit - usage + cached


@functools.lru_cache(1)
def _limited_cgroups(root: Path, second: int) -> list[tuple[Path, int, str, str]]:
    """A limit may be set on the process's own group, or on any group above it.

    Looking takes as long as ranking 10**5 rows, and limits seldom change, so it is done once in a
    `second`.
    """
    membership, found = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, usage_file, prefix = _LEGACY if controllers else _UNIFIED
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = root / mount / group
            try:
                limit = int((folder / limit_file).read_text())
            except (OSError, ValueError):  # Not visible from this container, or "max".
                continue
            if limit < _NO_LIMIT:
                found.append((folder, limit, usage_file, prefix))
    return found


def _left_in_rlimits(root: Path) -> Iterator[int]:
    """``ulimit -v`` and ``ulimit -d``, as batch schedulers set them."""
    import resource

    for kind, field in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            yield limit - 1024 * _field((root / "proc/self/status").read_text(), field)


def _field(text: str, name: str) -> int:
    found = re.search(rf"^{name}\s+(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0
