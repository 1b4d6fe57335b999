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
from bigsub.data.conform import conformed
from bigsub.data.dataset import is_finite, unmasked
from bigsub.data.pictures import BadImageError, TooDeepError, prepare
from bigsub.data.store import Store
from bigsub.errors import InputError
from bigsub.ingestion import alignment
from bigsub.ingestion.containers import Directory, is_hidden
from bigsub.ingestion.decoding import NoImageError, decode, is_named_as_image, plain
from bigsub.ingestion.image_files import MAX_FILE_BYTES
from bigsub.messages import note
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.local import Local
from bigsub.storage.locations import place
from bigsub.storage.place import Location, Place
from bigsub.storage.text import TEXT

BLOCK_ROWS = 1024
BLOCK_VALUES = 1 << 24


@dataclass(frozen=True)
class Probe:
    name: str
    #: A file, the bytes of one, a Pillow image, or the pixels of one image.
    source: Place | bytes | Image.Image | np.ndarray
    positions: np.ndarray | None = None


def as_probes(given: Any, stored: ImageFormat, align: Location | None = None) -> list[Probe]:
    """From one image or several. A folder stands for the image files below it."""
    if isinstance(given, Store):
        given = given.images
    if hasattr(given, "shape"):
        given = np.asarray(unmasked(given))
    is_one = isinstance(given, str | os.PathLike | bytes | bytearray | io.IOBase | Image.Image)
    if is_one or _is_one_array(given, stored):
        given = [given]
    probes = []
    for number, item in enumerate(given):
        if isinstance(item, str | os.PathLike):
            probes += [Probe(str(file), file) for file in _files(place(item))]
        else:
            item = item.read() if isinstance(item, io.IOBase) else item
            item = bytes(item) if isinstance(item, bytearray) else item
            source = item if isinstance(item, bytes | Image.Image) else np.asarray(unmasked(item))
            probes.append(Probe(f"image {number}", source))
    if align is None:
        return probes
    if not stored.aligned:
        raise InputError("The model's own images were not aligned. Leave out `align`.")
    found = alignment.read_positions(place(align), np.array([p.name for p in probes], TEXT))
    return [replace(probe, positions=at) for probe, at in zip(probes, found, strict=True)]


def probe_blocks(probes: list[Probe], stored: ImageFormat) -> Iterator[np.ndarray]:
    step = min(max(BLOCK_VALUES // stored.n_features, 1), BLOCK_ROWS)
    for start in range(0, len(probes), step):
        yield np.stack([_row(probe, stored) for probe in probes[start : start + step]])


def _is_one_array(given: Any, stored: ImageFormat) -> bool:
    if not isinstance(given, np.ndarray) or given.dtype.kind not in "buif":
        return False
    if given.shape[1:] in (stored.shape, (stored.n_features,)):
        return False
    return given.ndim <= 2 or (given.ndim == 3 and given.shape[2] in (3, 4))


def _files(where: Place) -> list[Place]:
    if not where.local or not where.is_dir():
        return [where]
    entries = (entry for entry in Directory(where.local).entries() if not is_hidden(entry.name))
    if not (found := [Local(Path(e.handle)) for e in entries if is_named_as_image(e.name)]):
        raise InputError(f"{where} holds no image files.")
    return list(found)


def _row(probe: Probe, stored: ImageFormat) -> np.ndarray:
    source = probe.source
    if isinstance(source, np.ndarray):
        is_row = source.shape in (stored.shape, (stored.n_features,))
        if not is_row and source.dtype == np.uint8 and source.ndim in (2, 3):
            return _row(replace(probe, source=Image.fromarray(source)), stored)
        if source.dtype.kind not in "buif" or not is_finite(source):
            raise InputError(f"{probe.name} must hold finite numbers.")
        are_greys = source.dtype == np.uint8 and stored.white == 255 and not stored.equalize
        if is_row and (stored.white is None or are_greys):
            return source.ravel()
        data = ArrayData.of(source[None]).with_scale()
        return conformed(data, stored, probe.name, "each image of the model").read()[0]

    if stored.white is None:
        raise InputError(
            "The model was fitted on values that run neither from 0 to 255 nor from 0 to 1, so "
            "image files cannot be compared with them. Give it arrays on its own scale."
        )
    try:
        return _prepared(_decoded(source), probe, stored).ravel()
    except OSError as error:
        raise InputError(f"{probe.name} cannot be read: {error.strerror or error}.") from None
    except TooDeepError as error:
        raise InputError(f"{probe.name} has {error}, and the model's images have 8.") from None
    except NoImageError:
        raise InputError(f"{probe.name} is not an image.") from None
    except BadImageError as error:
        raise InputError(f"{probe.name} cannot be read: {error}.") from None


def _decoded(source: Place | bytes | Image.Image) -> Image.Image:
    if isinstance(source, Image.Image):
        return plain(source)
    if isinstance(source, bytes):
        return decode("", source)
    if source.size() > MAX_FILE_BYTES:
        raise NoImageError
    return decode(source.name, source.read())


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
