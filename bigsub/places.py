"""Where files lie: on a file system, or in an object store."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from bigsub.remote import Remote

Location = str | os.PathLike[str]
#: Both kinds have `name`, `suffix`, `exists`, `is_dir`, `is_file`, `open`, `read_bytes` and `/`.
Place: TypeAlias = "Path | Remote"


def is_url(location: Location) -> bool:
    return isinstance(location, str) and bool(re.match(r"[a-zA-Z][a-zA-Z0-9]+://", location))


def place(location: Location) -> Place:
    if not is_url(location):
        return Path(location).expanduser()
    if str(location).startswith("file://"):
        return Path(str(location).removeprefix("file://"))
    from bigsub.remote import Remote

    return Remote.at(str(location))


def absolute(location: Location) -> str:
    found = place(location)
    return str(found.resolve() if isinstance(found, Path) else found)


def stamp(where: Place) -> str:
    """Text that changes when the file, or any file in the folder, does."""
    if not isinstance(where, Path):
        return str([stamp for _, _, stamp, _ in where.files()])
    files = where.rglob("*") if where.is_dir() else [where] * where.exists()
    return str(sorted((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files)))


def size(file: Place) -> int:
    return file.stat().st_size if isinstance(file, Path) else file.size()
