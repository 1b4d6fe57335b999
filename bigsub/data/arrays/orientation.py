"""Which axis of an array counts its images."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from bigsub.data.arrays.arranged import Arrangement, permuted
from bigsub.errors import InputError

_DOWN = {"y", "row", "rows", "height", "h"}
_ACROSS = {"x", "col", "cols", "column", "columns", "width", "w"}
_CHANNELS = {"c", "channel", "channels", "band", "bands", "rgb", "color", "colour"}
#: Neighbours in a picture differ by less than this share of what any two values do.
SMOOTH = 0.5
#: One reading is preferred to another if it is so many times smoother.
CLEARLY = 2
DIP, MOST_ASPECT = 0.7, 8
LEAST_SIDE, SAMPLE_LINES, MOST_SAMPLE_VALUES = 8, 24, 1 << 24


def named_axes(array: Any) -> list[int] | None:
    """Images, down, across and any channels, if the names of the axes say which is which."""
    names = [str(name).lower() for name in getattr(array, "dimensions", ())]
    kinds = [
        [axis for axis, name in enumerate(names) if name in kind]
        for kind in (_DOWN, _ACROSS, _CHANNELS)
    ]
    rest = [axis for axis in range(len(names)) if not any(axis in kind for kind in kinds)]
    is_clear = len(rest) == len(kinds[0]) == len(kinds[1]) == 1
    return [*rest, *kinds[0], *kinds[1], *kinds[2]] if is_clear else None


def image_axis(
    array: Any, title: str, label_counts: Collection[int], given: Arrangement, *, is_matlab: bool
) -> int:
    """The first or the last: by the number of labels, the `given` shape, or the looks."""
    shape, last = array.shape, len(array.shape) - 1
    if len(shape) == 2 and not is_matlab:
        return 0
    if (shape[0] in label_counts) != (shape[-1] in label_counts):
        return 0 if shape[0] in label_counts else last
    pixels = math.prod(given.shape or (0,))
    if len(shape) == 2 and (shape[0] == pixels) != (shape[1] == pixels):
        return int(shape[0] == pixels)
    # MATLAB stacks pictures along the last axis.
    usual = last if is_matlab and len(shape) > 2 else 0
    if len(shape) > 3 or label_counts or given.is_in_place or any(getattr(array, "holes", ())):
        return usual
    if len(shape) == 3:
        if not _looks_turned(array, usual):
            return usual
    else:
        as_rows, as_columns = (_flat_roughness(permuted(array, axes)) for axes in ((0, 1), (1, 0)))
        if as_columns >= SMOOTH or CLEARLY * as_rows < as_columns:
            return 0
        if _is_square(shape[0]) and (CLEARLY * as_columns < as_rows or as_rows >= SMOOTH):
            return 1
    raise InputError(
        f"{title} is {'x'.join(map(str, shape))}, and may hold {shape[0]} images or {shape[-1]}. "
        f"Give `axis=0` for the first reading, or `axis={last}` for the second."
    )


def _looks_turned(stack: Any, usual: int) -> bool:
    """Whether the pictures seem to lie along the other end."""
    count, side, other = stack.shape[usual], stack.shape[1], stack.shape[2 - usual]
    if min(stack.shape) < LEAST_SIDE:
        return False
    along = [_roughness(np.moveaxis(_sample(stack), axis, -1)) for axis in range(3)]
    is_smoother = CLEARLY * max(along[usual], along[1]) < min(along[2 - usual], SMOOTH)
    return is_smoother or (count == side and other > MOST_ASPECT * side)


def _is_square(length: int) -> bool:
    return math.isqrt(length) ** 2 == length


def _sample(array: Any) -> np.ndarray:
    lines = min(SAMPLE_LINES, array.shape[0], MOST_SAMPLE_VALUES // math.prod(array.shape[1:]))
    # The middle of a table, where the first pixels of all its images could be a blank border.
    start = (array.shape[0] - lines) // 2 if len(array.shape) == 2 else 0
    return np.asarray(array[start : start + lines], np.float32)


def _flat_roughness(matrix: Any) -> float:
    """Of its rows as flat pictures, down and across, at the height that suits them best."""
    lines, length = _sample(matrix), matrix.shape[1]
    heights = [h for h in range(LEAST_SIDE, min(length // LEAST_SIDE, 1024) + 1) if not length % h]
    heights = [math.isqrt(length)] if heights and _is_square(length) else heights
    # A whole column further on is a neighbour again. In a sorted table or a log it is not.
    across = (
        roughness
        for height in heights
        if (roughness := _roughness(lines, height)) < DIP * _roughness(lines, height // 2)
    )
    return max(_roughness(lines), min(across, default=math.inf))


def _roughness(values: np.ndarray, step: int = 1) -> float:
    """Along the last axis: 0 if smooth, 1 for noise, and infinite if there is no telling."""
    if values.shape[-1] <= step or not values.size:
        return math.inf
    with np.errstate(all="ignore"):
        spread = values.var(axis=-1).mean() if values.ndim == 2 else values.var()
        share = float(np.square(values[..., step:] - values[..., :-step]).mean() / (2 * spread))
    return share if math.isfinite(share) else math.inf
