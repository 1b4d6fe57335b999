"""Files on this machine: private unless their owner has shared them, and durable."""

import fcntl
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

#: Of a folder. A file gets the same, without the right to run it.
PRIVATE = 0o700


def make_folder(path: Path, mode: int) -> None:
    """Make it and any missing folder above it, whatever the umask."""
    if not path.is_dir():
        make_folder(path.parent, mode)
        with suppress(FileExistsError):
            path.mkdir(PRIVATE)
            set_mode(path, mode)


def write_file(path: Path, content: bytes, mode: int) -> None:
    make_folder(path.parent, mode)
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        set_mode(path, mode)
        file.write(content)


def set_mode(path: Path, mode: int) -> None:
    held = path.stat().st_mode
    wanted = mode | (held & stat.S_ISGID) if stat.S_ISDIR(held) else mode & 0o666
    if wanted != stat.S_IMODE(held):
        # Some mounts fix every mode, and refuse to change one.
        with suppress(PermissionError):
            path.chmod(wanted)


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
