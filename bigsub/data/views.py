"""Datasets that present another dataset differently."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import xxhash

from bigsub.data.dataset import Dataset
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.text import TEXT


@dataclass(frozen=True)
class View(Dataset):
    inner: Dataset
    format: ImageFormat
    ids: IdSet

    @property
    def chunk_rows(self) -> int:
        return self.inner.chunk_rows

    @property
    def slab_bytes(self) -> int:
        return self.inner.slab_bytes

    @property
    def is_portable(self) -> bool:
        return self.inner.is_portable

    @property
    def location(self) -> str | None:
        return self.inner.location

    @property
    def graph(self) -> Any:
        return self.inner.graph

    def select(self, ids: IdSet) -> Self:
        return replace(self, inner=self.inner.select(ids), ids=ids)

    def holding(self, array: Any) -> Self:
        return replace(self, inner=self.inner.holding(array))

    def row_number(self, position: int) -> int:
        return self.inner.row_number(position)

    def slabs(self) -> Iterator[np.ndarray]:
        return self.inner.slabs()

    def labels(self) -> np.ndarray:
        return self.inner.labels()

    def weights(self) -> np.ndarray | None:
        return self.inner.weights()

    def names(self) -> np.ndarray:
        return self.inner.names()


class Verbatim(View):
    """A view that leaves the values alone, and so can be read in any way that its data can."""

    def sparse(self) -> Any:
        return self.inner.sparse()

    def unchecked_blocks(self, rows: int) -> Iterator[np.ndarray]:
        return self.inner.unchecked_blocks(rows)


@dataclass(frozen=True)
class Renumbered(Verbatim):
    """The same rows under other ids, so that they can follow those that a model has seen."""

    @classmethod
    def of(cls, data: Dataset, first_id: int) -> Renumbered:
        return cls(data, data.format, IdSet.span(first_id, first_id + len(data)))

    def select(self, ids: IdSet) -> Renumbered:
        inner = self.inner.select(self.inner.ids.at(self.ids.positions(ids)))
        return replace(self, inner=inner, ids=ids)


@dataclass(frozen=True)
class Labelled(Verbatim):
    """The same rows with other labels."""

    label_values: np.ndarray

    def select(self, ids: IdSet) -> Labelled:
        labels = self.label_values[self.ids.positions(ids).array()]
        return replace(self, inner=self.inner.select(ids), ids=ids, label_values=labels)

    def labels(self) -> np.ndarray:
        return self.label_values


@dataclass(frozen=True)
class Hashed(View):
    """The same rows. Each time that all of them have been read, `found` gains their hash."""

    found: list[str] = field(default_factory=list)

    def select(self, ids: IdSet) -> Hashed:
        return Hashed(self.inner.select(ids), self.format, ids)

    def sparse(self) -> Any:
        if (rows := self.inner.sparse()) is not None and not self.found:
            parts = rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
            self.found.append(xxhash.xxh3_128_hexdigest(b"".join(map(np.ndarray.tobytes, parts))))
        return rows

    def slabs(self) -> Iterator[np.ndarray]:
        if self.sparse() is not None:
            yield from self.inner.slabs()
            return
        digest = xxhash.xxh3_128()
        for slab in self.inner.slabs():
            digest.update(np.ascontiguousarray(slab).data)
            yield slab
        self.found.append(digest.hexdigest())


def row_hash(data: Dataset) -> str:
    if (hashed := Hashed(data, data.format, data.ids)).sparse() is None:
        deque(hashed.slabs(), maxlen=0)
    return hashed.found[0]


@dataclass(frozen=True)
class Joined(Dataset):
    """Datasets of one width whose ids follow each other."""

    parts: tuple[Dataset, ...]
    format: ImageFormat
    ids: IdSet

    @staticmethod
    def of(*datasets: Dataset) -> Dataset:
        nested = (data.parts if isinstance(data, Joined) else [data] for data in datasets)
        parts = tuple(part for some in nested for part in some if len(part))
        if len(parts) < 2:
            return parts[0] if parts else datasets[-1]
        dtype = np.result_type(*{part.format.dtype for part in parts}).name
        ids = IdSet.union(part.ids for part in parts)
        return Joined(parts, replace(parts[0].format, dtype=dtype), ids)

    @property
    def is_portable(self) -> bool:
        return False

    def row_number(self, position: int) -> int:
        wanted = self.ids.at(IdSet.span(position, position + 1))
        return self.select(wanted).parts[0].row_number(0)

    def select(self, ids: IdSet) -> Joined:
        parts = tuple(part.select(shared) for part in self.parts if (shared := part.ids & ids))
        return replace(self, parts=parts, ids=ids)

    def slabs(self) -> Iterator[np.ndarray]:
        slabs = (slab for part in self.parts for slab in part.slabs())
        return (slab.astype(self.format.dtype, copy=False) for slab in slabs)

    def labels(self) -> np.ndarray:
        return np.concatenate([np.empty(0, TEXT), *(part.labels() for part in self.parts)])

    def names(self) -> np.ndarray:
        return np.concatenate([np.empty(0, TEXT), *(part.names() for part in self.parts)])
