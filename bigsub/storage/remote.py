"""Places in an object store. A put is atomic and durable, so there is nothing to sync."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Self

from bigsub.errors import InputError, StorageError
from bigsub.storage.buckets import OddKeyError, T, environment, list_odd_keys, request
from bigsub.storage.ids import new_id
from bigsub.storage.place import Place

#: The folders, each with its settings, whose server has been seen to refuse a second put.
_exclusive: set[object] = set()


@dataclass(frozen=True)
class Remote(Place):
    #: Such as s3://bucket.
    bucket: str
    key: str

    @classmethod
    def at(cls, url: str) -> Remote:
        scheme, _, rest = url.partition("://")
        bucket, _, key = rest.partition("/")
        if ":" in bucket or "?" in rest:
            raise InputError("A URL must not hold credentials. Put them in the environment.")
        return cls(f"{scheme.lower()}://{bucket}", key.strip("/"))

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, key: str) -> Self:
        return replace(self, key=f"{self.key}/{key}".strip("/"))

    def is_file(self) -> bool:
        try:
            # Some programs mark a folder with an empty object of its name.
            return bool(self.key) and (self._head()["size"] > 0 or not self.is_dir())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        try:
            return self._request(lambda client: any(client.list(self.key, chunk_size=1)))
        except OddKeyError:
            return True

    def is_writable(self) -> bool:
        try:
            (trial := self / ".writable").write(b"")
            trial.delete()
        except StorageError:
            return False
        return True

    def check_exclusive(self) -> None:
        if (server := (self, environment())) in _exclusive:
            return
        with suppress(FileExistsError):
            (trial := self / f".trial-{new_id()}").create(b"first")
        try:
            trial.create(b"second")
        except FileExistsError:
            _exclusive.add(server)
            return
        finally:
            trial.delete()
        raise StorageError(
            f"The server of {self} ignores conditional puts (If-None-Match), so two writers could "
            "undo each other's work. Nothing was written. Upgrade it, or use a file system."
        )

    def list(self) -> Sequence[str]:
        found = self._request(lambda client: client.list_with_delimiter(self.key))
        keys = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return [key.rpartition("/")[2] for key in keys if key != self.key]

    def neighbours(self) -> Sequence[Place]:
        above = self.key.rpartition("/")[0]
        try:
            found = self._request(lambda client: client.list_with_delimiter(above))
        except (OSError, StorageError):
            return []
        return [Remote(self.bucket, key) for key in found["common_prefixes"] if key != self.key]

    def files(self) -> Sequence[tuple[Remote, int, str, float]]:
        """This file, or all below this folder: each with its size, its stamp and its time."""
        try:
            found = self._request(lambda client: client.list(self.key).collect())
        except OddKeyError:
            if not self.bucket.startswith("s3"):
                raise
            found = list_odd_keys(self.bucket, self.key)
        if not found and self.is_file():
            found = [self._head()]
        return [
            (Remote(self.bucket, f["path"]), f["size"], f["e_tag"], f["last_modified"].timestamp())
            for f in found
        ]

    def size(self) -> int:
        if self.is_file():
            return self._head()["size"]
        return sum(size for _, size, _, _ in self.files())

    def changed(self) -> float:
        return max((changed for *_, changed in self.files()), default=0.0)

    def stamp(self) -> str:
        return str([stamp for _, _, stamp, _ in self.files()])

    def open(self) -> BinaryIO:
        return io.BufferedReader(_Reader(self, self._head()["size"]), 1 << 20)

    def read(self) -> bytes:
        if {"", ".", ".."} & set(self.key.split("/")):
            raise OddKeyError(str(self))
        return bytes(self._request(lambda client: client.get(self.key).bytes()))

    def read_ranges(self, starts: Sequence[int], length: int) -> Sequence[bytes]:
        ranges = {"starts": starts, "lengths": [length] * len(starts)}
        return [*map(bytes, self._request(lambda client: client.get_ranges(self.key, **ranges)))]

    def write(self, content: bytes) -> None:
        self._request(lambda client: client.put(self.key, content, mode="overwrite"))

    def upload(self, file: Path) -> None:
        """A large file goes in parts, and still appears whole or not at all."""
        self._request(lambda client: client.put(self.key, file, mode="overwrite"))

    def create(self, content: bytes) -> None:
        """A put that is repeated can find its own object. Read back what is there."""
        self._request(lambda client: client.put(self.key, content, mode="create"))

    def delete(self) -> None:
        if keys := [file.key for file, *_ in self.files()]:
            self._request(lambda client: client.delete(keys))

    def _head(self) -> dict[str, Any]:
        return self._request(lambda client: client.head(self.key))

    def _request(self, send: Callable[[Any], T]) -> T:
        return request(self.bucket, str(self), send)


class _Reader(io.RawIOBase):
    def __init__(self, file: Remote, size: int) -> None:
        self._file, self._size, self._position = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = max(min(len(buffer), self._size - self._position), 0)
        if length:
            buffer[:length] = self._file.read_ranges([self._position], length)[0]
        self._position += length
        return length
