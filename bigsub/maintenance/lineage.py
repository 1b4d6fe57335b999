"""Finding all that has been made from a store: split stores, models and jobs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np

from bigsub.errors import BigsubError
from bigsub.storage.dependents import Kind, dependents
from bigsub.storage.erased import Tombstones
from bigsub.storage.locations import resolve
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import StoreManifest, is_pinned, manifest_of, pinned_store, store_log
from bigsub.storage.model import Model
from bigsub.storage.parts import contents_of, hashes_in
from bigsub.storage.pin import Pin
from bigsub.storage.place import Place
from bigsub.training.job_file import JobFile, read_job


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
    stores: list[Place]
    #: Each model, with a store that it was fitted on.
    models: list[tuple[Place, Place]] = field(default_factory=list)
    #: The tokens of pins to stores of this family that have been deleted, or set back since.
    lost: set[str] = field(default_factory=set)
    #: Models that may hold a gallery of their images, or the uncommitted work of a first fit.
    readers: list[Place] = field(default_factory=list)
    #: Where a split was killed before its first commit.
    unborn: list[Place] = field(default_factory=list)
    jobs: list[JobFile] = field(default_factory=list)
    #: Places on record that hold nothing now.
    missing: list[str] = field(default_factory=list)
    #: Every model that was met, and whether it was on record.
    _met: dict[Place, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, root: Place, problems: Problems) -> Lineage:
        lineage = cls([root])
        # The list grows as it is gone through.
        for store in lineage.stores:
            with problems.at(store):
                lineage._follow(store, problems)
        for model, on_record in lineage._met.items():
            with problems.at(model) if on_record else suppress(BigsubError, OSError):
                lineage._take_model(model, on_record=on_record)
        return lineage

    def _follow(self, store: Place, problems: Problems) -> None:
        for dependent in dependents(store):
            if not (places := dependent.places(store)):
                self.missing.append(dependent.path)
            for place in places:
                with problems.at(place):
                    self._take(dependent.kind, resolve(place), store, on_record=True)
        # These can have been renamed or copied, or made in format 1, which kept no record.
        for folder in store.neighbours():
            with suppress(BigsubError, OSError):
                if kind := kind_of(folder):
                    self._take(kind, folder, store, on_record=False)
        for file in store.local.parent.glob("*.toml") if store.local else ():
            with suppress(BigsubError, OSError):
                self._take("job", resolve(file), store, on_record=False)

    def _take(self, kind: Kind | str, folder: Place, store: Place, *, on_record: bool) -> None:
        if kind == "job":
            job = read_job(folder)
            if store in [resolve(name) for name in (job.store, job.test) if name]:
                self.jobs.append(job)
        elif kind_of(folder) not in (kind, None):
            return
        elif kind == "model":
            self._met[folder] = on_record or self._met.get(folder, False)
        elif (split := store_log(folder).head().manifest) is None:
            self.unborn += [folder] * on_record
        elif folder not in self.stores and _is_split_of(store, split, folder):
            self.stores.append(folder)

    def _take_model(self, model: Place, *, on_record: bool) -> None:
        family = manifest_of(self.stores[0]).family
        homes = []
        for pin in {pin for held in Model(model).snapshots for pin in held.pins}:
            if found := [store for store in self.stores if _leads_to(store, pin, model)]:
                homes += found
            elif pin.family == family and not pinned_store(pin, model):
                self.lost.add(pin.token)
                homes.append(self.stores[0])
        self.models += [(model, store) for store in self.stores if store in homes]
        if homes or on_record:
            self.readers.append(model)


def _leads_to(store: Place, pin: Pin, holder: Place) -> bool:
    """A copy of a store has its history too, so the pin must not lead to another one first."""
    return is_pinned(store, pin) and pinned_store(pin, holder) in (store, None)


def _is_split_of(store: Place, split: StoreManifest, folder: Place) -> bool:
    source = manifest_of(store)
    if split.origin:
        is_orphan = split.salt == source.salt and not pinned_store(split.origin, folder)
        return _leads_to(store, split.origin, folder) or (is_orphan and not source.origin)
    # In format 1 a split names no origin. It has its salt, and began with some of its images.
    if split.salt != source.salt or source.origin or not (split.history and source.history):
        return False
    if split.history[0] == source.history[0] or split.history[0].time < source.history[0].time:
        return False
    ids = np.concatenate([np.empty(0, int), *(part.ids.array() for part in split.parts)])
    first = contents_of(hashes_in(folder, split.parts, "keys"))[split.first_versions(ids) == 1]
    held = contents_of(hashes_in(store, source.parts, "keys"))
    is_known = np.isin(first, np.r_[held, Tombstones.read(store, source).contents])
    return bool(len(first) and is_known.all())
