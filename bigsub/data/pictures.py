"""From a decoded picture to the pixels that a store holds."""

import numpy as np
from PIL import Image, ImageOps

from bigsub.storage.image_format import ImageFormat

#: A picture of 16 bits that would keep fewer greys in 8 needs a deeper store.
LEAST_GREYS = 64


class BadImageError(Exception):
    """A file that claims to be an image, and cannot be read as one."""


class TooDeepError(BadImageError):
    """A picture whose detail would be lost in 8 bits."""


def prepare(image: Image.Image, stored: ImageFormat) -> np.ndarray:
    """The pixels that a store of this format holds for the image, if its size allows."""
    mode, is_deep = "RGB" if len(stored.shape) == 3 else "L", image.mode == "F"
    is_rounded = np.dtype(stored.dtype).kind != "f"
    if is_deep and is_rounded and not stored.equalize:
        _check_depth(np.asarray(image))
    if image.mode != mode and not is_deep:
        image = image.convert(mode)
    if stored.resize and (size := (stored.shape[1], stored.shape[0])) != image.size:
        resize = ImageOps.fit if stored.resize == "crop" else Image.Image.resize
        image = resize(image, size, Image.Resampling.LANCZOS)
    pixels = np.asarray(image)
    if is_deep:
        pixels = (np.dstack([pixels] * 3) if mode == "RGB" else pixels).clip(0, 255)
    if stored.equalize:
        pixels = equalize(pixels)
    if stored.white == 1:
        pixels = pixels / 255
    return (np.rint(pixels) if is_deep and is_rounded else pixels).astype(stored.dtype, copy=False)


def equalize(pixels: np.ndarray) -> np.ndarray:
    """Histogram equalisation. Pillow's own rounds so coarsely that it clips small images."""
    ranks = pixels if pixels.dtype == np.uint8 else np.unique(pixels, return_inverse=True)[1]
    below = np.cumsum(np.bincount(ranks.ravel()))
    darkest = below[ranks.min()]
    if darkest == pixels.size:
        return pixels
    levels = 255 * (below - darkest).clip(0) / (pixels.size - darkest)
    return np.rint(levels).astype(np.uint8)[ranks]


def _check_depth(greys: np.ndarray) -> None:
    kept = np.count_nonzero(np.bincount(np.rint(greys).astype(np.uint8).ravel()))
    if kept < LEAST_GREYS and (levels := len(np.unique(greys))) > 2 * kept:
        raise TooDeepError(f"{levels:,} greys, of which 8 bits would keep {kept}")
