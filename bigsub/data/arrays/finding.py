"""Finding the images and their labels in a file of arrays."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bigsub.data.arrays.arranged import Arrangement, permuted, reshaped
from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.arrays.formats import TIFF_SUFFIXES, NpzArray, Sparse, arrays_in
from bigsub.data.arrays.lazy import ZarrArray
from bigsub.data.arrays.orientation import image_axis, named_axes
from bigsub.data.arrays.parquet import PARQUET_SUFFIXES, open_parquet_rows
from bigsub.data.labels import LABEL_HEADINGS, PATH_RULES, Labelling, row_labels
from bigsub.data.sheets import plain
from bigsub.errors import InputError, NoImagesError
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import MAX_PIXELS
from bigsub.storage.place import Place
from bigsub.storage.text import as_labels

_LABEL_NAMES = ("labels", "label", "y", "target", "targets", "gnd")
#: MATLAB's flat rows are taken for square pictures from this side up.
LEAST_SIDE = 16


def open_array_file(
    path: Place, given: Arrangement, labelling: Labelling
) -> tuple[ArrayData, list[str]]:
    """The images, and what the user should know of how they were read."""
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return _parquet_rows(path, given, labelling)
    arrays, is_matlab = arrays_in(path, fill=given.fill_missing), path.suffix.lower() == ".mat"
    name = _images_among(arrays, given.dataset, path)
    title, group = f"{path.name}/{name}" if name else path.name, name.rpartition("/")[0]
    others = {key.removeprefix(f"{group}/"): item for key, item in arrays.items() if key != name}
    if getattr(arrays[name], "is_packed", False):
        raise InputError(
            f"{title} is packed with a scale_factor or an add_offset, so its numbers are not its "
            "values. Save it without them."
        )
    if path.suffix.lower() in TIFF_SUFFIXES:
        given = replace(given, axis=0)
    array = permuted(arrays[name], axes := _axes(arrays[name], title, others, given, is_matlab))
    if math.prod(array.shape[1:]) > 3 * MAX_PIXELS and not hasattr(array, "nnz"):
        raise InputError(f"The images of {title} are {_size(array)}. The limit is 1024x1024.")
    data, remarks = shaped(array, title, given, is_matlab)
    if axes[0] and given.axis is None and not (is_matlab and len(axes) > 2):
        remarks.append(f"The images of {title} lie along its axis {axes[0]}. If not, give `axis`.")
    data = replace(data, name_values=_names(others, len(data)))
    unnamed = _without_coordinates(others, arrays[name], axes[0])
    chosen = _label_array(others if labelling.rule else unnamed, data, labelling, path, remarks)
    if chosen is None:
        return data, remarks
    labels, holes = _as_far_as_there(others[chosen])
    labels = row_labels(labels, len(data), f"{chosen} in {path}")
    return replace(data, label_values=labels, holes=data.holes | holes), remarks


def _parquet_rows(
    path: Place, given: Arrangement, labelling: Labelling
) -> tuple[ArrayData, list[str]]:
    rows = open_parquet_rows(path, given, labelling)
    data, remarks = shaped(rows.array, rows.title, given, is_matlab=False)
    stored = rows.format if rows.format.headings and not given.shape else data.format
    labels = None if labelling.rule == "none" else rows.label_values
    return replace(data, format=stored, label_values=labels, name_values=rows.name_values), remarks


def shaped(
    array: Any, title: str, given: Arrangement, is_matlab: bool
) -> tuple[ArrayData, list[str]]:
    """As (n, d), (n, h, w) or (n, h, w, 3)."""
    shape, remarks, values = given.shape, [], math.prod(array.shape[1:])
    white = ArrayData.of(array).with_scale().format.white if given.finds_scale else None
    side = math.isqrt(values)
    if not shape and is_matlab and array.shape[1:] == (side**2,) and side >= LEAST_SIDE:
        shape = side, side
        remarks.append(f"The rows of {title} were read as {side}x{side}. If not, give `shape`.")
    if shape and shape != array.shape[1:]:
        shape = (*shape, 3) if values == 3 * math.prod(shape) else shape
        if len(array.shape) > 2 or math.prod(shape) != values:
            raise InputError(f"`shape` does not fit {title}, which is {_size(array)}.")
        by_columns = is_matlab if given.by_columns is None else given.by_columns
        array = reshaped(array, shape, by_columns=by_columns)
    elif given.by_columns is not None:
        raise InputError(
            f"`order` says how flat rows fill a `shape`, and does not apply to {title}."
        )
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
    if dataset is None and len(arrays) > 1:
        # A single row or column is labels, also where the images are of a kind that is not read.
        names = [name for name in names if max(arrays[name].shape) < math.prod(arrays[name].shape)]
    if len(names) > 1:
        # One-hot labels have two axes too.
        names = [name for name in names if name.lower() not in _LABEL_NAMES] or names
    if len(names) > 1:
        # Beside dense rows, a sparse matrix is the graph of their neighbours.
        names = [name for name in names if not isinstance(arrays[name], Sparse)] or names
    if not names:
        raise NoImagesError(
            f"{path} holds no array of numbers with a row for each image. "
            f"It has: {_listing(arrays)}."
        )
    if len(names) > 1:
        candidates = _listing({name: arrays[name] for name in names})
        raise InputError(f"{path} holds several arrays: {candidates}. Pick one with `dataset`.")
    return names[0]


def _axes(
    array: Any, title: str, others: dict[str, Any], given: Arrangement, is_matlab: bool
) -> list[int]:
    """With the one that counts the images first."""
    count = len(array.shape)
    if (axis := given.axis) is not None and not -count <= axis < count:
        raise InputError(f"`axis={axis}` is out of range for an array of {count} axes.")
    if (named := named_axes(array)) and (axis is None or axis % count == named[0]):
        return named
    if axis is None:
        beside = _without_coordinates(others, array, None).items()
        vectors = (item for name, item in beside if is_matlab or name.lower() in _LABEL_NAMES)
        counts = {max(v.shape, default=0) for v in vectors if math.prod(v.shape) in v.shape}
        counts &= {array.shape[0], array.shape[-1]}
        axis = image_axis(array, title, counts, given, is_matlab=is_matlab)
    return [axis % count, *(other for other in range(count) if other != axis % count)]


def _without_coordinates(others: dict[str, Any], array: Any, axis: int | None) -> dict[str, Any]:
    """Arrays that give positions along an axis are no labels, unless they name the people."""
    dimensions = list(getattr(array, "dimensions", ()))
    if (
        axis is not None
        and dimensions
        and plain(str(dimensions[axis])) in map(plain, LABEL_HEADINGS)
    ):
        del dimensions[axis]
    if all(name in others and len(others[name].shape) == 1 for name in "xy"):
        dimensions += "xy"
    return {name: item for name, item in others.items() if name not in dimensions}


def _as_far_as_there(labels: Any) -> tuple[np.ndarray, IdSet]:
    """All of an array, and the positions along its longest axis that its file lacks."""
    holes = getattr(labels, "holes", ())
    absent = holes[int(np.argmax(labels.shape))] if holes else IdSet()
    if absent and isinstance(labels, ZarrArray):
        labels = labels.filled()
    return labels[...], absent


def _label_array(
    others: dict[str, Any], data: ArrayData, labelling: Labelling, path: Place, remarks: list[str]
) -> str | None:
    n_rows = len(data)
    if labelling.rule == "none" or labelling.is_deferred:
        return None
    if labelling.rule in PATH_RULES or labelling.pattern:
        raise InputError(
            f"The rows of {path} have no file names. Name an array or a file as `labels`."
        )
    if labelling.rule is not None:
        key = labelling.rule.strip("/")
        if found := [name for name in (key, key.rpartition("/")[2]) if name in others]:
            return found[0]
        raise InputError(
            f"`labels` takes none, an array beside the images (there is {_listing(others)}) or a "
            f"file, and there is no {labelling.rule}."
        )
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
            "Pick one with `labels`, or give `labels='none'`."
        )
    if not named:
        return None
    if named[0].lower() not in _LABEL_NAMES:
        remarks.append(
            f"The labels are from the array {named[0]}. If that is wrong, give `labels`."
        )
    return named[0]


def _size(array: Any) -> str:
    return "x".join(map(str, array.shape))


def _listing(arrays: dict[str, Any]) -> str:
    described = (f"{name or 'one array'} ({_size(a)} {a.dtype})" for name, a in arrays.items())
    return ", ".join(described) or "nothing"
