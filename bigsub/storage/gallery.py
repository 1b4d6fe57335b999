"""Projected galleries, kept beside the model version that made them.

They can always be made again, so they stand outside the commit log and readers may write them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property

import msgspec
import numpy as np

from bigsub.dataset import TEXT, UNLABELLED, Dataset, numbered
from bigsub.errors import BigsubError
from bigsub.storage.dependents import record_dependent
from bigsub.storage.folder import Folder, is_id, new_id
from bigsub.storage.groups import Group, GroupWriter
from bigsub.storage.store import Store, open_store
from bigsub.subspace.face_space import FaceSpace
from bigsub.subspace.search import Points

FACE_SAMPLE_ROWS = 256
FACE_SAMPLE_VALUES = 1 << 23
#: Of one version.
MOST_GALLERIES = 4

#: The features and the digests of some images, block by block.
Projected = Iterator[tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Gallery:
    group: Group

    @cached_property
    def labels(self) -> np.ndarray:
        """The label of each person. An unlabelled image counts as a person of its own."""
        return self.group["labels"][:]

    @cached_property
    def people(self) -> np.ndarray:
        return self.group["people"][:]

    @cached_property
    def digests(self) -> np.ndarray:
        return self.group["digests"][:]

    @cached_property
    def face_space(self) -> FaceSpace:
        return FaceSpace(*(self.group[f"face_{item.name}"][:] for item in fields(FaceSpace)))

    def unread(self) -> Gallery:
        """The same, as light as a task's argument should be."""
        return Gallery(self.group)

    def names(self, rows: np.ndarray) -> np.ndarray:
        return self.group["names"][rows] if len(rows) else np.empty(0, TEXT)

    def __iter__(self) -> Iterator[Points]:
        start = 0
        for features in self.group["features"].chunks():
            rows = slice(start, start + len(features))
            yield Points(features, self.people[rows], self.digests[rows])
            start = rows.stop

    def in_memory(self) -> list[Points]:
        return [Points(self.group["features"][:], self.people, self.digests)]


def gallery_key(projection: str, data_hash: str) -> str:
    return f"galleries/{projection}/{data_hash}"


def drop_galleries(folder: Folder) -> None:
    for name in filter(is_id, folder.list("galleries")):
        folder.delete(f"galleries/{name}")


def drop_stale_galleries(folder: Folder) -> None:
    versions = (f"galleries/{name}" for name in folder.list("galleries"))
    for key in [f"{version}/{name}" for version in versions for name in folder.list(version)]:
        if _is_stale(folder, key):
            folder.delete(key)


def _is_stale(folder: Folder, key: str) -> bool:
    """Whether any image of its store has been forgotten since it was made."""
    try:
        path, erased = msgspec.json.decode(folder.read(f"{key}/source"))
        return len(open_store(path).erased) != erased
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (BigsubError, msgspec.DecodeError):
        return True


def find_gallery(folder: Folder, key: str) -> Gallery | None:
    try:
        name = folder.read(f"{key}/ready").decode(errors="replace")
    except FileNotFoundError:
        return None
    return Gallery(Group(folder, f"{key}/{name if name.isalnum() else 'unknown'}"))


def write_gallery(group: Group, data: Dataset, projected: Projected) -> Gallery:
    digests, first = [], next(projected)

    def features() -> Iterator[np.ndarray]:
        for block, block_digests in itertools.chain([first], projected):
            digests.append(block_digests)
            yield block

    writer = GroupWriter(group.folder, group.key)
    writer.add_blocks("features", (len(data), first[0].shape[1]), first[0].dtype, features())
    writer.add("digests", np.concatenate(digests))
    labels, people = number_people(data.labels())
    writer.add("labels", labels)
    writer.add("people", people)
    writer.add("names", data.names())
    rows = min(FACE_SAMPLE_ROWS, max(FACE_SAMPLE_VALUES // data.format.n_features, 16))
    for part, array in vars(FaceSpace.of(data.sampled(rows).read())).items():
        writer.add(f"face_{part}", array)
    writer.finish()
    return Gallery(group)


def keep_gallery(
    folder: Folder, key: str, data: Dataset, projected: Projected, store: Store | None
) -> Gallery:
    """Write it where `find_gallery` looks, and evict the oldest. `store` is where `data` lies."""
    name = new_id()
    if store is not None:
        folder.write(
            f"{key}/source", msgspec.json.encode([store.rows.folder.root, len(store.erased)])
        )
        record_dependent(store.rows.folder, "model", folder.root)
    try:
        written = write_gallery(Group(folder, f"{key}/{name}"), data, projected)
        if store is not None:
            store.check_not_erased(data.ids)
    except BaseException:
        folder.delete(f"{key}/{name}")
        raise
    with suppress(FileExistsError):
        folder.create(f"{key}/ready", name.encode())
    found = find_gallery(folder, key) or written
    if found != written:
        folder.delete(f"{key}/{name}")
    version = key.rpartition("/")[0]
    others = {f"{version}/{other}" for other in folder.list(version)} - {key}
    for stale in sorted(others, key=folder.changed)[: 1 - MOST_GALLERIES]:
        folder.delete(stale)
    return found


def number_people(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's label, and each row's person."""
    named = labels != UNLABELLED
    known, numbers = numbered(labels[named])
    people = len(known) + np.cumsum(~named) - 1
    people[named] = numbers
    return np.concatenate([known, labels[~named]]), people
