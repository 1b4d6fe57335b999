"""How `ingest` is to read its sources."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from bigsub.dataset import MAX_PIXELS, ImageFormat
from bigsub.errors import InputError
from bigsub.methods.checks import check_choice
from bigsub.places import Location, Place, place
from bigsub.sources.alignment import USUAL_SIZE
from bigsub.sources.array_files import Arrangement, open_array_file, shaped
from bigsub.sources.array_formats import is_array_file
from bigsub.sources.array_rows import ArrayRows
from bigsub.sources.containers import open_container
from bigsub.sources.image_files import ImageFiles, Selection
from bigsub.sources.labels import Labelling
from bigsub.sources.source import Source
from bigsub.sources.tables import TABLE_SUFFIXES, incomplete, read_table
from bigsub.storage.folder import Folder
from bigsub.storage.log import kind_of


@dataclass(frozen=True)
class Reading:
    """The options of `bigsub ingest`, under the same names."""

    size: str | int | tuple[int, int] | None = None
    stretch: bool = False
    color: bool = False
    equalize: bool = False
    align: Any = None
    labels: Any = None
    label_pattern: str | None = None
    label_column: str | int | None = None
    drop: Sequence[str | int] = ()
    dataset: str | None = None
    axis: int | None = None
    shape: str | tuple[int, int] | None = None
    order: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    skip_bad: bool = False
    readmit: bool = False

    def __post_init__(self) -> None:
        check_choice("--order", self.order or "row", ("row", "column"))
        if self.size is not None:
            parse_size(self.size)
        elif self.stretch:
            raise InputError("--stretch says how to reach a --size. Give one.")
        _ = self.labelling, self._arrangement

    @property
    def labelling(self) -> Labelling:
        rule, column = (None if v is None else str(v) for v in (self.labels, self.label_column))
        return Labelling(rule, self.label_pattern, column)

    def open(self, location: Location, resources: ExitStack, settle: float = 0) -> Source:
        """Files that have not been still for `settle` seconds are left out."""
        path = place(location)
        if not path.exists():
            raise InputError(f"There is no {location}. Check the path.")
        if kind := kind_of(Folder.at(location)):
            raise InputError(
                f"{location} is a bigsub {kind}. Give the sources first, then the store."
            )
        if isinstance(path, Path):
            path = path.resolve() if path.is_dir() else path.absolute()
        suffix = path.suffix.lower() if path.is_file() else ""
        if suffix in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{location} is a spreadsheet. Save it as CSV.")
        if suffix in TABLE_SUFFIXES:
            return self._table(path)
        if is_array_file(path):
            data, remarks = open_array_file(path, self._arrangement, self.labelling)
            return ArrayRows(path, data, str(self._arrangement), remarks, {})
        selection = Selection(several(self.include), several(self.exclude), settle)
        align = None if self.align is None else place(self.align)
        return ImageFiles(
            str(path), open_container(path, resources), selection, self.labelling, align
        )

    def new_format(self, name: str, first: ImageFormat) -> ImageFormat:
        """The format of a new store whose first image is `name`."""
        channels = (3,) if self.color else ()
        if not (self.size or self.equalize or self.align) and first.shape[2:] == channels:
            stored = first
        elif len(first.shape) == 1:
            raise InputError(f"The rows of {name} are flat. Give their --shape too.")
        elif first.white is None:
            raise InputError(
                f"The values of {name} run neither from 0 to 255 nor from 0 to 1, so they cannot "
                "be resized, equalised or made grey. Scale them to one of those ranges."
            )
        else:
            size = (
                parse_size(self.size)
                if self.size
                else USUAL_SIZE
                if self.align
                else first.shape[:2]
            )
            resize = self._resize if self.size else None
            stored = ImageFormat(
                size + channels, "uint8", resize, self.equalize, aligned=bool(self.align)
            )
        if len(stored.shape) > 1 and stored.shape[0] * stored.shape[1] > MAX_PIXELS:
            raise InputError(
                f"{name} is {first.size} pixels, and the limit is 1024x1024. "
                "Give a smaller --size, such as 112x92."
            )
        return stored

    def continued_format(self, stored: ImageFormat, store: Folder) -> ImageFormat:
        """A store's preprocessing holds for all that is added to it."""
        for given, held, option, what in [
            (self.equalize, stored.equalize, "--equalize", "not equalised"),
            (self.color, len(stored.shape) == 3, "--color", "grey"),
            (self.align, stored.aligned, "--align", "not aligned"),
            (self.stretch, stored.resize != "crop", "--stretch", "cropped"),
        ]:
            if given and not held:
                raise InputError(f"The images of {store} are {what}. Leave out {option}.")
        if stored.aligned and not self.align:
            raise InputError(f"The images of {store} are aligned. Give --align for these too.")
        if self.size is None:
            return stored
        if parse_size(self.size) != stored.shape[:2]:
            raise InputError(f"The images of {store} are {stored.size}. Give that as --size.")
        return replace(stored, resize=stored.resize or self._resize)

    @property
    def _resize(self) -> Literal["crop", "stretch"]:
        return "stretch" if self.stretch else "crop"

    @property
    def _arrangement(self) -> Arrangement:
        shape = None if self.shape is None else parse_size(self.shape, "--shape")
        return Arrangement(
            self.dataset, self.axis, shape, self.order == "column" if self.order else None
        )

    def _table(self, path: Place) -> Source:
        table = read_table(path, self.labelling, several(self.drop))
        if table.problems and not self.skip_bad:
            raise incomplete(path, table.problems)
        data, _ = shaped(table.values, path.name, self._arrangement, is_matlab=False)
        data = replace(data, label_values=table.labels, name_values=table.names)
        if self.shape is None:
            data = replace(data, format=replace(data.format, white=None, headings=table.headings))
        how = f"{self._arrangement} {self.label_column} {self.drop}"
        return ArrayRows(path, data, how, table.remarks, table.problems)


def parse_size(size: str | int | tuple[int, int], option: str = "--size") -> tuple[int, int]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×*,]\s*([1-9]\d*)\s*)?", text)):
        raise InputError(f"{option} takes a height and a width, such as 112x92, not {text!r}.")
    height, width = int(found[1]), int(found[2] or found[1])
    if height * width > MAX_PIXELS:
        raise InputError(f"{option} {text} has more pixels than the limit, 1024x1024.")
    return height, width


def several(given: Sequence[str | int] | int) -> list[str]:
    return [str(one) for one in ([given] if isinstance(given, str | int) else given)]
