"""Matching a data frame's columns by their names: with classes, or with another frame's columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from gpuauc._inputs.column import Column


def in_order_of(frame: Column, reference: Column) -> Column:
    """The frame with its columns in the order of the other's, if their names correspond."""
    names, wanted = frame.names, reference.names
    if not names or not wanted or names == wanted or len(names) != len(wanted):
        return frame
    places = places_of(wanted, names)
    if places is None:
        if not (are_positions(names) or are_positions(wanted)):
            refuse_misplaced(names, wanted, frame.name, f"the columns of {reference.name}")
        return frame
    missing = None if frame.missing is None else frame.missing[:, places]
    return frame._replace(values=frame.values[:, places], missing=missing, names=wanted)


def places_of(wanted: Sequence[Any], names: Sequence[Any]) -> list[int] | None:
    """Where among the names each wanted one is, or None if any is absent or repeated.

    Lists of one length also match in another case, or if each has a start or an end of its own, as
    "is_cat" and "is_dog" match "Dog_score" and "Cat_score".
    """
    texts = [*map(_text, wanted)], [*map(_text, names)]
    same_length = len(wanted) == len(names)
    for keys in _stems(texts[0]) if same_length else texts[:1]:
        for stems in _stems(texts[1]) if same_length else texts[1:]:
            place = {stem: index for index, stem in enumerate(stems)}
            if len(place) == len(stems) and len(set(keys) & place.keys()) == len(keys):
                return [place[key] for key in keys]
    return None


def are_positions(names: Sequence[Any]) -> bool:
    """Whether the names only count the columns from 0, as a frame made from an array's do."""
    counting = [*map(str, range(len(names)))]
    return any(stems == counting for stems in _stems([*map(_text, names)]))


def refuse_misplaced(names: Sequence[Any], others: Sequence[Any], frame: str, what: str) -> None:
    """Raise if matching by position, for want of a match by name, would contradict a name."""
    known = set(map(_text, others))
    for name, other in zip(names, others, strict=True):
        if _text(name) in known and _text(name) != _text(other):
            raise ValueError(
                f"The column {name!r} of {frame} is in the place of {other!r}, and the names do "
                f"not all match {what}; rename the columns, or pass an array to match by position."
            )


def _text(name: Any) -> str:
    """polars and Arrow name columns only with text, so 2, 2.0 and "2" are one name."""
    if isinstance(name, bytes):
        return name.decode("utf-8", "backslashreplace")
    return str(name).removesuffix(".0")


def _stems(texts: list[str]) -> Iterator[list[str]]:
    """The texts; then in one case; then also without the start and the end that they all share."""
    yield texts
    yield (texts := [text.casefold() for text in texts])
    start = _n_shared(texts)
    end = _n_shared([text[start:][::-1] for text in texts])
    yield [text[start : len(text) - end] for text in texts]


def _n_shared(texts: list[str]) -> int:
    """How many characters at their start are the same in all."""
    return len([*takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))])
