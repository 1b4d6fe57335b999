"""What a store's manifest holds. Every kept version can be read from the latest one."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime

from bigsub.dataset import ImageFormat
from bigsub.ids import IdSet
from bigsub.storage.folder import Folder, Id
from bigsub.storage.log import Log


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def part_key(part_id: str) -> str:
    return f"parts/{part_id}"


@dataclass(frozen=True)
class Part:
    """A group whose rows have `ids`, and which belongs to versions `since` up to `until`."""

    id: Id
    ids: IdSet
    since: int
    until: int | None = None

    def belongs_to(self, version: int) -> bool:
        return self.since <= version and (self.until is None or version < self.until)


@dataclass(frozen=True)
class Change:
    """One version of a store. A row's ingest time is that of the change that added its id."""

    version: int
    time: str
    #: Tells this version from the same number in a copy of the store that has gone its own way.
    token: Id
    added: IdSet
    relabelled: IdSet = IdSet()  # noqa: RUF009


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
    #: Groups of the content hashes of erased images, which may not come back.
    erased: tuple[Id, ...] = ()

    @property
    def version(self) -> int:
        return self.history[-1].version if self.history else 0

    def parts_of(self, version: int) -> tuple[Part, ...]:
        parts = (part for part in self.parts if part.belongs_to(version))
        return tuple(sorted(parts, key=lambda part: part.ids.start))

    def keys(self) -> set[str]:
        """Every group that this manifest refers to."""
        parts = [*(part.id for part in self.parts), *(part.id for part in self.staged)]
        return {*map(part_key, parts), *(f"erased/{group}" for group in self.erased)}


def store_log(folder: Folder) -> Log[StoreManifest]:
    return Log(folder, "store", StoreManifest)
