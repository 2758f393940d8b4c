"""`Group`: the processes that hold a problem's rows between them.

Every rank makes the same calls in step, within its backend's scope, with classified rows (perhaps
none) whose dtype, columns and having of weights are the same on all. All get the same results.
A rank may raise anywhere, as when it runs out of memory: its `Group` then tells the others.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._compute.rows import column_blocks, fields, with_arrays
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray

Item = TypeVar("Item")


class Group(ABC):
    """Processes that can talk to each other. Every method is a collective."""

    rank: int
    size: int

    @abstractmethod
    def gather(self, item: Item) -> list[Item]:
        """Every rank's picklable item."""

    @abstractmethod
    def sum(self, array: HostArray) -> HostArray:
        """The sum of every rank's int64 or float64 array, which stays as it is."""

    @abstractmethod
    def exchange(
        self, backend: Backend, columns: list[Column], sent: Sequence[int], received: Sequence[int]
    ) -> list[Array]:
        """Send each rank in turn so many items of each column, and join what they send here."""

    def concatenate(self, own: list[Item]) -> list[Item]:
        """Every rank's items, end to end."""
        return list(itertools.chain(*self.gather(own)))

    def deal(self, backend: Backend, rows: Rows, sent: list[int]) -> Rows:
        """`exchange` rows, of which no rank knows how many it will get."""
        received = [sizes[self.rank] for sizes in self.gather(sent)]
        return with_arrays(rows, self.exchange(backend, fields(rows), sent, received))

    def deal_columns(self, backend: Backend, rows: Rows) -> Rows:
        """All ranks' rows of this rank's block of columns. There is at least one for each rank."""
        n_columns = rows.n_segments
        blocks = list(itertools.pairwise(i * n_columns // self.size for i in range(self.size + 1)))
        widths = [stop - start for start, stop in blocks]
        sent = [rows.size // n_columns * width for width in widths]
        mine = self.deal(backend, column_blocks(backend, rows, blocks), sent)
        return mine._replace(n_segments=widths[self.rank])


class _Alone(Group):
    rank, size = 0, 1

    def gather(self, item: Item) -> list[Item]:
        return [item]

    def sum(self, array: HostArray) -> HostArray:
        return array

    def exchange(
        self, backend: Backend, columns: list[Column], sent: Sequence[int], received: Sequence[int]
    ) -> list[Array]:
        return [column.values for column in columns]


ALONE: Group = _Alone()
"""The group of a process that holds all the rows."""
