"""What the engine knows of any data: rows with ids, to be read in order."""

from __future__ import annotations

import math
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import xxhash

from bigsub.errors import InputError
from bigsub.ids import IdSet

#: Arrays of text hold Python strings: NumPy 2.4 can crash when it sorts its own string type.
TEXT = np.dtype(object)
#: The label of a row that has none.
UNLABELLED = ""
MAX_PIXELS = 1024 * 1024
#: Pieces of a few MB read fastest.
SLAB_BYTES = 4 << 20
SAMPLE_WINDOWS = 128


@dataclass(frozen=True)
class ImageFormat:
    """How rows are stored, and so what must be done to a probe to compare it with them."""

    shape: tuple[int, ...]
    dtype: str
    #: How an image of another size is brought to `shape`. None refuses it.
    resize: Literal["crop", "stretch"] | None = None
    equalize: bool = False
    #: The value of a white pixel: 255 or 1, or None where the values are on no known scale.
    white: int | None = 255
    #: Whether the eyes and the mouth were brought to fixed places.
    aligned: bool = False
    #: Of a table's columns.
    headings: tuple[str, ...] = ()

    @property
    def n_features(self) -> int:
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return self.n_features * np.dtype(self.dtype).itemsize

    @property
    def size(self) -> str:
        return "x".join(map(str, self.shape))


class Dataset(ABC):
    """Rows in ascending order of id.

    A dataset that lies in files pickles to a location and its ids, so it is what a task is given.
    """

    ids: IdSet
    format: ImageFormat

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def chunk_rows(self) -> int:
        """Reading fewer rows than this at a time would decode some bytes repeatedly."""
        return 1

    @property
    def slab_bytes(self) -> int:
        """About the most memory that reading holds at once."""
        return 2 * max(SLAB_BYTES, self.format.row_bytes)

    @property
    def is_portable(self) -> bool:
        """Whether another process can find the rows, without being sent them."""
        return True

    @property
    def location(self) -> str | None:
        """What a worker must be able to see."""
        return None

    def for_dask(self) -> Any:
        """What a Dask task is given in place of this."""
        return self

    def row_number(self, position: int) -> int:
        """What the user would call the row at this position."""
        return int(self.ids.array()[position])

    @abstractmethod
    def select(self, ids: IdSet) -> Self:
        """The rows with these ids, which must all be present."""

    @abstractmethod
    def slabs(self) -> Iterator[np.ndarray]:
        """All rows as (rows, n_features) arrays of whatever length reads well."""

    @abstractmethod
    def labels(self) -> np.ndarray: ...

    @abstractmethod
    def names(self) -> np.ndarray: ...

    def runs(self, rows: int) -> Iterator[Self]:
        return map(self.select, self.ids.pieces(rows))

    def sampled(self, rows: int) -> Self:
        """About so many rows, in windows spread from the first to the last."""
        if len(self) <= rows:
            return self
        windows = min(rows, SAMPLE_WINDOWS)
        starts = np.linspace(0, len(self), windows, endpoint=False).astype(int)
        stops = starts + math.ceil(rows / windows)
        positions = IdSet.joining(zip(starts, stops.clip(max=len(self)), strict=True))
        return self.select(self.ids.at(positions))

    def blocks(self, rows: int) -> Iterator[np.ndarray]:
        """All rows, `rows` at a time, checked to be finite."""
        done = 0
        for block in reblock(self.slabs(), rows):
            if block.dtype.kind == "f" and not np.isfinite(block).all():
                row = done + int(np.argmin(np.isfinite(block).all(axis=1)))
                raise InputError(
                    f"Row {self.row_number(row)} contains NaN, infinity or a masked value. "
                    "Repair or remove it, and try again."
                )
            done += len(block)
            yield block

    def read(self) -> np.ndarray:
        """All rows in one array."""
        nothing = np.empty((0, self.format.n_features), self.format.dtype)
        return next(self.blocks(max(len(self), 1)), nothing)


def reblock(slabs: Iterable[np.ndarray], rows: int) -> Iterator[np.ndarray]:
    """Cut and join arrays along their first axis, so that all but the last have `rows` rows."""
    held: list[np.ndarray] = []
    room = rows
    for slab in slabs:
        while len(slab):
            held.append(slab[:room])
            slab, room = slab[room:], room - len(held[-1])
            if not room:
                yield held[0] if len(held) == 1 else np.concatenate(held)
                held, room = [], rows
    if held:
        yield held[0] if len(held) == 1 else np.concatenate(held)


def take(array: Any, rows: IdSet, slab_rows: int) -> Iterator[np.ndarray]:
    """Read `rows` of an array, touching each aligned slab of `slab_rows` at most once."""
    by_slab: dict[int, list[tuple[int, int]]] = {}
    for start, stop in rows.ranges:
        for slab in range(start // slab_rows, (stop - 1) // slab_rows + 1):
            inside = max(start, slab * slab_rows), min(stop, (slab + 1) * slab_rows)
            by_slab.setdefault(slab, []).append(inside)
    for ranges in by_slab.values():
        first, stop = ranges[0][0], ranges[-1][1]
        if len(ranges) == 1:
            yield array[first:stop]
        elif getattr(array, "reads_single_rows", False):
            yield array[IdSet(tuple(ranges)).array()]
        else:
            yield array[first:stop][IdSet(tuple(ranges)).array() - first]


def unmasked(values: Any) -> Any:
    """With NaN for whatever a NumPy mask hides."""
    if isinstance(values, list | tuple) and any(hasattr(row, "filled") for row in values):
        values = np.ma.stack(values)
    if not (hasattr(values, "filled") and np.ma.is_masked(values)):
        return values
    return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)


def pixel_digests(rows: np.ndarray) -> np.ndarray:
    """A number for each row that identifies its values, whatever type they are stored in."""
    as_float = (np.ascontiguousarray(row, np.float32) for row in rows)
    return np.fromiter((xxhash.xxh3_64_intdigest(row.data) for row in as_float), np.uint64)


def canonical(text: str) -> str:
    """One spelling for a name or a label, whichever system wrote it.

    macOS parts accents from their letters. Many programs put UTF-8 names into a zip without saying
    so, and they are then read as CP437; no name that really is CP437 is also valid UTF-8.
    """
    if text.isascii():
        return text
    with suppress(UnicodeError):
        text = text.encode("cp437").decode()
    return unicodedata.normalize("NFC", text)


def as_labels(values: Any) -> np.ndarray:
    """Labels as text. Whole floats, as MATLAB keeps them, lose their ".0".

    None, NaN, NA and what is masked are no label.
    """
    values = np.asanyarray(values)
    # Equal labels share one string, which matters with a million rows.
    return np.array([sys.intern(_as_label(value)) for value in values.tolist()], TEXT)


def numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and the position of each label among them."""
    distinct = sorted(set(labels))
    numbers = {label: number for number, label in enumerate(distinct)}
    return np.array(distinct, TEXT), np.fromiter(map(numbers.get, labels), np.int64, len(labels))


def _as_label(value: Any) -> str:
    # pandas' NA is neither equal to itself nor unequal.
    if value is None or not isinstance(same := value == value, bool | np.bool_) or not same:
        return UNLABELLED
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return canonical(str(int(value) if isinstance(value, float) and value.is_integer() else value))
