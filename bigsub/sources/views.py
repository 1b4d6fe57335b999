"""Datasets that present another dataset differently."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigsub.dataset import Dataset, ImageFormat
from bigsub.ids import IdSet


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

    def for_dask(self) -> Any:
        if (inner := self.inner.for_dask()) is self.inner:
            return self
        import dask

        return dask.delayed(self._around(None)._around, traverse=False)(inner)

    def row_number(self, position: int) -> int:
        return self.inner.row_number(position)

    def slabs(self) -> Iterator[np.ndarray]:
        return self.inner.slabs()

    def labels(self) -> np.ndarray:
        return self.inner.labels()

    def names(self) -> np.ndarray:
        return self.inner.names()

    def _around(self, inner: Any) -> Self:
        return replace(self, inner=inner)


@dataclass(frozen=True)
class Renumbered(View):
    """The same rows under other ids, so that they can follow those that a model has seen."""

    @classmethod
    def of(cls, data: Dataset, first_id: int) -> Renumbered:
        return cls(data, data.format, IdSet.span(first_id, first_id + len(data)))

    def select(self, ids: IdSet) -> Renumbered:
        inner = self.inner.select(self.inner.ids.at(self.ids.positions(ids)))
        return replace(self, inner=inner, ids=ids)
