"""Finding the images and their labels in a file of arrays."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bigsub.dataset import MAX_PIXELS
from bigsub.errors import InputError
from bigsub.sources.arrays import ArrayData
from bigsub.sources.labels import Labelling, row_labels
from bigsub.sources.lazy import Hdf5Array, NpyArray, ZarrArray, reading

_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5")
_LABEL_NAMES = ("labels", "label", "y", "target", "targets", "gnd")


def is_array_file(path: Path) -> bool:
    if path.is_dir():
        return any((path / mark).is_file() for mark in _ZARR_MARKS)
    return path.suffix.lower() in (".npy", *_HDF5_SUFFIXES)


def open_array_file(path: Path, dataset: str | None, labelling: Labelling) -> ArrayData:
    arrays = _arrays_in(path)
    name = _images_among(arrays, dataset, path)
    title = f"{path.name}/{name}" if name else path.name
    data = replace(ArrayData.of(arrays[name]), title=title)
    if data.format.n_features > 3 * MAX_PIXELS:
        raise InputError(f"The images of {title} are {data.format.size}. The limit is 1024x1024.")
    labels = _labels(arrays, name, len(data), labelling, path)
    return replace(data, label_values=labels).with_scale()


def _arrays_in(path: Path) -> dict[str, Any]:
    if path.is_dir():
        return _zarr_arrays(path)
    if path.suffix.lower() == ".npy":
        return {"": NpyArray.open(path)}
    return _hdf5_arrays(path)


def _zarr_arrays(path: Path) -> dict[str, Any]:
    import zarr

    with reading(path):
        node = zarr.open(path, mode="r")
        members = [("", node)] if isinstance(node, zarr.Array) else node.members(max_depth=None)
    return {name: ZarrArray.of(item) for name, item in members if isinstance(item, zarr.Array)}


def _hdf5_arrays(path: Path) -> dict[str, Any]:
    import h5py

    arrays = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape:
            arrays[name] = Hdf5Array.of(item)

    with reading(path), h5py.File(path, "r") as file:
        file.visititems(note)
    return arrays


def _holds_images(array: Any) -> bool:
    shape = array.shape
    return array.dtype.kind in "buif" and 2 <= len(shape) <= 4 and math.prod(shape) > 0


def _images_among(arrays: dict[str, Any], dataset: str | None, path: Path) -> str:
    if dataset is not None:
        names = [name for name in arrays if name == dataset.strip("/")]
        if not names:
            raise InputError(f"{path} has no array {dataset}. It has: {_listing(arrays)}.")
    else:
        names = list(arrays)
    names = [name for name in names if _holds_images(arrays[name])]
    if len(names) > 1:
        names = [name for name in names if max(arrays[name].shape) < math.prod(arrays[name].shape)]
    if not names:
        raise InputError(
            f"{path} holds no array of numbers with a row for each image. "
            f"It has: {_listing(arrays)}."
        )
    if len(names) > 1:
        candidates = _listing({name: arrays[name] for name in names})
        raise InputError(f"{path} holds several arrays: {candidates}. Pick one with --dataset.")
    return names[0]


def _labels(
    arrays: dict[str, Any], images: str, n_rows: int, labelling: Labelling, path: Path
) -> np.ndarray | None:
    if labelling.rule == "none":
        return None
    if labelling.rule in ("folder", "filename") or labelling.pattern:
        raise InputError(f"The rows of {path} have no file names. Give --labels an array or file.")
    group = images.rpartition("/")[0]
    beside = {name.removeprefix(f"{group}/"): array for name, array in arrays.items()}
    if labelling.rule is not None:
        array = beside.get(labelling.rule.strip("/"), arrays.get(labelling.rule.strip("/")))
        if array is None:
            return labelling.of_rows(n_rows)
        return row_labels(array[...], n_rows, f"{labelling.rule} in {path}")
    fitting = {
        name: array
        for name, array in beside.items()
        if "/" not in name and array is not arrays[images] and math.prod(array.shape) == n_rows
    }
    named = [name for name in fitting if name.lower() in _LABEL_NAMES] or list(fitting)
    if len(named) > 1:
        raise InputError(
            f"{path} holds several arrays that could be labels: {_listing(fitting)}. "
            "Pick one with --labels, or give --labels none."
        )
    return row_labels(fitting[named[0]][...], n_rows, str(path)) if named else None


def _listing(arrays: dict[str, Any]) -> str:
    described = (
        f"{name or 'one array'} ({'x'.join(map(str, array.shape))} {array.dtype})"
        for name, array in arrays.items()
    )
    return ", ".join(described) or "nothing"
