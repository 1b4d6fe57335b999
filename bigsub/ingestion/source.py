"""What `ingest` asks of a source, whatever kind of file it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bigsub.storage.image_format import ImageFormat


@dataclass(frozen=True)
class Offer:
    """Consecutive items of a source, from number `start` on, not yet read."""

    start: int
    names: np.ndarray
    labels: np.ndarray
    #: Text that changes when an item does, so that a known item need not be read again.
    stamps: list[str]


@dataclass(frozen=True)
class Loaded:
    """The items of a parcel that turned out to be images."""

    #: Their positions in the parcel.
    kept: np.ndarray
    images: np.ndarray
    content_hashes: list[bytes]
    digests: np.ndarray
    thumbnails: np.ndarray
    #: For each item that should have been an image, its name and what is wrong with it.
    bad: list[tuple[str, str]]


@dataclass(frozen=True)
class Admission:
    """What the store takes."""

    stored: ImageFormat
    #: Names an image that has the stored size, for the error if one has not.
    example: str
    #: While the store is new, that image may be the misfit, and the format may yet change.
    is_new: bool
    skip_bad: bool
    keep_gaps: bool


class Parcel(Protocol):
    """Items on their way to a worker."""

    def load(self, admission: Admission) -> Loaded: ...


class Source(Protocol):
    location: str

    def __len__(self) -> int: ...

    @property
    def needs_decoding(self) -> bool:
        """Whether loading is worth other processes."""

    def names(self, *, in_full: bool) -> np.ndarray:
        """`in_full` tells them from those of other sources."""

    def set_labels(self, labels: np.ndarray) -> None: ...

    def first(self) -> tuple[str, ImageFormat] | None:
        """The name and format of its first image."""

    def offers(self, rows: int) -> Iterator[Offer]: ...

    def parcel(self, items: np.ndarray) -> Parcel: ...

    def remarks(self) -> list[str]:
        """What the user should know of how it was read."""
