"""Choosing rows of a store by label, name or ingest, including those that are set aside."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from bigsub.dataset import TEXT
from bigsub.errors import InputError
from bigsub.ids import IdSet
from bigsub.places import Location
from bigsub.sources.names import AMBIGUOUS, NameIndex
from bigsub.storage.folder import Folder
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import store_log
from bigsub.storage.parts import open_part
from bigsub.workflows.job_file import is_job_file, read_job


@dataclass(frozen=True)
class Choice:
    """Rows that meet any one of these."""

    labels: Sequence[str] = ()
    names: Sequence[str] = ()
    before: datetime | None = None
    ingests: Sequence[int] = ()


@dataclass(frozen=True)
class Chosen:
    folder: Folder
    ids: IdSet
    #: How many of the rows have each label.
    people: Counter[str]
    #: The labels and names of the choice that no row has, each with a guess at what was meant.
    unknown: dict[str, str]
    #: The names of other rows with the same pixels.
    copies: list[str]


def choose(folder: Folder, choice: Choice) -> Chosen:
    manifest = store_log(folder).head().manifest
    if manifest is None:
        raise InputError(f"There is no store at {folder}.")
    ids = np.concatenate([np.empty(0, int), *(part.ids.array() for part in manifest.parts)])

    def column(name: str) -> np.ndarray:
        parts = (open_part(folder, part.id)[name][:] for part in manifest.parts)
        return np.concatenate([np.empty(0, TEXT), *parts])

    labels, chosen, unknown = column("labels"), np.zeros(len(ids), bool), {}
    for label in choice.labels:
        forms = (unicodedata.normalize(form, label) for form in ("NFC", "NFD"))
        chosen |= (found := np.any([labels == text for text in (label, *forms)], axis=0))
        if not found.any():
            unknown[f"the label {label}"] = "".join(
                difflib.get_close_matches(label, set(labels), 1)
            )
    names = column("names") if choice.names else labels[:0]
    index = NameIndex(dict.fromkeys(names))
    for name in choice.names:
        if (at := index.find(name)) == AMBIGUOUS:
            raise InputError(f"Several images of {folder} are called {name}. Give its folder too.")
        if at < 0:
            unknown[f"the name {name}"] = ""
        else:
            chosen |= names == list(dict.fromkeys(names))[at]

    added = {change.version: change for change in manifest.history if change.added}
    for version in set(choice.ingests) - added.keys():
        raise InputError(f"Version {version} of {folder} is no ingest. `bigsub info` lists them.")
    before = choice.before
    old = [
        v for v, change in added.items() if before and datetime.fromisoformat(change.time) < before
    ]
    chosen |= np.isin(manifest.first_versions(ids), [*old, *choice.ingests])
    for version in choice.ingests:
        chosen |= np.isin(ids, added[version].added.array())

    copies: list[str] = []
    if (choice.labels or choice.names) and chosen.any():
        digests = np.concatenate(
            [open_part(folder, part.id)["digests"][:] for part in manifest.parts]
        )
        is_copy = ~chosen & np.isin(digests, digests[chosen])
        copies = column("names")[is_copy].tolist() if is_copy.any() else []
    return Chosen(folder, IdSet.of(ids[chosen]), Counter(labels[chosen]), unknown, copies)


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
    problem = "could be day or month first" if len(readings) > 1 else "is no whole date"
    raise InputError(
        f"--before {given} {problem}. Write it like 2026-03-31, or as an age like 90d."
    )


def choose_in(store: Location, choice: Choice) -> list[Chosen]:
    """In a store, or in a job's own and its test store."""
    job = read_job(store) if is_job_file(store) else None
    found = [choose(Folder.at(job.store if job else store), choice)]
    if job and job.test and kind_of(test := Folder.at(job.test)):
        # Dates and versions are those of the training store.
        found.append(choose(test, replace(choice, before=None, ingests=())))
    return found
