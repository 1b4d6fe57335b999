"""The shape, type and preparation that all images of a store or a model share."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Literal

import numpy as np
import xxhash

from bigsub.linalg.operators import widened
from bigsub.linalg.stack import cached_slices

MAX_PIXELS = 1024 * 1024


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


def pixel_digests(rows: np.ndarray) -> np.ndarray:
    """A number for each row that identifies its values, whatever type they are stored in."""
    blocks = (np.ascontiguousarray(widened(rows[some]), np.float32) for some in cached_slices(rows))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, chain.from_iterable(blocks)), np.uint64)
