"""Adding tasks to the graph of the inputs, and running them on whatever scheduler is current."""

from __future__ import annotations

import contextlib
import functools
import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.highlevelgraph import HighLevelGraph
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from gpuauc._process.progress import Progress

Key: TypeAlias = Hashable
Result = TypeVar("Result")

_FAN_IN = 8


class Capacity(NamedTuple):
    tasks: int
    """How many run at once in all."""
    threads: int
    """The most that run at once in one process."""
    task_bytes: int | None
    """The least that a worker's own memory limit leaves for each of its threads."""


class Graph:
    """A growing graph, for the scheduler of a collection. A run computes only what it needs."""

    def __init__(self, collection: Any) -> None:
        self._get = get_scheduler(collections=[collection])
        # With a cluster, that is a method of its client.
        self._client: Any = getattr(self._get, "__self__", None)
        self._graph = HighLevelGraph({}, {})

    def include(self, graph: Any) -> None:
        if not isinstance(graph, HighLevelGraph):
            graph = HighLevelGraph.from_collections(f"gpuauc-input-{uuid.uuid4().hex}", graph)
        self._graph = HighLevelGraph.merge(self._graph, graph)

    def add(
        self, name: str, function: Callable[..., Any], arguments: Iterable[Sequence[Any]]
    ) -> list[Key]:
        """A task for each sequence of arguments, among which a `TaskRef` stands for a result."""
        layer = f"gpuauc-{name}-{uuid.uuid4().hex}"
        tasks = {(layer, i): Task((layer, i), function, *each) for i, each in enumerate(arguments)}
        self._graph = HighLevelGraph(
            {**self._graph.layers, layer: tasks},
            {**self._graph.dependencies, layer: set(self._graph.layers)},
        )
        return list(tasks)

    def reduce(
        self, activity: str, keys: list[Key], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Merge the tasks' results in a tree, of which only the top reaches this process."""
        while len(keys) > _FAN_IN:
            groups = (keys[start : start + _FAN_IN] for start in range(0, len(keys), _FAN_IN))
            keys = self.add("merge", _merged, ((merge, *map(TaskRef, group)) for group in groups))
        top: list[Result] = self.run(activity, keys)
        return _merged(merge, *top)

    def run(self, activity: str, keys: list[Key]) -> list[Any]:
        graph = self._graph.cull(set(keys))
        if self._client is not None:
            return self._run_on_cluster(activity, graph, keys)
        with Progress(activity, len(graph)) as progress:
            # Dask's callbacks see the tasks of every thread, so none is set unless it is shown.
            count = Callback(posttask=lambda *_: progress.advance())
            with count if progress.enabled else contextlib.nullcontext():
                return list(self._get(graph, keys))

    def capacity(self) -> Capacity:
        if self._client is None:
            threads = dask.config.get("num_workers", None) or CPU_COUNT
            return Capacity(threads, threads, None)
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        threads = [worker["nthreads"] for worker in workers] or [1]
        limits = [w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"]]
        return Capacity(sum(threads), max(threads), min(limits, default=None))

    def _run_on_cluster(self, activity: str, graph: Any, keys: list[Key]) -> list[Any]:
        from distributed import as_completed

        futures = self._client.get(graph, keys, sync=False)
        results = {}
        try:
            with Progress(activity, len(keys)) as progress:
                for future in as_completed(futures, loop=self._client.loop):
                    results[future.key] = future.result()
                    progress.advance()
        finally:
            # After Ctrl-C a traceback keeps the futures alive, and so the cluster working.
            for future in futures:
                future.release()
        return [results[key] for key in keys]


def _merged(merge: Callable[[Result, Result], Result], *parts: Result) -> Result:
    return functools.reduce(merge, parts)
