"""The blocks of labels, scores and weights, matched by position however each is chunked."""

from __future__ import annotations

import bisect
import itertools
import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import dask.array as da
from dask.base import collections_to_expr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import TaskRef

from gpuauc._validation.classes import one_column_advice
from gpuauc.dask._graph import Graph, Key
from gpuauc.dask._order import check_same_order
from gpuauc.dask._tasks import length


class Blocks:
    """For each column, the keys of its blocks in `graph`.

    Where sizes are unknown, equally many blocks are taken to match. Whoever finds that they do not
    calls `align`.
    """

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._names = list(arguments)
        columns = [_one_column(data, name) for name, data in arguments.items()]
        self._sizes = [_known_sizes(column) for column in columns]
        self.graph, self._keys = _blocks(dict(zip(arguments, columns, strict=True)))
        known = {sizes for sizes in self._sizes if sizes is not None}
        if len(known) > 1 or len({len(keys) for keys in self._keys}) > 1:
            self.align()

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Each block's labels, scores and perhaps weights, as arguments for a task."""
        return (tuple(map(TaskRef, keys)) for keys in zip(*self._keys, strict=True))

    def align(self) -> None:
        """Cut every column wherever any has the edge of a block."""
        edges = [
            list(itertools.accumulate(sizes or self._measure(keys), initial=0))
            for keys, sizes in zip(self._keys, self._sizes, strict=True)
        ]
        for name, own in zip(self._names, edges, strict=True):
            if own[-1] != edges[0][-1]:
                raise ValueError(
                    f"{name} has {own[-1]:,} rows but y_true has {edges[0][-1]:,}; "
                    f"pass one {'score' if name == 'y_score' else 'weight'} per label."
                )
        spans = list(itertools.pairwise(sorted(set().union(*edges)))) or [(0, 0)]
        self._keys = [
            self.graph.add("slice", _sliced, (_within(keys, own, *span) for span in spans))
            for keys, own in zip(self._keys, edges, strict=True)
        ]

    def _measure(self, keys: list[Key]) -> list[int]:
        lengths = self.graph.add("length", length, ([TaskRef(key)] for key in keys))
        return self.graph.run("measuring", lengths)


def _one_column(data: Any, name: str) -> Any:
    """A Dask array of one dimension, or a Dask series."""
    if isinstance(data, da.Array):
        if data.ndim == 0 or data.shape[1:] not in ((), (1,)):
            advice = f"pass one class's probabilities, or {name}.ravel() to pool a map's pixels"
            if name == "y_score" and data.shape[1:] == (2,):
                advice = one_column_advice(name)
            raise ValueError(
                f"{name} has shape {data.shape}, and gpuauc.dask takes one column; {advice}."
            )
        return data if data.ndim == 1 else data[:, 0]
    if frames := sys.modules.get("dask.dataframe"):
        if isinstance(data, frames.Series):
            return data
        if isinstance(data, frames.DataFrame):
            if len(data.columns) != 1:
                of_logits = ", or the difference of two classes' logits" * (name == "y_score")
                raise ValueError(
                    f"{name} has {len(data.columns)} columns; pass one of them{of_logits}."
                )
            return data[data.columns[0]]
    raise TypeError(
        f"{name} must be a Dask array or series, got {type(data).__name__}; wrap it with "
        "dask.array.from_array, or call the function of the same name in gpuauc."
    )


def _known_sizes(column: Any) -> tuple[int, ...] | None:
    if not isinstance(column, da.Array) or math.isnan(column.shape[0]):
        return None
    return tuple(column.chunks[0])


def _blocks(columns: Mapping[str, Any]) -> tuple[Graph, list[list[Key]]]:
    """The columns' graph, and the keys of each one's blocks.

    Arrays are optimised together, and so are series. Apart, each would repeat the steps that they
    share, and a shuffle among those would give the labels one order and the scores another.
    """
    graph = Graph(next(iter(columns.values())))
    arrays = {name: column for name, column in columns.items() if isinstance(column, da.Array)}
    series = {name: column for name, column in columns.items() if name not in arrays}
    keys = {name: array.__dask_keys__() for name, array in arrays.items()}
    plans = {}
    if arrays:
        merged = HighLevelGraph.merge(*(array.__dask_graph__() for array in arrays.values()))
        graph.include(next(iter(arrays.values())).__dask_optimize__(merged, list(keys.values())))
    if series:
        together = collections_to_expr(list(series.values())).optimize()
        graph.include(together.__dask_graph__())
        keys |= zip(series, together.__dask_keys__(), strict=True)
        plans = dict(zip(series, together.operands, strict=True))
    check_same_order(columns, plans)
    return graph, [keys[name] for name in columns]


def _within(keys: list[Key], edges: list[int], start: int, stop: int) -> tuple[Any, slice]:
    """The block that holds these rows of a column, and where."""
    index = min(bisect.bisect_right(edges, start), len(keys)) - 1
    return TaskRef(keys[index]), slice(start - edges[index], stop - edges[index])


def _sliced(block: Any, rows: slice) -> Any:
    return getattr(block, "iloc", block)[rows]
