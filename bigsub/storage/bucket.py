"""A folder in an object store. A put is atomic and durable, so there is nothing to sync."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bigsub.errors import StorageError
from bigsub.remote import Remote
from bigsub.storage.folder import Folder

CREATE_ATTEMPTS = 5


@dataclass(frozen=True)
class Bucket(Folder):
    def _remote(self, key: str) -> Remote:
        return Remote.at(self.root) / key

    def list(self, key: str = "") -> Sequence[str]:
        return self._remote(key).children()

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
        # obstore does not repeat a put whose answer was lost, as it may have worked. Callers read
        # back what they find.
        for attempt in range(1, CREATE_ATTEMPTS):
            with suppress(StorageError):
                return self._remote(key).write_bytes(content, exclusive=True)
            time.sleep(0.1 * attempt)
        return self._remote(key).write_bytes(content, exclusive=True)

    def sync(self, key: str) -> None:
        pass

    def delete(self, key: str) -> None:
        with self._remote(key).requests() as client:
            if keys := [file.key for file, *_ in self._remote(key).files()]:
                client.delete(keys)

    def size(self, key: str = "") -> int:
        return sum(size for _, size, _, _ in self._remote(key).files())

    def changed(self, key: str) -> float:
        return max((changed for *_, changed in self._remote(key).files()), default=0.0)
