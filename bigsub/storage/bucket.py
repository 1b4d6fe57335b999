"""A folder in an object store. A put is atomic and durable, so there is nothing to sync."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bigsub.errors import StorageError
from bigsub.remote import Remote, environment
from bigsub.storage.folder import Folder, new_id

#: The folders, each with its settings, whose server has been seen to refuse a second put.
_exclusive: set[object] = set()


@dataclass(frozen=True)
class Bucket(Folder):
    def _remote(self, key: str) -> Remote:
        return Remote.at(self.root) / key

    def list(self, key: str = "") -> Sequence[str]:
        return self._remote(key).children()

    def neighbours(self) -> Sequence[Folder]:
        here = self._remote("")
        try:
            found = here.request(
                lambda client: client.list_with_delimiter(here.key.rpartition("/")[0])
            )
        except (OSError, StorageError):
            return []
        return [
            Bucket(f"{here.bucket}/{key}") for key in found["common_prefixes"] if key != here.key
        ]

    def exists(self, key: str = "") -> bool:
        return self._remote(key).exists()

    def is_file(self, key: str = "") -> bool:
        return self._remote(key).is_file()

    def is_writable(self) -> bool:
        try:
            self.write(".writable", b"")
            self.delete(".writable")
        except StorageError:
            return False
        return True

    def read(self, key: str) -> bytes:
        return self._remote(key).read_bytes()

    def read_array(self, key: str) -> np.ndarray:
        return np.frombuffer(bytearray(self.read(key)), np.uint8)

    def read_ranges(self, key: str, starts: Sequence[int], length: int) -> Sequence[bytes]:
        return self._remote(key).read_ranges(starts, length)

    def write(self, key: str, content: bytes) -> None:
        self._remote(key).write_bytes(content)

    def create(self, key: str, content: bytes) -> None:
        self._remote(key).write_bytes(content, exclusive=True)

    def check_exclusive(self) -> None:
        if (server := (self.root, environment())) in _exclusive:
            return
        with suppress(FileExistsError):
            self.create(key := f".trial-{new_id()}", b"first")
        try:
            self.create(key, b"second")
        except FileExistsError:
            _exclusive.add(server)
            return
        finally:
            self.delete(key)
        raise StorageError(
            f"The server of {self} ignores conditional puts (If-None-Match), so two writers could "
            "undo each other's work. Nothing was written. Upgrade it, or use a file system."
        )

    def sync(self, key: str) -> None:
        pass

    def delete(self, key: str) -> None:
        if keys := [file.key for file, *_ in self._remote(key).files()]:
            self._remote(key).request(lambda client: client.delete(keys))

    def size(self, key: str = "") -> int:
        return sum(size for _, size, _, _ in self._remote(key).files())

    def changed(self, key: str) -> float:
        return max((changed for *_, changed in self._remote(key).files()), default=0.0)
