"""What a method knows of any data: rows with ids, to be read in order."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from bigsub.errors import InputError
from bigsub.linalg.stack import reblock
from bigsub.storage.chunks import SLAB_BYTES
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.text import TEXT, UNLABELLED

SAMPLE_WINDOWS = 128


class Dataset(ABC):
    """Rows in ascending order of id. Each kind is a frozen dataclass.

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

    @property
    def graph(self) -> Any:
        """The Dask array that must be computed to give the rows, if there is one."""
        return None

    def sparse(self) -> Any:
        """The rows as a CSR matrix, if they are held as one, and are finite and mostly zeros."""
        return None

    def holding(self, array: Any) -> Self:
        """With `array` in the place of `graph`."""
        return self

    def row_number(self, position: int) -> int:
        """What the user would call the row at this position."""
        return int(self.ids.array()[position])

    def select(self, ids: IdSet) -> Self:
        """The rows with these ids, which must all be present."""
        return replace(cast(Any, self), ids=ids)

    def where(self, mask: np.ndarray) -> Self:
        """The rows at these positions, or for which the mask is true."""
        return self.select(IdSet.of(self.ids.array()[mask]))

    def pictures(self) -> "Dataset | None":
        """The rows as something to look at, if they are pictures or have thumbnails."""
        return self if len(self.format.shape) > 1 else None

    @abstractmethod
    def slabs(self) -> Iterator[np.ndarray]:
        """All rows as (rows, n_features) arrays of whatever length reads well."""

    def labels(self) -> np.ndarray:
        return np.full(len(self), UNLABELLED, TEXT)

    def weights(self) -> np.ndarray | None:
        """How many times each row counts, if not once."""
        return None

    def names(self) -> np.ndarray:
        return np.array([f"row {row}" for row in self.ids.array().tolist()], TEXT)

    def runs(self, rows: int) -> Iterator[Self]:
        return map(self.select, self.ids.pieces(rows))

    def sampled(self, rows: int, windows: int = SAMPLE_WINDOWS, seed: int = 0) -> Self:
        """About so many rows, in windows spread from the first to the last.

        Each lies at random within its share, so that no period in the data can fall between them.
        """
        if len(self) <= rows:
            return self
        windows = min(rows, windows)
        length, edges = math.ceil(rows / windows), np.linspace(0, len(self), windows + 1)
        slack = (np.diff(edges) - length).clip(0) * np.random.default_rng(seed).random(windows)
        starts = (edges[:-1] + slack).astype(int)
        positions = IdSet.joining(zip(starts, (starts + length).clip(max=len(self)), strict=True))
        return self.select(self.ids.at(positions))

    def unchecked_blocks(self, rows: int) -> Iterator[np.ndarray]:
        return reblock(self.slabs(), rows)

    def blocks(self, rows: int) -> Iterator[np.ndarray]:
        """All rows, `rows` at a time, checked to be finite."""
        done = 0
        for block in self.unchecked_blocks(rows):
            if not is_finite(block):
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


def is_finite(block: np.ndarray) -> bool:
    if block.dtype.kind != "f":
        return True
    if block.dtype == np.float16:
        # NumPy is slow on this type. NaN and infinity have all bits of the exponent set.
        return bool((block.view(np.uint16) & 0x7FFF).max(initial=0) < 0x7C00)
    # A sum of squares is twice as quick to find, and seldom overflows.
    is_summable = block.flags.c_contiguous and math.isfinite(np.vdot(block, block))
    return is_summable or bool(np.isfinite(block).all())
