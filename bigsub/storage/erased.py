"""What a store keeps of erased images, so that they stay out: salted hashes, and nothing else."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from bigsub.storage.groups import Group, GroupWriter
from bigsub.storage.ids import new_id
from bigsub.storage.manifest import StoreManifest
from bigsub.storage.parts import HASH, as_columns, as_hashes, contents_of, stamp_hash
from bigsub.storage.place import Place


@dataclass(frozen=True)
class Tombstones:
    #: Of the images' contents, and of their files' names and times.
    contents: np.ndarray = field(default_factory=lambda: np.empty(0, "<u8"))
    stamps: np.ndarray = field(default_factory=lambda: np.empty(0, HASH))

    @classmethod
    def read(cls, folder: Place, manifest: StoreManifest) -> Tombstones:
        tombstones = cls()
        for group in (Group(folder, f"erased/{name}") for name in manifest.erased):
            tombstones |= cls(group["hashes"][:], as_hashes(group["stamps"][:]))
        return tombstones

    def __len__(self) -> int:
        return len(self.contents) + len(self.stamps)

    def __or__(self, other: Tombstones) -> Tombstones:
        return Tombstones(
            np.union1d(self.contents, other.contents), np.union1d(self.stamps, other.stamps)
        )

    def bar(self, keys: np.ndarray) -> np.ndarray:
        """A mask of the images with these keys that are among the marked."""
        return np.isin(contents_of(keys), self.contents)

    def write(self, folder: Place) -> str:
        writer = GroupWriter(folder, f"erased/{(name := new_id())}")
        writer.add("hashes", self.contents)
        writer.add("stamps", as_columns(self.stamps))
        writer.finish()
        return name


@dataclass(frozen=True)
class Requests:
    """What each unfinished `forget` of a store was asked for, as salted hashes."""

    folder: Place
    salt: str

    def open(self, wanted: Iterable[str]) -> None:
        # A request that was retried can find its own file.
        with suppress(FileExistsError):
            (self._folder / new_id()).create(" ".join(map(self._hash, wanted)).encode())

    def among(self, wanted: Iterable[str]) -> set[str]:
        files = ((self._folder / name).read() for name in self._folder.list())
        held = {word for content in files for word in content.decode(errors="replace").split()}
        return {text for text in wanted if self._hash(text) in held}

    def are_open(self) -> bool:
        return bool(self._folder.list())

    def close(self) -> None:
        self._folder.delete()

    @property
    def _folder(self) -> Place:
        return self.folder / "forgetting"

    def _hash(self, text: str) -> str:
        return stamp_hash(self.salt, text, "").hex()
