"""The state of the mock machine that tests set and watch."""

import enum
import threading
from dataclasses import dataclass, field

from tests.mock_device.cards import CARDS


class Status(enum.IntEnum):
    """The driver and the runtime give these the same numbers."""

    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    INSUFFICIENT_DRIVER = 35
    DEVICE_UNAVAILABLE = 46
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_CONTEXT = 201
    INVALID_PTX = 218
    UNSUPPORTED_PTX_VERSION = 222
    INVALID_HANDLE = 400
    NOT_FOUND = 500
    NOT_READY = 600
    LAUNCH_OUT_OF_RESOURCES = 701
    LAUNCH_FAILED = 719
    NOT_SUPPORTED = 801
    UNKNOWN = 999


class Refusal(Exception):
    """Ends a call of the API with this status. The detail joins the message that CuPy raises."""

    def __init__(self, status, detail=""):
        self.status, self.detail = status, detail


@dataclass
class Usage:
    """What happened within `watch`."""

    syncs: int = 0
    """The times that the host waited for the device."""
    peak_bytes: int = 0
    """The most memory that arrays held at once, beyond what they held at the start."""
    frees: int = 0
    """The blocks given back to the driver. Each waits for the device, apart from `syncs`."""
    launches: list = field(default_factory=list)
    """A `kernels.Launched` for each kernel, CuPy's own among them."""
    sorts: list = field(default_factory=list)
    """The length of each call of the library's sort or argsort."""
    devices: set = field(default_factory=set)
    """The devices on which any thread did something that opens a context."""

    def note_sort(self, size, key_bytes, value_bytes):
        self.sorts.append(size)

    def note_fill(self, n_bytes):
        """For the emulator, which counts traffic."""


class _Thread(threading.local):
    device = 0


class Machine:
    def __init__(self):
        self.cards = list(CARDS.values())
        self.plugged_in = False
        """If not, it has no driver, as far as a program that looks for a GPU can tell."""
        self.driver_version = 13_000
        self.failures = {}
        """Statuses for the names of calls that are to fail, or for "context": all that need one."""
        self.thread = _Thread()
        self.watchers, self.peaks = [], []
        """A `Usage` and a `PeakBytes` for each `watch` that is open."""
        self.lock = threading.RLock()

    @property
    def device(self):
        return self.thread.device

    def card(self, device):
        if not 0 <= device < len(self.cards):
            raise Refusal(Status.INVALID_DEVICE)
        return self.cards[device]

    def count_sync(self):
        for usage in self.watchers:
            usage.syncs += 1

    def use_context(self, device):
        if "context" in self.failures:
            raise Refusal(self.failures["context"])
        for usage in self.watchers:
            usage.devices.add(device)


machine = Machine()
