"""Choosing rows of a store by label, name or ingest, including those that are set aside."""

import difflib
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Concatenate, ParamSpec

import numpy as np

from bigsub.data.names import AMBIGUOUS, NameIndex, tails
from bigsub.errors import DamagedError, InputError
from bigsub.storage.erased import Tombstones
from bigsub.storage.ids import IdSet
from bigsub.storage.locations import absolute, resolve
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import Part, Staged, manifest_of, store_log
from bigsub.storage.parts import HASH, Index, contents_of, hashes_in, image_key, open_part
from bigsub.storage.place import Location, Place
from bigsub.storage.text import TEXT, canonical, numbered
from bigsub.training.job_file import is_job_file, read_job

P = ParamSpec("P")


@dataclass(frozen=True)
class Choice:
    """Rows that meet any one of these."""

    labels: Sequence[str] = ()
    names: Sequence[str] = ()
    before: datetime | None = None
    ingests: Sequence[int] = ()

    @property
    def wanted(self) -> list[str]:
        return [*map(_as_label, self.labels), *map(_as_name, self.names)]


@dataclass(frozen=True)
class Chosen:
    folder: Place
    ids: IdSet
    #: How many of the rows have each label.
    people: Counter[str]
    #: The labels and names of the choice that no row has, each with a guess at what was meant.
    unknown: dict[str, str]
    #: The names of other rows with the same pixels.
    copies: list[str]
    tombstones: Tombstones
    #: The keys of the rows that are not chosen, and the tombstones of all that have been erased.
    spared: np.ndarray
    erased: Tombstones


class _Rows:
    """Those of a store, and after them those in the checkpoints of unfinished ingests."""

    def __init__(self, folder: Place) -> None:
        self.folder, self.manifest = folder, manifest_of(folder)
        self.ids = np.concatenate([np.empty(0, int), *(p.ids.array() for p in self.manifest.parts)])
        self.parts: list[Part | Staged] = [*self.manifest.parts, *self.manifest.staged]
        self.keys, self.labels = hashes_in(folder, self.parts, "keys"), self._column("labels")
        #: The version that brought each row, or 0.
        self.versions = np.zeros(len(self.keys), int)
        self.versions[: len(self.ids)] = self.manifest.first_versions(self.ids)

    @cached_property
    def names(self) -> np.ndarray:
        return self._column("names")

    def labelled(self, wanted: Sequence[str], unknown: dict[str, str]) -> np.ndarray:
        labels, people = numbered(self.labels)
        numbers: dict[str, list[int]] = {}
        for number, label in enumerate(labels):
            numbers.setdefault(canonical(label), []).append(number)
        for label in (label for label in wanted if canonical(label) not in numbers):
            # A guess takes a while, and only the first is shown.
            guess = [] if unknown else difflib.get_close_matches(label, numbers, 1)
            unknown[_as_label(label)] = "".join(guess)
        return np.isin(people, [n for label in wanted for n in numbers.get(canonical(label), ())])

    def named(self, wanted: Sequence[str], unknown: dict[str, str]) -> np.ndarray:
        chosen = np.zeros(len(self.keys), bool)
        if not wanted:
            return chosen
        # A source's own folder is no part of its images' names, but by default it is their label.
        rows: dict[str, list[int]] = {}
        for row, (name, label) in enumerate(zip(self.names, self.labels, strict=True)):
            rows.setdefault(name if "/" in name or not label else f"{label}/{name}", []).append(row)
        index, paths = NameIndex(rows), list(rows)
        for name in wanted:
            at = index.find(name)
            found = rows[paths[at]] if at >= 0 else []
            # Folders that the store does not know of may be all that tells its images apart.
            if not found or name.count("/") > paths[at].count("/"):
                if (path := Path(name).expanduser()).is_file():
                    found = self._of_file(path)
                elif at == AMBIGUOUS or len(found) > 1:
                    raise InputError(
                        f"Several images of {self.folder} could be {name}. Give its folder too, "
                        "or the path of its file."
                    )
            if not found:
                guess = index.find(name.rpartition("/")[2])
                unknown[_as_name(name)] = paths[guess] if guess >= 0 else ""
            chosen[found] = True
        return chosen

    def ingested(self, versions: Sequence[int], before: datetime | None) -> np.ndarray:
        added = {change.version: change for change in self.manifest.history if change.added}
        for version in set(versions) - added.keys():
            raise InputError(
                f"Version {version} of {self.folder} is not an ingest. `bigsub info` lists them."
            )
        old = [v for v, c in added.items() if before and datetime.fromisoformat(c.time) < before]
        chosen = np.isin(self.versions, [*old, *versions])
        for version in versions:
            chosen[: len(self.ids)] |= np.isin(self.ids, added[version].added.array())
        return chosen

    def chosen(self, mask: np.ndarray, unknown: dict[str, str], *, by_person: bool) -> Chosen:
        copies, stamps = list[str](), hashes_in(self.folder, self.parts, "stamps")
        if by_person and mask.any():
            digests = np.concatenate(
                [open_part(self.folder, p.id)["digests"][:] for p in self.parts]
            )
            is_copy = ~mask & np.isin(digests, digests[mask])
            copies = self.names[is_copy].tolist() if is_copy.any() else []
        return Chosen(
            folder=self.folder,
            ids=IdSet.of(self.ids[mask[: len(self.ids)]]),
            people=Counter(self.labels[mask]),
            unknown=unknown,
            copies=copies,
            tombstones=Tombstones(contents_of(self.keys[mask]), stamps[mask]),
            spared=self.keys[~mask],
            erased=Tombstones.read(self.folder, self.manifest),
        )

    def _column(self, name: str) -> np.ndarray:
        columns = (open_part(self.folder, part.id)[name][:] for part in self.parts)
        return np.concatenate([np.empty(0, TEXT), *columns])

    def _of_file(self, path: Path) -> list[int]:
        """The rows that have its name and its content."""
        content = hashlib.sha256(path.read_bytes()).digest()
        names = tails(canonical(absolute(path)))
        keys = [image_key(self.manifest.salt, name, content) for name in names]
        return [row for row in self._by_key.find(np.array(keys, HASH)).tolist() if row >= 0]

    @cached_property
    def _by_key(self) -> Index:
        return Index(self.keys)


def _steadily(
    read: Callable[Concatenate[Place, P], Chosen],
) -> Callable[Concatenate[Place, P], Chosen]:
    """Another writer can replace parts while they are read."""

    def attempt(folder: Place, /, *arguments: P.args, **options: P.kwargs) -> Chosen:
        while True:
            seen = (log := store_log(folder)).head()
            try:
                return read(folder, *arguments, **options)
            except DamagedError:
                if not log.has_moved(seen):
                    raise

    return attempt


@_steadily
def choose(folder: Place, choice: Choice, begun: Collection[str] = ()) -> Chosen:
    """`begun` are those of the labels and names wanted that may have been erased already."""
    rows, unknown = _Rows(folder), dict[str, str]()
    mask = rows.labelled(choice.labels, unknown) | rows.named(choice.names, unknown)
    mask |= rows.ingested(choice.ingests, choice.before)
    unknown = {wanted: guess for wanted, guess in unknown.items() if wanted not in begun}
    return rows.chosen(mask, unknown, by_person=bool(choice.wanted))


@_steadily
def choose_copied(split: Place, choice: Choice, above: Sequence[Chosen]) -> Chosen:
    """In a split of the store `above[0]`: what goes or has gone from that, under any label."""
    rows, unknown, root = _Rows(split), dict[str, str](), above[0]
    names = [name for name in choice.names if _as_name(name) in root.unknown]
    # Rows of later versions can have been readmitted on purpose.
    copied = root.erased.bar(rows.keys) & (rows.versions <= 1)
    for chosen in above:
        copied |= chosen.tombstones.bar(rows.keys)
    mask = copied & ~Index(root.spared).holds(rows.keys)
    mask |= rows.labelled(choice.labels, unknown) | rows.named(names, unknown)
    return rows.chosen(mask, unknown, by_person=False)


def check_known(found: Sequence[Chosen]) -> None:
    """A label or a name must be in one of the stores at least."""
    for wanted, guess in found[0].unknown.items():
        if all(wanted in chosen.unknown for chosen in found):
            hint = f" Do you mean {guess}?" if guess else ""
            raise InputError(f"No image of {found[0].folder} has {wanted}. Nothing changed.{hint}")


def parse_time(given: str | datetime) -> datetime:
    """A date, with or without a time, or an age such as 90d. With no zone, it is local time."""
    from dateutil import parser

    if isinstance(given, datetime):
        return given.astimezone()
    if age := re.fullmatch(r"\s*(\d{1,5})\s*(d|days?)\s*", given := str(given), re.IGNORECASE):
        return datetime.now().astimezone() - timedelta(days=int(age[1]))
    try:
        orders = [False] if re.match(r"\s*\d{4}", given) else [False, True]
        readings = {
            parser.parse(given, default=datetime(1, 1, 1), dayfirst=first) for first in orders
        }
        if len(readings) == 1 and re.search(r"\d{4}", given):
            return readings.pop().astimezone()
    except (ValueError, OverflowError):
        readings = set()
    problem = "could be day or month first" if len(readings) > 1 else "is not a complete date"
    raise InputError(
        f"`before={given!r}` {problem}. Write it like 2026-03-31, or as an age like 90d."
    )


def stores_of(store: Location, choice: Choice) -> list[tuple[Place, Choice]]:
    """A store, or a job's own and its test store, each with what is to be chosen there."""
    job = read_job(store) if is_job_file(store) else None
    manifest_of(own := resolve(job.store if job else store))
    if job and job.test and kind_of(test := resolve(job.test)):
        # Dates and versions are those of the training store.
        return [(own, choice), (test, replace(choice, before=None, ingests=()))]
    return [(own, choice)]


def choose_in(store: Location, choice: Choice) -> list[Chosen]:
    return [choose(*each) for each in stores_of(store, choice)]


def _as_label(label: str) -> str:
    return f"the label {canonical(label)}"


def _as_name(name: str) -> str:
    return f"the name {canonical(name)}"
