"""From the bytes of an image file to the pixels that a store holds."""

import io
import itertools
import warnings
from functools import cache
from pathlib import PurePosixPath

import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from bigsub.dataset import ImageFormat

#: Formats that start another program, or of which Pillow reads only the header.
_NOT_DECODED = {"EPS", "WMF", "HDF5", "BUFR", "GRIB", "MPEG"}
#: Photographs that Pillow cannot read. Passing them over would lose them in silence.
_OTHER_PHOTOS = {".heic", ".heif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".dcm"}
_TEXT = {".txt", ".md", ".log", ".info", ".csv", ".tsv", ".json", ".xml", ".pts"}


class NoImageError(Exception):
    """A file that does not claim to be an image."""


class BadImageError(Exception):
    """A file that claims to be an image, and cannot be read as one."""


@cache
def _formats() -> tuple[str, ...]:
    Image.preinit()
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_DECODED)


@cache
def _extensions() -> frozenset[str]:
    known = {ext for ext, name in Image.registered_extensions().items() if name in _formats()}
    return frozenset(known | _OTHER_PHOTOS)


def is_named_as_image(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in _extensions()


def decode(name: str, content: bytes) -> Image.Image:
    """The picture, upright and with 8 bits a channel: in mode L or RGB."""
    try:
        with warnings.catch_warnings(action="ignore"):
            image = Image.open(io.BytesIO(content), formats=_formats())
            _check_length(image, content)
            if image.format == "TIFF" and _has_second_page(image):
                raise ValueError("it has several pages. Save each as a file of its own")
            ImageOps.exif_transpose(image, in_place=True)
            return plain(image)
    except UnidentifiedImageError:
        if is_named_as_image(name):
            raise BadImageError("it is in no format that Pillow reads") from None
        raise NoImageError from None
    # Pillow's decoders raise errors of every kind on damaged files.
    except Exception as error:
        if PurePosixPath(name).suffix.lower() in _TEXT:
            raise NoImageError from None
        raise BadImageError(str(error).rstrip(".") or type(error).__name__) from None


def plain(image: Image.Image) -> Image.Image:
    return _opaque(_eight_bit(image))


def prepare(image: Image.Image, stored: ImageFormat) -> np.ndarray:
    """The pixels that a store of this format holds for the image, if its size allows."""
    mode = "RGB" if len(stored.shape) == 3 else "L"
    if image.mode != mode:
        image = image.convert(mode)
    if stored.resize and (size := (stored.shape[1], stored.shape[0])) != image.size:
        resize = ImageOps.fit if stored.resize == "crop" else Image.Image.resize
        image = resize(image, size, Image.Resampling.LANCZOS)
    pixels = np.asarray(image)
    if stored.equalize:
        pixels = equalize(pixels)
    if stored.white == 1:
        pixels = pixels / 255
    return pixels.astype(stored.dtype, copy=False)


def equalize(pixels: np.ndarray) -> np.ndarray:
    """Histogram equalisation. Pillow's own rounds so coarsely that it clips small images."""
    below = np.cumsum(np.bincount(pixels.ravel(), minlength=256))
    darkest = below[pixels.min()]
    if darkest == pixels.size:
        return pixels
    levels = 255 * (below - darkest).clip(0) / (pixels.size - darkest)
    return np.rint(levels).astype(np.uint8)[pixels]


def _has_second_page(image: Image.Image) -> bool:
    """A smaller one is a preview."""
    sizes = [page.size for page in itertools.islice(ImageSequence.Iterator(image), 2)]
    image.seek(0)
    return sizes[1:] == sizes[:1]


def _check_length(image: Image.Image, content: bytes) -> None:
    """Converting line ends lengthens a binary PGM, and Pillow then reads shifted pixels."""
    if image.format != "PPM" or content[:2] not in (b"P5", b"P6"):
        return
    start = image.tile[0].offset  # type: ignore[attr-defined]
    deep = int(content[:start].split()[-1]) > 255
    promised = image.width * image.height * len(image.getbands()) * (2 if deep else 1)
    if (extra := len(content) - start - promised) > 0:
        raise ValueError(
            f"it is {extra} bytes longer than its header says, as if its line ends were converted"
        )


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep greys down. Pillow's own conversion clips them."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image, np.float64)
    white = 65535
    # These modes state no scale.
    if image.mode == "F" or (image.mode, image.format) == ("I", "TIFF"):
        white = next((most for most in (1, 255) if values.max() <= most), white)
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values run from {values.min():g} to {values.max():g}, not as greys")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
