"""A GPU backend whose kernels are each checked on a device before their first use there.

A device on which a check, a compile or the start has failed is not trusted again. A backend that
was named then raises. One that "auto" chose finishes the call in hand with NumPy in place of its
kernels, so nothing above it starts again, loses state or leaves the other ranks waiting.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any, cast

import numpy as np

from gpuauc._backends import describe_error, is_out_of_memory, routing, short_cuts
from gpuauc._backends.contract import Backend, Route, WrongResultError
from gpuauc._dispatch import selfcheck
from gpuauc._dispatch.edge_cases import types_of
from gpuauc._dispatch.reference import PRIMITIVES, kernel_of, run_on_host
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, Array
from gpuauc._process.warnings import warn

_FLOATS = Column(np.empty(0, np.float32), FLOAT32)
# This work also runs the array library's own kernels, which can fail to compile where ours do not:
# CuPy's include the toolkit's headers. Other work is spared the seconds that it takes to try one.
_WORK_ON_ARRAYS = ("table", "placements", "segments")


class _Health:
    """What one backend has shown on each device."""

    def __init__(self) -> None:
        self.passed: set[Hashable] = set()
        self.failures: dict[Hashable, str] = {}
        self.warned: set[Hashable] = set()


@functools.cache
def _health_of(backend: Backend) -> _Health:
    return _Health()


@functools.cache
def _guard_of(backend: Backend, is_named: bool) -> _Guard:
    return _Guard(backend, is_named)


def started(backend: Backend, anchor: Column, work: str, *, is_named: bool) -> Backend | None:
    """The backend under guard, ready on the anchor's device; or None if "auto" must go on."""
    guard = _guard_of(backend, is_named)
    return cast(Backend, guard) if guard.start(anchor, work) else None


@Backend.register
class _Guard:
    """Has all of the backend's attributes."""

    def __init__(self, backend: Backend, is_named: bool) -> None:
        self._backend, self._is_named = backend, is_named
        self._health = _health_of(backend)
        self.xp = _Namespace(self, backend.xp) if backend.on_gpu else backend.xp
        guarded = {name: self._guarded(name) for name in short_cuts.COSTS}
        self.short_cuts = dataclasses.replace(backend.short_cuts, **guarded)

    def __getattr__(self, name: str) -> Any:
        if name in PRIMITIVES:
            return functools.partial(self.run, name)
        return getattr(self._backend, name)

    def _guarded(self, name: str) -> Any:
        offered = getattr(self._backend.short_cuts, name)
        if name == "label_regions":  # A library's work, with no kernel of ours.
            return offered
        if name not in PRIMITIVES:  # One that cannot be checked is not offered.
            return short_cuts.ABSENT
        return dataclasses.replace(offered, kernel=functools.partial(self.run, name))

    def start(self, anchor: Column, work: str) -> bool:
        """Open the device and run one kernel, while another backend can still take the call."""
        backend, failures = self._backend, self._health.failures
        # A device whose scope cannot be entered is known only by what the array calls it.
        device: Hashable = str(getattr(anchor.values, "device", ""))
        try:
            if device not in failures:
                with backend.scope(anchor):
                    device = backend.current_device()
                    self._check(device, "to_float64", (_FLOATS,))
                    if work in _WORK_ON_ARRAYS:
                        self._try_array_library(device)
        except (TypeError, ValueError, BufferError):
            raise  # The scope refuses the caller's array.
        except Exception as error:  # A broken GPU stack fails in ways of its own.
            if not is_out_of_memory(error):
                failures[device] = describe_error(error)
            elif self._is_named:
                raise MemoryError(str(error)) from error
            else:  # This may pass, so it is not remembered.
                self._report(device, describe_error(error), "while it is full")
                return False
        return self._is_sound(device)

    def run(self, primitive: str, *arguments: Any, **options: Any) -> Any:
        backend, failures = self._backend, self._health.failures
        device, like = backend.current_device(), (*arguments, *options.values())

        def check_route(name: str) -> None:
            self._check(device, primitive, like, name)
            if device in failures:
                raise WrongResultError

        kernel = kernel_of(backend, primitive)
        if not (is_routed := routing.is_routed(kernel)):
            self._check(device, primitive, like)
        while self._is_sound(device):
            try:
                with routing.checked_by(check_route if is_routed else None):
                    return kernel(*arguments, **options)
            except WrongResultError as error:  # A backend may check itself on the call's own rows.
                failures.setdefault(device, describe_error(error))
        return run_on_host(backend, primitive, *arguments, **options)

    def _check(
        self, device: Hashable, primitive: str, arguments: tuple[Any, ...], route: str = ""
    ) -> None:
        backend, health = self._backend, self._health
        family = (device, primitive, route, tuple(map(types_of, arguments)))
        if family in health.passed or device in health.failures:
            return
        try:
            selfcheck.check(
                primitive, backend.routes[route]() if route else Route("", backend), arguments
            )
        except Exception as error:
            if is_out_of_memory(error):  # This may pass, so it is not remembered.
                raise MemoryError(str(error)) from error
            health.failures[device] = describe_error(error)
        else:
            health.passed.add(family)

    def _try_array_library(self, device: Hashable) -> None:
        backend, health = self._backend, self._health
        if (device, "xp") not in health.passed and device not in health.failures:
            backend.xp.arange(2, dtype=backend.xp.int64, device=backend.device)
            health.passed.add((device, "xp"))

    def _is_sound(self, device: Hashable) -> bool:
        cause = self._health.failures.get(device)
        if cause is not None:
            self._report(device, cause, "from now on")
        return cause is None

    def _report(self, device: Hashable, cause: str, when: str) -> None:
        where = f"GPU {device}" if isinstance(device, int) else "this GPU"
        failure = f"Backend {self._backend.name!r} cannot run on {where} ({cause})"
        if self._is_named:
            raise RuntimeError(f'{failure}. With backend="auto", another takes its place.')
        if (device, when) not in self._health.warned:
            self._health.warned.add((device, when))
            warn(f"{failure}, so another takes its place {when}. Results are not affected.")


class _Namespace:
    """A backend's array namespace, whose flat running sums may be kernels of its own."""

    def __init__(self, guard: _Guard, xp: Any) -> None:
        self._guard, self._xp = guard, xp

    def __getattr__(self, name: str) -> Any:
        return getattr(self._xp, name)

    def cumulative_sum(
        self, x: Array, /, *, axis: int | None = None, dtype: Any = None, **options: bool
    ) -> Array:
        xp = self._xp
        if x.ndim != 1 or (x.dtype if dtype is None else dtype) not in (xp.int64, xp.float64):
            return xp.cumulative_sum(x, axis=axis, dtype=dtype, **options)
        x = x if dtype is None else xp.astype(x, dtype, copy=False)
        return self._guard.run("xp.cumulative_sum", x, **options)
