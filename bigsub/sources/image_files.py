"""Image files, in a folder or an archive, as a source."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from PIL import Image

from bigsub.dataset import TEXT, ImageFormat, pixel_digests
from bigsub.errors import InputError
from bigsub.places import Place
from bigsub.sources import alignment, images
from bigsub.sources.containers import Container, Entry, is_hidden
from bigsub.sources.labels import Labelling
from bigsub.sources.source import Loaded, Offer

MAX_FILE_BYTES = 512 << 20
PARCEL_BYTES = 32 << 20
_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp")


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


class ImageFiles:
    needs_decoding = True

    def __init__(
        self,
        location: str,
        container: Container,
        selection: Selection,
        labelling: Labelling,
        align: Place | None = None,
    ) -> None:
        self.location, self._container = location, container
        entries = [entry for entry in container.entries() if selection.admits(entry.name)]
        self._entries = (
            _still(entries, container, selection.settle) if selection.settle else entries
        )
        self.n_unsettled = len(entries) - len(self._entries)
        self._names = np.array([entry.name for entry in self._entries], TEXT)
        self._labels = labelling.of_files(self._names, container.name)
        self._positions = alignment.read_positions(align, self._names) if align else None

    def __len__(self) -> int:
        return len(self._entries)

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
        return []

    def _fetch(self, entry: Entry) -> Place | bytes | Exception:
        too_large = entry.size > MAX_FILE_BYTES
        if is_hidden(entry.name) or (too_large and not images.is_named_as_image(entry.name)):
            return images.NoImageError()
        if too_large:
            return ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return self._container.fetch(entry)


@dataclass(frozen=True)
class FileParcel:
    files: list[tuple[str, Place | bytes | Exception]]
    #: Each file's eyes and mouth, if they are to be aligned.
    positions: np.ndarray | None

    def load(self, stored: ImageFormat, example: str, *, skip_misfits: bool) -> Loaded:
        if stored.white is None or len(stored.shape) == 1:
            raise InputError(
                f"Image files cannot be stored with {example}, whose rows are no pictures on a "
                "scale of 0-255 or 0-1. Ingest them into a store of their own."
            )
        pixels = np.empty((len(self.files), *stored.shape), stored.dtype)
        kept: list[int] = []
        hashes, bad = [], []
        for position, (name, fetched) in enumerate(self.files):
            try:
                image, content = _read(name, fetched)
                if self.positions is not None:
                    image = alignment.aligned(image, self.positions[position], stored.shape)
            except images.NoImageError:
                continue
            except images.BadImageError as error:
                bad.append((name, str(error)))
                continue
            prepared = images.prepare(image, stored)
            if prepared.shape != stored.shape and skip_misfits:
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
        fnmatchcase(candidate, pattern.lower().strip("/"))
        for pattern in patterns
        for candidate in (*parts, *folders)
    )
