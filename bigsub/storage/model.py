"""A model on disk: a working head, which is the checkpoint, and the published versions."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from bigsub.dataset import ImageFormat
from bigsub.errors import ConflictError, InputError
from bigsub.ids import IdSet
from bigsub.interrupts import deferred
from bigsub.places import Location, absolute, is_url
from bigsub.storage.folder import Folder, Id, new_id
from bigsub.storage.groups import Group, write_value
from bigsub.storage.log import Log
from bigsub.storage.manifest import NO_IDS, now

T = TypeVar("T")
LEFTOVER_SECONDS = 3600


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
        """Where the data is if it was moved or copied with the model, and where it was."""
        moved = [absolute(f"{model.root}/{self.relative_path}")] if self.relative_path else []
        return list(dict.fromkeys([*moved, self.path]))


@dataclass(frozen=True)
class Snapshot:
    """All that is needed to go on learning."""

    method: str
    settings: dict[str, Any]
    format: ImageFormat
    #: None for a model that was fitted on data in memory.
    pin: Pin | None
    n_samples: int
    state: Id | None
    #: Objects that the state refers to.
    uses: tuple[Id, ...] = ()
    #: A copy of the training rows that the model must read again, if it has no pin.
    rows: Id | None = None
    #: What only the Python class needs, such as feature names.
    estimator: dict[str, Any] = field(default_factory=dict)

    def holds(self, ids: IdSet) -> bool:
        return bool(self.pin and self.pin.ids & ids)


@dataclass(frozen=True)
class Threshold:
    """The distance past which a face is a stranger's."""

    distance: float
    classifier: str
    metric: str
    false_accept: float
    #: The version on which it was measured.
    version: int


@dataclass(frozen=True)
class Version:
    number: int
    time: str
    snapshot: Snapshot
    #: The object that projects images.
    projection: Id
    #: Figures for `info`, so that it reads no array.
    summary: dict[str, Any]
    threshold: Threshold | None = None
    #: The accuracy and the drift that a scheduled run measured.
    metrics: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelManifest:
    #: With no state, it only keeps the settings and the pin of a model that has been emptied.
    head: Snapshot
    versions: tuple[Version, ...] = ()
    published: int | None = None
    #: The highest version number so far.
    issued: int = 0

    def objects(self) -> set[str]:
        snapshots = [self.head, *(version.snapshot for version in self.versions)]
        held = {name for s in snapshots for name in (s.state, s.rows, *s.uses) if name}
        return held | {version.projection for version in self.versions}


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
        return self._log.has_moved(self._commit)

    @property
    def latest(self) -> Version | None:
        """The newest version. After a rollback, that is not the published one."""
        return self.manifest.versions[-1] if self.manifest and self.manifest.versions else None

    def version(self, number: int | None = None) -> Version:
        """The published version, or the one asked for."""
        if self.manifest is None:
            raise InputError(f"There is no model at {self.folder}. Make one with `bigsub fit`.")
        if self.manifest.head.state is None:
            raise InputError(f"{self.folder} is empty: its images were forgotten or set aside.")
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

    def draft(self, head: Snapshot, projection: object, summary: dict[str, Any]) -> Version:
        """The next version, not yet published. Until it is given another, the threshold stays."""
        number = (self.manifest.issued if self.manifest else 0) + 1
        threshold = self.published.threshold if self.published else None
        return Version(number, now(), head, self.objects.write(projection), summary, threshold)

    def publish(self, version: Version, erased: IdSet = NO_IDS) -> Version:
        """Older versions that hold `erased` rows go, and all galleries with them."""
        older = self.manifest.versions if self.manifest else ()
        kept = [old for old in older if not old.snapshot.holds(erased)]
        manifest = ModelManifest(version.snapshot, (*kept, version), version.number, version.number)
        self.commit(manifest, clear_galleries=len(kept) < len(older))
        return version

    def amend(self, version: Version) -> None:
        """Replace the record of a version."""
        assert self.manifest is not None
        versions = (version if v.number == version.number else v for v in self.manifest.versions)
        self.commit(replace(self.manifest, versions=tuple(versions)))

    def roll_back(self, number: int) -> None:
        number = self.version(number).number
        assert self.manifest is not None
        self.commit(replace(self.manifest, published=number))

    def prune(self, keep: int | None) -> int:
        """Keep the published version and the last `keep`, and delete leftovers.

        Returns how many versions went.
        """
        if (manifest := self.manifest) is None:
            return 0
        recent = manifest.versions[-keep:] if keep else manifest.versions
        kept = tuple(v for v in manifest.versions if v in recent or v.number == manifest.published)
        pruned = replace(manifest, versions=kept)
        # What is recent and unlisted may be a running fit's, which a commit would stop.
        old = time.time() - LEFTOVER_SECONDS
        if pruned != manifest or any(
            self.folder.changed(key) < old for key in self._unused(pruned)
        ):
            self.commit(pruned)
        return len(manifest.versions) - len(kept)

    def empty(self) -> None:
        """Delete all that has been learnt, and keep the settings."""
        if (manifest := self.manifest) and (pin := manifest.head.pin):
            head = replace(
                manifest.head, pin=replace(pin, ids=NO_IDS), n_samples=0, state=None, uses=()
            )
            self.commit(ModelManifest(head, issued=manifest.issued))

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

    def commit(self, manifest: ModelManifest, *, clear_galleries: bool = False) -> None:
        # What a rival has written goes too: once this commit is in, the rival can make none.
        doomed = self._unused(manifest) | ({"galleries"} if clear_galleries else set())
        try:
            with deferred():
                self._commit = self._log.commit(self._commit, manifest, doomed)
        except ConflictError:
            raise self.conflict() from None

    def _unused(self, manifest: ModelManifest) -> set[str]:
        used = manifest.objects() | {f"{self._commit.manifest_id}.json"}
        return {
            f"{kind}/{name}"
            for kind in ("objects", "galleries", "manifests")
            for name in self.folder.list(kind)
            if name not in used and re.fullmatch(r"[0-9a-f]{32}(\.json)?", name)
        }

    def conflict(self) -> ConflictError:
        return ConflictError(
            f"Another process is writing to {self.folder}, so this one stopped. Nothing is lost: "
            "let the other finish, then run this again."
        )
