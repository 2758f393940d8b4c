"""From the command's arguments to checked arrays."""

from __future__ import annotations

import functools
import operator
import shlex
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from gpuauc._cli.readers.labels import read_classes, read_labels, read_texts
from gpuauc._cli.readers.logits import read_scores
from gpuauc._cli.readers.opening import Opener
from gpuauc._cli.readers.source import FileOptions, RowReader, TooManyValues, absent_rows
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.softmax import Normalization
from gpuauc._process.memory import available_host_memory
from gpuauc._report.models import MAX_SLICES
from gpuauc._validation.policy import NanPolicy


class Request(NamedTuple):
    """Which files and columns to read, and how."""

    files: Sequence[str]
    labels: Sequence[str]
    """Of several, each goes with the scores in its place, and a cell is omitted alone."""
    scores: Sequence[str]
    positive: str | None = None
    weight: str | None = None
    group: str | None = None
    nan_policy: NanPolicy = "raise"
    options: FileOptions = FileOptions()
    join: str | None = None
    on: Sequence[str] = ()
    classes: Sequence[str] = ()
    """The labels, if each row is to be given its place among them, and not its being positive."""
    texts: Sequence[str] = ()
    """Further columns, to be read as categories."""
    normalization: Normalization | None = None
    memory: int | None = None
    """The bytes that reading may take. By default, half of what is free."""


class Categories(NamedTuple):
    codes: HostArray
    """Each row's place among the names; masked where its cell is empty."""
    names: list[str]


class Predictions(NamedTuple):
    """Columns of one length. Only categories, or several labels and their scores, have gaps."""

    paths: list[str]
    labels: dict[str, HostArray]
    scores: dict[str, HostArray]
    weights: HostArray | None
    groups: HostArray | None
    texts: dict[str, Categories]
    n_omitted: int
    doubts: list[str]


def read_predictions(request: Request) -> Predictions:
    labels, scores, weight, group = request.labels, request.scores, request.weight, request.group
    if repeated := [name for name in scores if scores.count(name) > 1]:
        raise ValueError(f"--score {repeated[0]!r} is given twice.")
    if (request.join is None) == bool(request.on):
        raise ValueError("--join OTHER and --on KEY go together; pass both.")
    request.options.check()
    named = (*labels, *scores, weight, group, *request.texts)
    names = list(dict.fromkeys(name for name in named if name is not None))
    memory = request.memory or available_host_memory() // 2
    with ExitStack() as cleanup:
        opener = Opener(names, request.options, memory, cleanup)
        if request.join is None:
            source = of_labels = opener.pooled(request.files)
        else:
            on = list(dict.fromkeys(request.on))
            source = joined = opener.joined(request.files, request.join, on, labels, scores)
            of_labels = joined.preferring_second()
        paths = [file.name for file in opener.files] or names
        return _read(source, of_labels, request, paths, memory)


def _read(
    source: RowReader, of_labels: RowReader, request: Request, paths: list[str], memory: int
) -> Predictions:
    group, decimal = request.group, request.options.decimal
    if not len(source):
        raise ValueError(f"{paths[0]} has no rows.")
    if request.classes:
        labels = {n: read_classes(of_labels, n, request.classes, decimal) for n in request.labels}
    else:
        labels = {n: read_labels(of_labels, n, request.positive, decimal) for n in request.labels}
    texts = {name: _read_slices(source, name) for name in request.texts}
    # Independent labels do not compete, so each one's logit ranks the rows as the model does.
    normalization = "none" if len(labels) > 1 else request.normalization
    models = read_scores(source, request.scores, bool(request.classes), normalization, memory)
    weights = None if request.weight is None else _read_weights(source, request.weight)
    needed = [(of_labels, *each) for each in labels.items()]
    needed += [(source, *each) for each in models.items()]
    if len(labels) > 1:
        for column in needed:
            _complete_rows([column], request.nan_policy)  # Only for what it refuses.
        needed = []
    groups, doubts = None, source.doubts()
    if group is not None:
        groups = _read_groups(source, group, request.options)
        needed.append((source, group, groups))
    for name in dict.fromkeys(name for name in (group, *request.texts) if name is not None):
        doubts += source.doubts(name)
    complete = _complete_rows(needed, request.nan_policy)

    def kept(column: HostArray) -> HostArray:
        return column if complete is None else source.store.map(operator.getitem, column, complete)

    labels = {name: kept(each) for name, each in labels.items()}
    return Predictions(
        paths,
        labels,
        {name: kept(scores) for name, scores in models.items()},
        None if weights is None else kept(weights),
        None if groups is None else kept(groups),
        {name: Categories(kept(codes), names) for name, (codes, names) in texts.items()},
        len(source) - len(labels[request.labels[0]]),
        doubts,
    )


def _read_slices(source: RowReader, name: str) -> Categories:
    try:
        return Categories(*read_texts(source, name, MAX_SLICES))
    except TooManyValues as error:
        raise ValueError(
            f"--by {name!r} has {error.count:,} distinct values, and at most {MAX_SLICES:,} can be "
            "slices; put them into bands first."
        ) from None


def _read_groups(source: RowReader, name: str, options: FileOptions) -> HostArray:
    """Whole numbers, so that a stored fraction names a group as it does in text."""
    if "" not in options.missing and (marks := source.missing_marks(name)):
        raise ValueError(
            f"Column {name!r} has the id {marks[0]!r}; if those rows have no id, pass "
            f"--missing={shlex.quote(marks[0])} --nan-policy omit, or if it is one, --missing=''."
        )
    keys = source.keys(name)
    if keys.dtype.kind != "f":
        return keys
    numbered = np.unique(np.ma.getdata(keys), return_inverse=True)[1]
    absent = absent_rows(keys)
    groups: HostArray = np.ma.masked_array(numbered, absent) if absent.any() else numbered
    return groups


def _read_weights(source: RowReader, name: str) -> HostArray:
    def is_bad(block: HostArray) -> HostArray:
        values = np.ma.getdata(block)
        bad: HostArray = absent_rows(block) | (values < 0) | np.isinf(values)
        return bad

    weights = source.numbers(name)
    count, row = source.store.find(is_bad, weights)
    if count:
        is_absent = absent_rows(weights[row : row + 1])[0]
        raise ValueError(
            f"Column {name!r} has {'no weight' if is_absent else f'the weight {weights[row]}'} "
            f"in {source.place(name, row)}; weights must be finite and at least 0."
        )
    return weights


def _complete_rows(
    columns: list[tuple[RowReader, str, HostArray]], nan_policy: NanPolicy
) -> HostArray | None:
    """Which rows have a value in every column; None if all do."""
    lacking = []
    for source, name, values in columns:
        count, row = source.store.find(absent_rows, values)
        if count == len(source):
            raise ValueError(f"No row is left to score: column {name!r} has no value in any.")
        if count and nan_policy == "raise":
            raise ValueError(
                f"Column {name!r} has {count:,} NaN or missing value{'s' * (count > 1)}, "
                f"the first in {source.place(name, row)}; "
                "pass --nan-policy omit to leave out those rows."
            )
        if count:
            lacking.append(values)
    if not lacking:
        return None
    complete = source.store.map(
        lambda *blocks: ~functools.reduce(operator.or_, map(absent_rows, blocks)), *lacking
    )
    if not complete.any():
        raise ValueError("No row is left once those with a missing value are omitted.")
    return complete
