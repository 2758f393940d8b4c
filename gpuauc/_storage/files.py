"""Writing files whole or not at all."""

from __future__ import annotations

import glob
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_DESCRIPTORS = "/proc/self/fd"
_ABANDONED_SECONDS = 3600  # Before then, another machine may still be writing it.


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` when the block ends without an error.

    Until then, and after an error or a crash, whatever was at `path` is untouched. A symbolic link
    is followed, and a replaced file keeps its permissions. A pipe or device is simply written to.
    """
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            yield file
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.tmp")
    try:
        unnamed = _unnamed_file(target.parent)
        if unnamed is None:
            _remove_abandoned(target)
        with unnamed or open(temporary, "xb") as file:
            if target.exists():
                os.chmod(file.fileno() if unnamed else temporary, target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if unnamed:
                # Python follows the link in /proc only if it is given some folder's descriptor,
                # which an absolute path then ignores.
                os.link(f"{_DESCRIPTORS}/{file.fileno()}", temporary, src_dir_fd=file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        if str(temporary) in (error.filename, error.filename2):  # A name the caller never gave.
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def write_together(files: Mapping[Path, bytes | None]) -> None:
    """Write each file, or remove it for None. After an error, all are as they were."""
    earlier = {path: _contents(path) for path in files}
    try:
        _write_all(files)
    except BaseException:
        _write_all({path: old for path, old in earlier.items() if _contents(path) != old})
        raise


def _contents(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _write_all(files: Mapping[Path, bytes | None]) -> None:
    """None takes its place until all are on the disk, which is where room may run out."""
    with ExitStack() as replacing:
        for path, content in files.items():
            if content is not None:
                file = replacing.enter_context(atomic_write(path))
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
    for path, content in files.items():
        if content is None:
            path.unlink(missing_ok=True)


def _unnamed_file(folder: Path) -> BinaryIO | None:
    """A file that vanishes with its process, however that ends. Linux's local disks have them."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _remove_abandoned(target: Path) -> None:
    """Remove the temporary files of killed writes to `target`."""
    for path in target.parent.glob(f".{glob.escape(target.name[:50])}.{'[0-9a-f]' * 12}.tmp"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                path.unlink()
