"""Reading a store."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bigsub.dataset import TEXT, UNLABELLED, Dataset, ImageFormat, take
from bigsub.errors import InputError
from bigsub.ids import IdSet
from bigsub.places import Location
from bigsub.storage import scattered
from bigsub.storage.folder import Folder
from bigsub.storage.manifest import Change, Part, store_log
from bigsub.storage.parts import open_part

if TYPE_CHECKING:
    import dask.array

DASK_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class StoreRows(Dataset):
    """Some rows of some parts. This is all that a task learns of a store."""

    folder: Folder
    format: ImageFormat
    parts: tuple[Part, ...]
    ids: IdSet

    def select(self, ids: IdSet) -> StoreRows:
        first = bisect.bisect_right(self.parts, ids.start, key=lambda part: part.ids.stop)
        stop = bisect.bisect_left(self.parts, ids.stop, key=lambda part: part.ids.start)
        parts = tuple(part for part in self.parts[first:stop] if part.ids & ids)
        return replace(self, parts=parts, ids=ids)

    def column(self, name: str) -> Iterator[np.ndarray]:
        for part in self.parts:
            array = open_part(self.folder, part.id)[name]
            yield from take(array, part.ids.positions(part.ids & self.ids), array.chunk_rows)

    def slabs(self) -> Iterator[np.ndarray]:
        for part in self.parts:
            rows, group = part.ids.positions(part.ids & self.ids), open_part(self.folder, part.id)
            if scattered.is_worthwhile(self.format, len(rows), len(rows.ranges), len(part.ids)):
                yield scattered.read_scattered(group, self.format, rows.array())
            else:
                slabs = take(images := group["images"], rows, images.chunk_rows)
                yield from (slab.reshape(len(slab), -1) for slab in slabs)

    def labels(self) -> np.ndarray:
        return np.concatenate([np.empty(0, TEXT), *self.column("labels")])

    def names(self) -> np.ndarray:
        return np.concatenate([np.empty(0, TEXT), *self.column("names")])


@dataclass(frozen=True)
class Store:
    """One version of a store: a length, and `images`, `labels` and `names` in the same order."""

    rows: StoreRows
    #: The changes up to this version.
    history: tuple[Change, ...]
    salt: str

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        size, where = self.rows.format.size, self.rows.folder
        return f"<Store of {len(self)} images of {size} at {where}, version {self.version}>"

    @property
    def version(self) -> int:
        return self.history[-1].version

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.rows.format.shape

    @property
    def labels(self) -> np.ndarray:
        return self.rows.labels()

    @property
    def names(self) -> np.ndarray:
        return self.rows.names()

    @property
    def n_labels(self) -> int:
        people: set[str] = set()
        for labels in self.rows.column("labels"):
            people.update(labels.tolist())
        return len(people - {UNLABELLED})

    def names_of(self, ids: np.ndarray) -> np.ndarray:
        """The names of the rows with these ids, in ascending order of id."""
        return self.rows.select(IdSet.of(ids)).names()

    @property
    def ids(self) -> np.ndarray:
        """Each row's permanent id."""
        return self.rows.ids.array()

    @property
    def images(self) -> dask.array.Array:
        import dask.array

        stored = self.rows.format
        if not len(self):
            return dask.array.empty(self.shape, dtype=stored.dtype)
        runs = self.rows.runs(max(DASK_CHUNK_BYTES // stored.row_bytes, 1))
        read = dask.delayed(_read_images, traverse=False)
        return dask.array.concatenate(
            [dask.array.from_delayed(read(r), (len(r), *stored.shape), stored.dtype) for r in runs]
        )


def _read_images(rows: StoreRows) -> np.ndarray:
    return np.concatenate(list(rows.column("images")))


def open_store(path: Location, *, version: int | None = None) -> Store:
    """Open the latest version of a store, or an earlier one. Later commits do not change it."""
    folder = Folder.at(path)
    manifest = store_log(folder).head().manifest
    if manifest is None or manifest.format is None:
        raise InputError(f"There is no store at {folder}. Make one with `bigsub ingest`.")
    version = manifest.version if version is None else version
    history = tuple(change for change in manifest.history if change.version <= version)
    if not history or history[-1].version != version:
        raise InputError(f"{folder} has no version {version}. Its latest is {manifest.version}.")
    parts = manifest.parts_of(version)
    ids = IdSet.union(part.ids for part in parts)
    return Store(StoreRows(folder, manifest.format, parts, ids), history, manifest.salt)
