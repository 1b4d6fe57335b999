"""`bigsub relabel`, `restore`, `rollback` and `clean`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bigsub.data.store import open_store
from bigsub.errors import InputError, check_count
from bigsub.ingestion.reading import several
from bigsub.maintenance.choosing import Choice, check_known, choose_in
from bigsub.recognition.gallery import drop_stale_galleries
from bigsub.storage import editing
from bigsub.storage.dependents import drop_missing_dependents
from bigsub.storage.locations import resolve
from bigsub.storage.log import required_kind
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.text import canonical
from bigsub.training.job_file import is_job_file, read_job


@dataclass(frozen=True)
class Changed:
    changed: int
    version: int


@dataclass(frozen=True)
class RolledBack:
    version: int
    previous: int


@dataclass(frozen=True)
class Cleaned:
    kind: str
    freed_bytes: int
    pruned_versions: int


def relabel(
    store: Location, to: str, *, label: str | Sequence[str] = (), name: str | Sequence[str] = ()
) -> Changed:
    """Give the label `to` to the images that have one of these labels or names."""
    choice = Choice(several(label), several(name))
    if not choice.labels and not choice.names:
        raise InputError("Say which images to relabel: `name` or `label`.")
    check_known(found := choose_in(store, choice))
    changes = [editing.relabel(chosen.folder, chosen.ids, canonical(str(to))) for chosen in found]
    return Changed(sum(len(c.relabelled) for c in changes), open_store(found[0].folder).version)


def restore(store: Location, ingest: int | Sequence[int]) -> Changed:
    """Bring back the images of these ingests, which a gate has set aside."""
    chosen = choose_in(store, Choice(ingests=list(map(int, several(ingest)))))[0]
    if not (change := editing.set_aside(chosen.folder, chosen.ids, aside=False)).added:
        raise InputError(f"No image of that ingest is set aside in {chosen.folder}.")
    return Changed(len(change.added), change.version)


def rollback(model: Location, version: int) -> RolledBack:
    """Publish a kept version again. It stays until a fit has something new."""
    opened = Model(read_job(model).model if is_job_file(model) else model, writing=True)
    previous = opened.version().number
    opened.roll_back(version)
    return RolledBack(version, previous)


def clean(path: Location, *, keep: int | None = None) -> Cleaned:
    """Join a store's small parts, or prune a model to `keep` versions, and delete leftovers."""
    check_count("keep", keep)
    folder, pruned = resolve(path), 0
    kind, before = required_kind(folder), folder.size()
    if kind == "model":
        drop_stale_galleries(folder)
        pruned = Model(path, writing=True).prune(keep)
    elif keep:
        raise InputError("`keep` is for models. A store's old versions take no room.")
    else:
        editing.compact(folder, fully=True)
        drop_missing_dependents(folder)
    return Cleaned(kind, max(before - folder.size(), 0), pruned)
