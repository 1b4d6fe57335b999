"""Lazy arrays, turned so that their first axis counts upright images."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Arrangement:
    """What the user says of how images lie in an array."""

    dataset: str | None = None
    #: The axis that counts the images.
    axis: int | None = None
    shape: tuple[int, ...] | None = None
    #: Whether flat rows run down the columns. By default, only MATLAB's do.
    by_columns: bool | None = None
    #: Whether a chunk that is absent is blank, and not lost.
    fill_missing: bool = field(default=False, repr=False)
    #: Where there is no `axis` to settle a doubt, the first axis counts the images.
    is_in_place: bool = field(default=False, repr=False)
    #: Whether to read the first rows, to see which value is white.
    finds_scale: bool = field(default=True, repr=False)

    @property
    def key(self) -> str:
        """Part of each row's stamp in a store."""
        return repr(self)


@dataclass(frozen=True)
class Arranged:
    inner: Any
    axes: tuple[int, ...]
    #: The shape that flat rows are given, and whether they run down its columns.
    image_shape: tuple[int, ...] | None = None
    by_columns: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        count, *rest = (self.inner.shape[axis] for axis in self.axes)
        return count, *(self.image_shape or rest)

    @property
    def dtype(self) -> np.dtype:
        return self.inner.dtype

    @property
    def chunks(self) -> tuple[int, ...] | None:
        chunks = getattr(self.inner, "chunks", None)
        return (chunks[self.axes[0]],) if chunks else None

    @property
    def holes(self) -> tuple[Any, ...]:
        holes = getattr(self.inner, "holes", ())
        return tuple(holes[axis] for axis in self.axes) if holes else ()

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows = slice(None) if rows is ... else rows
        index = (*[slice(None)] * self.axes[0], rows) if self.axes[0] else rows
        block = np.transpose(self.inner[index], self.axes)
        if self.image_shape:
            block = block.reshape(
                len(block), *self.image_shape, order="F" if self.by_columns else "C"
            )
        return np.ascontiguousarray(block)


def permuted(array: Any, axes: Iterable[int]) -> Any:
    axes = tuple(axes)
    if isinstance(array, Arranged):
        array, axes = array.inner, tuple(array.axes[axis] for axis in axes)
    return array if axes == tuple(sorted(axes)) else Arranged(array, axes)


def reshaped(array: Any, shape: tuple[int, ...], *, by_columns: bool = False) -> Arranged:
    if isinstance(array, Arranged):
        return Arranged(array.inner, array.axes, shape, by_columns)
    return Arranged(array, tuple(range(len(array.shape))), shape, by_columns)
