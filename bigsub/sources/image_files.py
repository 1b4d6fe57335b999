"""Image files, in a folder or an archive, as a source."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import numpy as np
from PIL import Image

from bigsub.dataset import TEXT, ImageFormat, canonical, pixel_digests
from bigsub.errors import InputError, TooNarrowError
from bigsub.notes import counted
from bigsub.places import Place
from bigsub.sources import alignment, images
from bigsub.sources.array_formats import ARRAY_SUFFIXES
from bigsub.sources.containers import Container, Entry, is_hidden, is_named_as_archive
from bigsub.sources.label_files import labels_beside
from bigsub.sources.labels import Labelling
from bigsub.sources.source import Loaded, Offer

MAX_FILE_BYTES = 512 << 20
PARCEL_BYTES = 32 << 20
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp")
_TABLES = (".csv", ".tsv")


@dataclass(frozen=True)
class Listing:
    every: list[Entry]
    #: Those that are to be tried as images.
    entries: list[Entry]
    has_images: bool
    #: The names of arrays, archives and tables, which can be sources of their own.
    packed: list[str]
    #: Those of `entries` that a further ending, such as .bad, has put out of use.
    renamed: set[str]
    n_unsettled: int


@dataclass(frozen=True)
class Selection:
    """Shell patterns for a file's path, its name or any folder above it, in any letter case."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    #: A file is taken only once it has been still for this many seconds.
    settle: float = 0

    def admits(self, name: str) -> bool:
        wanted = not self.include or _matches(name, self.include)
        return wanted and not (self.exclude and _matches(name, self.exclude))

    def listing(self, container: Container, *, is_folder: bool) -> Listing:
        every = container.entries()
        admitted = [entry for entry in every if self.admits(entry.name)]
        still = _still(admitted, container, self.settle) if self.settle else admitted
        homes = {entry.name: _packed_in(entry.name) for entry in still} if is_folder else {}
        has_images = any(images.could_be_image(e.name) and not homes.get(e.name) for e in still)
        # Beside images, a table says something about them. So does an array of an image's name.
        stems = {name.rpartition(".")[0] for name in homes if images.is_named_as_image(name)}
        homes = {name: home for name, home in homes.items() if name.rpartition(".")[0] not in stems}
        packed = {
            n: h for n, h in homes.items() if h and not (has_images and h.lower().endswith(_TABLES))
        }
        entries = [entry for entry in still if entry.name not in packed]
        endings = tuple(suffix for p in self.include if (suffix := PurePosixPath(p.lower()).suffix))
        renamed = {
            e.name
            for e in entries
            if images.is_renamed(e.name) and not e.name.lower().endswith(endings)
        }
        return Listing(
            every,
            entries,
            has_images,
            sorted(set(packed.values())),
            renamed,
            len(admitted) - len(still),
        )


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
        self._entries, self._renamed, self.top = listing.entries, listing.renamed, container.name
        self._names = np.array([entry.name for entry in self._entries], TEXT)
        beside = (
            labels_beside(container, listing.every, self._names)
            if labelling == Labelling()
            else None
        )
        self._labels = labelling.of_files(self._names, self.top) if beside is None else beside
        self._positions = alignment.read_positions(align, self._names, self.top) if align else None

    def __len__(self) -> int:
        return len(self._entries)

    def names(self, *, in_full: bool) -> np.ndarray:
        return (
            np.array([f"{self.top}/{name}" for name in self._names], TEXT)
            if in_full
            else self._names
        )

    def set_labels(self, labels: np.ndarray) -> None:
        self._labels = labels

    def first(self) -> tuple[str, ImageFormat] | None:
        for entry in self._entries:
            try:
                image, _ = _read(entry.name, self._fetch(entry))
            except (images.NoImageError, images.BadImageError):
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
        example = min(self._renamed)
        return [
            f"{counted(len(self._renamed), 'image')} with a further ending, such as {example}, "
            f"passed over. To take them, give --include '*{PurePosixPath(example).suffix}'."
        ]

    def _fetch(self, entry: Entry) -> Place | bytes | Exception:
        too_large = entry.size > MAX_FILE_BYTES
        is_out = is_hidden(entry.name) or entry.name in self._renamed
        if is_out or (too_large and not images.is_named_as_image(entry.name)):
            return images.NoImageError()
        if too_large:
            return ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return self._container.fetch(entry)


@dataclass(frozen=True)
class FileParcel:
    files: list[tuple[str, Place | bytes | Exception]]
    #: Each file's eyes and mouth, if they are to be aligned.
    positions: np.ndarray | None

    def load(self, stored: ImageFormat, example: str, *, skip_bad: bool, is_new: bool) -> Loaded:
        pixels = np.empty((len(self.files), *stored.shape), stored.dtype)
        kept: list[int] = []
        hashes, bad = [], []
        for position, (name, fetched) in enumerate(self.files):
            try:
                image, content = _read(name, fetched)
                if stored.white is None or len(stored.shape) == 1:
                    raise InputError(
                        f"{name} cannot be stored with {example}, whose rows are no pictures on a "
                        "scale of 0-255 or 0-1. Ingest image files into a store of their own."
                    )
                if self.positions is not None:
                    image = alignment.aligned(image, self.positions[position], stored.shape)
                prepared = images.prepare(image, stored)
            except images.TooDeepError as error:
                if is_new:
                    raise TooNarrowError(f"{name} has {error}", "float32") from None
                bad.append((name, f"it has {error}. Ingest such images into a new store"))
                continue
            except images.NoImageError:
                continue
            except images.BadImageError as error:
                bad.append((name, str(error)))
                continue
            if prepared.shape != stored.shape and skip_bad and not is_new:
                bad.append((name, f"it is {image.height}x{image.width} pixels, not {stored.size}"))
                continue
            if prepared.shape != stored.shape:
                raise InputError(
                    f"{name} is {image.height}x{image.width} pixels, but {example} is "
                    f"{stored.size}. Give --size HxW to bring all images to one size, or leave "
                    "some out with --exclude."
                )
            pixels[len(kept)] = prepared
            kept.append(position)
            hashes.append(hashlib.sha256(content).digest())
        pixels = pixels[: len(kept)]
        return Loaded(np.array(kept, int), pixels, hashes, pixel_digests(pixels), bad)


def _still(entries: list[Entry], container: Container, seconds: float) -> list[Entry]:
    """Those that are not being copied in."""
    entries = [entry for entry in entries if not entry.name.lower().endswith(_UNFINISHED)]
    age = time.time() - max((entry.changed for entry in entries), default=0)
    if age >= seconds:
        return entries
    time.sleep(min(seconds - age, seconds))
    stamps = {entry.name: entry.stamp for entry in container.entries()}
    return [entry for entry in entries if stamps.get(entry.name) == entry.stamp]


def _packed_in(name: str) -> str | None:
    """The array file, archive or table that this file is, or is part of."""
    if is_hidden(name):
        return None
    if (at := name.lower().find(".zarr/")) >= 0:
        return name[: at + len(".zarr")]
    return (
        name
        if is_named_as_archive(name) or name.lower().endswith(ARRAY_SUFFIXES + _TABLES)
        else None
    )


def _read(name: str, fetched: Place | bytes | Exception) -> tuple[Image.Image, bytes]:
    if isinstance(fetched, images.NoImageError):
        raise fetched
    if isinstance(fetched, Exception):
        raise images.BadImageError(str(fetched))
    try:
        content = fetched if isinstance(fetched, bytes) else fetched.read_bytes()
    except OSError as error:
        raise images.BadImageError(error.strerror) from None
    return images.decode(name, content), content


def _matches(name: str, patterns: Sequence[str]) -> bool:
    parts = name.lower().split("/")
    folders = ["/".join(parts[:stop]) for stop in range(2, len(parts) + 1)]
    return any(
        fnmatchcase(candidate, canonical(pattern).lower().strip("/"))
        for pattern in patterns
        for candidate in (*parts, *folders)
    )
