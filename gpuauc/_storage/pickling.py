"""Pickles hold only public names and plain, versioned data, so that private code may move."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, get_type_hints

Class = TypeVar("Class", bound=type)
Named = TypeVar("Named", bound=Callable[..., Any])


def public(named: Named) -> Named:
    """Make a class or a function pickle by its public name, such as ``gpuauc.TieTable``."""
    named.__module__ = named.__module__.partition("._")[0]
    return named


def public_result(cls: Class) -> Class:
    """`public`, for a dataclass, which pickles as its fields and a version unless it says how."""
    # Annotations are looked up in the class's module, where `Array` will no longer be.
    cls.__annotations__ = get_type_hints(cls)
    if "__getstate__" not in vars(cls):
        cls.__getstate__, cls.__setstate__ = _get_fields, _set_fields  # type: ignore[attr-defined, method-assign, assignment]
    return public(cls)


def check_version(version: int, latest: int, what: str) -> None:
    if version > latest:
        raise ValueError(f"This {what} was pickled by a newer gpuauc; upgrade to read it.")


def _get_fields(result: Any) -> dict[str, Any]:
    return {"version": 1, **vars(result)}


def _set_fields(result: Any, state: dict[str, Any]) -> None:
    fields = dict(state)
    check_version(fields.pop("version", 1), 1, type(result).__name__)  # The first had no version.
    vars(result).update(fields)
