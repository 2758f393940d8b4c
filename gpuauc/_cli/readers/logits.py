"""Scores that may be logits: the columns of ``--class``, or an item of a list.

One class's logit does not rank the rows as the model does, since a constant added to a whole row
changes no prediction. Independent scores, as of several labels, look just the same.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpuauc._cli.readers.items import last_index
from gpuauc._cli.readers.source import RowReader, absent_rows, quoted
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.softmax import ROUNDING, Normalization, log_odds
from gpuauc._report.logits import distinct_probabilities

# A logit, its log-odds and its probability, and what sorting them takes.
_BYTES_TO_NORMALIZE = 80
_BLOCK_CELLS = 2**20


def read_scores(
    source: RowReader,
    names: Sequence[str],
    are_classes: bool,
    normalization: Normalization | None,
    memory: int,
) -> dict[str, HostArray]:
    """Each column as it is to be ranked. A softmax must fit in `memory` bytes."""
    scores = {name: source.numbers(name) for name in names}
    if normalization is None:
        for name, values in scores.items():
            count, row = source.store.find(_is_no_probability, values)
            if count and (are_classes or source.list_length(name) > 1):
                raise ValueError(
                    f"Column {name!r} has {quoted(source.cell(name, row))} in "
                    f"{source.place(name, row)}, which is no probability. Pass --normalization "
                    f"softmax if {'the columns are' if are_classes else 'the list holds'} the "
                    "classes' logits, or --normalization none to rank each as it is."
                )
    elif normalization == "softmax" and are_classes:
        _check_room(source, len(names), memory)
        logits = [np.where(absent_rows(x), np.nan, np.ma.getdata(x)) for x in scores.values()]
        return dict(zip(names, _softmax(np.stack(logits, axis=1), slice(None)), strict=True))
    elif normalization == "softmax":
        lengths = {name: n for name in names if (n := source.list_length(name)) > 1}
        if not lengths:
            raise ValueError(
                "--normalization softmax needs every class's logit: pass --class for each, or an "
                "item of a list of them, as in --score 'logits[1]'."
            )
        for name, length in lengths.items():
            _check_room(source, length, memory)
            absent, index = absent_rows(scores[name]), last_index(name)
            (found,) = _softmax(source.lists(name, length), slice(index, index + 1))
            scores[name] = np.where(absent, np.nan, found)
    return scores


def _is_no_probability(block: HostArray) -> HostArray:
    values = np.ma.getdata(block)
    outside: HostArray = (values < -ROUNDING) | (values > 1 + ROUNDING)
    outside &= ~np.ma.getmaskarray(block)
    return outside


def _check_room(source: RowReader, n_classes: int, memory: int) -> None:
    if source.store.on_disk or len(source) * n_classes * _BYTES_TO_NORMALIZE > memory:
        raise MemoryError(
            "--normalization softmax needs all the logits in memory, and these do not fit; raise "
            "any --memory-limit, or save the probabilities as float64."
        )


def _softmax(logits: HostArray, classes: slice) -> HostArray:
    """A row of probabilities for each of these classes."""
    step = max(_BLOCK_CELLS // logits.shape[1], 1)
    blocks = (logits[start : start + step] for start in range(0, len(logits), step))
    odds = np.concat([log_odds(np, block)[:, classes].copy() for block in blocks]).T
    return distinct_probabilities(odds)
