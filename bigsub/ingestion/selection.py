"""Which of the files in a folder or an archive are to be read, and as what."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from bigsub.data.arrays.formats import ARRAY_SUFFIXES
from bigsub.data.arrays.shards import natural
from bigsub.ingestion.containers import ARCHIVE_SUFFIXES, Container, Entry, is_hidden
from bigsub.ingestion.decoding import could_be_image, is_named_as_image, is_renamed
from bigsub.storage.text import canonical

_UNFINISHED = (".part", ".partial", ".filepart", ".crdownload", ".download", ".tmp")
_TABLES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_PACKED = (*ARCHIVE_SUFFIXES, *ARRAY_SUFFIXES, *_TABLES)


@dataclass(frozen=True)
class Listing:
    every: list[Entry]
    #: Those that are to be tried as images.
    entries: list[Entry]
    has_images: bool
    #: The names of arrays, archives and tables, which can be sources of their own.
    packed: list[str]
    #: Those of `entries` that a further ending, such as .bad, has put out of use.
    renamed: set[str]
    n_unsettled: int


@dataclass(frozen=True)
class Selection:
    """Shell patterns for a file's path, its name or any folder above it, in any letter case."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    #: A file is taken only once it has been still for this many seconds.
    settle: float = 0

    def admits(self, name: str) -> bool:
        wanted = not self.include or _matches(name, self.include)
        return wanted and not (self.exclude and _matches(name, self.exclude))

    def listing(self, container: Container, *, is_folder: bool) -> Listing:
        every = container.entries()
        admitted = (
            [e for e in every if self.admits(e.name)] if self.include or self.exclude else every
        )
        still = _still(admitted, container, self.settle) if self.settle else admitted
        homes = {e.name: home for e in still if (home := _packed_in(e.name))} if is_folder else {}
        has_images = any(could_be_image(e.name) and e.name not in homes for e in still)
        # Beside images, a table says something about them. So does an array of an image's name.
        stems = {e.name.rpartition(".")[0] for e in still if homes and is_named_as_image(e.name)}
        homes = {name: home for name, home in homes.items() if name.rpartition(".")[0] not in stems}
        packed = {
            n: h for n, h in homes.items() if not (has_images and h.lower().endswith(_TABLES))
        }
        entries = [entry for entry in still if entry.name not in packed]
        endings = tuple(suffix for p in self.include if (suffix := PurePosixPath(p.lower()).suffix))
        renamed = {
            e.name for e in entries if is_renamed(e.name) and not e.name.lower().endswith(endings)
        }
        unsettled = len(admitted) - len(still)
        names = sorted(set(packed.values()), key=natural)
        return Listing(every, entries, has_images, names, renamed, unsettled)


def _still(entries: list[Entry], container: Container, seconds: float) -> list[Entry]:
    """Those that are not being copied in."""
    entries = [entry for entry in entries if not entry.name.lower().endswith(_UNFINISHED)]
    age = time.time() - max((entry.changed for entry in entries), default=0)
    if age >= seconds:
        return entries
    time.sleep(min(seconds - age, seconds))
    stamps = {entry.name: entry.stamp for entry in container.entries()}
    return [entry for entry in entries if stamps.get(entry.name) == entry.stamp]


def _packed_in(name: str) -> str | None:
    """The array file, archive or table that this file is, or is part of."""
    lower = name.lower()
    if not (".zarr/" in lower or lower.endswith(_PACKED)) or is_hidden(name):
        return None
    return name[: at + len(".zarr")] if (at := lower.find(".zarr/")) >= 0 else name


def _matches(name: str, patterns: Sequence[str]) -> bool:
    parts = name.lower().split("/")
    folders = ["/".join(parts[:stop]) for stop in range(2, len(parts) + 1)]
    return any(
        fnmatchcase(candidate, canonical(pattern).lower().strip("/"))
        for pattern in patterns
        for candidate in (*parts, *folders)
    )
