"""How `ingest` is to read its sources."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from bigsub.data.arrays.arranged import Arrangement
from bigsub.data.labels import Labelling
from bigsub.errors import InputError, check_choice
from bigsub.ingestion.alignment import USUAL_SIZE
from bigsub.storage.image_format import MAX_PIXELS, ImageFormat
from bigsub.storage.place import Place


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
    fill_missing: bool = False

    def __post_init__(self) -> None:
        check_choice("order", self.order or "row", ("row", "column"))
        if self.size is not None:
            parse_size(self.size)
        elif self.stretch:
            raise InputError("`stretch` says how images are resized, so it needs `size` too.")
        _ = self.labelling, self.arrangement

    @property
    def labelling(self) -> Labelling:
        rule, column = (None if v is None else str(v) for v in (self.labels, self.label_column))
        return Labelling(rule, self.label_pattern, column)

    def new_format(self, name: str, first: ImageFormat) -> ImageFormat:
        """The format of a new store whose first image is `name`."""
        channels = (3,) if self.color else ()
        if not (self.size or self.equalize or self.align) and first.shape[2:] == channels:
            stored = first
        elif len(first.shape) == 1:
            raise InputError(f"The rows of {name} are flat. Give their `shape` too.")
        elif first.white is None:
            raise InputError(
                f"The values of {name} run neither from 0 to 255 nor from 0 to 1, so they cannot "
                "be resized, equalised or made grey. Scale them to one of those ranges."
            )
        else:
            usual = USUAL_SIZE if self.align else first.shape[:2]
            size = parse_size(self.size) if self.size else usual
            resize = self._resize if self.size else None
            stored = ImageFormat(
                size + channels, "uint8", resize, self.equalize, aligned=bool(self.align)
            )
        if len(stored.shape) > 1 and stored.shape[0] * stored.shape[1] > MAX_PIXELS:
            raise InputError(
                f"{name} is {first.size} pixels, and the limit is 1024x1024. "
                "Give a smaller `size`, such as 112x92."
            )
        return stored

    def continued_format(self, stored: ImageFormat, store: Place) -> ImageFormat:
        """A store's preprocessing holds for all that is added to it."""
        for given, held, option, what in [
            (self.equalize, stored.equalize, "`equalize`", "not equalised"),
            (self.color, len(stored.shape) == 3, "`color`", "grey"),
            (self.align, stored.aligned, "`align`", "not aligned"),
            (self.stretch, stored.resize != "crop", "`stretch`", "cropped"),
        ]:
            if given and not held:
                raise InputError(f"The images of {store} are {what}. Leave out {option}.")
        if stored.aligned and not self.align:
            raise InputError(f"The images of {store} are aligned. Give `align` for these too.")
        if self.size is None:
            return stored
        if parse_size(self.size) != stored.shape[:2]:
            raise InputError(f"The images of {store} are {stored.size}. Give that as `size`.")
        return replace(stored, resize=stored.resize or self._resize)

    @property
    def _resize(self) -> Literal["crop", "stretch"]:
        return "stretch" if self.stretch else "crop"

    @property
    def arrangement(self) -> Arrangement:
        shape = None if self.shape is None else parse_size(self.shape, "`shape`")
        by_columns = self.order == "column" if self.order else None
        return Arrangement(self.dataset, self.axis, shape, by_columns, self.fill_missing)


def parse_size(size: str | int | tuple[int, int], option: str = "`size`") -> tuple[int, int]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×*,]\s*([1-9]\d*)\s*)?", text)):
        raise InputError(f"{option} takes a height and a width, such as 112x92, not {text!r}.")
    height, width = int(found[1]), int(found[2] or found[1])
    if height * width > MAX_PIXELS:
        raise InputError(f"The {option} {text} has more pixels than the limit, 1024x1024.")
    return height, width


def several(given: Sequence[str | int] | int) -> list[str]:
    return [str(one) for one in ([given] if isinstance(given, str | int) else given)]
