"""What a task of an ingest does: it loads a parcel, and writes it to the store if it may."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bigsub.ingestion.source import Admission, Parcel
from bigsub.storage.erased import Tombstones
from bigsub.storage.parts import HASH, Batch, image_key, no_pixels, write_part
from bigsub.storage.permit import Permit
from bigsub.storage.place import Place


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
    folder: Place
    salt: str
    barred: Tombstones
    admission: Admission

    def __call__(self, sent: Consignment) -> Delivery:
        loaded = sent.parcel.load(self.admission)
        labels, names, stamps = (one[loaded.kept] for one in (sent.labels, sent.names, sent.stamps))
        pairs = zip(names, loaded.content_hashes, strict=True)
        keys = np.array([image_key(self.salt, *pair) for pair in pairs], HASH)
        batch = Batch(loaded.images, labels, names, keys, stamps, loaded.digests, loaded.thumbnails)
        part = None
        # A forgotten image must not reach the disk, even for a moment.
        if sent.permit and len(batch) and not self.barred.bar(keys).any():
            part = sent.permit.use(lambda name: write_part(self.folder, batch, part_id=name))
        if part:
            batch = replace(batch, images=no_pixels(len(batch)), thumbnails=no_pixels(len(batch)))
        return Delivery(batch, part, loaded.bad, len(sent.names) - len(batch) - len(loaded.bad))
