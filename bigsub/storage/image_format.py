"""The shape, type and preparation that all images of a store or a model share."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import xxhash

from bigsub.linalg.operators import widened

MAX_PIXELS = 1024 * 1024
THUMBNAIL_SIDE = 64
DIGEST_VALUES = 1 << 17


@dataclass(frozen=True)
class Network:
    """An ONNX file. It is known by its hash, and its path only says where to look."""

    sha256: str
    path: str = field(compare=False)


@dataclass(frozen=True)
class Descriptor:
    """How rows are computed from pictures: by a network, or with none, as local textures."""

    picture: ImageFormat
    network: Network | None = None
    #: How the network takes its pixels: with blue first, and the values of black and white.
    is_bgr: bool = False
    input_range: tuple[float, float] = (0.0, 255.0)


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
    #: What finds the face in a photo, if the pictures are cropped from photos.
    detector: Network | None = field(default=None, repr=False)
    descriptor: Descriptor | None = field(default=None, repr=False)

    @property
    def picture(self) -> ImageFormat:
        """That of the pictures from which the rows are made."""
        return self.descriptor.picture if self.descriptor else self

    @property
    def thumbnail(self) -> ImageFormat:
        """That of the small pictures that a store keeps beside descriptors."""
        size = self.picture.shape[:2]
        scale = min(THUMBNAIL_SIDE / max(size), 1)
        return ImageFormat(tuple(max(round(scale * n), 1) for n in size), "uint8")

    @property
    def features(self) -> str:
        """As users name them: "pixels", "lbp", or the path of a network."""
        if self.descriptor is None:
            return "pixels"
        return self.descriptor.network.path if self.descriptor.network else "lbp"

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
