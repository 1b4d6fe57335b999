"""The arrays in a file, by name, for each format. No pixels are read here that need not be."""

from __future__ import annotations

import math
import threading
import weakref
import zipfile
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import IO, Any

import numpy as np

from bigsub.data.arrays.arranged import permuted
from bigsub.data.arrays.lazy import Hdf5Array, NpyArray, ZarrArray, npy_header
from bigsub.data.arrays.parquet import PARQUET_SUFFIXES
from bigsub.data.arrays.tiff import TiffArray, has_pages
from bigsub.data.files import check_expansion, open_hdf5, reading
from bigsub.storage.place import Place

_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
TIFF_SUFFIXES = (".tif", ".tiff")
ARRAY_SUFFIXES = (".npy", ".npz", ".mat", *_HDF5_SUFFIXES, *PARQUET_SUFFIXES)


def is_array_file(path: Place) -> bool:
    if path.is_dir():
        return any((path / mark).is_file() for mark in _ZARR_MARKS)
    if path.suffix.lower() in TIFF_SUFFIXES and path.is_file():
        return has_pages(path)
    return path.suffix.lower() in ARRAY_SUFFIXES


def arrays_in(path: Place, *, fill: bool) -> dict[str, Any]:
    """With `fill`, a chunk that is absent reads as the array's fill value."""
    with reading(path):
        if path.is_dir():
            return _zarr_arrays(path, fill)
        if (suffix := path.suffix.lower()) == ".npy":
            return {"": NpyArray.open(path)}
        if suffix in TIFF_SUFFIXES:
            return {"": TiffArray.open(path)}
        if suffix == ".npz":
            return _npz_arrays(path)
        return _matlab_arrays(path, fill) if suffix == ".mat" else _hdf5_arrays(path, fill)


def _zarr_arrays(path: Place, fill: bool) -> dict[str, Any]:
    import zarr

    from bigsub.data.arrays.strict_zarr import store_at

    node = zarr.open(store := store_at(path, read_only=True), mode="r")
    if isinstance(node, zarr.Array):
        return {"": ZarrArray.of(node, fill=fill, root=path)}
    # Consolidated metadata is a copy, which an append leaves as it was.
    members = zarr.open_group(store, mode="r", use_consolidated=False).members(max_depth=None)
    arrays = ((name, item) for name, item in members if isinstance(item, zarr.Array))
    return {name: ZarrArray.of(item, fill=fill, root=path) for name, item in arrays}


def _hdf5_arrays(path: Place, fill: bool) -> dict[str, Any]:
    import h5py

    arrays: dict[str, Any] = {}

    def note(name: str, item: Any) -> None:
        if name.startswith("#") or "MATLAB_sparse" in item.parent.attrs:
            return
        if "MATLAB_sparse" in item.attrs:
            arrays[name] = _sparse_from_hdf5(item)
        elif isinstance(item, h5py.Dataset) and item.shape:
            arrays[name] = Hdf5Array.of(item, path, fill=fill)

    with open_hdf5(path) as file:
        file.visititems(note)
    return arrays


def _matlab_arrays(path: Place, fill: bool) -> dict[str, Any]:
    """With their axes as MATLAB shows them."""
    import scipy.io
    from scipy.sparse import issparse

    with path.open() as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            return {name: _from_hdf5(array) for name, array in _hdf5_arrays(path, fill).items()}
        values = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(file))
        check_expansion(path, path.size(), values)
        held = scipy.io.loadmat(file)
    dense = {name: _plain(item) for name, item in held.items() if isinstance(item, np.ndarray)}
    return dense | {name: Sparse(item.tocsc()) for name, item in held.items() if issparse(item)}


def _sparse_from_hdf5(group: Any) -> Sparse:
    from scipy.sparse import csc_array

    values, rows, starts = (
        group[name][...] if name in group else np.empty(0) for name in ("data", "ir", "jc")
    )
    shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
    matrix = csc_array((values, np.asarray(rows, np.int64), np.asarray(starts, np.int64)), shape)
    matrix.check_format()
    return Sparse(matrix)


def _from_hdf5(array: Hdf5Array | Sparse) -> Any:
    import h5py

    if isinstance(array, Sparse):
        return array
    if array.dtype != object:
        return permuted(array, range(len(array.shape))[::-1])
    with open_hdf5(array.path) as file:
        cells = [file[reference] for reference in file[array.name][...].ravel()]
        is_text = all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells)
        if not is_text and all(isinstance(cell, h5py.Dataset) for cell in cells):
            return _plain(np.fromiter((cell[...].T for cell in cells), object, len(cells)))
        return np.array([cell[...].tobytes().decode("utf-16-le") for cell in cells if is_text])


def _plain(array: np.ndarray) -> np.ndarray:
    """Cells of text, and padded rows of characters, as plain text. Cells of images, as a stack."""
    if array.dtype == object and all(np.size(cell) == 1 for cell in array.flat):
        array = np.array([np.ravel(cell)[0] for cell in array.flat])
    elif array.dtype == object and len(shapes := {np.shape(cell) for cell in array.flat}) == 1:
        is_picture = min(shapes.pop()[:2], default=0) > 1
        array = np.stack(array.ravel("F").tolist(), axis=-1) if is_picture else array
    return np.strings.rstrip(array) if array.dtype.kind == "U" else array


def _npz_arrays(path: Place) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    with path.open() as file, zipfile.ZipFile(file) as archive:
        check_expansion(path, path.size(), sum(m.file_size for m in archive.infolist()))
        if {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
            return {"": _sparse_from_npz(path)}
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                shape, by_columns, dtype = npy_header(member)
                stored = shape[::-1] if by_columns else shape
                array = NpzArray(path, name, stored, dtype, member.tell())
            if by_columns and not dtype.hasobject:
                arrays[name[:-4]] = array[...].T
            elif shape:
                arrays[name[:-4]] = array
    return arrays


def _sparse_from_npz(path: Place) -> Any:
    """As SciPy saves it. It is read whole."""
    from scipy.sparse import csr_array, load_npz

    with path.open() as file:
        matrix = load_npz(file)
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return csr_array(matrix)


@dataclass(frozen=True)
class Sparse:
    """One of MATLAB's sparse matrices, made dense a few rows or columns at a time."""

    by_columns: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.by_columns.shape

    @property
    def dtype(self) -> np.dtype:
        return self.by_columns.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            return self.by_columns[index].toarray()
        return self._by_rows[slice(None) if index is ... else index].toarray()

    @cached_property
    def _by_rows(self) -> Any:
        return self.by_columns.tocsr()


@dataclass(eq=False)
class NpzArray:
    path: Place
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    _lock: threading.Lock = field(default_factory=threading.Lock)
    is_portable = True

    def __reduce__(self) -> tuple[Any, ...]:
        return NpzArray, (self.path, self.member, self.shape, self.dtype, self.offset)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, tuple):
            return self[...][rows]
        start, stop, _ = (slice(None) if rows is ... else rows).indices(self.shape[0])
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        with self._lock, reading(self.path):
            if self.dtype.hasobject:
                raise ValueError(f"{self.member} is a pickle. Save it with astype(str)")
            (stream := _stream(self)).seek(self.offset + start * size)
            content = stream.read((stop - start) * size)
            return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])


@lru_cache(8)
def _stream(array: NpzArray) -> IO[bytes]:
    """The last few stay open, since a compressed member can only be read forwards."""
    file = array.path.open()
    stream = zipfile.ZipFile(file).open(array.member)  # noqa: SIM115
    weakref.finalize(stream, file.close)
    return stream
