"""The one path type: a file or a folder, on a file system or in an object store."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Self

import numpy as np


class Place(ABC):
    """`str` gives its path or URL, and `/` a place within it. Make one with `locations.place`."""

    @abstractmethod
    def __truediv__(self, key: str) -> Self: ...

    @property
    def local(self) -> Path | None:
        """Its path on this machine, if it has one."""
        return None

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def resolved(self) -> Self:
        """The same place under the one name by which it is compared and recorded."""
        return self

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def check_exclusive(self) -> None:  # noqa: B027
        """Raise unless `create` lets only one writer succeed within this folder."""

    def sync(self) -> None:  # noqa: B027
        """Make a written file or tree durable."""

    def read_array(self) -> np.ndarray:
        """A file's bytes, as an array that may be written to."""
        return np.frombuffer(bytearray(self.read()), np.uint8)

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def is_dir(self) -> bool: ...

    @abstractmethod
    def is_writable(self) -> bool: ...

    @abstractmethod
    def list(self) -> Sequence[str]:
        """The names within a folder, or none if there is no such folder."""

    @abstractmethod
    def neighbours(self) -> Sequence[Place]:
        """The other folders in the one that holds this."""

    @abstractmethod
    def size(self) -> int:
        """The bytes of a file, or of all files below a folder."""

    @abstractmethod
    def changed(self) -> float:
        """When it was last written to. 0 if it is gone."""

    @abstractmethod
    def stamp(self) -> str:
        """Text that changes when the file, or any file below the folder, does."""

    @abstractmethod
    def open(self) -> BinaryIO: ...

    @abstractmethod
    def read(self) -> bytes: ...

    @abstractmethod
    def read_ranges(self, starts: Sequence[int], length: int) -> Sequence[bytes]: ...

    @abstractmethod
    def write(self, content: bytes) -> None:
        """Write a file that nothing refers to yet. It is durable only after `sync`."""

    @abstractmethod
    def create(self, content: bytes) -> None:
        """Durably write a whole file, or raise FileExistsError. Of many writers, one succeeds."""

    @abstractmethod
    def delete(self) -> None:
        """Delete a file or a tree, if it is there."""


Location = str | os.PathLike[str] | Place
