"""Results as data frames, in a library that gpuauc does not itself need."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias, get_args

Library: TypeAlias = Literal["pandas", "polars"]


def data_frame(columns: Mapping[str, Any], library: Library) -> Any:
    """Each column is a list or a NumPy array."""
    if library not in get_args(Library):
        raise ValueError(f"library must be 'pandas' or 'polars', got {library!r}.")
    if find_spec(library) is None:
        raise ImportError(f"to_frame needs {library}: pip install {library}")
    return importlib.import_module(library).DataFrame(columns)
