"""Projected galleries, kept beside the model version that made them.

They can always be made again, so they stand outside the commit log and readers may write them.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.opening import Opened
from bigsub.data.store import Store, StoreRows, open_store
from bigsub.errors import BigsubError, DamagedError, StorageError
from bigsub.execution.runner import Runner
from bigsub.methods.features import project
from bigsub.methods.projection import Projection
from bigsub.methods.published import Published
from bigsub.recognition.face_space import FaceSpace
from bigsub.recognition.search import Points
from bigsub.storage.dependents import record_dependent
from bigsub.storage.groups import Group, GroupWriter, checksum
from bigsub.storage.ids import is_id, new_id
from bigsub.storage.local import InMemory
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT, UNLABELLED, numbered

FACE_SAMPLE_ROWS = 256
FACE_SAMPLE_VALUES = 1 << 23
#: Of one version.
MOST_GALLERIES = 4

Result = TypeVar("Result")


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


def with_gallery(
    published: Published, opened: Opened, runner: Runner, use: Callable[[Gallery], Result]
) -> Result:
    """What `use` makes of the features of those rows, which are projected once and then kept.

    They are only a cache: it can be damaged, evicted during use, or impossible to write.
    """
    data = published.rows_of(opened)
    identity = checksum(f"{opened.identity()} {published.projection.needs}".encode())
    folder, key = published.folder, f"galleries/{published.version.projection}/{identity}"
    write = partial(_write, published.projection, data, runner)
    with suppress(DamagedError, OSError, StorageError):
        if found := _find(folder, key):
            with suppress(DamagedError):
                return use(found)
            (folder / key).delete()
        return use(_keep(folder, key, data, write, opened.store))
    return use(write(Group(InMemory(Path("memory")), "gallery")))


def drop_galleries(folder: Place) -> None:
    for name in filter(is_id, (folder / "galleries").list()):
        (folder / f"galleries/{name}").delete()


def drop_stale_galleries(folder: Place) -> None:
    versions = (f"galleries/{name}" for name in (folder / "galleries").list())
    for key in [f"{version}/{name}" for version in versions for name in (folder / version).list()]:
        if _is_stale(folder, key):
            (folder / key).delete()


def _is_stale(folder: Place, key: str) -> bool:
    """Whether any image of its store has been forgotten since it was made."""
    try:
        path, erased = msgspec.json.decode((folder / f"{key}/source").read())
        return len(open_store(path).erased) != erased
    except (FileNotFoundError, NotADirectoryError):
        return False
    except (BigsubError, msgspec.DecodeError):
        return True


def _find(folder: Place, key: str) -> Gallery | None:
    try:
        name = (folder / f"{key}/ready").read().decode(errors="replace")
    except FileNotFoundError:
        return None
    return Gallery(Group(folder, f"{key}/{name if name.isalnum() else 'unknown'}"))


def _write(projection: Projection, data: Dataset, runner: Runner, group: Group) -> Gallery:
    # A store has the digests already, and making them again is slow.
    is_stored = isinstance(data, StoreRows)
    projected = project(projection, data, runner, stage="gallery", digests=not is_stored)
    digests, first = [], next(projected)

    def features() -> Iterator[np.ndarray]:
        for run in itertools.chain([first], projected):
            digests.append(run.digests)
            yield run.values

    writer = GroupWriter(group.folder, group.key)
    writer.add_blocks(
        "features", (len(data), first.values.shape[1]), first.values.dtype, features()
    )
    if isinstance(data, StoreRows):
        digests = list(data.column("digests"))
    writer.add("digests", np.concatenate(digests))
    labels, people = number_people(data.labels())
    writer.add("labels", labels)
    writer.add("people", people)
    writer.add("names", data.names())
    rows = min(FACE_SAMPLE_ROWS, max(FACE_SAMPLE_VALUES // data.format.n_features, 16))
    for part, array in vars(FaceSpace.of(projection.filled(data.sampled(rows)).read())).items():
        writer.add(f"face_{part}", array)
    writer.finish()
    return Gallery(group)


def _keep(
    folder: Place, key: str, data: Dataset, write: Callable[[Group], Gallery], store: Store | None
) -> Gallery:
    """Write it where `_find` looks, and evict the oldest. `store` is where `data` lies."""
    name = new_id()
    if store is not None:
        (folder / f"{key}/source").write(
            msgspec.json.encode([str(store.rows.folder), len(store.erased)])
        )
        record_dependent(store.rows.folder, "model", folder)
    try:
        written = write(Group(folder, f"{key}/{name}"))
        if store is not None:
            store.check_not_erased(data.ids)
    except BaseException:
        (folder / f"{key}/{name}").delete()
        raise
    with suppress(FileExistsError):
        (folder / f"{key}/ready").create(name.encode())
    found = _find(folder, key) or written
    if found != written:
        (folder / f"{key}/{name}").delete()
    version = key.rpartition("/")[0]
    others = {f"{version}/{other}" for other in (folder / version).list()} - {key}
    for stale in sorted(others, key=lambda other: (folder / other).changed())[: 1 - MOST_GALLERIES]:
        (folder / stale).delete()
    return found


def number_people(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's label, and each row's person."""
    named = labels != UNLABELLED
    known, numbers = numbered(labels[named])
    people = len(known) + np.cumsum(~named) - 1
    people[named] = numbers
    return np.concatenate([known, labels[~named]]), people
