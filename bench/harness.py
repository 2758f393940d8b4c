"""Checks answers, times them, and records the figures."""

from __future__ import annotations

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[[], Any]
FASTEST = "the fastest peer"

_PEER_TOLERANCE = 1e-3  # Several peers count in float32.
_MIN_SECONDS, _LONG_SECONDS = 0.5, 1.0


@dataclass(frozen=True)
class Timing:
    seconds: float
    """The median."""
    spread: float
    """The interquartile range, as a share of the median."""
    runs: int
    extra_bytes: int | None = None
    agrees: bool = True


@dataclass(frozen=True)
class Race:
    suite: str
    work: str
    ours: Timing
    peers: dict[str, Timing]
    read_seconds: float | None

    def ratio(self, peer: str) -> float:
        """How many times faster we are than a peer, or than `FASTEST`."""
        timings = self.peers.values() if peer == FASTEST else [self.peers[peer]]
        return min(timing.seconds for timing in timings) / self.ours.seconds


@dataclass(frozen=True)
class Figure:
    suite: str
    work: str
    measure: str
    value: float
    at_least: float | None
    at_most: float | None

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.value >= self.at_least
        return None if self.at_most is None else self.value <= self.at_most


@dataclass
class Bench:
    quick: bool = False
    """Shrinks the work, to show that a suite runs. Its figures mean nothing."""
    synchronize: Call = lambda: None
    """Waits for the device."""
    on_gpu: bool = False
    suite: str = ""
    races: list[Race] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    shared: dict[str, Timing] = field(default_factory=dict)

    def rows(self, n_rows: int) -> int:
        """The rows to use where the full benchmark has `n_rows`."""
        return min(n_rows, max(n_rows // 10_000, 2_000)) if self.quick else n_rows

    def race(
        self,
        work: str,
        ours: Call,
        peers: Mapping[str, Call],
        *,
        expected: Any = None,
        tolerance: float = 1e-9,
        targets: Mapping[str, float] | None = None,
        read: Call | None = None,
        same_as: str | None = None,
    ) -> Race:
        """Check and time our call beside the peers'.

        Each call returns a number or a NumPy array. Ours must be within `tolerance` of `expected`,
        by default the first peer's answer, or the run fails. A peer that is off is only marked.
        `targets` maps a peer's name, or `FASTEST`, to the least speed-up that we aim for. `read`
        merely reads the inputs. Races that are the `same_as` one name do the same work in several
        suites, so our call is timed only in the first, and the page gives one figure for it.
        """
        if expected is None and not peers:
            raise ValueError(f"{work}: there is nothing to check our answer against.")
        timings = {}
        for name, call in peers.items():
            answer, timing = self._measure(call)
            expected = answer if expected is None else expected
            timings[name] = Timing(*timing, _close(answer, expected, _PEER_TOLERANCE))
        if not _close(answer := ours(), expected, tolerance):
            raise AssertionError(f"{work}: we give {answer}, and the reference {expected}.")
        reading = None if read is None else self.time(read)
        own = self.shared.get(same_as or "") or Timing(*self._measure(ours)[1])
        if same_as is not None:
            self.shared[same_as] = own
        race = Race(self.suite, work, own, timings, reading)
        self.races.append(race)
        others = "".join(f", {name} {t.seconds * 1e3:.4g}" for name, t in timings.items())
        print(f"{work}: gpuauc {race.ours.seconds * 1e3:.4g} ms{others}", flush=True)
        for peer, least in (targets or {}).items():
            if peer in timings or (peer == FASTEST and timings):
                self.figure(work, f"times faster than {peer}", race.ratio(peer), at_least=least)
        return race

    def figure(
        self,
        work: str,
        measure: str,
        value: float,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        """Record one figure, with its target if it has one. `measure` names the unit."""
        figure = Figure(self.suite, work, measure, float(value), at_least, at_most)
        self.figures.append(figure)
        verdict = {True: " (met)", False: " (MISSED)", None: ""}[figure.met]
        print(f"    {work}: {value:.4g} {measure}{verdict}", flush=True)

    def time(self, call: Call) -> float:
        """The median seconds of a call."""
        return self._measure(call)[1][0]

    def _measure(self, call: Call) -> tuple[Any, tuple[float, float, int, int | None]]:
        """The first run gives the answer and the memory. It is a warm-up, unless it is long."""
        self.synchronize()
        if not self.quick:  # With the peers imported, it takes longer than a quick call.
            gc.collect()
        before = None if self.on_gpu else reset_peak_memory()
        answer, first = self._once(call)
        extra = None if before is None else max(peak_memory() - before, 0)
        long = first > _LONG_SECONDS
        times = [first] if long or self.quick else []
        while not self.quick and (len(times) < (2 if long else 7) or sum(times) < _MIN_SECONDS):
            times.append(self._once(call)[1])
        # Of two long runs the first may have paid for imports, so the better one stands.
        middle = min(times) if long else statistics.median(times)
        low, high = np.percentile(times, [25, 75])
        return answer, (middle, float(high - low) / middle, len(times), extra)

    def _once(self, call: Call) -> tuple[Any, float]:
        start = time.perf_counter()
        answer = call()
        self.synchronize()
        return answer, time.perf_counter() - start


def reset_peak_memory() -> int | None:
    """Start a new peak of resident memory, and return it. None where Linux's counters are not."""
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # Freed memory would be reused unseen.
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return peak_memory()


def peak_memory() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _close(answer: Any, expected: Any, tolerance: float) -> bool:
    same_shape = np.shape(answer) == np.shape(expected)
    return same_shape and bool(np.allclose(answer, expected, rtol=0, atol=tolerance))
