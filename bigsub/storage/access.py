"""Files on this machine: private unless their owner has shared them, and durable."""

from __future__ import annotations

import fcntl
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Access:
    """Who may use a folder. A file gets the same, without the right to run it."""

    mode: int = 0o700
    #: The owner and the group. None leaves them as they come.
    ids: tuple[int, int] | None = None

    @classmethod
    def of(cls, path: Path) -> Access:
        held = path.stat()
        return cls(held.st_mode & 0o777, (held.st_uid, held.st_gid))

    def give(self, path: Path) -> None:
        held, mode = path.stat(), self.mode
        if self.ids and self.ids != (held.st_uid, held.st_gid):
            try:
                # Only root can give a file away, and it must, or it would lock the owner out.
                os.chown(path, -1 if os.geteuid() else self.ids[0], self.ids[1])
            except OSError:
                # Another group must not get this one's rights.
                mode &= ~0o070 | mode << 3
        wanted = (
            mode | (held.st_mode & stat.S_ISGID) if stat.S_ISDIR(held.st_mode) else mode & 0o666
        )
        if wanted != stat.S_IMODE(held.st_mode):
            # Some mounts fix every mode, and refuse to change one.
            with suppress(PermissionError):
                path.chmod(wanted)


PRIVATE = Access()


def make_folder(path: Path, access: Access) -> None:
    """Make it and any missing folder above it, whatever the umask."""
    if not path.is_dir():
        make_folder(path.parent, access)
        with suppress(FileExistsError):
            path.mkdir(PRIVATE.mode)
            access.give(path)


def write_file(path: Path, content: bytes, access: Access) -> None:
    make_folder(path.parent, access)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        access.give(path)
        file.write(content)


def sync(paths: Sequence[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            # On macOS, fsync leaves data in the drive's cache. One full sync empties all of it.
            if path is paths[-1] and hasattr(fcntl, "F_FULLFSYNC"):
                # Network file systems do not have it.
                with suppress(OSError):
                    fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        finally:
            os.close(descriptor)
