"""The rows of a part, and the hashes by which an image is known."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np

from bigsub.storage.groups import Group, GroupWriter
from bigsub.storage.ids import new_id
from bigsub.storage.manifest import Part, Staged, part_key
from bigsub.storage.place import Place

#: Hashes are 16 bytes. In a part they are two uint64 columns.
HASH = np.dtype("S16")
PART_BYTES = 64 << 20
PART_ROWS = 65536


@dataclass(frozen=True)
class Batch:
    images: np.ndarray
    labels: np.ndarray
    names: np.ndarray
    #: The identity of each image: a hash of its content, then one of its name and content.
    keys: np.ndarray
    #: A hash of the file's name, size and times, by which a later ingest skips it unread.
    stamps: np.ndarray
    #: A hash of the pixels alone, which finds one picture under two names.
    digests: np.ndarray
    #: Small pictures, if `images` holds descriptors. Otherwise they have no pixels.
    thumbnails: np.ndarray

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray | slice) -> Batch:
        return Batch(*(getattr(self, field.name)[rows] for field in fields(self)))


class Index:
    """Finds hashes among those it was given."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._order = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._order]

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The first position of each, or -1."""
        if not len(self._sorted):
            return np.full(len(hashes), -1)
        at = np.searchsorted(self._sorted, hashes).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[at] == hashes, self._order[at], -1)

    def holds(self, hashes: np.ndarray) -> np.ndarray:
        return self.find(hashes) >= 0


def part_rows(row_bytes: int) -> int:
    """How many rows fill a part."""
    return min(-(-PART_BYTES // row_bytes), PART_ROWS)


def image_key(salt: str, name: str, content_hash: bytes) -> bytes:
    return named_key(hashlib.blake2b(salt.encode() + content_hash, digest_size=8).digest(), name)


def named_key(salted: bytes, name: str) -> bytes:
    return salted + hashlib.blake2b(salted + name.encode(), digest_size=8).digest()


def stamp_hash(salt: str, name: str, stamp: str) -> bytes:
    return hashlib.blake2b(f"{salt}\0{name}\0{stamp}".encode(), digest_size=16).digest()


def as_columns(hashes: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(hashes, HASH).view("<u8").reshape(-1, 2)


def contents_of(keys: np.ndarray) -> np.ndarray:
    """The first half of a key is the hash of the content alone."""
    return as_columns(keys)[:, 0]


def as_hashes(columns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(columns, "<u8").view(HASH).reshape(-1)


def write_part(folder: Place, *batches: Batch, part_id: str | None = None) -> str:
    """One part of all their rows. The images are joined only a chunk at a time."""
    part_id = part_id or new_id()
    writer = GroupWriter(folder, part_key(part_id))
    for column in fields(Batch):
        blocks = [getattr(batch, column.name) for batch in batches]
        if column.name in ("keys", "stamps"):
            blocks = list(map(as_columns, blocks))
        shape = sum(map(len, blocks)), *blocks[0].shape[1:]
        if column.name != "thumbnails" or all(shape[1:]):
            dtype = np.result_type(*{block.dtype for block in blocks})
            writer.add_blocks(column.name, shape, dtype, blocks)
    writer.finish()
    return part_id


def open_part(folder: Place, part_id: str) -> Group:
    return Group(folder, part_key(part_id))


def hashes_in(folder: Place, parts: Iterable[Part | Staged], column: str) -> np.ndarray:
    """The keys or the stamps of all their rows."""
    columns = (as_hashes(open_part(folder, part.id)[column][:]) for part in parts)
    return np.concatenate([np.empty(0, HASH), *columns])


def read_part(folder: Place, part_id: str, rows: np.ndarray | slice = slice(None)) -> Batch:
    part = open_part(folder, part_id)
    images, labels, names, keys, stamps, digests = (part[c.name][rows] for c in fields(Batch)[:-1])
    small = part["thumbnails"][rows] if "thumbnails" in part else no_pixels(len(images))
    return Batch(images, labels, names, as_hashes(keys), as_hashes(stamps), digests, small)


def no_pixels(count: int) -> np.ndarray:
    return np.empty((count, 0), np.uint8)
