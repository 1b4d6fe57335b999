"""What a task of an ingest does: it loads a parcel, and writes it to the store if it may."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bigsub.errors import StorageError
from bigsub.ingestion.source import Parcel
from bigsub.storage.erased import Tombstones
from bigsub.storage.ids import new_id
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.manifest import part_key
from bigsub.storage.parts import HASH, Batch, image_key, write_part
from bigsub.storage.place import Place


@dataclass(frozen=True)
class Permit:
    """Lets workers write parts to a store for as long as its mark is there.

    A worker that cannot see the mark has some other folder at that path. The parts' ids start as
    the mark's does, so that those of failed and repeated tasks can be found and deleted.
    """

    folder: Place
    mark: str
    #: A forgotten image must not reach the disk, even for a moment.
    barred: Tombstones

    @classmethod
    def issue(cls, folder: Place, barred: Tombstones) -> Permit:
        (permit := cls(folder, new_id(), barred))._file.write(b"")
        return permit

    def write(self, batch: Batch) -> str | None:
        """The id of a new part, unless the coordinator must write it."""
        part_id = self.mark[:16] + new_id()[16:]
        with suppress(OSError, StorageError):
            if self._file.is_file() and not self.barred.bar(batch.keys).any():
                write_part(self.folder, batch, part_id=part_id)
                if self._file.is_file():
                    return part_id
        with suppress(OSError, StorageError):
            (self.folder / part_key(part_id)).delete()
        return None

    def revoke(self, spared: set[str]) -> None:
        """Delete the mark, and then all parts that were written under it but those `spared`."""
        (self.folder / part_key(self.mark)).delete()
        for part_id in set((self.folder / "parts").list()) - spared:
            if part_id.startswith(self.mark[:16]):
                (self.folder / part_key(part_id)).delete()

    @property
    def _file(self) -> Place:
        return self.folder / f"{part_key(self.mark)}/permit"


@dataclass(frozen=True)
class Consignment:
    """A parcel, and what is known of its items without reading them."""

    parcel: Parcel
    labels: np.ndarray
    names: np.ndarray
    stamps: np.ndarray
    permit: Permit | None


@dataclass(frozen=True)
class Delivery:
    #: If it has been written as a `part`, its images have no pixels.
    batch: Batch
    part: str | None
    bad: list[tuple[str, str]]
    passed_over: int


@dataclass(frozen=True)
class Intake:
    """The fields are those that `Parcel.load` takes, and the store's salt."""

    stored: ImageFormat
    example: str
    skip_bad: bool
    is_new: bool
    salt: str

    def __call__(self, sent: Consignment) -> Delivery:
        options = {"skip_bad": self.skip_bad, "is_new": self.is_new}
        loaded = sent.parcel.load(self.stored, self.example, **options)
        labels, names, stamps = (one[loaded.kept] for one in (sent.labels, sent.names, sent.stamps))
        pairs = zip(names, loaded.content_hashes, strict=True)
        keys = np.array([image_key(self.salt, *pair) for pair in pairs], HASH)
        batch = Batch(loaded.images, labels, names, keys, stamps, loaded.digests)
        part = sent.permit.write(batch) if sent.permit and len(batch) else None
        if part:
            batch = replace(batch, images=np.empty((len(batch), 0)))
        return Delivery(batch, part, loaded.bad, len(sent.names) - len(batch) - len(loaded.bad))
