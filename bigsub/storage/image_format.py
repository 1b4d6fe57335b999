"""The shape, type and preparation that all images of a store or a model share."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xxhash

from bigsub.linalg.operators import widened

MAX_PIXELS = 1024 * 1024
DIGEST_VALUES = 1 << 17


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
    # One small buffer for all stays in the cache, and needs no new pages.
    rows, digests = rows.reshape(len(rows), math.prod(rows.shape[1:])), list[int]()
    step = max(DIGEST_VALUES // max(rows.shape[1], 1), 1)
    buffer = np.empty((min(step, len(rows)), rows.shape[1]), np.float32)
    for start in range(0, len(rows), step):
        block = widened(rows[start : start + step])
        np.copyto(floats := buffer[: len(block)], block, "unsafe")
        digests += map(xxhash.xxh3_64_intdigest, floats)
    return np.array(digests, np.uint64)
