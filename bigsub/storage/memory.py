"""A folder that is only in memory, for a cache that cannot be kept."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from bigsub.storage.folder import Folder


@dataclass(frozen=True)
class MemoryFolder(Folder):
    """It holds groups, and no commits."""

    root: str = "memory"
    contents: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    def read(self, key: str) -> bytes:
        return self.contents[key]

    def read_array(self, key: str) -> np.ndarray:
        return np.frombuffer(self.contents[key], np.uint8).copy()

    def write(self, key: str, content: bytes) -> None:
        self.contents[key] = content

    def sync(self, key: str) -> None:
        pass
