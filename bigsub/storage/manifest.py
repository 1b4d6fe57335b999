"""What a store's manifest holds. Every kept version can be read from the latest one."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from bigsub.errors import BigsubError, InputError
from bigsub.storage.groups import checksum
from bigsub.storage.ids import Id, IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.locations import is_url, resolve
from bigsub.storage.log import Log, kind_of
from bigsub.storage.pin import Pin
from bigsub.storage.place import Place

NO_IDS = IdSet()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def part_key(part_id: str) -> str:
    return f"parts/{part_id}"


@dataclass(frozen=True)
class Part:
    """A group whose rows have `ids`."""

    id: Id
    ids: IdSet
    #: Rows that failed a gate: kept, known to ingest, and hidden from readers.
    aside: bool = False


@dataclass(frozen=True)
class Change:
    """One version of a store. A row's ingest time is that of the change that added its id."""

    version: int
    time: str
    #: Tells this version from the same number in a copy of the store that has gone its own way.
    token: Id
    added: IdSet
    relabelled: IdSet = NO_IDS
    removed: IdSet = NO_IDS
    set_aside: IdSet = NO_IDS
    #: Those of `added` that had been set aside, by the version that first added them.
    returned: dict[int, IdSet] = field(default_factory=dict)
    #: Whether those of `added` join the galleries of the store's models before they are learnt.
    is_enrolment: bool = False


@dataclass(frozen=True)
class Staged:
    """A part that an unfinished ingest has written. Readers ignore it."""

    id: Id
    job: str


@dataclass(frozen=True)
class StoreManifest:
    #: Goes into every hash of an image, so that hashes mean nothing outside this store.
    salt: Id
    format: ImageFormat | None = None
    next_id: int = 0
    parts: tuple[Part, ...] = ()
    history: tuple[Change, ...] = ()
    staged: tuple[Staged, ...] = ()
    #: Groups of the content hashes and stamps of erased images, which may not come back.
    erased: tuple[Id, ...] = ()
    #: The store that this one was split from.
    origin: Pin | None = None
    #: Whether names and labels are as `canonical` spells them. In format 1 they need not be.
    is_canonical: bool = False

    @property
    def version(self) -> int:
        return self.history[-1].version if self.history else 0

    def live_parts(self) -> tuple[Part, ...]:
        """In ascending order of id."""
        return tuple(part for part in self.parts if not part.aside)

    @property
    def family(self) -> str:
        return checksum(self.salt.encode())

    def continues(self, pin: Pin) -> bool:
        return any(change.token == pin.token for change in self.history)

    def forgotten(self) -> IdSet:
        """The ids of erased rows. One that came back from being aside has had earlier ids too."""
        removed = IdSet.union(change.removed for change in self.history)
        returns = [entry for change in self.history for entry in change.returned.items()]
        ingests = {version for version, ids in returns if ids & removed}
        ever = [change.added for change in self.history if change.version in ingests]
        ever += [ids for version, ids in returns if version in ingests]
        return removed | (IdSet.union(ever) - IdSet.union(part.ids for part in self.parts))

    def first_versions(self, ids: np.ndarray) -> np.ndarray:
        """The version that first brought each of these rows."""
        ingests = [change for change in self.history if change.added]
        at = np.searchsorted([change.added.stop for change in ingests], ids, "right")
        versions = np.array([change.version for change in ingests], int)[at]
        for version, some in (entry for change in ingests for entry in change.returned.items()):
            versions[np.isin(ids, some.array())] = version
        return versions

    def keys(self) -> set[str]:
        """Every group that this manifest refers to."""
        parts = [*(part.id for part in self.parts), *(part.id for part in self.staged)]
        return {*map(part_key, parts), *(f"erased/{group}" for group in self.erased)}


def store_log(folder: Place) -> Log[StoreManifest]:
    return Log(folder, "store", StoreManifest)


def manifest_of(store: Place) -> StoreManifest:
    if (manifest := store_log(store).head().manifest) is None:
        raise InputError(f"There is no store at {store}.")
    return manifest


def is_pinned(store: Place, pin: Pin) -> bool:
    """Whether a store is there, and has the version that the pin was made for."""
    manifest = store_log(store).head().manifest if kind_of(store) == "store" else None
    return manifest is not None and manifest.continues(pin)


def pinned_store(pin: Pin, holder: Place) -> Place | None:
    return next(
        (store for store in map(resolve, pin.places(holder)) if is_pinned(store, pin)), None
    )


def forgetful_store(pins: Iterable[Pin], holder: Place) -> str | None:
    """The path of a store that has forgotten some of those rows. A store may be out of reach."""
    for pin in pins:
        # A model on this machine needs no network.
        if pin.store_version is None or is_url(pin.path) > is_url(holder):
            continue
        with suppress(BigsubError, OSError):
            if (store := pinned_store(pin, holder)) and manifest_of(store).forgotten() & pin.ids:
                return pin.path
    return None


def check_not_forgotten(pins: Iterable[Pin], holder: Place) -> None:
    """Refuse to hand on a model that `forget` could not reach."""
    if path := forgetful_store(pins, holder):
        raise InputError(
            f"This model has learnt from images that {path} has since forgotten. Fit it again on "
            "that store, which takes them out. If it was merged, merge again with `overwrite`."
        )
