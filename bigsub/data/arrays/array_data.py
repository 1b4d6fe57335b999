"""Any array whose first axis counts images, read where it lies."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xxhash

from bigsub.data.arrays.arranged import Arranged
from bigsub.data.arrays.holes import holes_error
from bigsub.data.arrays.lazy import Hdf5Array, NpyArray, ZarrArray
from bigsub.data.dataset import Dataset, is_finite, take, unmasked
from bigsub.linalg.operators import widened
from bigsub.storage.chunks import SLAB_BYTES
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT

#: Chunks that span more rows than fit in this are read more than once.
MAX_SLAB_BYTES = 128 << 20
#: Shorter rows are those of a table.
LEAST_PIXELS = 64
#: Denser rows are multiplied faster as dense blocks.
MOST_DENSITY = 1 / 16
SAMPLE_WINDOWS = 32
WINDOW_BYTES = 1 << 20


def is_within(low: float, high: float, white: int) -> bool:
    """Resampling overshoots a little."""
    return -white / 8 <= low and high <= 1.25 * white


@dataclass(frozen=True)
class ArrayData(Dataset):
    array: Any
    format: ImageFormat
    ids: IdSet
    #: The id of the array's first row.
    first_id: int = 0
    title: str = "row"
    #: One for each of `ids`.
    label_values: np.ndarray | None = None
    name_values: np.ndarray | None = None
    #: The rows of which some part is not in the file.
    holes: IdSet = field(default_factory=IdSet)

    @classmethod
    def of(cls, array: Any) -> ArrayData:
        dtype = np.dtype(array.dtype).name
        stored = ImageFormat(tuple(array.shape[1:]), dtype, white=255 if dtype == "uint8" else None)
        holes = getattr(array, "holes", None) or (IdSet(),)
        return cls(array, stored, IdSet.span(0, array.shape[0]), holes=holes[0])

    def with_scale(self) -> ArrayData:
        """With the value of white, as far as the first rows show it."""
        if self.format.white or self.format.n_features < LEAST_PIXELS or self.sparse() is not None:
            return self
        first = next(self.select(self.ids - self.holes).slabs(), np.empty(0))
        values = widened(first) if is_finite(first) else first[np.isfinite(first)]
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        # Even a dark picture has something bright in it.
        fitting = (white for white in (1, 255) if is_within(low, high, white) and high > white / 8)
        return replace(self, format=replace(self.format, white=next(fitting, None)))

    @property
    def chunk_rows(self) -> int:
        chunks = self.array.chunksize if self._is_graph else getattr(self.array, "chunks", None)
        most = max(MAX_SLAB_BYTES // self.format.row_bytes, 1)
        return max(min(chunks[0], most), 1) if chunks else 1

    @property
    def slab_bytes(self) -> int:
        if hasattr(self.array, "stream"):
            return 6 * max(SLAB_BYTES, self.format.row_bytes)
        return 3 * self._slab_rows * self.format.row_bytes

    @property
    def is_portable(self) -> bool:
        is_file = isinstance(self._source, NpyArray | Hdf5Array | ZarrArray)
        return self._is_graph or is_file or hasattr(self._source, "is_portable")

    @property
    def location(self) -> str | None:
        if isinstance(source := self._source, NpyArray | Hdf5Array) or hasattr(
            source, "is_portable"
        ):
            return str(source.path)
        return source.where if isinstance(source, ZarrArray) and "://" not in source.where else None

    @property
    def files(self) -> list[Place]:
        """What it is read from, if it lies in files that bigsub opened."""
        return list(getattr(self._source, "files", ()))

    @property
    def graph(self) -> Any:
        return self.array if self._is_graph else None

    def sparse(self) -> Any:
        if getattr(rows := self.array, "format", None) != "csr":
            return None
        if len(self) < rows.shape[0]:
            rows = rows[self.ids.array() - self.first_id]
        is_sparse = rows.nnz <= MOST_DENSITY * len(self) * self.format.n_features
        return rows if is_sparse and is_finite(rows.data) else None

    def holding(self, array: Any) -> ArrayData:
        return replace(self, array=array)

    def select(self, ids: IdSet) -> ArrayData:
        chosen = replace(self, ids=ids)
        if self.label_values is not None or self.name_values is not None:
            at = self.ids.positions(ids).array()
            labels, names = (
                v if v is None else v[at] for v in (self.label_values, self.name_values)
            )
            chosen = replace(chosen, label_values=labels, name_values=names)
        if not self._is_graph or not ids:
            return chosen
        array = self.array[ids.start - self.first_id : ids.stop - self.first_id]
        return replace(chosen, array=array, first_id=ids.start)

    def check_whole(self) -> None:
        if absent := self.ids & self.holes:
            chunk = getattr(self._source, "absent_chunk", "") or "a chunk"
            raise holes_error(self.location or self.title, absent, chunk)

    def slabs(self) -> Iterator[np.ndarray]:
        self.check_whole()
        if hasattr(self.array, "stream"):
            yield from self.array.stream(self.ids)
            return
        # A slab is read from its first wanted row to its last, and must not span a hole.
        stretches = (
            self.ids & IdSet((span,)) for span in (IdSet.span(0, self.ids.stop) - self.holes).ranges
        )
        wanted = (ids.shifted(-self.first_id) for ids in (stretches if self.holes else [self.ids]))
        for slab in (slab for rows in wanted for slab in take(self.array, rows, self._slab_rows)):
            if self._is_graph:
                slab = slab.compute(scheduler="synchronous")  # type: ignore[attr-defined]
            if hasattr(slab, "toarray"):
                slab = slab.toarray()
            # Whole numbers cannot hold the NaN that stands for a masked value.
            dtype = self.format.dtype if (values := unmasked(slab)) is slab else None
            yield np.asarray(values, dtype).reshape(len(slab), -1)

    def unchecked_blocks(self, rows: int) -> Iterator[np.ndarray]:
        """Those of an array in memory are not copied."""
        if type(self.array) is not np.ndarray:
            yield from super().unchecked_blocks(rows)
            return
        for ids in self.ids.shifted(-self.first_id).pieces(rows):
            block = self.array[slice(*ids.ranges[0]) if len(ids.ranges) == 1 else ids.array()]
            yield np.asarray(block, self.format.dtype).reshape(len(block), -1)

    def labels(self) -> np.ndarray:
        return super().labels() if self.label_values is None else self.label_values

    def names(self) -> np.ndarray:
        if self.name_values is not None:
            return self.name_values
        if hasattr(self.array, "stream") and hasattr(self.array, "names"):
            return self.array.names(self.ids)
        return np.array([f"{self.title}:{row}" for row in self.ids.array().tolist()], TEXT)

    def sample(self) -> IdSet:
        """Windows of rows from the first to the last: all of them, up to 32 MiB."""
        rows = max(WINDOW_BYTES // self.format.row_bytes, 1)
        # A window costs its whole slab, so large chunks get few.
        windows = max(SAMPLE_WINDOWS * SLAB_BYTES // (self._slab_rows * self.format.row_bytes), 2)
        starts = np.linspace(self.ids.start, max(self.ids.stop - rows, 0), windows).astype(int)
        return IdSet.joining((start, start + rows) for start in starts) & self.ids

    def fingerprint(self, sample: IdSet) -> str:
        digest = xxhash.xxh3_128(f"{self.format.shape} {self.format.dtype}".encode())
        for slab in self.select(sample).slabs():
            digest.update(np.ascontiguousarray(slab).data)
        return digest.hexdigest()

    @property
    def _source(self) -> Any:
        return self.array.inner if isinstance(self.array, Arranged) else self.array

    @property
    def _is_graph(self) -> bool:
        return (dask := sys.modules.get("dask.array")) is not None and isinstance(
            self.array, dask.Array
        )

    @property
    def _slab_rows(self) -> int:
        return self.chunk_rows * max(SLAB_BYTES // (self.chunk_rows * self.format.row_bytes), 1)
