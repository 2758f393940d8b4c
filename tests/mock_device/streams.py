"""Streams and events, in the least helpful order that CUDA allows.

Nothing runs until the host waits for it. What it depends on in other streams then runs as early as
it may. So a missing wait shows as a wrong value: poison, or data that was overwritten too soon.
"""

import threading
import time
from collections import deque

from tests.mock_device.calls import Handles
from tests.mock_device.machine import Refusal, Status, machine

LEGACY, PER_THREAD = 1, 2
"""The handles of the default streams. The null handle is the legacy one's too."""

created, events = Handles(), Handles()
_defaults = {}
_busy = {}  # The streams that have work, as an ordered set.


class Stream:
    def __init__(self, blocking=True):
        self.device = machine.device
        self.blocking = blocking
        """Whether it takes turns with the legacy default stream."""
        self.n_done = 0
        self._work, self._waits = deque(), deque()

    @property
    def n_enqueued(self):
        return self.n_done + len(self._work)

    def enqueue(self, work):
        legacy = _defaults.get((self.device, None))
        for other in _busy:
            implied = legacy in (self, other) and self.blocking and other.blocking
            if implied and other is not self and other.device == self.device:
                self._waits.append((self.n_enqueued, other, other.n_enqueued))
        self._work.append(work)
        _busy[self] = None

    def wait_for(self, event):
        if not event.done:
            self._waits.append((self.n_enqueued, event.stream, event.position))
            self.enqueue(lambda: None)

    def catch_up(self):
        """Run all that would come before new work here."""
        self.enqueue(lambda: None)
        self.finish()

    def finish(self, position=None):
        """Run the work before a position, or all of it."""
        position = self.n_enqueued if position is None else position
        while self._waits and self._waits[0][0] < position:
            _, other, needed = self._waits.popleft()
            other.finish(needed)
        while self.n_done < position:
            work = self._work.popleft()
            self.n_done += 1
            if not self._work:
                del _busy[self]
            work()


class Event:
    def __init__(self, timed):
        self.timed = timed
        self.stream, self.position, self.seconds = None, 0, None

    @property
    def done(self):
        return self.stream is None or self.stream.n_done >= self.position

    def record(self, stream):
        stream.enqueue(lambda: setattr(self, "seconds", time.perf_counter()))
        self.stream, self.position = stream, stream.n_enqueued

    def finish(self):
        if not self.done:
            self.stream.finish(self.position)

    def milliseconds_since(self, start):
        """The time that the host took over the work between the two."""
        if not all(event.timed and event.stream for event in (start, self)):
            raise Refusal(Status.INVALID_HANDLE, "an event is untimed, or was never recorded")
        if not (start.done and self.done):
            raise Refusal(Status.NOT_READY)
        return 1000 * (self.seconds - start.seconds)


def find(handle):
    if handle > PER_THREAD:
        return created[handle]
    key = machine.device, threading.current_thread() if handle == PER_THREAD else None
    if key not in _defaults:
        _defaults[key] = Stream()
    return _defaults[key]


def for_work(handle):
    """A stream in which the current device may launch."""
    if (stream := find(handle)).device != machine.device:
        raise Refusal(Status.INVALID_HANDLE, f"the stream is of device {stream.device}")
    return stream


def finish_all(device=None):
    for stream in list(_busy):
        if device in (None, stream.device):
            stream.finish()
