"""Places on a file system, with the durability that commits rely on."""

import errno
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from bigsub.storage.access import PRIVATE, Access, make_folder, sync, write_file
from bigsub.storage.ids import new_id
from bigsub.storage.place import Place

#: A small file in an archive then mostly comes with its neighbours, in one system call.
BUFFER_BYTES = 1 << 16


@dataclass(frozen=True)
class Local(Place):
    path: Path
    #: The store or the model that it lies in, if it was reached from there by `/`.
    root: Path | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, key: str) -> Self:
        return replace(self, path=self.path / key, root=self._root)

    @property
    def local(self) -> Path:
        return self.path

    def resolved(self) -> Self:
        return type(self)(self.path.resolve())

    def exists(self) -> bool:
        return self.path.exists()

    def is_file(self) -> bool:
        return self.path.is_file()

    def is_dir(self) -> bool:
        return self.path.is_dir()

    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK)

    def list(self) -> Sequence[str]:
        try:
            return os.listdir(self.path)  # noqa: PTH208
        except (FileNotFoundError, NotADirectoryError):
            return []

    def neighbours(self) -> Sequence[Place]:
        try:
            beside = sorted(filter(os.path.isdir, self.path.parent.iterdir()))
        except PermissionError:
            return []
        return [Local(path) for path in map(Path.resolve, beside) if path != self.path]

    def size(self) -> int:
        total = 0 if self.is_dir() else self.path.stat().st_size
        for folder, _, names in os.walk(self.path):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total

    def changed(self) -> float:
        with suppress(FileNotFoundError):
            return self.path.stat().st_mtime
        return 0.0

    def stamp(self) -> str:
        files = self.path.rglob("*") if self.is_dir() else [self.path] * self.exists()
        return str(sorted((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)))

    def open(self) -> BinaryIO:
        return self.path.open("rb", BUFFER_BYTES)

    def read(self) -> bytes:
        return self.path.read_bytes()

    def read_array(self) -> np.ndarray:
        return np.fromfile(self.path, np.uint8)

    def read_ranges(self, starts: Sequence[int], length: int) -> Sequence[bytes]:
        with self.path.open("rb", buffering=0) as file:
            return [os.pread(file.fileno(), length, start) for start in starts]

    def write(self, content: bytes) -> None:
        write_file(self.path, content, self._access())

    def create(self, content: bytes) -> None:
        draft = self.path.with_name(f".{new_id()}")
        try:
            write_file(draft, content, self._access())
            sync([draft])
            self.path.hardlink_to(draft)
        finally:
            draft.unlink(missing_ok=True)
        sync(self._parents())

    def sync(self) -> None:
        sync([*self.path.rglob("*"), self.path, *self._parents()])

    def delete(self) -> None:
        if self.is_file():
            self.path.unlink(missing_ok=True)
        while self.is_dir():
            try:
                shutil.rmtree(self.path)
            except OSError as error:
                # Another writer may be deleting the same tree, or still writing to it.
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                    raise

    @property
    def _root(self) -> Path:
        return self.root or self.path

    def _access(self) -> Access:
        """New files are as open as the commits are, so that sharing a folder once is enough."""
        root = self._root
        with suppress(FileNotFoundError):
            return Access.of(root / "commits")
        root.parent.mkdir(parents=True, exist_ok=True)
        make_folder(root, PRIVATE)
        # A folder that was made for a group stays so. One that is open to all is just a default.
        if (access := Access.of(root)).mode & 0o007:
            is_for_group = root.stat().st_mode & stat.S_ISGID
            access = replace(access, mode=access.mode & (0o770 if is_for_group else 0o700))
            access.give(root)
        return access

    def _parents(self) -> Sequence[Path]:
        """Up to the folder that holds the root."""
        parents = self.path.parents[: len(self.path.parts) - len(self._root.parts) + 1]
        return [parent for parent in parents if os.access(parent, os.R_OK)]


@dataclass(frozen=True)
class InMemory(Local):
    """For a cache that cannot be kept. It holds groups, and no commits."""

    contents: dict[Path, bytes] = field(default_factory=dict, compare=False, repr=False)

    def read(self) -> bytes:
        return self.contents[self.path]

    def read_array(self) -> np.ndarray:
        return Place.read_array(self)

    def write(self, content: bytes) -> None:
        self.contents[self.path] = content

    def sync(self) -> None:
        pass
