"""Changing an object wholly or not at all, whichever line an error or Ctrl-C arrives at."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Self, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class Undo:
    """A block's steps back, which are taken, last first, if it raises.

    Record each before making the change that it undoes::

        with Undo() as undo:
            undo.attributes(self)
            self.total += batch.total
            self.count += 1
    """

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []

    def attributes(self, owner: object) -> None:
        """Bind the attributes back to what they are now. It undoes no change within them."""
        self._steps.append(partial(vars(owner).update, vars(owner).copy()))

    def items(self, array: Any, index: Any, copied: Any) -> None:
        """Write these copies back to ``array[index]``."""
        self._steps.append(partial(array.__setitem__, index, copied))

    def call(self, step: Callable[[], object]) -> None:
        """Take any other step. To take it twice must do no harm."""
        self._steps.append(step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        while error_type and self._steps:
            with suppress(KeyboardInterrupt):  # An impatient second Ctrl-C.
                self._steps[-1]()
                self._steps.pop()


def all_or_nothing(method: Method) -> Method:
    """For a method that changes its object only by binding attributes anew."""

    @wraps(method)
    def guarded(self: object, *args: Any, **kwargs: Any) -> Any:
        with Undo() as undo:
            undo.attributes(self)
            return method(self, *args, **kwargs)

    return cast(Method, guarded)
