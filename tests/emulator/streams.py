"""Devices, streams and events.

Work on the current stream is done at once. A copy on any other stream is put off for as long as
CUDA allows, so that code which does not wait for it reads poison.
"""

from collections import deque

from tests.emulator.state import N_DEVICES, DeviceError, state

SHARED_BYTES = 64 * 1024


class Device:
    def __init__(self, device=None):
        self.id = state.local.device if device is None else int(device)
        if not 0 <= self.id < N_DEVICES:
            raise DeviceError(f"there is no device {self.id}")

    @property
    def attributes(self):
        """Small, so that blocks stride and histograms overflow shared memory on few rows."""
        return {
            "MultiProcessorCount": 2,
            "MaxThreadsPerMultiProcessor": 1024,
            "MaxSharedMemoryPerBlockOptin": SHARED_BYTES,
        }

    def synchronize(self):
        state.sync()

    def use(self):
        state.set_device(self.id)
        return self

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and self.id == other.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        vars(state.local).setdefault("devices", []).append(state.local.device)
        return self.use()

    def __exit__(self, *error):
        state.set_device(state.local.devices.pop())


class Event:
    def __init__(self, block=False, disable_timing=False):
        self.stream, self.position, self.time = None, 0, 0

    @property
    def done(self):
        return self.stream is None or self.stream.n_done >= self.position

    def synchronize(self):
        state.sync()
        self.finish()

    def finish(self):
        with state.lock:
            while not self.done:
                self.stream.pending.popleft()()
                self.stream.n_done += 1


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else id(self)
        self.pending, self.n_done = deque(), 0
        self.horizon = 0
        """This stream is ordered after the uses of memory up to this time."""

    @classmethod
    def from_external(cls, obj):
        stream = cls()
        version, stream.ptr = obj.__cuda_stream__()
        if version != 0 or not isinstance(stream.ptr, int):
            raise TypeError("__cuda_stream__() must return (0, int)")
        return stream

    def record(self, event=None):
        event = event or Event()
        with state.lock:
            event.stream, event.position = self, self.n_done + len(self.pending)
            event.time = state.clock if self is get_current_stream() else self.horizon
        return event

    def wait_event(self, event):
        self.horizon = max(self.horizon, event.time)
        event.finish()

    def synchronize(self):
        self.record().synchronize()

    def enqueue(self, work, allocation):
        """Run or put off a copy into `allocation`."""
        if self is get_current_stream():
            allocation.last_use = state.tick()
            work()
        elif allocation.last_use > self.horizon:
            raise DeviceError("a copy is not ordered after another stream's use of its target")
        else:
            self.pending.append(work)

    def __enter__(self):
        vars(state.local).setdefault("streams", []).append(state.local.stream)
        state.local.stream = self
        return self

    def __exit__(self, *error):
        state.local.stream = state.local.streams.pop()


_NULL = Stream(null=True)


def get_current_stream():
    return state.local.stream or _NULL
