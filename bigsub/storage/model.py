"""A model on disk: a working head, which is the checkpoint, and the published versions."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from bigsub.dataset import ImageFormat
from bigsub.errors import ConflictError, InputError
from bigsub.ids import IdSet
from bigsub.places import Location, absolute, is_url
from bigsub.storage.folder import Folder, Id, new_id
from bigsub.storage.groups import Group, write_value
from bigsub.storage.log import Log
from bigsub.storage.manifest import now

T = TypeVar("T")


@dataclass(frozen=True)
class Pin:
    """Where a model's data lies, and how to tell that it is still the same."""

    path: str
    ids: IdSet
    #: For a store, the token of `store_version`; for an array, the hash of the rows in `sample`.
    token: str
    #: The same place as seen from the model, for when the two are moved together.
    relative_path: str = ""
    store_version: int | None = None
    sample: IdSet | None = None
    dataset: str | None = None
    labels: str | None = None
    labels_hash: str | None = None

    def seen_from(self, model: Folder) -> Pin:
        if is_url(self.path) or is_url(model.root):
            return self
        return replace(self, relative_path=os.path.relpath(self.path, model.root))

    def places(self, model: Folder) -> list[str]:
        """Where the data was, and where it is if it has moved with the model."""
        moved = [absolute(f"{model.root}/{self.relative_path}")] if self.relative_path else []
        return list(dict.fromkeys([self.path, *moved]))


@dataclass(frozen=True)
class Snapshot:
    """All that is needed to go on learning."""

    method: str
    settings: dict[str, Any]
    format: ImageFormat
    #: None for a model that was fitted on data in memory.
    pin: Pin | None
    n_samples: int
    state: Id
    #: Objects that the state refers to.
    uses: tuple[Id, ...] = ()
    #: A copy of the training rows that the model must read again, if it has no pin.
    rows: Id | None = None
    #: What only the Python class needs, such as feature names.
    estimator: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Version:
    number: int
    time: str
    snapshot: Snapshot
    #: The object that projects images.
    projection: Id
    #: Figures for `info`, so that it reads no array.
    summary: dict[str, Any]


@dataclass(frozen=True)
class ModelManifest:
    head: Snapshot
    versions: tuple[Version, ...] = ()
    published: int | None = None

    def objects(self) -> set[str]:
        snapshots = [self.head, *(version.snapshot for version in self.versions)]
        states = {name for snapshot in snapshots for name in (snapshot.state, *snapshot.uses)}
        states |= {snapshot.rows for snapshot in snapshots if snapshot.rows}
        return states | {version.projection for version in self.versions}


@dataclass(frozen=True)
class Objects:
    """The immutable values of a model."""

    folder: Folder

    def group(self, name: str) -> Group:
        return Group(self.folder, f"objects/{name}")

    def write(self, value: object) -> str:
        name = new_id()
        write_value(self.folder, f"objects/{name}", value)
        return name

    def read(self, name: str, kind: type[T]) -> T:
        return self.group(name).value(kind)

    def names(self) -> set[str]:
        return {name for name in self.folder.list("objects") if re.fullmatch("[0-9a-f]{32}", name)}


class Model:
    """A model as it stood when it was opened, or when this object last wrote to it."""

    def __init__(self, location: Location, *, writing: bool = False) -> None:
        self.folder = Folder.at(location)
        self.objects = Objects(self.folder)
        self._log = Log(self.folder, "model", ModelManifest)
        self._commit = self._log.head_for_writing() if writing else self._log.head()

    @property
    def manifest(self) -> ModelManifest | None:
        return self._commit.manifest

    @property
    def published(self) -> Version | None:
        return self.version() if self.manifest and self.manifest.published else None

    @property
    def overtaken(self) -> bool:
        """Whether another process has committed since."""
        return self._log.head().number != self._commit.number

    def version(self, number: int | None = None) -> Version:
        """The published version, or the one asked for."""
        if self.manifest is None:
            raise InputError(f"There is no model at {self.folder}. Make one with `bigsub fit`.")
        if self.manifest.published is None:
            raise InputError(f"The fit of {self.folder} has not finished. Run `bigsub fit` again.")
        versions = {version.number: version for version in self.manifest.versions}
        number = self.manifest.published if number is None else number
        if number not in versions:
            kept = ", ".join(map(str, versions))
            raise InputError(f"{self.folder} has no version {number}. It has: {kept}.")
        return versions[number]

    def checkpoint(self, head: Snapshot) -> None:
        self.commit(replace(self.manifest, head=head) if self.manifest else ModelManifest(head))

    def publish(self, head: Snapshot, projection: object, summary: dict[str, Any]) -> Version:
        versions = self.manifest.versions if self.manifest else ()
        number = versions[-1].number + 1 if versions else 1
        version = Version(number, now(), head, self.objects.write(projection), summary)
        self.commit(ModelManifest(head, (*versions, version), number))
        return version

    def repin(self, moved: Pin) -> None:
        """Record that the head's data now lies elsewhere."""
        manifest = self.manifest
        assert manifest is not None

        def follow(snapshot: Snapshot) -> Snapshot:
            pin, head = snapshot.pin, manifest.head.pin
            if pin is None or head is None or pin.path != head.path:
                return snapshot
            pin = replace(pin, path=moved.path, relative_path=moved.relative_path)
            return replace(snapshot, pin=replace(pin, dataset=moved.dataset, labels=moved.labels))

        versions = tuple(
            replace(kept, snapshot=follow(kept.snapshot)) for kept in manifest.versions
        )
        self.commit(replace(manifest, head=follow(manifest.head), versions=versions))

    def commit(self, manifest: ModelManifest) -> None:
        # What a rival has written goes too: once this commit is in, the rival can make none.
        unused = (f"objects/{name}" for name in self.objects.names() - manifest.objects())
        try:
            self._commit = self._log.commit(self._commit, manifest, unused)
        except ConflictError:
            raise self.conflict() from None

    def conflict(self) -> ConflictError:
        return ConflictError(
            f"Another process is writing to {self.folder}, so this one stopped. Nothing is lost: "
            "let the other finish, then run this again."
        )
