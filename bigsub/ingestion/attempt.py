"""One attempt at an ingest: reading the sources in parcels, committing, and telling the user."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from bigsub.data.labels import PATH_RULES
from bigsub.data.store import Store, open_store
from bigsub.errors import ClusterError, InputError
from bigsub.execution.budget import Needs
from bigsub.execution.compute import Compute
from bigsub.execution.runner import Runner
from bigsub.ingestion.append import Appended, Appender
from bigsub.ingestion.intake import Consignment, Intake
from bigsub.ingestion.opening import Sources
from bigsub.ingestion.preparation import continued_format, new_format
from bigsub.ingestion.reading import Reading
from bigsub.ingestion.source import Admission, Offer, Source
from bigsub.messages import Progress, counted, note
from bigsub.storage.erased import Tombstones
from bigsub.storage.groups import checksum
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.locations import place
from bigsub.storage.log import Commit
from bigsub.storage.manifest import StoreManifest
from bigsub.storage.parts import HASH, part_rows, stamp_hash
from bigsub.storage.place import Place
from bigsub.storage.text import UNLABELLED

PARCEL_ROWS = 512
PARCEL_BYTES = 8 << 20
#: Past so many, parcels grow to the greater share of a full part. One that reaches the lesser
#: becomes a part of its own, which its worker writes.
MANY_PARCELS, LEAST_PART_SHARE, MOST_PART_SHARE = 32, 1 / 32, 1 / 4
#: Fewer files than this are decoded before worker processes could start.
FEW_FILES = 64
FEW_SMALL_FILES = 3000
#: A photo can take a thousand times as long as a crop, so they go in small parcels.
FEW_PHOTOS, PARCEL_PHOTOS = 16, 64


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
    #: Images that have been forgotten, and stay out; and files that are still being written.
    forgotten: int
    left_for_later: int
    n_images: int
    n_labels: int
    image_shape: tuple[int, ...]
    version: int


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


@dataclass(frozen=True)
class _Unread:
    """The `items` of an offer that the store does not know by their stamps."""

    source: Source
    offer: Offer
    stamps: np.ndarray
    items: np.ndarray


class Attempt:
    def __init__(
        self,
        found: Sources,
        folder: Place,
        base: Commit[StoreManifest],
        reading: Reading,
        dtype: str | None,
        *,
        is_scheduled: bool,
    ) -> None:
        """`dtype` is one that an earlier attempt has found the values to need."""
        self.sources, self.reading, self.n_unsettled = found.opened, reading, found.n_unsettled
        self.tally = _Tally(passed_over=found.n_passed_over, bad=list(found.bad))
        self.is_scheduled, self.is_labelled = is_scheduled, found.is_labelled
        if base.manifest and base.manifest.format:
            self.example = f"each image of {folder}"
            self.format = continued_format(reading, base.manifest.format, folder)
        else:
            self.example, first = self._first_image()
            self.format = new_format(reading, self.example, first)
        if dtype:
            self.format = replace(self.format, dtype=np.result_type(self.format.dtype, dtype).name)
        further = filter(None, [self.format.picture.detector, self.format.descriptor])
        about = [source.location for source in self.sources], self.format, *further
        job = checksum(" ".join(map(str, about)).encode())
        self.appender = Appender(folder, base, self.format, job, readmit=reading.readmit)

    def run(self, compute: Compute, progress: Progress, *, is_enrolment: bool) -> Appended:
        total = sum(map(len, self.sources)) + self.tally.passed_over + len(self.tally.bad)
        is_slow = self.format.descriptor or self.format.detector
        files = sum(len(source) for source in self.sources if source.needs_decoding or is_slow)
        few = FEW_FILES if self.format.picture.resize else FEW_SMALL_FILES
        few = FEW_PHOTOS if self._runs_networks else few
        folders = [
            s.location for s in self.sources if not s.needs_decoding or place(s.location).is_dir()
        ]
        progress("ingest", 0, total)
        # Only the new files count: most of a job's have been read on earlier nights.
        unread, ahead, n_ahead = self._unread(), [], 0
        while files > few >= n_ahead and (some := next(unread, None)):
            ahead.append(some)
            n_ahead += len(some.items)
        decoder = partial(compute.decoder, folders, worth_processes=n_ahead > few)
        with decoder() if files else compute.runner(places=folders) as runner:
            try:
                for _ in self._load(itertools.chain(ahead, unread), runner):
                    tally = self.tally
                    progress("ingest", tally.images + tally.passed_over + len(tally.bad), total)
            except (KeyboardInterrupt, ClusterError):
                self.appender.checkpoint()
                self.appender.release()
                raise
        progress("ingest", total, total)
        self._check()
        labelling = self.reading.labelling
        relabel = bool(labelling.rule or labelling.pattern or labelling.column)
        # A job repeats its options every night, and must not undo `bigsub relabel` by that.
        if self.is_scheduled and (labelling.pattern or labelling.rule in PATH_RULES):
            relabel = False
        return self.appender.commit(
            relabel=relabel, same_sources=self.is_scheduled, is_enrolment=is_enrolment
        )

    def report(self, appended: Appended, folder: Place) -> Ingested:
        tally = self.tally
        store = open_store(folder, version=appended.version) if appended.version else None
        if appended.barred and not self.is_scheduled:
            forgotten = counted(appended.barred, "image has", "images have")
            note(f"{forgotten} been forgotten, and will stay out unless you give `readmit`.")
        if self.reading.align and tally.images > appended.added and not self.is_scheduled:
            note(
                "Images that the store held already keep their crops. To align one again, forget "
                "it, and ingest with `readmit`."
            )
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
            identical=_note_identical(store) if store is not None and appended.added else 0,
            forgotten=appended.barred,
            left_for_later=self.n_unsettled,
            n_images=0 if store is None else len(store),
            n_labels=0 if store is None else store.n_labels,
            image_shape=self.format.shape,
            version=appended.version,
        )

    @property
    def _runs_networks(self) -> bool:
        descriptor = self.format.descriptor
        return bool(self.format.picture.detector or (descriptor and descriptor.network))

    def _first_image(self) -> tuple[str, ImageFormat]:
        for source in self.sources:
            if found := source.first():
                return found
        # With no image to read, any format serves to find out why.
        return "nothing", ImageFormat((1, 1), "uint8")

    def _unread(self) -> Iterator[_Unread]:
        row_bytes, total = self.format.row_bytes, sum(map(len, self.sources))
        rows = min(max(PARCEL_BYTES // row_bytes, 1), PARCEL_ROWS)
        rows = max(rows, min(total // MANY_PARCELS, int(part_rows(row_bytes) * MOST_PART_SHARE)))
        if self._runs_networks:
            rows = min(max(total // MANY_PARCELS, FEW_PHOTOS // 2), PARCEL_PHOTOS)
        for source in self.sources:
            for offer in source.offers(rows):
                stamps = self._stamps(offer)
                unseen = self.appender.unseen(stamps, offer.labels)
                self.tally.count(offer.names[~unseen], offer.labels[~unseen])
                if unseen.any():
                    yield _Unread(source, offer, stamps, np.flatnonzero(unseen))

    def _load(self, unread: Iterable[_Unread], runner: Runner) -> Iterator[None]:
        appender, skip_bad = self.appender, self.reading.skip_bad
        store = appender.folder, appender.salt, Tombstones(appender.tombstones.contents)
        is_new, keep_gaps = not appender.has_images, self.reading.keep_gaps
        task = Intake(*store, Admission(self.format, self.example, is_new, skip_bad, keep_gaps))
        needs = Needs(16 * PARCEL_BYTES, 8 * PARCEL_BYTES)
        for delivery in runner.map("ingest", task, map(self._consigned, unread), needs):
            if delivery.bad and not skip_bad:
                raise InputError(
                    "{} cannot be read: {}. Nothing was added. ".format(*delivery.bad[0])
                    + "Repair or remove it, or give `skip_bad`."
                )
            appender.add(delivery.batch, delivery.part)
            self.tally.count(delivery.batch.names, delivery.batch.labels)
            self.tally.bad += delivery.bad
            self.tally.passed_over += delivery.passed_over
            yield

    def _consigned(self, unread: _Unread) -> Consignment:
        offer, items = unread.offer, unread.items
        is_large = len(items) >= part_rows(self.format.row_bytes) * LEAST_PART_SHARE
        known = offer.labels[items], offer.names[items], unread.stamps[items]
        permit = self.appender.permit() if is_large else None
        return Consignment(unread.source.parcel(offer.start + items), *known, permit)

    def _stamps(self, offer: Offer) -> np.ndarray:
        salt, pairs = self.appender.salt, zip(offer.names.tolist(), offer.stamps, strict=True)
        return np.array([stamp_hash(salt, name, stamp) for name, stamp in pairs], HASH)

    def _check(self) -> None:
        tally, pattern = self.tally, self.reading.label_pattern
        if not tally.images and not self.appender.has_images and not self.is_scheduled:
            where = ", ".join(source.location for source in self.sources) or "the sources"
            others = tally.passed_over + len(tally.bad)
            found = f"none of its {counted(others, 'file')} is a readable image"
            found += "".join(f" ({name}: {problem})" for name, problem in tally.bad[:1])
            raise InputError(
                f"Nothing to ingest in {where}: {found if others else 'it has no files to read'}."
            )
        if pattern and tally.unlabelled == tally.images > 0:
            raise InputError(
                f"`label_pattern` matches no image's name, such as {tally.first_unlabelled}."
            )

    def _note_labels(self) -> None:
        tally, labelling = self.tally, self.reading.labelling
        from_files = any(source.needs_decoding for source in self.sources)
        has_one = len(tally.labels) == 1 and tally.images > 1 and not tally.unlabelled
        if labelling.from_folders and from_files and has_one and not self.is_labelled:
            note(
                f"All these images have one label, {min(tally.labels)}, after their folder. If the "
                "person is in the file name, run this again with `labels='filename'`."
            )
        if tally.unlabelled and labelling.rule != "none":
            note(
                f"{counted(tally.unlabelled, 'image')} got no label, such as "
                f"{tally.first_unlabelled}. Say where their labels are with `labels`."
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
