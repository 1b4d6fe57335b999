"""From the bytes of an image file to the pixels that a store holds."""

import io
import re
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

from bigsub.data.arrays.array_data import is_within
from bigsub.data.pictures import LEAST_GREYS, BadImageError
from bigsub.errors import import_extra
from bigsub.ingestion.containers import is_hidden
from bigsub.storage.image_format import MAX_PIXELS

#: Formats that start another program, or of which Pillow reads only the header.
_NOT_DECODED = {"EPS", "WMF", "HDF5", "BUFR", "GRIB", "MPEG"}
#: Photographs that Pillow cannot read. Passing them over would lose them in silence.
_OTHER_PHOTOS = {".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".dcm"}
_TEXT = {".txt", ".md", ".log", ".info", ".csv", ".tsv", ".json", ".xml", ".pts", ".cls"}
_TEXT |= {".xmp", ".toml", ".yaml", ".yml", ".html", ".pdf", ".ini", ".db"}
_HEIC = re.compile(rb"....ftyp(hei[cxms]|mif1.{4,16}heic)", re.DOTALL)
_NOTICE = re.compile("[A-Z_]+|Makefile")
#: How a whole file of each format ends, but for any padding.
_ENDINGS = {"PNG": b"IEND", "JPEG": b"\xff\xd9", "MPO": b"\xff\xd9"}
SMALL_JPEG_BYTES = 1 << 17
_JFIF, _TAGS, _JPEG_MODES = b"\xff\xd8\xff\xe0", b"\xff\xe1", {"YCbCr": "RGBX", "Gray": "L"}
#: What makes an image upright, for each EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class NoImageError(Exception):
    """A file that does not claim to be an image."""


@cache
def _formats() -> tuple[str, ...]:
    Image.preinit()
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_DECODED)


@cache
def _extensions() -> frozenset[str]:
    known = {ext for ext, name in Image.registered_extensions().items() if name in _formats()}
    return frozenset(known | _OTHER_PHOTOS | {".heic", ".heif", ".hif"})


def _suffix(name: str) -> str:
    """In lower case. pathlib takes ten times as long, for every file of every run."""
    stem, _, ending = name.rpartition("/")[2].rpartition(".")
    return f".{ending.lower()}" if stem and ending else ""


def is_named_as_image(name: str) -> bool:
    return _suffix(name) in _extensions()


def could_be_image(name: str) -> bool:
    """Some sets of faces name their files without an ending, or with a word of their own."""
    is_other = _suffix(name) in _TEXT or _NOTICE.fullmatch(name.rpartition("/")[2])
    return not (is_other or is_hidden(name) or is_renamed(name))


def is_renamed(name: str) -> bool:
    """Like face.pgm.bad or face.jpg.orig."""
    if name.count(".") < 2:
        return False
    stem, _, ending = name.lower().rpartition(".")
    return "." in stem and is_named_as_image(stem) and f".{ending}" not in _extensions() | _TEXT


def decode(name: str, content: bytes) -> Image.Image:
    """The picture, upright: in mode L, RGB or RGBX, or in F if it has more than 256 greys."""
    if len(content) < SMALL_JPEG_BYTES and (image := _small_jpeg(content)):
        return image
    try:
        with warnings.catch_warnings(action="ignore"):
            image = _opened(content)
            _check_length(image, content)
            _check_single(image)
            return plain(image)
    except UnidentifiedImageError:
        if is_named_as_image(name):
            raise BadImageError("it is in no format that Pillow reads") from None
        raise NoImageError from None
    # Pillow's decoders raise errors of every kind on damaged files.
    except Exception as error:
        if _suffix(name) in _TEXT:
            raise NoImageError from None
        raise BadImageError(str(error).rstrip(".") or type(error).__name__) from None


def _opened(content: bytes) -> Image.Image:
    if _HEIC.match(content):
        return import_extra("pillow_heif", "photos", "it").HeifImageFile(io.BytesIO(content))
    return Image.open(io.BytesIO(content), formats=_formats())


def _small_jpeg(content: bytes) -> Image.Image | None:
    """The same pixels in half of Pillow's time, if it is sound and has no tags to turn it."""
    if content.startswith(_JFIF) and content.endswith(_ENDINGS["JPEG"]) and _TAGS not in content:
        with suppress(ValueError):
            height, width, colours, _ = simplejpeg.decode_jpeg_header(content)
            if height * width <= MAX_PIXELS and (mode := _JPEG_MODES.get(colours)):
                pixels = simplejpeg.decode_jpeg(content, "GRAY" if mode == "L" else mode)
                return Image.frombuffer(mode, (width, height), pixels, "raw", mode, 0, 1)
    return None


def plain(image: Image.Image) -> Image.Image:
    is_deep_colour = len(image.getbands()) > 1 and ";16" in str(getattr(image, "tile", ""))
    image.load()
    # Pillow's own `exif_transpose` writes all tags anew, and fails on any that is mistyped.
    try:
        tag = image.getexif().get(ExifTags.Base.Orientation, 1)
        turn = _TURNS.get(tag[0] if isinstance(tag, bytes) else int(tag))
    except Exception:
        turn = None
    if is_deep_colour and np.ptp(np.asarray(image.convert("RGB"))) < LEAST_GREYS // 4:
        raise ValueError("its colours use so few of their 16 bits that Pillow reads them as flat")
    image = _deep_greys(image) if image.mode.startswith(("I", "F")) else _opaque(image)
    return image if turn is None else image.transpose(turn)


def _check_single(image: Image.Image) -> None:
    """Which frame is meant, or whether all are, there is no telling."""
    if image.format == "TIFF":
        sizes = [page.width for page in ImageSequence.Iterator(image)]
        image.seek(0)
        # A much smaller page is a preview.
        if any(4 * width > 3 * sizes[0] for width in sizes[1:]):
            raise ValueError(
                "it has several pages. Give it as a source of its own, which takes them all"
            )
    # The further frames of a phone's photo, or of a layered file, belong to the first.
    elif image.format not in ("MPO", "HEIF", "PSD") and getattr(image, "is_animated", False):
        raise ValueError("it has several frames. Save each as a file of its own")


def _check_length(image: Image.Image, content: bytes) -> None:
    """Pillow takes zeros for the rest of a file, and reads shifted pixels from a long PGM."""
    if content.endswith(b"\0") and _lacks_its_end(image, content):
        raise ValueError("it is cut short, and filled up with zeros")
    if image.format != "PPM" or content[:2] not in (b"P5", b"P6"):
        return
    start = image.tile[0].offset  # type: ignore[attr-defined]
    deep = int(content[:start].split()[-1]) > 255
    promised = image.width * image.height * len(image.getbands()) * (2 if deep else 1)
    if (extra := len(content) - start - promised) > 0:
        raise ValueError(
            f"it is {extra} bytes longer than its header says, as if its line ends were converted"
        )


def _lacks_its_end(image: Image.Image, content: bytes) -> bool:
    if image.format == "WEBP":
        return content[: 8 + int.from_bytes(content[4:8], "little")].endswith(bytes(64))
    if image.format == "GIF":
        return not content.rstrip(b"\0").endswith(b"\0;")
    # A JPEG's preview comes before its pixels, and has an ending too.
    ending = _ENDINGS.get(str(image.format))
    return ending is not None and content.find(ending, image.fp.tell()) < 0  # type: ignore[attr-defined]


def _deep_greys(image: Image.Image) -> Image.Image:
    """On the scale of 8 bits, but not rounded. Pillow's own conversion clips them."""
    values, tags = np.asarray(image, np.float64), getattr(image, "tag_v2", {})
    white = 2 ** min(tags.get(ExifTags.Base.BitsPerSample, (16,))[0], 16) - 1
    # These modes state no scale.
    if image.mode == "F" or tags.get(ExifTags.Base.BitsPerSample) == (32,):
        white = next((most for most in (1, 255) if values.max() <= 1.25 * most), white)
    if not is_within(values.min(), values.max(), white):
        raise ValueError(f"its values run from {values.min():g} to {values.max():g}, not as greys")
    # Pillow turns WhiteIsZero round for 8 bits only.
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:
        values = white - values
    return Image.fromarray((values.clip(0, white) * 255 / white).astype(np.float32))


def _opaque(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
