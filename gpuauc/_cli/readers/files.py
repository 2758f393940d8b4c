"""Which files the arguments name, what format each is in, and its bytes or text."""

from __future__ import annotations

import codecs
import glob
import io
import lzma
import os
import re
import select
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

from gpuauc._cli.readers.source import FileOptions
from gpuauc._cli.readers.store import no_room

STANDARD_INPUT = "-"
UNDECODED = re.compile("[\0\udc80-\udcff]")
"""What `open_text` gives for bytes that are not text."""

_SUFFIXES = {
    "parquet": (".parquet", ".parq", ".pq"),
    "json": (".jsonl", ".ndjson", ".json"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "npz": (".npz",),
    "npy": (".npy",),
}
_SYNONYMS = {"tsv": "csv", "jsonl": "json", "xlsx": "excel"}
_COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".zst")
_UNPACKERS = {
    None: "io",
    "gzip": "gzip",
    "bzip2": "bz2",
    "xz": "lzma",
    "zstd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
_PACKED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY&SY)|(?P<xz>\xfd7zXZ)|(?P<zstd>\(\xb5/\xfd)"
)
_RESAVE = "which is not read; save it as CSV or Parquet"
# What a file that failed as text may be instead, by its first bytes.
_SIGNATURES: dict[bytes | tuple[bytes, ...], str] = {
    b"PAR1": "a Parquet file that is cut off or packed; copy it again, or pass --format parquet",
    b"PK\x03\x04": "a zip archive; unpack it, or pass --format excel or npz if it is one of those",
    b"\xd0\xcf\x11\xe0": "an Office document; pass --format excel if it is a workbook",
    b"\x93NUMPY": "a NumPy array; end its name in .npy, and give it as --label or --score",
    (b"ARROW1", b"FEA1"): f"an Arrow or Feather file, {_RESAVE}",
    b"ORC": f"an ORC file, {_RESAVE}",
    b"Obj\x01": f"an Avro file, {_RESAVE}",
    b"\x89HDF": f"an HDF5 file, {_RESAVE}",
    b"SQLite format 3": f"an SQLite database, {_RESAVE}",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): f"a Python pickle, {_RESAVE}",
    (b"X\n\x00\x00", b"RDX"): f"a file of R objects, {_RESAVE}",
}
# Such a table keeps the files of rows that it has deleted, and only its log tells which.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    name: str
    """As messages call it."""
    path: str
    format: str
    partitions: dict[str, str | None]
    """The columns that its folders' names give, as in ``day=3/part-0.parquet``."""


def find_files(patterns: Sequence[str], options: FileOptions, cleanup: ExitStack) -> list[File]:
    """The files, each once. Copies of those that can be read only once last until `cleanup`."""
    files: dict[str, File] = {}
    for pattern in patterns:
        for path in _expand(pattern):
            identity = path if path == STANDARD_INPUT else os.path.realpath(path)
            if identity in files:
                continue
            file = _describe(path, options, cleanup)
            if file.format != "csv" and not os.path.getsize(file.path):
                raise ValueError(f"{file.name} is empty.")
            if file.format not in ("csv", "json") and compression(file):
                with open_bytes(file) as packed:
                    file = file._replace(path=cleanup.enter_context(temporary_copy(_read(packed))))
            elif not _is_plain(os.path.join(os.getcwd(), file.path)):
                file = file._replace(path=cleanup.enter_context(_temporary_link(file.path)))
            files[identity] = file
    if list(patterns) != [file.name for file in files.values()][:1]:  # One named file is no table.
        parts = {path for path, file in files.items() if file.format == "parquet"}
        for folder in {
            folder for part in parts - {STANDARD_INPUT} for folder in Path(part).parents
        }:
            _check_is_no_table(folder)
    return list(files.values())


def _check_is_no_table(folder: Path) -> None:
    for log, kind in _TABLE_LOGS.items():
        if glob.glob(log, root_dir=folder):
            raise ValueError(
                f"{folder} is a table of {kind}, whose files may hold deleted rows; export it as "
                "plain Parquet."
            )


def _is_plain(path: str) -> bool:
    """DuckDB takes a backslash for a slash on every system, and needs a name that is Unicode."""
    return os.sep == "\\" or not ("\\" in path or UNDECODED.search(path))


def _expand(pattern: str) -> Iterator[str]:
    """A name that exists is never taken as a pattern."""
    if pattern == STANDARD_INPUT:
        yield pattern
        return
    if os.path.exists(pattern):
        found = [pattern]
    else:
        found = sorted(glob.glob(os.path.expanduser(pattern), recursive=True))
    if not found:
        raise ValueError(f"There is no local file {pattern}.")
    for path in found:
        if os.path.isdir(path):
            yield from _parts(path)
        elif os.path.basename(path) != "_SUCCESS":
            yield path


def _parts(folder: str) -> list[str]:
    """The files of a dataset. As in Spark and Hive, names that start with _ or . are no data."""

    def is_data(name: str) -> bool:
        return not name.startswith(("_", ".")) or (name[0] == "_" and "=" in name)

    def fail(error: OSError) -> None:
        raise error

    paths = []
    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        _check_is_no_table(Path(parent))
        folders[:] = filter(is_data, folders)
        paths += [os.path.join(parent, name) for name in names if is_data(name)]
    paths = sorted(path for path in paths if os.path.getsize(path))
    if not paths:
        raise ValueError(f"{folder} is a directory with no data files.")
    kinds = {_format_of_name(path): path for path in paths}
    if len(kinds) > 1:
        first, second, *_ = kinds.values()
        raise ValueError(
            f"{folder} holds files of different kinds, such as {first} and {second}; "
            f"name those to read with a glob, as in '{os.path.join(folder, '**', '*.SUFFIX')}'."
        )
    return paths


def _describe(path: str, options: FileOptions, cleanup: ExitStack) -> File:
    name = path
    if path == STANDARD_INPUT:
        if sys.stdin is None or sys.stdin.isatty():
            raise ValueError("- reads standard input, but nothing is piped into it.")
        name = "standard input"
        path = cleanup.enter_context(temporary_copy(_read_pipe(sys.stdin.buffer)))
    elif not os.path.isfile(path):
        with open(path, "rb") as pipe:
            path = cleanup.enter_context(temporary_copy(_read_pipe(pipe)))
    if options.format:
        kind = _SYNONYMS.get(options.format, options.format)
    else:
        kind = "parquet" if is_parquet(path) else _format_of_name(name)
    pairs = (folder.partition("=") for folder in Path(name).parts[:-1] if "=" in folder)
    partitions = {unquote(k): None if v == _NULL_PARTITION else unquote(v) for k, _, v in pairs}
    return File(name, path, kind, partitions)


def _format_of_name(path: str) -> str:
    stem, suffix = os.path.splitext(path.lower())
    name = stem if suffix in _COMPRESSED else path.lower()
    return next((kind for kind, suffixes in _SUFFIXES.items() if name.endswith(suffixes)), "csv")


def is_parquet(path: str) -> bool:
    with open(path, "rb") as file:
        if file.read(4) != b"PAR1":
            return False
        file.seek(-4, os.SEEK_END)
        return file.read() == b"PAR1"


def compression(file: File) -> str | None:
    with open(file.path, "rb") as stream:
        found = _PACKED.match(stream.read(10))
    return found.lastgroup if found else None


@contextmanager
def open_bytes(file: File) -> Iterator[io.BufferedReader]:
    """The file's bytes, unpacked."""
    unpacker = import_module(_UNPACKERS[compression(file)])
    damage = (EOFError, OSError, zlib.error, lzma.LZMAError)
    try:
        with unpacker.open(file.path, "rb") as stream:
            yield stream
    except (*damage, getattr(unpacker, "ZstdError", EOFError)) as error:
        cause = getattr(error, "strerror", None) or str(error).strip(".")
        raise ValueError(f"{file.name} cannot be read: {cause}.") from error


@contextmanager
def open_text(file: File, encoding: str) -> Iterator[IO[str]]:
    """The file's text, with every line ending as LF.

    Bytes that are not text pass through, so that they matter only in a column that is used.
    """
    with open_bytes(file) as stream:
        codec = codecs.lookup(encoding).name
        if codec == "utf-16" and stream.peek(2)[:2] not in (b"\xff\xfe", b"\xfe\xff"):
            codec = "utf-16-le"
        try:
            yield io.TextIOWrapper(stream, codec, errors="surrogateescape")
        except UnicodeError as error:
            raise not_text(file, encoding) from error


def not_text(file: File, encoding: str) -> ValueError:
    """Why the file is not text in this encoding."""
    if is_parquet(file.path):
        return ValueError(f"{file.name} is a Parquet file; leave out --format.")
    with open_bytes(file) as stream:
        start = stream.read(16)
    for signature, what in _SIGNATURES.items():
        if start.startswith(signature):
            return ValueError(f"{file.name} is {what}.")
    return ValueError(f"{file.name} {not_encoded(encoding)}.")


def not_encoded(encoding: str) -> str:
    return (
        f"is not {encoding} text; pass the --encoding that it was saved in, such as cp1252 for "
        "Excel's CSV in western Europe and America, or utf-16 for its Unicode text"
    )


@contextmanager
def temporary_copy(blocks: Iterable[bytes]) -> Iterator[str]:
    """The path of a file that holds these bytes."""
    folder = tempfile.mkdtemp(prefix="gpuauc-")
    try:
        path = os.path.join(folder, "copy")
        with open(path, "wb", buffering=0) as copy:
            for block in blocks:
                try:
                    while block:  # With no buffer, a full disk shows here, and not on closing.
                        block = block[copy.write(block) :]
                except OSError as error:
                    raise no_room(error) from error
        yield path
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _temporary_link(path: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="gpuauc-") as folder:
        os.symlink(os.path.realpath(path), link := os.path.join(folder, "link"))
        yield link


def _read(stream: Any) -> Iterator[bytes]:
    """Waiting for a pipe to fill a whole block would keep a signal waiting too."""
    return iter(lambda: stream.read1(2**20), b"")


def _read_pipe(pipe: Any) -> Iterator[bytes]:
    """Waits are short, since a signal that comes just before one starts does not end it."""
    blocks, can_wait = _read(pipe), os.name == "posix" and not pipe.seekable()
    while True:
        if can_wait and not select.select([pipe], [], [], 0.2)[0]:
            continue
        if (block := next(blocks, None)) is None:
            return
        yield block
