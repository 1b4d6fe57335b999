"""Arrays in files, which are opened for each read and so pickle to a location."""

from __future__ import annotations

import errno
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np

from bigsub import places
from bigsub.errors import BigsubError, InputError
from bigsub.places import Place
from bigsub.sources.holes import Holes, absent_chunks, covered, hdf5_holes, virtual_sources

if TYPE_CHECKING:
    import h5py
    import zarr

#: An archive may expand to this many bytes, plus this many times its own size.
FREE_EXPANSION = 1 << 30
MOST_EXPANSION = 100


def check_expansion(archive: Place, packed: int, unpacked: int) -> None:
    if unpacked > FREE_EXPANSION + MOST_EXPANSION * packed:
        raise InputError(
            f"{archive} expands to more than the limit, which is 1 GiB plus {MOST_EXPANSION} times "
            "its size. If you trust it, unpack it, and ingest what it holds."
        )


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Name the file in whatever its library raises, which can be an error of any kind."""
    try:
        yield
    except (BigsubError, MemoryError):
        raise
    except Exception as error:
        if getattr(error, "errno", None) in (errno.EIO, errno.ESTALE):
            raise
        cause = str(error).rstrip(".") or type(error).__name__
        raise InputError(f"{where} cannot be read: {cause}. Is it damaged or cut short?") from error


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
        with reading(path), path.open("rb") as file:
            shape, by_columns, dtype = npy_header(file)
            array = cls(path, shape, dtype, file.tell(), "F" if by_columns else "C")
            if not dtype.hasobject and places.size(path) < array.offset + n_bytes(array):
                raise ValueError("it is shorter than its header says")
        return array

    @property
    def reads_single_rows(self) -> bool:
        return isinstance(self.path, Path)

    def __getitem__(self, rows: Any) -> np.ndarray:
        with reading(self.path):
            if self.order == "C" and isinstance(rows, slice):
                start, stop, _ = rows.indices(self.shape[0])
                values = np.empty((stop - start, *self.shape[1:]), self.dtype)
                with self.path.open("rb") as file:
                    file.seek(self.offset + start * (n_bytes(self) // self.shape[0]))
                    if file.readinto(values.data) != values.nbytes:  # type: ignore[attr-defined]
                        raise ValueError("it is shorter than its header says")
                return values
            if not isinstance(self.path, Path):
                raise InputError(f"{self.path} must hold one image after another, in C order.")
            # A map that stayed open would keep every page read in this process's memory.
            mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
            return np.array(mapped[rows], order="C")


@contextmanager
def open_hdf5(path: Place, *, locking: bool | None = None) -> Iterator[h5py.File]:
    import h5py

    with reading(path), ExitStack() as resources:
        source = path if isinstance(path, Path) else resources.enter_context(path.open("rb"))
        yield resources.enter_context(h5py.File(source, "r", locking=locking))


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
        path = path or Path(dataset.file.filename).resolve()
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

        from bigsub.sources.strict_zarr import StrictStore

        store = array.store
        if isinstance(store, LocalStore):
            # A worker has a working folder of its own.
            store = LocalStore(root := store.root.absolute(), read_only=True)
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
