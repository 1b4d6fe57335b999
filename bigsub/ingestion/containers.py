"""Folders and archives, as lists of files. Nothing is ever unpacked to disk."""

from __future__ import annotations

import os
import tarfile
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Protocol, cast

from bigsub.data.files import check_expansion, most_expanded, reading
from bigsub.errors import BigsubError
from bigsub.ingestion.tar_headers import Member, plain_members
from bigsub.storage.local import Local
from bigsub.storage.place import Place
from bigsub.storage.text import canonical

if TYPE_CHECKING:
    from bigsub.storage.remote import Remote

_TAR_SUFFIXES = (".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")
ARCHIVE_SUFFIXES = (".zip", ".rec", *_TAR_SUFFIXES)
#: What each member counts for, beside its content, against the limit on expansion.
MEMBER_BYTES = 1024


# Not frozen, which would take four times as long to make.
@dataclass(slots=True)
class Entry:
    #: The path within the source.
    name: str
    size: int
    stamp: str
    #: What the container needs in order to find the file again.
    handle: Any
    #: When it last changed, if it can be seen half written.
    changed: float = 0.0
    #: If the container has labels of its own.
    label: str | None = None


class Container(Protocol):
    @property
    def name(self) -> str:
        """The label of files that lie in no folder."""

    def entries(self) -> list[Entry]: ...

    def fetch(self, entry: Entry) -> Place | bytes | Exception:
        """The file's content, or a place where any process can read it, or why neither."""


def open_container(path: Place, resources: ExitStack) -> Container:
    if path.is_file():
        file, name = resources.enter_context(path.open()), _text(path.name)
        start = file.read(262)
        file.seek(0)
        with reading(path):
            if name.lower().endswith(".zip") or start.startswith(b"PK\3\4"):
                return Zip(path, name.rpartition(".")[0] or name, zipfile.ZipFile(file))
            if name.lower().endswith(_TAR_SUFFIXES) or start[257:] == b"ustar":
                return Tar(path, name.partition(".")[0], tarfile.open(fileobj=file))
    return Directory(path.local) if path.local else Prefix(cast("Remote", path))


def is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX/")) or "/." in name or "/__MACOSX/" in name


@dataclass(frozen=True)
class Directory:
    """A folder with all that is below it, or a single file."""

    root: Path

    @property
    def name(self) -> str:
        return _text(self.root.name if self.root.is_dir() else self.root.parent.name)

    def entries(self) -> list[Entry]:
        if not self.root.is_dir():
            return [_file_entry(str(self.root), self.root.name)]
        found: list[Entry] = []
        self._walk(str(self.root), "", (os.path.realpath(self.root),), found)
        return sorted(found, key=attrgetter("name"))

    def fetch(self, entry: Entry) -> Place:
        return Local(Path(entry.handle))

    def _walk(self, folder: str, prefix: str, trail: tuple[str, ...], found: list[Entry]) -> None:
        """`trail` has the real paths down to `folder`. Resolving is slow, so only links get it."""
        items = list(os.scandir(folder))
        if {"commits", "manifests"} <= {item.name for item in items}:
            return
        for item in items:
            if item.is_dir():
                real = f"{trail[-1].rstrip('/')}/{item.name}"
                real = os.path.realpath(real) if item.is_symlink() else real
                if not item.name.startswith(".") and real not in trail:
                    self._walk(item.path, f"{prefix}{item.name}/", (*trail, real), found)
            elif item.is_file() or item.is_symlink():
                found.append(_file_entry(item.path, prefix + item.name))


@dataclass(frozen=True)
class Listed(Directory):
    """The files that a list names, by paths that start from the list's own folder."""

    paths: list[str]

    def entries(self) -> list[Entry]:
        paths = dict.fromkeys(path.replace("\\", "/") for path in self.paths)
        return [_file_entry(str(self.root / path), member_name(path)) for path in paths]


@dataclass(frozen=True)
class Prefix:
    """The same in an object store."""

    root: Remote

    @property
    def name(self) -> str:
        return _text(str(self.root).split("/")[-2 if self.root.is_file() else -1])

    def entries(self) -> list[Entry]:
        files, top = self.root.files(), self.root.key
        # A folder can have an empty object to mark it.
        folders = {file.key.rpartition("/")[0] for file, *_ in files}
        return [
            Entry(_text(file.key.removeprefix(top).strip("/") or file.name), size, stamp, file)
            for file, size, stamp, _ in files
            if size or (file.suffix and file.key not in folders)
        ]

    def fetch(self, entry: Entry) -> Remote:
        return entry.handle


@dataclass(frozen=True)
class Zip:
    path: Place
    name: str
    archive: zipfile.ZipFile

    def entries(self) -> list[Entry]:
        members = [member for member in self.archive.infolist() if not member.is_dir()]
        total = sum(member.file_size + MEMBER_BYTES for member in members)
        check_expansion(self.path, self.path.size(), total)
        entries = (
            Entry(member_name(m.filename), m.file_size, f"{m.file_size} {m.CRC}", m)
            for m in members
        )
        return sorted(entries, key=lambda entry: entry.name)

    def fetch(self, entry: Entry) -> bytes | Exception:
        try:
            with self.archive.open(entry.handle) as member:
                return member.read(entry.size + 1)
        except BigsubError:
            raise
        # Each kind of compression has errors of its own.
        except Exception as error:
            return ValueError(str(error))


@dataclass(frozen=True)
class Tar:
    path: Place
    name: str
    archive: tarfile.TarFile

    def entries(self) -> list[Entry]:
        """In the archive's own order, since a compressed one can only be read forwards."""
        file, stamp = cast(IO[bytes], self.archive.fileobj), self.path.stamp()
        with reading(self.path):
            members = plain_members(file, most_expanded(self.path.size())) or self._members()
            # A compressed one has its checksum at its end.
            file.read(1 << 20)
        return [Entry(member_name(m.name), m.size, f"{stamp} {m.offset}", m) for m in members]

    def fetch(self, entry: Entry) -> bytes | Exception:
        with reading(self.path):
            if isinstance(entry.handle, Member):
                self.archive.fileobj.seek(entry.handle.offset_data)
                return self.archive.fileobj.read(entry.size)
            member = self.archive.extractfile(entry.handle)
            return member.read() if member else ValueError("it is a link to no file")

    def _members(self) -> list[Member | tarfile.TarInfo]:
        size, total, members = self.path.size(), 0, list[Member | tarfile.TarInfo]()
        for member in self.archive:
            check_expansion(self.path, size, total := total + member.size + MEMBER_BYTES)
            if member.isfile() and not member.issparse():
                members.append(Member(member.name, member.size, member.offset, member.offset_data))
            elif member.isfile() or member.islnk():
                members.append(member)
        # A tar that is cut between two members looks whole, but for its missing end.
        self.archive.fileobj.seek(self.archive.offset)
        if self.archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise ValueError("it stops before its end")
        return members


def _file_entry(path: str, name: str) -> Entry:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return Entry(_text(name), 0, "", path)
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Entry(_text(name), status.st_size, stamp, path, status.st_ctime)


def member_name(name: str) -> str:
    if name.isascii() and "/" not in name and "\\" not in name and name.strip("."):
        return name
    parts = _text(name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def _text(name: str) -> str:
    """File names need not be valid Unicode, and stored names must be."""
    if name.isascii():
        return name
    return canonical(os.fsencode(name).decode(errors="backslashreplace"))
