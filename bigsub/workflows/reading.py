"""How `ingest` is to read its sources."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bigsub.dataset import MAX_PIXELS, ImageFormat
from bigsub.errors import InputError
from bigsub.sources.array_files import is_array_file, open_array_file
from bigsub.sources.array_rows import ArrayRows
from bigsub.sources.containers import open_container
from bigsub.sources.image_files import ImageFiles, Selection
from bigsub.sources.labels import Labelling
from bigsub.sources.source import Source
from bigsub.storage.folder import Folder, Location
from bigsub.storage.log import kind_of


@dataclass(frozen=True)
class Reading:
    """The options of `bigsub ingest`, under the same names."""

    size: str | tuple[int, int] | None = None
    equalize: bool = False
    labels: str | Path | None = None
    label_pattern: str | None = None
    label_column: str | None = None
    dataset: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    skip_bad: bool = False

    @property
    def labelling(self) -> Labelling:
        rule = None if self.labels is None else str(self.labels)
        return Labelling(rule, self.label_pattern, self.label_column)

    def open(self, location: Location, resources: ExitStack) -> Source:
        path = Path(location).expanduser()
        if not path.exists():
            raise InputError(f"There is no {location}. Check the path.")
        if kind := kind_of(Folder.at(path)):
            raise InputError(
                f"{location} is a bigsub {kind}. Give the sources first, then the store."
            )
        path = path.resolve() if path.is_dir() else path.absolute()
        if is_array_file(path):
            return ArrayRows(path, open_array_file(path, self.dataset, self.labelling))
        selection = Selection(_patterns(self.include), _patterns(self.exclude))
        return ImageFiles(str(path), open_container(path, resources), selection, self.labelling)

    def new_format(self, name: str, first: ImageFormat) -> ImageFormat:
        """The format of a new store whose first image is `name`."""
        if self.size is None and not self.equalize:
            if first.n_features > MAX_PIXELS:
                raise InputError(
                    f"{name} is {first.size} pixels, and the limit is 1024x1024. "
                    "Give a smaller --size, such as 112x92."
                )
            return first
        if len(first.shape) == 1:
            raise InputError(f"The rows of {name} are flat, so --size and --equalize cannot apply.")
        if self.size is None:
            return replace(self, equalize=False).new_format(
                name, ImageFormat(first.shape, "uint8", equalize=True)
            )
        return ImageFormat(parse_size(self.size), "uint8", "crop", self.equalize)

    def continued_format(self, stored: ImageFormat, store: Folder) -> ImageFormat:
        """A store's preprocessing holds for all that is added to it."""
        if self.equalize and not stored.equalize:
            raise InputError(f"The images of {store} are not equalised. Leave out --equalize.")
        if self.size is None:
            return stored
        if parse_size(self.size) != stored.shape[:2]:
            raise InputError(f"The images of {store} are {stored.size}. Give that as --size.")
        return replace(stored, resize=stored.resize or "crop")


def parse_size(size: str | tuple[int, int], option: str = "--size") -> tuple[int, int]:
    text = size if isinstance(size, str) else "x".join(map(str, size))
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×*,]\s*([1-9]\d*)\s*)?", text)):
        raise InputError(f"{option} takes a height and a width, such as 112x92, not {text!r}.")
    height, width = int(found[1]), int(found[2] or found[1])
    if height * width > MAX_PIXELS:
        raise InputError(f"{option} {text} has more pixels than the limit, 1024x1024.")
    return height, width


def _patterns(patterns: Sequence[str]) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns
