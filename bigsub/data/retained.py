"""The training rows that a model must be able to read again.

They stay where they lie if the model has a pin. Otherwise the model holds a copy.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.dataset import Dataset
from bigsub.data.opening import open_pinned
from bigsub.data.store import StoreRows
from bigsub.data.views import Joined, Renumbered
from bigsub.errors import InputError
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.model import Model
from bigsub.storage.versions import Snapshot

MOST_COPIES = 32


@dataclass(frozen=True)
class Copy:
    ids: IdSet
    rows: np.ndarray

    @classmethod
    def of(cls, data: Dataset) -> Copy:
        return cls(data.ids, data.read().copy())

    def dataset(self) -> Dataset:
        rows = ArrayData.of(self.rows)
        return Renumbered(rows, rows.format, self.ids)


@dataclass(frozen=True)
class Lost(Dataset):
    """Rows that cannot be found. That matters only to whoever reads them."""

    format: ImageFormat
    ids: IdSet
    problem: str

    def slabs(self) -> Iterator[np.ndarray]:
        raise InputError(f"This model needs its training images. {self.problem}")


def retain(data: Dataset, new: IdSet) -> Dataset:
    """`data`, safe from a caller who changes the array that held the `new` rows."""
    if not len(data):
        return Lost(data.format, data.ids, "")
    if isinstance(data, StoreRows):
        return data
    if isinstance(data, Joined) and len(data.parts) > MOST_COPIES:
        new = data.ids
    old = data.select(data.ids - new)
    return Joined.of(*[old] * bool(len(old)), Copy.of(data.select(data.ids & new)).dataset())


def retained_rows(model: Model, snapshot: Snapshot, ids: IdSet) -> Dataset:
    """Those of the rows `ids` that have not been forgotten."""
    if snapshot.rows:
        return model.objects.read(snapshot.rows, Copy).dataset()
    if not ids or snapshot.pin is None:
        return Lost(snapshot.format, ids, "")
    try:
        rows = open_pinned(snapshot.pin, model.folder).rows
    except InputError as error:
        return Lost(snapshot.format, ids, str(error))
    return rows.select(ids & rows.ids)
