"""A store's list of the places that have taken images from it, so that `forget` can follow them.

It stands outside the commit log: an entry only says where to look, and is checked when it is used.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import msgspec

from bigsub.errors import BigsubError, DamagedError, StorageError
from bigsub.messages import note
from bigsub.storage import pin
from bigsub.storage.groups import checksum
from bigsub.storage.locations import absolute, place, resolve
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import check_not_forgotten, manifest_of, pinned_store
from bigsub.storage.place import Location, Place

Kind = Literal["store", "model", "job"]


@dataclass(frozen=True)
class Dependent:
    kind: Kind
    path: str
    relative_path: str

    def places(self, store: Place) -> list[str]:
        return [name for name in pin.places(self.path, self.relative_path, store) if _exists(name)]


def record_dependent(store: Place, kind: Kind, location: Location) -> None:
    """Call it before anything made from the store's images is written there.

    Stores that this one was split from list it too, in case this one is deleted.
    """
    _record(store, kind, location)
    with suppress(BigsubError, OSError):
        origin = manifest_of(store).origin
        if origin and (source := pinned_store(origin, store)):
            record_dependent(source, kind, location)


def record_learner(pins: Iterable[pin.Pin], model: Location) -> None:
    """For a model that is handed on, and that has learnt from stores which may be far away."""
    for held in (replace(one, relative_path="") for one in pins if one.store_version is not None):
        try:
            kind = kind_of(store := resolve(held.path))
        except (BigsubError, OSError):
            kind = None
        if kind == "store":
            record_dependent(store, "model", model)
            check_not_forgotten([held], store)
        else:
            note(f"{held.path} is out of reach, so `bigsub forget` there will not know of {model}.")


def _record(store: Place, kind: Kind, location: Location) -> None:
    dependent = Dependent(kind, path := absolute(location), pin.relative(path, store))
    if (store / _key(dependent)).is_file():
        return
    try:
        with suppress(FileExistsError):
            (store / _key(dependent)).create(msgspec.json.encode(dependent))
    except (OSError, StorageError):
        if store.is_writable():
            raise
        note(f"{store} is read-only, so `bigsub forget` there will not know of {path}.")


def dependents(store: Place) -> list[Dependent]:
    found = []
    for name in sorted(name for name in (store / "dependents").list() if name.endswith(".json")):
        content = (store / (key := f"dependents/{name}")).read()
        if name != f"{checksum(content)}.json":
            raise DamagedError(f"{key} of {store} is damaged. Restore it from a backup.")
        found.append(msgspec.json.decode(content, type=Dependent))
    return found


def drop_missing_dependents(store: Place) -> None:
    for dependent in dependents(store):
        if not dependent.places(store):
            (store / _key(dependent)).delete()


def _key(dependent: Dependent) -> str:
    return f"dependents/{checksum(msgspec.json.encode(dependent))}.json"


def _exists(name: str) -> bool:
    """What cannot be looked at may well be there."""
    try:
        return place(name).exists()
    except (OSError, StorageError):
        return True
