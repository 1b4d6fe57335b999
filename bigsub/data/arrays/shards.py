"""A folder or a pattern of array files, as one array."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import accumulate

import numpy as np

from bigsub.data.arrays.arranged import Arrangement
from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.arrays.finding import open_array_file
from bigsub.data.arrays.formats import ARRAY_SUFFIXES
from bigsub.data.labels import Labelling
from bigsub.errors import InputError
from bigsub.storage.ids import IdSet
from bigsub.storage.locations import place
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT

_WILD = re.compile(r"[*?[]")
_ONLY_LABELS = re.compile(r"(?<![a-z])(labels|targets|classes)(?![a-z])", re.IGNORECASE)
_OF_LABELS = re.compile("label|target|class", re.IGNORECASE)


@dataclass(frozen=True)
class Shards:
    parts: tuple[ArrayData, ...]
    #: The file of each.
    paths: tuple[Place, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    is_portable = True

    @property
    def path(self) -> Place:
        return self.paths[0]

    @property
    def files(self) -> list[Place]:
        return [
            file
            for path, part in zip(self.paths, self.parts, strict=True)
            for file in (path, *part.files)
        ]

    @property
    def chunks(self) -> tuple[int]:
        return (self.parts[0].chunk_rows,)

    def spans(self) -> Iterator[IdSet]:
        stops = list(accumulate(map(len, self.parts)))
        return map(IdSet.span, [0, *stops], stops)

    def stream(self, rows: IdSet) -> Iterator[np.ndarray]:
        for part, span in zip(self.parts, self.spans(), strict=True):
            if span.start < rows.stop and rows.start < span.stop:
                slabs = part.select((rows & span).shifted(-span.start)).slabs()
                yield from (slab.astype(self.dtype, copy=False) for slab in slabs)

    def names(self, rows: IdSet) -> np.ndarray:
        pairs = zip(self.parts, self.spans(), strict=True)
        found = (part.select((rows & span).shifted(-span.start)).names() for part, span in pairs)
        return np.concatenate([np.empty(0, TEXT), *found])


def matching(pattern: Place) -> list[Place]:
    """What a path with *, ? or [ stands for, in natural order."""
    folder, _, name = str(pattern).rpartition("/")
    if not _WILD.search(str(pattern)) or pattern.exists():
        return [pattern] * pattern.exists()
    homes = matching(place(folder or ("/" if str(pattern).startswith("/") else ".")))
    found = (home / item for home in homes for item in _visible(home) if fnmatchcase(item, name))
    return sorted(found, key=natural)


def shards_at(path: Place) -> list[Place]:
    """The array files in a folder or of a pattern, without those that hold their labels."""
    found = [path / name for name in _visible(path)] if path.is_dir() else matching(path)
    arrays = sorted(filter(_is_array, found), key=natural)
    paired = set(label_files(arrays).values())
    return [f for f in arrays if f not in paired and not _ONLY_LABELS.search(f.name)]


def open_shards(
    path: Place, files: Sequence[Place], given: Arrangement, labelling: Labelling
) -> ArrayData:
    if not given.fill_missing and not re.search(r"[?[]", str(path)):
        _check_none_missing(files)
    later = replace(given, finds_scale=False)
    parts = [open_array_file(f, later if at else given, labelling)[0] for at, f in enumerate(files)]
    for file, part in zip(files, parts, strict=True):
        if (part.format.shape, part.format.headings) != (
            parts[0].format.shape,
            parts[0].format.headings,
        ):
            raise InputError(
                f"The rows of {file} ({part.format.size}) and those of {files[0]} "
                f"({parts[0].format.size}) differ in size or in their columns."
            )
    if labelling == Labelling():
        parts = list(map(with_labels_beside, parts, map(label_files(files).get, files)))
    dtype = np.result_type(*{part.format.dtype for part in parts})
    # A task is sent the labels and names of its own rows only.
    bare = tuple(replace(part, label_values=None, name_values=None) for part in parts)
    shape = sum(map(len, parts)), *parts[0].format.shape
    whole = ArrayData.of(Shards(bare, tuple(files), shape, dtype))
    has_labels = any(part.label_values is not None for part in parts)
    has_names = any(part.name_values is not None for part in parts)
    return replace(
        whole,
        format=replace(parts[0].format, dtype=dtype.name),
        title=path.name,
        label_values=np.concatenate([part.labels() for part in parts]) if has_labels else None,
        name_values=np.concatenate([part.names() for part in parts]) if has_names else None,
    )


def label_files(files: Sequence[Place]) -> dict[Place, Place]:
    """For each shard, the file beside it with its numbers, and a word like "labels" in its name."""
    shards = [file for file in files if _is_array(file) and not _OF_LABELS.search(file.name)]
    folders = {_folder(file): None for file in shards}
    beside = (place(f"{folder}/{name}") for folder in folders for name in _visible(place(folder)))
    found: dict[object, list[Place]] = {}
    for file in (one for one in beside if _OF_LABELS.search(one.name)):
        if file.suffix.lower() in (".npy", ".txt", ".csv", ".labels"):
            found.setdefault((_folder(file), *_numbers(file.name)), []).append(file)
    pairs = {}
    for file in shards:
        alike = found.get((_folder(file), *_numbers(file.name)), [])
        own = [one for one in alike if one.name.startswith(file.name.partition(".")[0])]
        if own or (len(alike) == 1 and _numbers(file.name)):
            pairs[file] = (own or alike)[0]
    return pairs


def _is_array(file: Place) -> bool:
    return file.suffix.lower() in ARRAY_SUFFIXES


def with_labels_beside(part: ArrayData, labels: Place | None) -> ArrayData:
    if labels is None or part.label_values is not None:
        return part
    return replace(part, label_values=Labelling(str(labels)).of_rows(len(part)))


def _check_none_missing(files: Sequence[Place]) -> None:
    """If their names count up from 0 or 1, perhaps to a number such as "of-00200"."""
    pieces = [re.split(r"(\d+)", file.name) for file in files]
    if len({(_folder(file), len(some)) for file, some in zip(files, pieces, strict=True)}) > 1:
        return
    varying = [at for at, column in enumerate(zip(*pieces, strict=True)) if len(set(column)) > 1]
    if len(varying) != 1 or not (first := pieces[0])[at := varying[0]].isdigit():
        return
    numbers = {int(some[at]) for some in pieces}
    stop = int(first[at + 2]) if first[at + 1] == "-of-" else max(numbers)
    if stop > 2 * len(numbers) + 1 and first[at + 1] != "-of-":
        return
    for number in (number for number in range(1, stop) if number not in numbers):
        name = "".join([*first[:at], str(number).zfill(len(first[at])), *first[at + 1 :]])
        raise InputError(
            f"The shard {_folder(files[0])}/{name} is missing. Restore it, or give `fill_missing` "
            "to go on without it."
        )


def _visible(folder: Place) -> list[str]:
    return [name for name in folder.list() if not name.startswith((".", "_"))]


def _folder(file: Place) -> str:
    return str(file).rpartition("/")[0] or "."


def _numbers(name: str) -> list[int]:
    return list(map(int, re.findall(r"\d+", name.rpartition(".")[0])))


def natural(file: Place | str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(file)))]
