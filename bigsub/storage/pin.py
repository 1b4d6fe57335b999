"""How a model or a split store finds the data that it was made from, and recognises it."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import Any

from bigsub.storage.ids import IdSet
from bigsub.storage.locations import absolute, is_url, resolve
from bigsub.storage.place import Place


@dataclass(frozen=True)
class Pin:
    path: str
    ids: IdSet
    #: For a store, the token of `store_version`; for an array, the hash of the rows in `sample`.
    token: str
    #: The same place as seen from the pin's holder, for when the two are moved together.
    relative_path: str = ""
    store_version: int | None = None
    #: For a store, a hash of the salt that it shares with its splits. Format 1 has none.
    family: str | None = None
    sample: IdSet | None = None
    dataset: str | None = None
    labels: str | None = None
    labels_hash: str | None = None
    #: Of an array's files. Once it changes, the rows must match `row_hashes`, run by run.
    stamp: str | None = None
    row_hashes: tuple[tuple[IdSet, str], ...] = ()
    #: Whether an array's absent chunks count as blank. Format 1 does not say.
    fill_missing: bool | None = None
    #: The name and the stamp of each shard, up to the last that has any of `ids`.
    shards: tuple[tuple[str, str], ...] = ()

    @property
    def whereabouts(self) -> dict[str, Any]:
        """The fields that change when the same data is moved or copied."""
        names = "path", "relative_path", "dataset", "labels", "stamp", "family", "shards"
        return {name: getattr(self, name) for name in names}

    def overlaps(self, other: Pin) -> bool:
        """Whether both are known to hold some of the same rows. Two sites can use one path."""
        places = ((one.path, one.family, one.stamp, one.dataset) for one in (self, other))
        return bool(self.ids & other.ids) and (self.token == other.token or len(set(places)) == 1)

    def seen_from(self, holder: Place) -> Pin:
        return replace(self, relative_path=relative(self.path, holder))

    def followed(self, holder: Place) -> Pin:
        """With the path of the data, if that was moved with `holder`."""
        moved = self.places(holder)[0]
        return replace(self, path=moved) if moved != self.path and resolve(moved).exists() else self

    def places(self, holder: Place) -> list[str]:
        return places(self.path, self.relative_path, holder)


def relative(path: str, holder: Place) -> str:
    return os.path.relpath(path, holder.local) if holder.local and not is_url(path) else ""


def places(path: str, relative_path: str, holder: Place) -> list[str]:
    """Where something is if it was moved or copied with `holder`, and where it was."""
    moved = [absolute(f"{holder}/{relative_path}")] if relative_path else []
    return list(dict.fromkeys([*moved, path]))
