"""Arrays in files, which are opened for each read and so pickle to a location."""

from __future__ import annotations

import errno
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np

from bigsub import places
from bigsub.errors import BigsubError, InputError
from bigsub.places import Place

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
    opened_by: int = field(default_factory=os.getpid)

    @classmethod
    def of(cls, dataset: h5py.Dataset, path: Place | None = None) -> Hdf5Array:
        path = path or Path(dataset.file.filename).resolve()
        return cls(path, dataset.name, dataset.shape, dataset.dtype, dataset.chunks)

    def __getitem__(self, rows: Any) -> np.ndarray:
        # The caller may hold the file open, with a lock that would keep its own workers out.
        locking = None if os.getpid() == self.opened_by else False
        with open_hdf5(self.path, locking=locking) as file:
            return file[self.name][rows]


@dataclass(frozen=True)
class ZarrArray:
    """Reads a missing chunk as an error wherever it would otherwise give whole black images."""

    array: zarr.Array
    where: str

    @classmethod
    def of(cls, array: zarr.Array, root: Place) -> ZarrArray:
        import zarr
        from zarr.storage import StorePath

        from bigsub.sources.strict_zarr import StrictStore

        where = str(root / array.path)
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
