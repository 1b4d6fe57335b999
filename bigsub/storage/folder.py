"""The few file operations that storage needs, with the durability that commits rely on."""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from bigsub import files
from bigsub.places import Location, absolute, is_url

#: An opaque name. Checked on reading, so that a manifest can never point outside its folder.
Id = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]


def is_id(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32}", name))


def new_id() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True)
class Folder:
    """A directory, addressed by keys such as `parts/<id>`."""

    root: str

    @classmethod
    def at(cls, location: Location) -> Folder:
        if is_url(root := absolute(location)):
            from bigsub.storage.bucket import Bucket

            return Bucket(root)
        return Folder(root)

    def __str__(self) -> str:
        return self.root

    def _path(self, key: str) -> Path:
        return Path(self.root, key)

    def list(self, key: str = "") -> Sequence[str]:
        try:
            return [path.name for path in self._path(key).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def neighbours(self) -> Sequence[Folder]:
        """The other folders in the one that holds this."""
        try:
            beside = [path for path in Path(self.root).parent.iterdir() if os.path.isdir(path)]  # noqa: PTH112
        except PermissionError:
            return []
        return [folder for folder in map(Folder.at, sorted(beside)) if folder != self]

    def exists(self, key: str = "") -> bool:
        return self._path(key).exists()

    def is_file(self, key: str = "") -> bool:
        return self._path(key).is_file()

    def is_writable(self) -> bool:
        return os.access(self.root, os.W_OK)

    def check_exclusive(self) -> None:
        """Raise unless `create` lets only one writer succeed. A hard link always does."""

    def read(self, key: str) -> bytes:
        return self._path(key).read_bytes()

    def read_array(self, key: str) -> np.ndarray:
        """The same bytes, as an array that may be written to."""
        return np.fromfile(self._path(key), np.uint8)

    def read_ranges(self, key: str, starts: Sequence[int], length: int) -> Sequence[bytes]:
        with self._path(key).open("rb", buffering=0) as file:
            return [os.pread(file.fileno(), length, start) for start in starts]

    def write(self, key: str, content: bytes) -> None:
        """Write a file that nothing refers to yet. It is durable only after `sync`."""
        files.write_file(self._path(key), content, self._access())

    def create(self, key: str, content: bytes) -> None:
        """Durably write a whole file, or raise FileExistsError. Of many writers, one succeeds."""
        path = self._path(key)
        draft = path.with_name(f".{new_id()}")
        try:
            files.write_file(draft, content, self._access())
            files.sync([draft])
            path.hardlink_to(draft)
        finally:
            draft.unlink(missing_ok=True)
        files.sync(self._parents(path))

    def sync(self, key: str) -> None:
        """Make a file or a tree durable."""
        path = self._path(key)
        files.sync([*path.rglob("*"), path, *self._parents(path)])

    def delete(self, key: str) -> None:
        path = self._path(key)
        if path.is_file():
            path.unlink(missing_ok=True)
        while path.is_dir():
            try:
                shutil.rmtree(path)
            except OSError as error:
                # Another writer may be deleting the same tree, or still writing to it.
                if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                    raise

    def size(self, key: str = "") -> int:
        total = 0
        for folder, _, names in os.walk(self._path(key)):
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(folder, name).stat().st_size
        return total

    def changed(self, key: str) -> float:
        """When it was last written to. 0 if it is gone."""
        with suppress(FileNotFoundError):
            return self._path(key).stat().st_mtime
        return 0.0

    def _access(self) -> files.Access:
        """New files are as open as the commits are, so that sharing a folder once is enough."""
        with suppress(FileNotFoundError):
            return files.Access.of(self._path("commits"))
        root = Path(self.root)
        root.parent.mkdir(parents=True, exist_ok=True)
        files.make_folder(root, files.PRIVATE)
        # A folder that was made for a group stays so. One that is open to all is just a default.
        if (access := files.Access.of(root)).mode & 0o007:
            is_for_group = root.stat().st_mode & stat.S_ISGID
            (access := replace(access, mode=access.mode & (0o770 if is_for_group else 0o700))).give(
                root
            )
        return access

    def _parents(self, path: Path) -> Sequence[Path]:
        """Up to the one that holds this folder."""
        parents = path.parents[: len(path.parts) - len(Path(self.root).parts) + 1]
        return [parent for parent in parents if os.access(parent, os.R_OK)]
