"""Folders and archives, as lists of files. Nothing is ever unpacked to disk."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from bigsub.errors import InputError


@dataclass(frozen=True, slots=True)
class Entry:
    #: The path within the source.
    name: str
    size: int
    stamp: str
    #: What the container needs in order to find the file again.
    handle: object


class Container(Protocol):
    @property
    def name(self) -> str:
        """The label of files that lie in no folder."""

    def entries(self) -> list[Entry]: ...

    def fetch(self, entry: Entry) -> Path | bytes | Exception:
        """The file's content, or a path from which any process can read it, or why neither."""


def open_container(path: Path, resources: ExitStack) -> Container:
    if path.is_file() and (path.suffix.lower() == ".zip" or _starts_with(path, b"PK\3\4")):
        try:
            return Zip(path.stem, resources.enter_context(zipfile.ZipFile(path)))
        except zipfile.BadZipFile as error:
            raise InputError(f"{path} is damaged or cut short ({error}). Fetch it again.") from None
    return Directory(path)


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in name.split("/"))


@dataclass(frozen=True)
class Directory:
    """A folder with all that is below it, or a single file."""

    root: Path

    @property
    def name(self) -> str:
        return _text(self.root.name if self.root.is_dir() else self.root.parent.name)

    def entries(self) -> list[Entry]:
        base = self.root if self.root.is_dir() else self.root.parent
        paths = self._walk(self.root, ()) if self.root.is_dir() else [self.root]
        entries = (_file_entry(path, path.relative_to(base).as_posix()) for path in paths)
        return sorted(entries, key=lambda entry: entry.name)

    def fetch(self, entry: Entry) -> Path:
        return Path(str(entry.handle))

    def _walk(self, folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        real = folder.resolve()
        is_store = (folder / "commits").is_dir() and (folder / "manifests").is_dir()
        if real in above or is_store:
            return
        for item in list(os.scandir(folder)):
            if item.is_dir():
                if not item.name.startswith("."):
                    yield from self._walk(Path(item), (*above, real))
            elif item.is_file() or not Path(item).exists():
                yield Path(item)


@dataclass(frozen=True)
class Zip:
    name: str
    archive: zipfile.ZipFile

    def entries(self) -> list[Entry]:
        members = (member for member in self.archive.infolist() if not member.is_dir())
        entries = (
            Entry(_member_name(m.filename), m.file_size, f"{m.file_size} {m.CRC}", m)
            for m in members
        )
        return sorted(entries, key=lambda entry: entry.name)

    def fetch(self, entry: Entry) -> bytes | Exception:
        assert isinstance(entry.handle, zipfile.ZipInfo)
        try:
            with self.archive.open(entry.handle) as member:
                return member.read(entry.size + 1)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            return ValueError(str(error))


def _file_entry(path: Path, name: str) -> Entry:
    status = path.stat() if path.exists() else path.lstat()
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Entry(_text(name), status.st_size, stamp, str(path))


def _member_name(name: str) -> str:
    parts = _text(name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def _text(name: str) -> str:
    """File names need not be valid Unicode, and stored names must be."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic
