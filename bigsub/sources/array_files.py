"""Finding the images and their labels in a file of arrays."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.dataset import MAX_PIXELS, as_labels
from bigsub.errors import InputError
from bigsub.places import Place
from bigsub.sources.arranged import permuted, reshaped
from bigsub.sources.array_formats import NpzArray, arrays_in
from bigsub.sources.arrays import ArrayData
from bigsub.sources.labels import Labelling, row_labels

_LABEL_NAMES = ("labels", "label", "y", "target", "targets", "gnd")
#: MATLAB's flat rows are taken for square pictures from this side up.
LEAST_SIDE = 16


@dataclass(frozen=True)
class Arrangement:
    """What the user says of how images lie in an array."""

    dataset: str | None = None
    #: The axis that counts the images.
    axis: int | None = None
    shape: tuple[int, ...] | None = None
    #: Whether flat rows run down the columns. By default, only MATLAB's do.
    by_columns: bool | None = None


def open_array_file(
    path: Place, given: Arrangement, labelling: Labelling
) -> tuple[ArrayData, list[str]]:
    """The images, and what the user should know of how they were read."""
    arrays, is_matlab = arrays_in(path), path.suffix.lower() == ".mat"
    name = _images_among(arrays, given.dataset, path)
    title, group = f"{path.name}/{name}" if name else path.name, name.rpartition("/")[0]
    others = {key.removeprefix(f"{group}/"): item for key, item in arrays.items() if key != name}
    axis = _image_axis(arrays[name].shape, others, given.axis, is_matlab)
    array = permuted(
        arrays[name], [axis, *np.delete(range(len(arrays[name].shape)), axis).tolist()]
    )
    if math.prod(array.shape[1:]) > 3 * MAX_PIXELS:
        raise InputError(f"The images of {title} are {_size(array)}. The limit is 1024x1024.")
    data, remarks = shaped(array, title, given, is_matlab)
    data = replace(data, name_values=_names(others, len(data)))
    return replace(data, label_values=_labels(others, data, labelling, path, remarks)), remarks


def shaped(
    array: Any, title: str, given: Arrangement, is_matlab: bool
) -> tuple[ArrayData, list[str]]:
    """As (n, d), (n, h, w) or (n, h, w, 3)."""
    shape, remarks, values = given.shape, [], math.prod(array.shape[1:])
    white = ArrayData.of(array).with_scale().format.white
    side = math.isqrt(values)
    if not shape and is_matlab and array.shape[1:] == (side**2,) and side >= LEAST_SIDE:
        shape = side, side
        remarks.append(f"The rows of {title} were read as {side}x{side}. If not, give --shape.")
    if shape and shape != array.shape[1:]:
        shape = (*shape, 3) if values == 3 * math.prod(shape) else shape
        if len(array.shape) > 2 or math.prod(shape) != values:
            raise InputError(f"--shape does not fit {title}, which is {_size(array)}.")
        by_columns = is_matlab if given.by_columns is None else given.by_columns
        array = reshaped(array, shape, by_columns=by_columns)
    elif len(array.shape) == 4:
        if array.shape[3] not in (1, 3) and array.shape[1] in (1, 3):
            array = permuted(array, (0, 2, 3, 1))
        if array.shape[3] == 1:
            array = reshaped(array, array.shape[1:3])
        elif array.shape[3] != 3:
            raise InputError(f"{title} is {_size(array)}, and images have 1 or 3 channels.")
    data = ArrayData.of(array)
    return replace(data, title=title, format=replace(data.format, white=white)), remarks


def _holds_images(array: Any) -> bool:
    shape = array.shape
    return array.dtype.kind in "buif" and 2 <= len(shape) <= 4 and math.prod(shape) > 0


def _names(others: dict[str, Any], n_rows: int) -> np.ndarray | None:
    names = others.get("names")
    if names is None or names.shape != (n_rows,) or names.dtype.kind not in "OSTU":
        return None
    is_pickle = isinstance(names, NpzArray) and names.dtype.hasobject
    return None if is_pickle else as_labels(names[...])


def _images_among(arrays: dict[str, Any], dataset: str | None, path: Place) -> str:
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


def _image_axis(
    shape: tuple[int, ...], others: dict[str, Any], given: int | None, is_matlab: bool
) -> int:
    if given is not None:
        if not -len(shape) <= given < len(shape):
            raise InputError(f"--axis {given} is none of the array's {len(shape)} axes.")
        return given % len(shape)
    vectors = (array for name, array in others.items() if is_matlab or name.lower() in _LABEL_NAMES)
    counts = {max(a.shape, default=0) for a in vectors if math.prod(a.shape) in a.shape}
    first, last = shape[0] in counts, shape[-1] in counts
    if first != last and (is_matlab or len(shape) > 2):
        return 0 if first else len(shape) - 1
    # MATLAB stacks pictures along the last axis.
    return len(shape) - 1 if is_matlab and len(shape) > 2 else 0


def _labels(
    others: dict[str, Any], data: ArrayData, labelling: Labelling, path: Place, remarks: list[str]
) -> np.ndarray | None:
    n_rows = len(data)
    if labelling.rule == "none":
        return None
    if labelling.rule in ("folder", "filename") or labelling.pattern:
        raise InputError(f"The rows of {path} have no file names. Give --labels an array or file.")
    if labelling.rule is not None:
        key = labelling.rule.strip("/")
        array = others.get(key, others.get(key.rpartition("/")[2]))
        if array is None:
            return labelling.of_rows(n_rows, _listing(others), data.names)
        return row_labels(array[...], n_rows, f"{labelling.rule} in {path}")
    fitting = {
        name: array
        for name, array in others.items()
        if name.lower() in _LABEL_NAMES
        or ("/" not in name and name != "names" and math.prod(array.shape) == n_rows)
    }
    named = [name for name in fitting if name.lower() in _LABEL_NAMES] or list(fitting)
    if len(named) > 1:
        raise InputError(
            f"{path} holds several arrays that could be labels: {_listing(fitting)}. "
            "Pick one with --labels, or give --labels none."
        )
    if not named:
        return None
    if named[0].lower() not in _LABEL_NAMES:
        remarks.append(
            f"The labels are from the array {named[0]}. If that is wrong, give --labels."
        )
    return row_labels(fitting[named[0]][...], n_rows, f"{named[0]} in {path}")


def _size(array: Any) -> str:
    return "x".join(map(str, array.shape))


def _listing(arrays: dict[str, Any]) -> str:
    described = (f"{name or 'one array'} ({_size(a)} {a.dtype})" for name, a in arrays.items())
    return ", ".join(described) or "nothing"
