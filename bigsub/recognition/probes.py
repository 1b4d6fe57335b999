"""Probe images, prepared as a model's own images were."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.conform import as_greys, conformed
from bigsub.data.dataset import is_finite, unmasked
from bigsub.data.files import reading
from bigsub.data.pictures import BadImageError, TooDeepError, prepare
from bigsub.data.store import Store
from bigsub.errors import InputError
from bigsub.ingestion import alignment, detection
from bigsub.ingestion.containers import Directory, is_hidden
from bigsub.ingestion.decoding import NoImageError, decode, is_named_as_image, plain
from bigsub.ingestion.describing import describe
from bigsub.ingestion.image_files import MAX_FILE_BYTES
from bigsub.messages import note
from bigsub.methods.published import Published
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.local import Local
from bigsub.storage.locations import place
from bigsub.storage.place import Location, Place
from bigsub.storage.text import TEXT


@dataclass(frozen=True)
class Probe:
    name: str
    #: A file, the bytes of one, a Pillow image, or the pixels or the descriptor of one image.
    source: Place | bytes | Image.Image | np.ndarray
    positions: np.ndarray | None = None


@dataclass(frozen=True)
class Sighting:
    """A face in a probe. A photo that has none gives one sighting with no row."""

    name: str
    row: np.ndarray | None
    box: tuple[int, int, int, int] | None = None


def as_probes(given: Any, stored: ImageFormat, align: Location | None = None) -> list[Probe]:
    """From one image or several. A folder stands for its image files, and a .npy for its rows."""
    probes = []
    for number, item in enumerate(each_image(given, stored)):
        if not isinstance(item, str | os.PathLike):
            probes.append(Probe(f"image {number}", item))
        elif (where := place(item)).suffix.lower() == ".npy":
            rows = each_image(_array_in(where), stored)
            probes += [Probe(f"{where}:{row}", values) for row, values in enumerate(rows)]
        else:
            probes += [Probe(str(file), file) for file in _files(where)]
    if align is None:
        return probes
    if not stored.picture.aligned:
        raise InputError("The model's own images were not aligned. Leave out `align`.")
    found = alignment.read_positions(place(align), np.array([p.name for p in probes], TEXT))
    return [replace(probe, positions=at) for probe, at in zip(probes, found, strict=True)]


def each_image(given: Any, stored: ImageFormat) -> Iterator[Any]:
    """As paths, bytes, Pillow images and arrays."""
    if isinstance(given, Store):
        given = given.images
    if hasattr(given, "shape"):
        given = np.asarray(unmasked(given))
    is_one = isinstance(given, str | os.PathLike | bytes | bytearray | io.IOBase | Image.Image)
    for item in [given] if is_one or _is_one_array(given, stored) else given:
        item = item.read() if isinstance(item, io.IOBase) else item
        item = bytes(item) if isinstance(item, bytearray) else item
        is_ready = isinstance(item, str | os.PathLike | bytes | Image.Image)
        yield item if is_ready else np.asarray(unmasked(item))


def sightings(probe: Probe, model: Published) -> Iterator[Sighting]:
    """The main face first."""
    source, stored = probe.source, model.format
    if isinstance(source, np.ndarray):
        may_have_gaps = model.projection.imputes and _is_shaped(source, stored)
        _check_values(source, probe.name, may_have_gaps=may_have_gaps)
        if not _is_picture(source, stored):
            row = _row(source, probe.name, stored)
            yield Sighting(probe.name, model.projection.imputed(row[None])[0])
            return
    if stored.picture.white is None:
        raise InputError(
            "The model was fitted on values that run neither from 0 to 255 nor from 0 to 1, so "
            "image files cannot be compared with them. Give it arrays on its own scale."
        )
    try:
        yield from _in_photo(as_picture(source), probe, stored)
    except OSError as error:
        raise InputError(f"{probe.name} cannot be read: {error.strerror or error}.") from None
    except TooDeepError as error:
        raise InputError(f"{probe.name} has {error}, and the model's images have 8.") from None
    except NoImageError:
        raise InputError(f"{probe.name} is not an image.") from None
    except BadImageError as error:
        raise InputError(f"{probe.name} cannot be read: {error}.") from None


def main_rows(probes: list[Probe], model: Published) -> np.ndarray:
    """A row for the main face of each."""
    rows = []
    for probe in probes:
        if (row := next(sightings(probe, model)).row) is None:
            raise InputError(f"No face was found in {probe.name}.")
        rows.append(row)
    return np.stack(rows)


def _check_values(array: np.ndarray, name: str, *, may_have_gaps: bool) -> None:
    if may_have_gaps and array.dtype.kind == "f" and not (gaps := np.isnan(array)).all():
        array = array[~gaps]
    if array.dtype.kind not in "buif" or not is_finite(array):
        raise InputError(f"{name} must hold finite numbers.")


def _is_shaped(array: np.ndarray, stored: ImageFormat) -> bool:
    return array.shape in (stored.shape, (stored.n_features,))


def _is_one_array(given: Any, stored: ImageFormat) -> bool:
    if not isinstance(given, np.ndarray) or given.dtype.kind not in "buif":
        return False
    if given.shape[1:] in (stored.shape, (stored.n_features,)):
        return False
    return given.ndim <= 2 or (given.ndim == 3 and given.shape[2] in (3, 4))


def _is_picture(array: np.ndarray, stored: ImageFormat) -> bool:
    """Whether it is yet to be prepared as an image file would be."""
    if _is_shaped(array, stored) or array.ndim not in (2, 3):
        return False
    if (
        array.dtype != np.uint8
        and array.ndim == 2
        and stored.descriptor
        and stored.descriptor.network
    ):
        # More likely embeddings of the wrong width.
        return False
    is_photo = (stored.descriptor or stored.detector) and array.shape[2:] in ((), (3,), (4,))
    return array.dtype == np.uint8 or bool(is_photo and _format_of(array).white)


def _format_of(picture: np.ndarray) -> ImageFormat:
    return ArrayData.of(picture[None]).with_scale().format


def _array_in(file: Place) -> np.ndarray:
    if not file.is_file():
        raise InputError(f"There is no {file}.")
    with reading(file):
        source = file.local or io.BytesIO(file.read())
        array = np.load(source, "r" if file.local else None, allow_pickle=False)
        if array.dtype.kind not in "buif":
            raise InputError(f"{file} must hold numbers.")
        return array


def _files(where: Place) -> list[Place]:
    if not where.local or not where.is_dir():
        return [where]
    entries = (entry for entry in Directory(where.local).entries() if not is_hidden(entry.name))
    if not (found := [Local(Path(e.handle)) for e in entries if is_named_as_image(e.name)]):
        raise InputError(f"{where} holds no image files.")
    return list(found)


def _row(array: np.ndarray, name: str, stored: ImageFormat) -> np.ndarray:
    are_greys = array.dtype == np.uint8 and stored.white == 255 and not stored.equalize
    if _is_shaped(array, stored) and (stored.white is None or are_greys):
        return array.ravel()
    if stored.descriptor:
        raise InputError(
            f"{name} has the shape {array.shape}. The model takes pictures, or rows of "
            f"{stored.n_features} features."
        )
    data = ArrayData.of(np.atleast_1d(array)[None]).with_scale()
    return next(conformed(data, stored, name, "each image of the model").slabs())[0]


def as_picture(source: Place | bytes | Image.Image | np.ndarray) -> Image.Image:
    if isinstance(source, np.ndarray):
        source = Image.fromarray(as_greys(source, _format_of(source)))
    if isinstance(source, Image.Image):
        return plain(source)
    if isinstance(source, bytes):
        return decode("", source)
    if source.size() > MAX_FILE_BYTES:
        raise NoImageError
    return decode(source.name, source.read())


def _in_photo(image: Image.Image, probe: Probe, stored: ImageFormat) -> Iterator[Sighting]:
    def row(pixels: np.ndarray) -> np.ndarray:
        if not is_finite(values := describe(pixels, stored).ravel()):
            raise BadImageError("the network gives NaN or infinity for it")
        return values

    if not (picture := stored.picture).detector:
        yield Sighting(probe.name, row(_prepared(image, probe, picture)))
    elif not (faces := detection.find_faces(image, picture)):
        yield Sighting(probe.name, None)
    else:
        for face in faces:
            pixels = prepare(detection.cropped(image, face, picture), picture)
            yield Sighting(probe.name, row(pixels), face.box)


def _prepared(image: Image.Image, probe: Probe, stored: ImageFormat) -> np.ndarray:
    size = f"{image.height}x{image.width}"
    if probe.positions is not None:
        image = alignment.aligned(image, probe.positions, stored.shape)
    elif len(stored.shape) == 1:
        if image.height * image.width != stored.n_features:
            raise InputError(
                f"{probe.name} is {size}, and the model takes {stored.n_features} pixels."
            )
    elif (image.height, image.width) != stored.shape[:2]:
        if stored.aligned:
            raise InputError(
                f"The model's images were aligned, and {probe.name} is not a {stored.size} crop. "
                "Align it first, or give `align`."
            )
        if not stored.resize:
            note(f"{probe.name} is {size}, so it was brought to the model's {stored.size}.")
            stored = replace(stored, resize="crop")
    return prepare(image, stored)
