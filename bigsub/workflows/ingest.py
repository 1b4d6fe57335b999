"""`bigsub ingest`: add what is new in some sources to a store."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from operator import methodcaller

import numpy as np

from bigsub.dataset import UNLABELLED, ImageFormat
from bigsub.engine.budget import Needs
from bigsub.engine.compute import Compute
from bigsub.engine.runner import Runner
from bigsub.errors import ConflictError, InputError
from bigsub.notes import counted, note
from bigsub.places import Location
from bigsub.progress import Progress, silent
from bigsub.sources.source import Offer, Parcel, Source
from bigsub.storage.append import Appended, Appender
from bigsub.storage.folder import Folder
from bigsub.storage.groups import checksum
from bigsub.storage.manifest import store_log
from bigsub.storage.parts import HASH, Batch, image_key, stamp_hash
from bigsub.storage.store import Store, open_store
from bigsub.workflows.reading import Reading

PARCEL_ROWS = 512
PARCEL_BYTES = 8 << 20
#: Fewer files than this are decoded before worker processes could start.
FEW_FILES = 64
FEW_SMALL_FILES = 3000


@dataclass(frozen=True)
class Ingested:
    added: int
    #: Images that were not added: those the store held already, and the bad ones.
    skipped: int
    #: Files that are no images.
    passed_over: int
    relabelled: int
    bad: list[dict[str, str]]
    #: New images whose pixels the store also holds under another name.
    identical: int
    n_images: int
    n_labels: int
    image_shape: tuple[int, ...]
    version: int


def ingest(
    sources: Location | Sequence[Location],
    store: Location,
    reading: Reading | None = None,
    *,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Ingested:
    """Add the images of folders, archives and array files to a store: all of them, or none."""
    reading, compute, folder = reading or Reading(), compute or Compute(), Folder.at(store)
    locations = [sources] if isinstance(sources, str | os.PathLike) else sources
    store_log(folder).head_for_writing()
    with ExitStack() as resources:
        opened = [reading.open(location, resources) for location in locations]
        while True:
            attempt = _Attempt(opened, folder, reading)
            try:
                appended = attempt.run(compute, progress)
                break
            except ConflictError:
                attempt.appender.release()
            except InputError:
                attempt.appender.abandon()
                raise
    return attempt.report(appended, open_store(store, version=appended.version))


@dataclass
class _Tally:
    images: int = 0
    passed_over: int = 0
    bad: list[tuple[str, str]] = field(default_factory=list)
    unlabelled: int = 0
    first_unlabelled: str = ""
    labels: set[str] = field(default_factory=set)

    def count(self, names: np.ndarray, labels: np.ndarray) -> None:
        self.images += len(names)
        unlabelled = names[labels == UNLABELLED]
        self.unlabelled += len(unlabelled)
        self.first_unlabelled = self.first_unlabelled or "".join(unlabelled[:1])
        if len(self.labels) < 3:
            self.labels.update(labels.tolist())


class _Attempt:
    def __init__(self, sources: list[Source], folder: Folder, reading: Reading) -> None:
        self.sources, self.reading, self.tally = sources, reading, _Tally()
        base = store_log(folder).head_for_writing()
        if base.manifest and base.manifest.format:
            self.example = f"each image of {folder}"
            self.format = reading.continued_format(base.manifest.format, folder)
        else:
            self.example, first = self._first_image()
            self.format = reading.new_format(self.example, first)
        job = checksum(f"{[source.location for source in sources]} {self.format}".encode())
        self.appender = Appender(folder, base, self.format, job)

    def run(self, compute: Compute, progress: Progress) -> Appended:
        total = sum(map(len, self.sources))
        files = sum(len(source) for source in self.sources if source.needs_decoding)
        few = FEW_FILES if self.format.resize else FEW_SMALL_FILES
        with compute.decoder(worth_processes=files > few) as runner:
            progress("ingest", 0, total)
            for _ in self._load(runner):
                tally = self.tally
                progress("ingest", tally.images + tally.passed_over + len(tally.bad), total)
        progress("ingest", total, total)
        self._check()
        labelling = self.reading.labelling
        return self.appender.commit(relabel=bool(labelling.rule or labelling.pattern))

    def report(self, appended: Appended, store: Store) -> Ingested:
        tally = self.tally
        for name, problem in tally.bad:
            note(f"Skipped {name}: {problem}.")
        for remark in (remark for source in self.sources for remark in source.remarks()):
            note(remark)
        self._note_labels()
        return Ingested(
            added=appended.added,
            skipped=tally.images + len(tally.bad) - appended.added,
            passed_over=tally.passed_over,
            relabelled=appended.relabelled,
            bad=[{"name": name, "problem": problem} for name, problem in tally.bad],
            identical=_note_identical(store) if appended.added else 0,
            n_images=len(store),
            n_labels=store.n_labels,
            image_shape=self.format.shape,
            version=store.version,
        )

    def _first_image(self) -> tuple[str, ImageFormat]:
        for source in self.sources:
            if found := source.first():
                return found
        # With no image to read, any format serves to find out why.
        return "nothing", ImageFormat((1, 1), "uint8")

    def _load(self, runner: Runner) -> Iterator[None]:
        rows = min(max(PARCEL_BYTES // self.format.row_bytes, 1), PARCEL_ROWS)
        waiting: deque[tuple[Offer, np.ndarray, np.ndarray]] = deque()

        def parcels() -> Iterator[Parcel]:
            for source in self.sources:
                for offer in source.offers(rows):
                    stamps = self._stamps(offer)
                    unseen = self.appender.unseen(stamps, offer.labels)
                    self.tally.count(offer.names[~unseen], offer.labels[~unseen])
                    if unseen.any():
                        waiting.append((offer, stamps, np.flatnonzero(unseen)))
                        yield source.parcel(offer.start + np.flatnonzero(unseen))

        task = methodcaller("load", self.format, self.example)
        for loaded in runner.map(task, parcels(), Needs(16 * PARCEL_BYTES, 8 * PARCEL_BYTES)):
            offer, stamps, sent = waiting.popleft()
            if loaded.bad and not self.reading.skip_bad:
                raise InputError(
                    "{} cannot be read: {}. Nothing was added. ".format(*loaded.bad[0])
                    + "Repair or remove it, or give --skip-bad."
                )
            kept = sent[loaded.kept]
            names, labels = offer.names[kept], offer.labels[kept]
            pairs = zip(names, loaded.content_hashes, strict=True)
            keys = np.array([image_key(self.appender.salt, *pair) for pair in pairs], HASH)
            self.appender.add(
                Batch(loaded.images, labels, names, keys, stamps[kept], loaded.digests)
            )
            self.tally.count(names, labels)
            self.tally.bad += loaded.bad
            self.tally.passed_over += len(sent) - len(kept) - len(loaded.bad)
            yield

    def _stamps(self, offer: Offer) -> np.ndarray:
        pairs = zip(offer.names, offer.stamps, strict=True)
        return np.array([stamp_hash(self.appender.salt, *pair) for pair in pairs], HASH)

    def _check(self) -> None:
        tally, pattern = self.tally, self.reading.label_pattern
        if not tally.images and not self.appender.has_images:
            where = ", ".join(source.location for source in self.sources)
            others = tally.passed_over + len(tally.bad)
            found = f"none of its {counted(others, 'file')} is a readable image"
            raise InputError(
                f"Nothing to ingest in {where}: {found if others else 'it has no files to read'}."
            )
        if pattern and tally.unlabelled == tally.images > 0:
            raise InputError(
                f"--label-pattern matches no image's name, such as {tally.first_unlabelled}."
            )

    def _note_labels(self) -> None:
        tally, labelling = self.tally, self.reading.labelling
        from_files = any(source.needs_decoding for source in self.sources)
        if labelling.from_folders and from_files and len(tally.labels) == 1 and tally.images > 1:
            note(
                f"All these images have one label, {min(tally.labels)}, after their folder. If the "
                "person is in the file name, run this again with --labels filename."
            )
        if tally.unlabelled and labelling.rule != "none":
            note(
                f"{counted(tally.unlabelled, 'image')} got no label, such as "
                f"{tally.first_unlabelled}. See --labels."
            )


def _note_identical(store: Store) -> int:
    digests = np.concatenate(list(store.rows.column("digests")))
    _, first, inverse = np.unique(digests, return_index=True, return_inverse=True)
    copies = np.flatnonzero(first[inverse] != np.arange(len(digests)))
    copies = copies[copies >= len(store) - len(store.history[-1].added)]
    if len(copies):
        pair = store.ids[[first[inverse[copies[0]]], copies[0]]]
        original, copy = store.names_of(pair)
        note(
            f"{counted(len(copies), 'new image repeats', 'new images repeat')} another, pixel for "
            f"pixel: {copy} is the same as {original}."
        )
    return len(copies)
