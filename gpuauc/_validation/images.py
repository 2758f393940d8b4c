"""Masks and anomaly maps, as matching stacks of images."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from gpuauc._inputs.column import Column
from gpuauc._inputs.read import read_numbers
from gpuauc._validation.options import whole_number

# Read as a stack, an image with channels would have its regions cut into rows.
_CHANNELS, _LEAST_SIDE = (1, 3, 4), 32


class Stack(NamedTuple):
    """Images of one size. The columns may have further axes of length 1, or no first axis."""

    masks: Column
    maps: Column
    shape: tuple[int, int, int]

    def part(self, start: int, stop: int) -> Stack:
        if stop - start == self.shape[0]:
            return self
        masks, maps = self.masks.part(start, stop), self.maps.part(start, stop)
        return Stack(masks, maps, (stop - start, *self.shape[1:]))


def read_stacks(masks: Any, anomaly_maps: Any) -> list[Stack]:
    """Each is one array of images, or a list of images or of batches."""
    sides = [_read(masks, "masks"), _read(anomaly_maps, "anomaly_maps")]
    counts = [[image_shape(column)[0] for column in side] for side in sides]
    if sum(counts[0]) != sum(counts[1]):
        raise ValueError(
            f"anomaly_maps has {sum(counts[1]):,} images but masks has {sum(counts[0]):,}; "
            "pass one map per mask."
        )
    if counts[0] != counts[1]:
        sides = [[image for column in side for image in _one_by_one(column)] for side in sides]
    stacks = [match_images(*columns) for columns in zip(*sides, strict=True)]
    if not (stacks := [stack for stack in stacks if math.prod(stack.shape)]):
        raise ValueError("masks and anomaly_maps have no pixels.")
    return stacks


def match_images(masks: Column, maps: Column) -> Stack:
    if (shape := image_shape(masks)) != image_shape(maps):
        raise ValueError(
            f"{maps.name} has shape {maps.shape} but {masks.name} has shape {masks.shape}; "
            "resize each map to its mask."
        )
    for column in (masks, maps):
        if column.missing is not None:
            raise ValueError(f"{column.name} has missing values; every pixel needs one.")
    return Stack(masks, maps, shape)


def image_shape(column: Column) -> tuple[int, int, int]:
    """The number of images, their height and their width."""
    return math.prod(column.shape[:-2]), column.shape[-2], column.shape[-1]


def check_images(column: Column, may_be_one: bool = False) -> Column:
    shape = column.shape
    if len(shape) == 3 and shape[2] in _CHANNELS and min(shape[:2]) >= _LEAST_SIDE:
        raise ValueError(
            f"{column.name} has shape {shape}, which looks like one image with its channels last. "
            "Pass a list of (H, W) images, or (N, 1, H, W) if they really are so narrow."
        )
    if len(shape) == 3 or (len(shape) == 4 and shape[1] == 1) or (len(shape) == 2 and may_be_one):
        return column
    raise ValueError(
        f"{column.name} has shape {shape}; pass (N, H, W), (N, 1, H, W) or a list of images."
    )


def check_defect_values(name: str, low: float, high: float) -> None:
    """Given the least and the greatest of the masks' values other than 0."""
    if not (low == high and low >= 1 and low.is_integer()):
        found = f"the value {low:g}" if low == high or math.isnan(low) else f"{low:g} and {high:g}"
        remedy = f"Pass a comparison, such as {name} > 0.5."
        if low.is_integer() and high.is_integer():
            remedy = (
                "If a value marks void pixels, which count nowhere, pass it as in "
                f"ignore_index={int(low if low < 0 else high)}. If all mark defects, make them one "
                "value."
            )
        raise ValueError(
            f"{name} has {found} beside 0. A mask has 0 for normal pixels, and one whole number, "
            f"such as 1 or 255, for defects. {remedy}"
        )


def check_ignore_index(value: Any) -> int | None:
    if value is None:
        return None
    if (index := whole_number(value, "ignore_index", -(2**62))) in (0, 1):
        marked = ("normal pixels", "defects")[index]
        raise ValueError(
            f"ignore_index={index} would leave out the {marked}. Mark void pixels with another "
            "value, such as 255."
        )
    return index


def _read(data: Any, name: str) -> list[Column]:
    if not isinstance(data, list | tuple):
        return [check_images(read_numbers(data, name))]
    return [check_images(read_numbers(item, f"{name}[{i}]"), True) for i, item in enumerate(data)]


def _one_by_one(column: Column) -> list[Column]:
    if len(column.shape) == 2:
        return [column]
    return [column.part(i, i + 1) for i in range(column.shape[0])]
