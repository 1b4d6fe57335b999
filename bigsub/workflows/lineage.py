"""Finding all that has been made from a store: split stores, models and jobs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from bigsub.errors import BigsubError
from bigsub.storage.dependents import Kind, dependents
from bigsub.storage.erased import Marks
from bigsub.storage.folder import Folder
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import StoreManifest, manifest_of, store_log
from bigsub.storage.model import Model
from bigsub.storage.parts import contents_of, hashes_in
from bigsub.storage.pin import Pin
from bigsub.workflows.job_file import JobFile, read_job


@dataclass
class Problems:
    """What stands in the way at each place. The others are seen to all the same."""

    by_place: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def at(self, where: object) -> Iterator[None]:
        try:
            yield
        except (BigsubError, OSError) as error:
            self.by_place.setdefault(str(where), str(error))


@dataclass
class Lineage:
    #: The store itself, and then each split of it after the store that it was split from.
    stores: list[Folder]
    #: Each model, with a store that it was fitted on.
    models: list[tuple[Folder, Folder]] = field(default_factory=list)
    #: Models that may hold a gallery of their images, or the uncommitted work of a first fit.
    readers: list[Folder] = field(default_factory=list)
    #: Where a split was killed before its first commit.
    unborn: list[Folder] = field(default_factory=list)
    jobs: list[JobFile] = field(default_factory=list)
    #: Places on record that hold nothing now.
    missing: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, root: Folder, problems: Problems) -> Lineage:
        lineage = cls([root])
        # The list grows as it is gone through.
        for store in lineage.stores:
            with problems.at(store):
                lineage._follow(store, problems)
        return lineage

    def _follow(self, store: Folder, problems: Problems) -> None:
        for dependent in dependents(store):
            if not (places := dependent.places(store)):
                self.missing.append(dependent.path)
            for place in places:
                with problems.at(place):
                    self._take(dependent.kind, Folder.at(place), store, on_record=True)
        # These can have been renamed or copied, or made in format 1, which kept no record.
        for folder in store.neighbours():
            with suppress(BigsubError, OSError):
                if kind := kind_of(folder):
                    self._take(kind, folder, store, on_record=False)

    def _take(self, kind: Kind | str, folder: Folder, store: Folder, *, on_record: bool) -> None:
        if kind == "job":
            job = read_job(folder.root)
            if store in [Folder.at(name) for name in (job.store, job.test) if name]:
                self.jobs.append(job)
        elif kind_of(folder) not in (kind, None):
            return
        elif kind == "model":
            manifest = Model(folder.root).manifest
            pins = [pin for held in (manifest.snapshots if manifest else ()) for pin in held.pins]
            is_fitted = any(_leads_to(store, pin, folder) for pin in pins)
            if is_fitted and (folder, store) not in self.models:
                self.models.append((folder, store))
            if (is_fitted or on_record) and folder not in self.readers:
                self.readers.append(folder)
        elif (split := store_log(folder).head().manifest) is None:
            self.unborn += [folder] * on_record
        elif folder not in self.stores and _is_split_of(store, split, folder):
            self.stores.append(folder)


def _leads_to(store: Folder, pin: Pin, holder: Folder) -> bool:
    """A copy of a store has its history too, so the pin must not lead to another one first."""

    def is_pinned(folder: Folder) -> bool:
        manifest = store_log(folder).head().manifest if kind_of(folder) == "store" else None
        return manifest is not None and manifest.continues(pin)

    places = map(Folder.at, pin.places(holder))
    return is_pinned(store) and next(filter(is_pinned, places), store) == store


def _is_split_of(store: Folder, split: StoreManifest, folder: Folder) -> bool:
    if split.origin:
        return _leads_to(store, split.origin, folder)
    # In format 1 a split names no origin. It has its salt, and began with some of its images.
    source = manifest_of(store)
    if split.salt != source.salt or source.origin or not (split.history and source.history):
        return False
    if split.history[0] == source.history[0] or split.history[0].time < source.history[0].time:
        return False
    ids = np.concatenate([np.empty(0, int), *(part.ids.array() for part in split.parts)])
    first = contents_of(hashes_in(folder, split.parts, "keys"))[split.first_versions(ids) == 1]
    held = contents_of(hashes_in(store, source.parts, "keys"))
    is_known = np.isin(first, np.r_[held, Marks.read(store, source).contents])
    return bool(len(first) and is_known.all())
