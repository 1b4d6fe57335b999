"""Image files, in a folder or an archive, as a source."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from bigsub.data.dataset import is_finite
from bigsub.data.labels import RULES, Labelling
from bigsub.data.pictures import BadImageError, TooDeepError, prepare
from bigsub.errors import InputError, TooNarrowError
from bigsub.ingestion import alignment
from bigsub.ingestion.containers import Container, Entry, is_hidden
from bigsub.ingestion.decoding import NoImageError, decode, is_named_as_image
from bigsub.ingestion.describing import describe, no_thumbnails, thumbnail
from bigsub.ingestion.detection import main_face
from bigsub.ingestion.image_labels import labels_beside, labels_of_files
from bigsub.ingestion.selection import Listing
from bigsub.ingestion.source import Admission, Loaded, Offer
from bigsub.messages import counted
from bigsub.storage.image_format import ImageFormat, pixel_digests
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT

MAX_FILE_BYTES = 512 << 20
PARCEL_BYTES = 32 << 20

Fetched = Place | bytes | np.ndarray | Exception


class ImageFiles:
    needs_decoding = True

    def __init__(
        self,
        location: str,
        container: Container,
        listing: Listing,
        labelling: Labelling,
        align: Place | None = None,
    ) -> None:
        self.location, self._container = location, container
        self._renamed, self.top, is_usual = (
            listing.renamed,
            container.name,
            labelling == Labelling(),
        )
        self._entries, beside = (
            labels_beside(container, listing) if is_usual else (listing.entries, None)
        )
        self._names = np.array([entry.name for entry in self._entries], TEXT)
        by_path = labelling.pattern or labelling.rule in RULES or labelling.is_deferred
        if self._entries and self._entries[0].label is not None and not by_path:
            beside = np.array([entry.label for entry in self._entries], TEXT)
        self._labels = (
            labels_of_files(labelling, self._names, self.top) if beside is None else beside
        )
        self._positions = alignment.read_positions(align, self._names, self.top) if align else None

    def __len__(self) -> int:
        return len(self._entries)

    def names(self, *, in_full: bool) -> np.ndarray:
        return f"{self.top}/" + self._names if in_full else self._names

    def set_labels(self, labels: np.ndarray) -> None:
        self._labels = labels

    def first(self) -> tuple[str, ImageFormat] | None:
        for entry in self._entries:
            try:
                image, _ = _read(entry.name, self._fetch(entry))
            except (NoImageError, BadImageError):
                continue
            return entry.name, ImageFormat((image.height, image.width), "uint8")
        return None

    def offers(self, rows: int) -> Iterator[Offer]:
        start = size = 0
        for stop, entry in enumerate(self._entries, 1):
            size += entry.size
            if stop - start == rows or size >= PARCEL_BYTES or stop == len(self):
                stamps = [entry.stamp for entry in self._entries[start:stop]]
                yield Offer(start, self._names[start:stop], self._labels[start:stop], stamps)
                start, size = stop, 0

    def parcel(self, items: np.ndarray) -> FileParcel:
        entries = [self._entries[item] for item in items]
        positions = None if self._positions is None else self._positions[items]
        return FileParcel([(entry.name, self._fetch(entry)) for entry in entries], positions)

    def remarks(self) -> list[str]:
        if not self._renamed:
            return []
        pattern = f"*{PurePosixPath(example := min(self._renamed)).suffix}"
        return [
            f"{counted(len(self._renamed), 'image')} with a second extension, such as {example}, "
            f"passed over. To read them, give `include={pattern!r}`."
        ]

    def _fetch(self, entry: Entry) -> Place | bytes | Exception:
        too_large = entry.size > MAX_FILE_BYTES
        is_out = is_hidden(entry.name) or entry.name in self._renamed
        if is_out or (too_large and not is_named_as_image(entry.name)):
            return NoImageError()
        if too_large:
            return ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return self._container.fetch(entry)


@dataclass(frozen=True)
class FileParcel:
    #: Each name with its file, its bytes, its pixels, or why it has none.
    files: list[tuple[str, Fetched]]
    #: Each file's eyes and mouth, if they are to be aligned.
    positions: np.ndarray | None

    def load(self, admission: Admission) -> Loaded:
        stored, example, is_new = admission.stored, admission.example, admission.is_new
        picture, count = stored.picture, len(self.files)
        rows, small = np.empty((count, *stored.shape), stored.dtype), no_thumbnails(count, stored)
        kept: list[int] = []
        hashes, bad = [], []
        for position, (name, fetched) in enumerate(self.files):
            try:
                image, content = _read(name, fetched)
                if picture.white is None or len(picture.shape) == 1:
                    raise InputError(
                        f"{name} cannot be stored with {example}, whose rows are not pictures on a "
                        "scale of 0-255 or 0-1. Ingest image files into a store of their own."
                    )
                if self.positions is not None:
                    image = alignment.aligned(image, self.positions[position], picture.shape)
                elif picture.detector:
                    image = main_face(image, picture)
                pixels = prepare(image, picture)
            except TooDeepError as error:
                if is_new and not stored.descriptor:
                    raise TooNarrowError(f"{name} has {error}", "float32") from None
                bad.append((name, f"it has {error}. Ingest such images into a new store"))
                continue
            except NoImageError:
                continue
            except BadImageError as error:
                bad.append((name, str(error)))
                continue
            if pixels.shape != picture.shape and admission.skip_bad and not is_new:
                bad.append((name, f"it is {image.height}x{image.width} pixels, not {picture.size}"))
                continue
            if pixels.shape != picture.shape:
                raise InputError(
                    f"{name} is {image.height}x{image.width} pixels, but {example} is "
                    f"{picture.size}. Give `size` to bring all images to one size, or leave "
                    "some out with `exclude`."
                )
            rows[len(kept)] = row = describe(pixels, stored)
            if stored.descriptor:
                if not is_finite(row):
                    bad.append((name, "the network gives NaN or infinity for it"))
                    continue
                small[len(kept)] = thumbnail(pixels, stored)
            kept.append(position)
            hashes.append(hashlib.sha256(content).digest())
        rows, small = rows[: len(kept)], small[: len(kept)]
        return Loaded(np.array(kept, int), rows, hashes, pixel_digests(rows), small, bad)


def _read(name: str, fetched: Fetched) -> tuple[Image.Image, bytes]:
    if isinstance(fetched, np.ndarray):
        return Image.fromarray(fetched), fetched.tobytes()
    if isinstance(fetched, NoImageError):
        raise fetched
    if isinstance(fetched, Exception):
        raise BadImageError(str(fetched))
    try:
        content = fetched if isinstance(fetched, bytes) else fetched.read()
    except OSError as error:
        raise BadImageError(error.strerror) from None
    return decode(name, content), content
