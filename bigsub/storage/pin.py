"""How a model or a split store finds the data that it was made from, and recognises it."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace

from bigsub.ids import IdSet
from bigsub.places import absolute, is_url
from bigsub.storage.folder import Folder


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

    def seen_from(self, holder: Folder) -> Pin:
        return replace(self, relative_path=relative(self.path, holder))

    def followed(self, holder: Folder) -> Pin:
        """With the path of the data, if that was moved with `holder`."""
        moved = self.places(holder)[0]
        return (
            replace(self, path=moved) if moved != self.path and Folder.at(moved).exists() else self
        )

    def places(self, holder: Folder) -> list[str]:
        return places(self.path, self.relative_path, holder)


def relative(path: str, holder: Folder) -> str:
    return "" if is_url(path) or is_url(holder.root) else os.path.relpath(path, holder.root)


def places(path: str, relative_path: str, holder: Folder) -> list[str]:
    """Where something is if it was moved or copied with `holder`, and where it was."""
    moved = [absolute(f"{holder.root}/{relative_path}")] if relative_path else []
    return list(dict.fromkeys([*moved, path]))
