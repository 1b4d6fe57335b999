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
from bigsub.storage.folder import Folder, new_id
from bigsub.storage.groups import Group, GroupWriter
from bigsub.storage.store import Store, open_store
from bigsub.subspace.face_space import FaceSpace
from bigsub.subspace.search import Points

FACE_SAMPLE_ROWS = 256
FACE_SAMPLE_VALUES = 1 << 23
#: Of one version.
MOST_GALLERIES = 4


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

    def loaded(self) -> Gallery:
        """The same, after checking all of it, so that a damaged one can be made again."""
        self.group.verify()
        return self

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


def record_source(folder: Folder, key: str, store: Store) -> None:
    """So that the gallery can go once any of its store's images is forgotten."""
    folder.write(f"{key}/source", msgspec.json.encode([store.rows.folder.root, len(store.erased)]))


def drop_stale_galleries(folder: Folder) -> None:
    versions = (f"galleries/{name}" for name in folder.list("galleries"))
    for key in [f"{version}/{name}" for version in versions for name in folder.list(version)]:
        try:
            path, erased = msgspec.json.decode(folder.read(f"{key}/source"))
            is_stale = len(open_store(path).erased) != erased
        except (FileNotFoundError, NotADirectoryError):
            is_stale = False
        except (BigsubError, msgspec.DecodeError):
            is_stale = True
        if is_stale:
            folder.delete(key)


def find_gallery(folder: Folder, key: str) -> Gallery | None:
    try:
        name = folder.read(f"{key}/ready").decode(errors="replace")
    except FileNotFoundError:
        return None
    return Gallery(Group(folder, f"{key}/{name if name.isalnum() else 'unknown'}"))


def write_gallery(
    folder: Folder,
    key: str,
    data: Dataset,
    projected: Iterator[tuple[np.ndarray, np.ndarray]],
) -> Gallery:
    """Store `projected`, the features and digests of `data` block by block."""
    name, digests, first = new_id(), [], next(projected)

    def features() -> Iterator[np.ndarray]:
        for block, block_digests in itertools.chain([first], projected):
            digests.append(block_digests)
            yield block

    try:
        writer = GroupWriter(folder, f"{key}/{name}")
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
    except BaseException:
        folder.delete(f"{key}/{name}")
        raise
    with suppress(FileExistsError):
        folder.create(f"{key}/ready", name.encode())
    found = find_gallery(folder, key) or Gallery(Group(folder, f"{key}/{name}"))
    if found.group.key != f"{key}/{name}":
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
