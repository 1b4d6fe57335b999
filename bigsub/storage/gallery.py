"""Projected galleries, kept beside the model version that made them.

They can always be made again, so they stand outside the commit log and readers may write them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigsub.dataset import TEXT, UNLABELLED, Dataset, numbered
from bigsub.storage.folder import Folder, new_id
from bigsub.storage.groups import Group, GroupWriter
from bigsub.subspace.search import Points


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

    def loaded(self) -> Gallery:
        """The same, after checking all of it, so that a damaged one can be made again."""
        self.group.verify()
        return self

    def names(self, rows: np.ndarray) -> np.ndarray:
        return self.group["names"][rows] if len(rows) else np.empty(0, TEXT)

    def blocks(self) -> Iterator[Points]:
        start = 0
        for features in self.group["features"].chunks():
            rows = slice(start, start + len(features))
            yield Points(features, self.people[rows], self.digests[rows])
            start = rows.stop


def gallery_key(projection: str, data_hash: str) -> str:
    return f"galleries/{projection}/{data_hash}"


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
        writer.finish()
    except BaseException:
        folder.delete(f"{key}/{name}")
        raise
    try:
        folder.create(f"{key}/ready", name.encode())
    except FileExistsError:
        folder.delete(f"{key}/{name}")
    return find_gallery(folder, key) or Gallery(Group(folder, f"{key}/{name}"))


def number_people(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's label, and each row's person."""
    named = labels != UNLABELLED
    known, numbers = numbered(labels[named])
    people = len(known) + np.cumsum(~named) - 1
    people[named] = numbers
    return np.concatenate([known, labels[~named]]), people
