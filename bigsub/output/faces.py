"""Rows of numbers, as pictures."""

import math

import numpy as np
from PIL import Image

from bigsub.storage.image_format import ImageFormat

#: A photograph whose mean is below this share of white is brightened, up to the second.
DARK, LEGIBLE = 0.25, 0.4
BLANK = 12 / 255


def stretched(row: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """With the darkest value black and the brightest white."""
    span = float(np.ptp(row)) or 1.0
    return _picture((row - row.min()) / span, shape)


def photograph(row: np.ndarray, stored: ImageFormat) -> Image.Image:
    return (
        _picture(row / stored.white, stored.shape) if stored.white else stretched(row, stored.shape)
    )


def legible(row: np.ndarray, stored: ImageFormat) -> Image.Image:
    """Brightened, if it is dark."""
    if not stored.white or not 0 < (values := row.clip(0) / stored.white).mean() < DARK:
        return photograph(row, stored)
    white = np.quantile(values, 0.995) or values.max()
    middle = np.clip(np.median(values) / white, 0.01, LEGIBLE)
    return _picture(
        (values / white) ** max(math.log(LEGIBLE) / math.log(middle), 0.35), stored.shape
    )


def is_blank(row: np.ndarray, stored: ImageFormat) -> bool:
    """Whether it is so dark that no curve would bring out a face."""
    return bool(stored.white and np.quantile(row, 0.995) < BLANK * stored.white)


def signed(row: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """With zero as mid grey."""
    reach = float(np.quantile(np.abs(row), 0.998)) or float(np.abs(row).max()) or 1.0
    return _picture(0.5 + row / (2 * reach), shape)


def _picture(values: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    return Image.fromarray(np.rint(255 * values.clip(0, 1)).astype(np.uint8).reshape(shape))
