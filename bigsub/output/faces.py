"""Rows of numbers, as pictures."""

import math

import numpy as np
from PIL import Image

from bigsub.storage.image_format import ImageFormat

#: A photograph whose mean is below this share of white is brightened, up to the second.
DARK, LEGIBLE = 0.25, 0.4


def stretched(row: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """With the darkest value black and the brightest white."""
    span = float(np.ptp(row)) or 1.0
    return _picture((row - row.min()) / span, shape)


def photograph(row: np.ndarray, stored: ImageFormat, like: np.ndarray | None = None) -> Image.Image:
    """A dark one is brightened, by the curve that suits the row that it is `like`, or itself."""
    if not stored.white:
        return stretched(row, stored.shape)
    values, usual = (np.clip(r / stored.white, 0, 1) for r in (row, row if like is None else like))
    if 0 < usual.mean() < DARK:
        white = np.quantile(usual, 0.995) or usual.max()
        middle = np.clip(np.median(usual) / white, 0.01, LEGIBLE)
        values = (values / white) ** max(math.log(LEGIBLE) / math.log(middle), 0.35)
    return _picture(values, stored.shape)


def signed(row: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """With zero as mid grey."""
    reach = float(np.quantile(np.abs(row), 0.998)) or float(np.abs(row).max()) or 1.0
    return _picture(0.5 + row / (2 * reach), shape)


def _picture(values: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    return Image.fromarray(np.rint(255 * values.clip(0, 1)).astype(np.uint8).reshape(shape))
