"""Writing a report's files."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpuauc._storage.files import atomic_write, write_together

INDEX = "report.json"
"""It records the checksums of the files that were written with it."""

_WRITING_SECONDS = 10  # A file that is this much newer than its report has been changed since.


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """Put these files in the place of an earlier report's, and touch no others."""
    earlier = _earlier_files(folder)
    if others := [name for name in files if name not in earlier and (folder / name).exists()]:
        raise ValueError(
            f"{folder} has {', '.join(others)}, which gpuauc report did not write or which changed "
            f"since; move {'them' if others[1:] else 'it'}, or choose another --out."
        )
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier plot that stayed would pass for one of this report's.
    changes = dict.fromkeys(earlier) | dict(files)
    write_together({folder / name: content for name, content in changes.items()})


def _earlier_files(folder: Path) -> list[str]:
    """The names of those that a report wrote, and that are still as it left them."""
    if not (folder / INDEX).is_file():
        return []
    try:
        report = json.loads((folder / INDEX).read_bytes())
        if "gpuauc" not in report["versions"]:
            return []
        if (sums := report["source"].get("outputs")) is None:
            return [INDEX, *_unrecorded_files(folder, report)]
        present = (path for path in folder.iterdir() if path.name in sums and path.is_file())
        return [INDEX, *(p.name for p in present if checksum(p.read_bytes()) == sums[p.name])]
    except (ValueError, LookupError, TypeError, AttributeError):  # Other JSON, or none.
        return []


def _unrecorded_files(folder: Path, report: dict[str, Any]) -> list[str]:
    """A report of version 0.1 has no checksums, but its figures tell which plots it has."""
    models = (report.get("classes") or report["models"]).values()
    fields = dict.fromkeys(("roc", "roc_log", "precision_recall", "scores"), "auc")
    fields |= {"calibration": "brier_score", "slices": "slices"}
    plots = [plot for plot, key in fields.items() if any(m.get(key) is not None for m in models)]
    paths = [folder / "report.html", *(folder / f"{plot}.png" for plot in plots)]
    latest = (folder / INDEX).stat().st_mtime + _WRITING_SECONDS
    return [path.name for path in paths if path.is_file() and path.stat().st_mtime <= latest]
