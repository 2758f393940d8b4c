"""What the emulator counts, beyond what the mock device does."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tests import mock_device


class Traffic(NamedTuple):
    """What one launch or library call asks of global memory; see traffic.h."""

    name: str
    n_bytes: int
    sectors: int
    atomics: int

    @classmethod
    def streamed(cls, name, n_bytes):
        """A model of a library call: whole sectors, and no atomics."""
        return cls(name, n_bytes, -(-n_bytes // 32), 0)

    @classmethod
    def of_sort(cls, size, key_bytes, value_bytes=0):
        """Onesweep: one read of the keys, and for each byte of a key one read and write of all."""
        moved = size * (key_bytes + 2 * key_bytes * (key_bytes + value_bytes))
        return cls.streamed("library sort (model)", moved)


@dataclass
class Usage(mock_device.Usage):
    """Its `launches` are only of CuPy's own kernels, whose traffic is not counted."""

    kernels: list = field(default_factory=list)
    """The name of each of our own kernels launched, in order."""
    traffic: list = field(default_factory=list)
    """A `Traffic` for each of those, and for each sort and fill."""
    counts_traffic: bool = False
    """Whether launches count their bytes and sectors too, which takes several times as long."""

    @property
    def global_atomics(self):
        return sum(step.atomics for step in self.traffic)

    def note_sort(self, size, key_bytes, value_bytes):
        super().note_sort(size, key_bytes, value_bytes)
        self.traffic.append(Traffic.of_sort(size, key_bytes, value_bytes))

    def note_fill(self, n_bytes):
        self.traffic.append(Traffic.streamed("library fill (model)", n_bytes))


def watch(*, traffic=False):
    """Count the syncs, bytes, launches and sorts of a block, in a `Usage`."""
    return mock_device.watch(Usage(counts_traffic=traffic))


def watchers():
    return [usage for usage in mock_device.machine.watchers if isinstance(usage, Usage)]
