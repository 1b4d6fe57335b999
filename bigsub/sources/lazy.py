"""Arrays in files, which are opened for each read and so pickle to a location."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bigsub.errors import DamagedError, InputError

if TYPE_CHECKING:
    import h5py
    import zarr


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Name the file in whatever its library raises, which can be an error of any kind."""
    try:
        yield
    except (InputError, DamagedError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise InputError(f"{where} cannot be read: {cause}. Is it damaged or cut short?") from error


@dataclass(frozen=True)
class NpyArray:
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    order: Literal["C", "F"]

    reads_single_rows = True

    @classmethod
    def open(cls, path: Path) -> NpyArray:
        with reading(path):
            mapped = np.lib.format.open_memmap(path, "r")
        order: Literal["C", "F"] = "C" if mapped.flags.c_contiguous else "F"
        return cls(str(path), mapped.shape, mapped.dtype, mapped.offset, order)

    def __getitem__(self, rows: Any) -> np.ndarray:
        # A map that stayed open would keep every page read in this process's memory.
        with reading(self.path):
            mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
            return np.array(mapped[rows], order="C")


@dataclass(frozen=True)
class Hdf5Array:
    path: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    opened_by: int = field(default_factory=os.getpid)

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> Hdf5Array:
        path = str(Path(dataset.file.filename).resolve())
        return cls(path, dataset.name, dataset.shape, dataset.dtype, dataset.chunks)

    def __getitem__(self, rows: Any) -> np.ndarray:
        import h5py

        # The caller may hold the file open, with a lock that would keep its own workers out.
        locking = None if os.getpid() == self.opened_by else False
        with reading(self.path), h5py.File(self.path, "r", locking=locking) as file:
            return file[self.name][rows]


@dataclass(frozen=True)
class ZarrArray:
    """Reads a missing chunk as an error wherever it would otherwise give whole black images."""

    array: zarr.Array
    where: str

    @classmethod
    def of(cls, array: zarr.Array) -> ZarrArray:
        import zarr
        from zarr.storage import StorePath

        from bigsub.strict_zarr import StrictStore

        where = str(array.store_path).removeprefix("file://")
        # Zarr leaves out chunks of zeros, and a chunk of a few columns may well be all zeros.
        if array.ndim > 1 and array.chunks[1:] == array.shape[1:] and not array.shards:
            strict = StorePath(StrictStore(array.store), array.path)
            array = zarr.Array(zarr.AsyncArray(array.metadata, strict))
        return cls(array, where)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype

    @property
    def chunks(self) -> tuple[int, ...]:
        return self.array.chunks

    def __getitem__(self, rows: Any) -> np.ndarray:
        with reading(self.where):
            return np.asarray(self.array[rows])


def n_bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize
