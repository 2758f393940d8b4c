"""From the command's arguments to checked arrays."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpuauc._cli.readers.arrays import Arrays
from gpuauc._cli.readers.labels import read_labels
from gpuauc._cli.readers.source import Source, TextOptions, absent_rows
from gpuauc._inputs.dtypes import HostArray
from gpuauc._report.extra import require
from gpuauc._validation.policy import NanPolicy

_UNREAD = (".xlsx", ".xls", ".ods", ".feather", ".arrow", ".pkl", ".zip", ".bz2", ".xz", ".h5")


class Request(NamedTuple):
    """Which files and columns to read, and how."""

    files: Sequence[str]
    label: str
    scores: Sequence[str]
    positive: str | None = None
    weight: str | None = None
    group: str | None = None
    nan_policy: NanPolicy = "raise"
    text: TextOptions = TextOptions()


class Predictions(NamedTuple):
    """Columns of one length, in which a missing value is masked or NaN."""

    paths: list[str]
    is_positive: HostArray
    scores: dict[str, HostArray]
    weights: HostArray | None
    groups: HostArray | None
    doubts: list[str]


def read_predictions(request: Request) -> Predictions:
    _, label, scores, positive, weight, group, nan_policy, text = request
    if repeated := [name for name in scores if scores.count(name) > 1]:
        raise ValueError(f"--score {repeated[0]!r} is given twice.")
    names = list(dict.fromkeys(n for n in (label, *scores, weight, group) if n is not None))
    paths = _expand(request.files)
    with _open(paths, names, text) as source:
        paths = paths or names
        if not len(source):
            raise ValueError(f"{paths[0]} has no rows.")
        is_positive, absent = read_labels(source, label, positive, text.decimal)
        labels = np.ma.masked_array(is_positive, absent) if absent.any() else is_positive
        models = {name: source.numbers(name) for name in scores}
        groups = None if group is None else _read_groups(source, group)
        weights = None if weight is None else _read_weights(source, weight)
        needed = [(label, labels), *models.items()]
        if group is not None and groups is not None:
            needed.append((group, groups))
        _check_missing(source, needed, nan_policy)
        doubts = [] if group is None else source.doubts(group)
    return Predictions(paths, labels, models, weights, groups, doubts)


def _expand(patterns: Sequence[str]) -> list[str]:
    """The files, each once. A name that exists is never taken as a pattern."""
    paths: dict[str, str] = {}
    for pattern in patterns:
        if os.path.exists(pattern):
            found = [pattern]
        else:
            found = sorted(glob.glob(os.path.expanduser(pattern), recursive=True))
        if not found:
            raise ValueError(f"There is no local file {pattern}.")
        for path in found:
            if os.path.isdir(path):
                example = os.path.join(path, "*.parquet")
                raise ValueError(f"{path} is a directory; name its files, as in '{example}'.")
            if not os.path.isfile(path):
                raise ValueError(f"{path} can be read only once; save it to a file first.")
            if path.lower().endswith(_UNREAD):
                raise ValueError(f"{path} is in a format that is not read; save CSV or Parquet.")
            paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())


@contextmanager
def _open(paths: list[str], names: list[str], text: TextOptions) -> Iterator[Source]:
    if any(path.lower().endswith(".npy") for path in paths):
        raise ValueError("A .npy file is one column; give it as --label or --score, with no FILE.")
    if not paths or any(path.lower().endswith(".npz") for path in paths):
        if len(paths) > 1:
            raise ValueError("A .npz file is read alone; join the arrays into one file first.")
        yield Arrays(paths[0] if paths else None, names)
        return
    require("Reading this file", "duckdb")
    from gpuauc._cli.readers.sql import connect, reading
    from gpuauc._cli.readers.tables import Tables

    with connect() as database, reading(paths[0] if len(paths) == 1 else "One of the files"):
        yield Tables(database, paths, names, text)


def _read_groups(source: Source, name: str) -> HostArray:
    """Whole numbers, so that a stored fraction names a group as it does in text."""
    keys = source.keys(name)
    if keys.dtype.kind != "f":
        return keys
    numbered = np.unique(np.ma.getdata(keys), return_inverse=True)[1]
    groups: HostArray = np.ma.masked_array(numbered, absent_rows(keys))
    return groups


def _read_weights(source: Source, name: str) -> HostArray:
    weights = source.numbers(name)
    values = np.ma.getdata(weights)
    absent = absent_rows(weights)
    bad = absent | (values < 0) | np.isinf(values)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"Column {name!r} has {'no weight' if absent[row] else f'the weight {values[row]}'} "
            f"in {source.place(name, row)}; weights must be finite and at least 0."
        )
    return values


def _check_missing(
    source: Source, columns: list[tuple[str, HostArray]], nan_policy: NanPolicy
) -> None:
    incomplete = np.zeros(len(source), bool)
    for name, values in columns:
        absent = absent_rows(values)
        if not (count := int(np.count_nonzero(absent))):
            continue
        if nan_policy == "raise":
            raise ValueError(
                f"Column {name!r} has {count:,} NaN or missing value{'s' * (count > 1)}, "
                f"the first in {source.place(name, int(absent.argmax()))}; "
                "pass --nan-policy omit to leave out those rows."
            )
        incomplete |= absent
        if incomplete.all():
            raise ValueError(f"No row is left once those with no value in {name!r} are omitted.")
