"""The stored form of an accumulator, which docs/streaming.md specifies."""

from __future__ import annotations

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuauc._storage.files import atomic_write
from gpuauc._streaming.stores import Arrays
from gpuauc._validation.policy import InputSummary

FORMAT = "gpuauc accumulator"
VERSION = 2


class Snapshot(NamedTuple):
    """An accumulator's state on the host. Its arrays may be views of that state."""

    kind: str
    """The name of the class."""
    options: dict[str, Any]
    """The arguments of its constructor, except `backend`."""
    rows: int
    """How many rows it has been given, counted or not."""
    found: InputSummary
    parts: dict[str, Arrays]
    version: int = VERSION

    def pack(self) -> Arrays:
        arrays = {
            f"{part}.{name}": array
            for part, named in self.parts.items()
            for name, array in named.items()
        }
        header = {
            "format": FORMAT,
            "version": self.version,
            "kind": self.kind,
            "options": self.options,
            "rows": self.rows,
            "found": self.found._asdict(),
            "arrays": list(arrays),  # No checksum covers a zip file's own list.
        }
        text = json.dumps(header, default=lambda label: {"bytes": label.hex()})
        return {"header": np.array(text)} | arrays

    @classmethod
    def unpack(cls, packed: Arrays, source: str) -> Snapshot:
        """The inverse of `pack`. `source` names the file or pickle, for messages."""
        try:
            header = json.loads(str(packed["header"]), object_hook=_restore_bytes)
            is_ours = header["format"] == FORMAT
        except (KeyError, TypeError, ValueError):
            is_ours = False
        if not is_ours:
            raise ValueError(f"{source} is not a saved gpuauc accumulator.")
        if header.get("version") not in range(1, VERSION + 1):
            raise ValueError(
                f"{source} has format version {header.get('version')!r}, and this gpuauc reads "
                f"up to version {VERSION}; upgrade gpuauc to read it."
            )
        parts: dict[str, Arrays] = {}
        with blaming(source):
            for key in header["arrays"]:
                part, name = key.split(".")
                parts.setdefault(part, {})[name] = packed[key]
            found = header["found"] | {"negatives": tuple(header["found"]["negatives"])}
            kind, options, rows = header["kind"], header["options"], int(header["rows"])
            return cls(kind, options, rows, InputSummary(**found), parts, header["version"])


@contextmanager
def blaming(source: str) -> Iterator[None]:
    """Report contents that do not fit together as damage to their source."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{source} is damaged: {detail}.") from error


def write(path: str | os.PathLike[str], packed: Arrays) -> None:
    with atomic_write(path) as file:
        np.savez(file, **packed)  # type: ignore[arg-type]


def read(path: str | os.PathLike[str]) -> Arrays:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if "header" not in archive:
                    return {}  # Another program's archive may be huge, and is refused unread.
                if archive.zip and (name := archive.zip.testzip()):
                    raise zipfile.BadZipFile(f"{name} fails its checksum")
                return dict(archive)
        except (zipfile.BadZipFile, EOFError, OSError, RuntimeError, ValueError) as error:
            raise ValueError(
                f"{os.fspath(path)} is truncated, damaged or not a saved gpuauc accumulator "
                f"({error})."
            ) from error


def _restore_bytes(item: dict[str, Any]) -> Any:
    return bytes.fromhex(item["bytes"]) if item.keys() == {"bytes"} else item
