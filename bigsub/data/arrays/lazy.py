"""Arrays in files, which are opened for each read and so pickle to a location."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np

from bigsub.data.arrays.holes import Holes, absent_chunks, covered, hdf5_holes, virtual_sources
from bigsub.data.files import open_hdf5, reading
from bigsub.errors import InputError
from bigsub.storage.local import Local
from bigsub.storage.locations import resolve
from bigsub.storage.place import Place

if TYPE_CHECKING:
    import h5py
    import zarr


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    is_old = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)


@dataclass(frozen=True)
class NpyArray:
    path: Place
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    order: Literal["C", "F"]

    @classmethod
    def open(cls, path: Place) -> NpyArray:
        with reading(path), path.open() as file:
            shape, by_columns, dtype = npy_header(file)
            array = cls(path, shape, dtype, file.tell(), "F" if by_columns else "C")
            if not dtype.hasobject and path.size() < array.offset + n_bytes(array):
                raise ValueError("it is shorter than its header says")
        return array

    @property
    def reads_single_rows(self) -> bool:
        return bool(self.path.local)

    def __getitem__(self, rows: Any) -> np.ndarray:
        with reading(self.path):
            if self.order == "C" and isinstance(rows, slice):
                start, stop, _ = rows.indices(self.shape[0])
                values = np.empty((stop - start, *self.shape[1:]), self.dtype)
                with self.path.open() as file:
                    file.seek(self.offset + start * (n_bytes(self) // self.shape[0]))
                    if file.readinto(values.data) != values.nbytes:  # type: ignore[attr-defined]
                        raise ValueError("it is shorter than its header says")
                return values
            if not (file_path := self.path.local):
                raise InputError(f"{self.path} must hold one image after another, in C order.")
            # A map that stayed open would keep every page read in this process's memory.
            mapped = np.memmap(file_path, self.dtype, "r", self.offset, self.shape, self.order)
            return np.array(mapped[rows], order="C")


@dataclass(frozen=True)
class Hdf5Array:
    path: Place
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int, ...] | None
    #: The file, and those that a virtual dataset takes its values from.
    files: tuple[Place, ...]
    holes: Holes
    #: The names of its axes.
    dimensions: tuple[str, ...]
    is_packed: bool
    opened_by: int = field(default_factory=os.getpid)

    @classmethod
    def of(
        cls, dataset: h5py.Dataset, path: Place | None = None, *, fill: bool = False
    ) -> Hdf5Array:
        path = path or resolve(dataset.file.filename)
        files = tuple(dict.fromkeys([path, *virtual_sources(dataset, path)]))
        holes = () if fill else hdf5_holes(dataset, path)
        names = (
            axis.label or "".join(scale.name.rpartition("/")[2] for scale in axis.values()[:1])
            for axis in dataset.dims
        )
        described = dataset.name, dataset.shape, dataset.dtype, dataset.chunks
        return cls(path, *described, files, holes, tuple(names), _is_packed(dataset.attrs))

    def __getitem__(self, rows: Any) -> np.ndarray:
        # The caller may hold the file open, with a lock that would keep its own workers out.
        locking = None if os.getpid() == self.opened_by else False
        with open_hdf5(self.path, locking=locking) as file:
            return file[self.name][rows]


@dataclass(frozen=True)
class ZarrArray:
    array: zarr.Array
    where: str
    #: Whether an absent chunk stands for the fill value. If not, reading one is an error.
    fill: bool = False

    @classmethod
    def of(cls, array: zarr.Array, *, fill: bool = False, root: Place | None = None) -> ZarrArray:
        import zarr
        from zarr.storage import LocalStore, StorePath

        from bigsub.data.arrays.strict_zarr import StrictStore

        store = array.store
        if isinstance(store, LocalStore):
            # A worker has a working folder of its own.
            store = LocalStore(store.root.absolute(), read_only=True)
            root = Local(store.root)
        where = str(root / array.path) if root else str(array.store_path)
        path = StorePath(store if fill else StrictStore(store), array.path)
        return cls(zarr.Array(zarr.AsyncArray(array.metadata, path)), where, fill)

    def filled(self) -> ZarrArray:
        import zarr
        from zarr.storage import StorePath

        path = StorePath(self.array.store.lenient, self.array.path)  # type: ignore[attr-defined]
        return ZarrArray(
            zarr.Array(zarr.AsyncArray(self.array.metadata, path)), self.where, fill=True
        )

    @cached_property
    def holes(self) -> Holes:
        return covered(self._absent, self.shape, self.chunks)

    @property
    def absent_chunk(self) -> str:
        return next(iter(self._absent.values()), "")

    @cached_property
    def _absent(self) -> dict[tuple[int, ...], str]:
        with reading(self.where):
            return {} if self.fill else absent_chunks(self.array)

    @property
    def is_packed(self) -> bool:
        return _is_packed(self.array.attrs)

    @property
    def dimensions(self) -> Sequence[str]:
        names = getattr(self.array.metadata, "dimension_names", None)
        return names or self.array.attrs.get("_ARRAY_DIMENSIONS", ())  # type: ignore[return-value]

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


def _is_packed(attributes: Any) -> bool:
    """As xarray and netCDF can store floats in integers."""
    return "scale_factor" in attributes or "add_offset" in attributes


def n_bytes(array: Any) -> int:
    return math.prod(array.shape) * array.dtype.itemsize
