"""The connected regions of a mask."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, Array

if TYPE_CHECKING:
    from gpuauc._backends.contract import Backend

NEIGHBOURS = {4: np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool), 8: np.ones((3, 3), bool)}


def label_regions(backend: Backend, mask: Array, connectivity: int) -> tuple[Array, int]:
    from scipy import ndimage

    labels, count = ndimage.label(backend.to_host(mask), NEIGHBOURS[connectivity])
    return backend.asarray(Column(labels, DTYPES[labels.dtype.name])), count
