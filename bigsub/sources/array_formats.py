"""The arrays in a file, by name, for each format. No pixels are read here that need not be."""

from __future__ import annotations

import math
import threading
import weakref
import zipfile
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from bigsub import places
from bigsub.places import Place
from bigsub.sources.arranged import permuted
from bigsub.sources.lazy import (
    Hdf5Array,
    NpyArray,
    ZarrArray,
    check_expansion,
    npy_header,
    open_hdf5,
    reading,
)

_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
#: Formats that can only be read from start to end, and so are ingested and not read in place.
SEQUENTIAL_SUFFIXES = (".npz", ".mat")


def is_array_file(path: Place) -> bool:
    if path.is_dir():
        return any((path / mark).is_file() for mark in _ZARR_MARKS)
    return path.suffix.lower() in (".npy", *_HDF5_SUFFIXES, *SEQUENTIAL_SUFFIXES)


def arrays_in(path: Place) -> dict[str, Any]:
    with reading(path):
        if path.is_dir():
            return _zarr_arrays(path)
        read = {".npy": _npy_arrays, ".npz": _npz_arrays, ".mat": _matlab_arrays}
        return read.get(path.suffix.lower(), _hdf5_arrays)(path)


def _npy_arrays(path: Place) -> dict[str, Any]:
    return {"": NpyArray.open(path)}


def _zarr_arrays(path: Place) -> dict[str, Any]:
    import zarr

    from bigsub.sources.strict_zarr import store_at

    node = zarr.open(store_at(path, read_only=True), mode="r")
    members = [("", node)] if isinstance(node, zarr.Array) else node.members(max_depth=None)
    return {
        name: ZarrArray.of(item, path) for name, item in members if isinstance(item, zarr.Array)
    }


def _hdf5_arrays(path: Place) -> dict[str, Any]:
    import h5py

    arrays = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
            arrays[name] = Hdf5Array.of(item, path)

    with open_hdf5(path) as file:
        file.visititems(note)
    return arrays


def _matlab_arrays(path: Place) -> dict[str, Any]:
    """With their axes as MATLAB shows them."""
    import scipy.io

    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            return {name: _from_hdf5(array) for name, array in _hdf5_arrays(path).items()}
        values = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(file))
        check_expansion(path, places.size(path), values)
        held = scipy.io.loadmat(file)
    return {name: _plain(item) for name, item in held.items() if isinstance(item, np.ndarray)}


def _from_hdf5(array: Hdf5Array) -> Any:
    if array.dtype != object:
        return permuted(array, range(len(array.shape))[::-1])
    with open_hdf5(array.path) as file:
        cells = [file[reference] for reference in file[array.name][...].ravel()]
        is_text = all(cell.attrs.get("MATLAB_class") == b"char" for cell in cells)
        return np.array([cell[...].tobytes().decode("utf-16-le") for cell in cells if is_text])


def _plain(array: np.ndarray) -> np.ndarray:
    """Cells of text, and MATLAB's padded rows of characters, as plain text."""
    if array.dtype == object and all(np.size(cell) == 1 for cell in array.flat):
        array = np.array([np.ravel(cell)[0] for cell in array.flat])
    return np.strings.rstrip(array) if array.dtype.kind == "U" else array


def _npz_arrays(path: Place) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        check_expansion(path, places.size(path), sum(m.file_size for m in archive.infolist()))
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


@dataclass
class NpzArray:
    """Stays open, since a compressed member can only be read forwards."""

    path: Place
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype
    offset: int
    _stream: IO[bytes] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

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
            if self._stream is None:
                file = self.path.open("rb")
                weakref.finalize(self, file.close)
                self._stream = zipfile.ZipFile(file).open(self.member)  # noqa: SIM115
            self._stream.seek(self.offset + start * size)
            content = self._stream.read((stop - start) * size)
            return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])
