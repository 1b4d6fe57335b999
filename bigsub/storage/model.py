"""A model on disk: a working head, which is the checkpoint, and the published versions."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from bigsub.errors import ConflictError, InputError, StorageError
from bigsub.messages import note
from bigsub.storage.groups import Group, write_value
from bigsub.storage.ids import new_id
from bigsub.storage.interrupts import deferred
from bigsub.storage.locations import resolve
from bigsub.storage.log import Log, kind_of
from bigsub.storage.manifest import NO_IDS, now
from bigsub.storage.permit import Permit
from bigsub.storage.pin import Pin
from bigsub.storage.place import Location, Place
from bigsub.storage.versions import ModelManifest, Snapshot, Version

T = TypeVar("T")
LEFTOVER_SECONDS = 3600


@dataclass(frozen=True)
class Objects:
    """The immutable values of a model."""

    folder: Place
    #: Those that this process has written since its last commit.
    uncommitted: set[str] = field(default_factory=set, compare=False)
    #: While there is one, workers may be writing objects that this process does not know of yet.
    permits: list[Permit] = field(default_factory=list, compare=False)

    def group(self, name: str) -> Group:
        return Group(self.folder, f"objects/{name}")

    def write(self, value: object) -> str:
        self.uncommitted.add(name := new_id())
        write_value(self.folder, f"objects/{name}", value)
        return name

    def write_under(self, permit: Permit, value: object) -> str | None:
        return permit.use(lambda name: write_value(self.folder, f"objects/{name}", value))

    @contextmanager
    def permit(self, taken: Collection[str]) -> Iterator[Permit]:
        """In the end, all that workers have written is deleted unless it is among the `taken`."""
        self.permits.append(permit := Permit.issue(self.folder / "objects"))
        try:
            yield permit
        finally:
            self.permits.remove(permit)
            # The next commit would delete them too.
            with suppress(OSError, StorageError):
                permit.revoke(taken)

    def read(self, name: str, kind: type[T]) -> T:
        return self.group(name).value(kind)


class Model:
    """A model as it stood when it was opened, or when this object last wrote to it."""

    def __init__(self, location: Location, *, writing: bool = False) -> None:
        self.folder = resolve(location)
        self.objects = Objects(self.folder)
        self._log = Log(self.folder, "model", ModelManifest)
        self._commit = self._log.head_for_writing() if writing else self._log.head()

    @property
    def manifest(self) -> ModelManifest | None:
        return self._commit.manifest

    @property
    def head(self) -> Snapshot | None:
        return self.manifest.head if self.manifest else None

    @property
    def versions(self) -> tuple[Version, ...]:
        return self.manifest.versions if self.manifest else ()

    @property
    def snapshots(self) -> list[Snapshot]:
        return self.manifest.snapshots if self.manifest else []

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
        return self.versions[-1] if self.versions else None

    def version(self, number: int | None = None) -> Version:
        """The published version, or the one asked for."""
        if self.manifest is None and kind_of(inner := self.folder / "model"):
            raise InputError(f"There is no model at {self.folder}. Do you mean {inner}?")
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

    def note_lost_threshold(self, version: Version) -> None:
        older = (kept for kept in self.versions if kept.number < version.number)
        if version.threshold is None and any(kept.threshold for kept in older):
            note(
                f"Version {version.number} of {self.folder} has no threshold, though an earlier "
                "one had, so strangers get a name. To measure one, evaluate with `keep_threshold`."
            )

    def checkpoint(self, head: Snapshot) -> None:
        self.commit(replace(self.manifest, head=head) if self.manifest else ModelManifest(head))

    def publish(
        self,
        head: Snapshot,
        projection: object,
        summary: dict[str, Any],
        metric: str,
        review: Callable[[Version], Version | None] = lambda draft: draft,
        is_doomed: Callable[[Snapshot], bool] = lambda _: False,
    ) -> None:
        """The one way to a new version. `review` may add to its draft, or refuse it with None."""
        number = (self.manifest.issued if self.manifest else 0) + 1
        draft = Version(number, now(), head, self.objects.write(projection), summary, metric=metric)
        if version := review(draft):
            kept = (old for old in self.versions if not is_doomed(old.snapshot))
            self.commit(ModelManifest(head, (*kept, version), number, number))

    def drop(self, is_doomed: Callable[[Snapshot], bool]) -> None:
        """Delete those versions, and all that no commit refers to. A running fit then stops."""
        manifest = self.manifest
        if manifest:
            kept = tuple(old for old in manifest.versions if not is_doomed(old.snapshot))
            manifest = replace(manifest, versions=kept)
        if manifest != self.manifest or self._unused(manifest):
            self.commit(manifest)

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
            (self.folder / key).changed() < old for key in self._unused(pruned)
        ):
            self.commit(pruned)
        return len(manifest.versions) - len(kept)

    def empty(self) -> None:
        """Delete all that has been learnt, and keep the settings."""
        if (manifest := self.manifest) and (pin := manifest.head.pin):
            head = replace(
                manifest.head,
                pin=replace(pin, ids=NO_IDS),
                n_samples=0,
                state=None,
                uses=(),
                estimator={},
            )
            self.commit(ModelManifest(head, issued=manifest.issued))

    def repin(self, moved: Pin) -> None:
        """Record that the head's data now lies elsewhere."""
        manifest = self.manifest
        assert manifest is not None

        def follow(snapshot: Snapshot) -> Snapshot:
            pin, head = snapshot.pin, manifest.head.pin
            if pin == head:
                return replace(snapshot, pin=moved)
            if pin is None or head is None or pin.path != head.path:
                return snapshot
            return replace(snapshot, pin=replace(pin, **moved.whereabouts))

        versions = tuple(
            replace(kept, snapshot=follow(kept.snapshot)) for kept in manifest.versions
        )
        self.commit(replace(manifest, head=follow(manifest.head), versions=versions))

    def commit(self, manifest: ModelManifest | None) -> None:
        # What a rival has written goes too: once this commit is in, the rival can make none.
        doomed, written = self._unused(manifest), set(self.objects.uncommitted)
        # From here on they may be committed, whatever is raised.
        self.objects.uncommitted.clear()
        try:
            with deferred():
                self._commit = self._log.commit(self._commit, manifest, doomed)
        except ConflictError:
            self.objects.uncommitted.update(written)
            self.release()
            raise self.conflict() from None

    def release(self) -> None:
        """Delete what this writer has not committed."""
        while self.objects.uncommitted:
            (self.folder / f"objects/{self.objects.uncommitted.pop()}").delete()

    def _unused(self, manifest: ModelManifest | None) -> set[str]:
        kinds, names = ("objects", "galleries"), manifest.objects() if manifest else ()
        used = {f"{kind}/{name}" for kind in kinds for name in names}
        unused = self._log.unlisted(self._commit, used, *kinds)
        for permit in self.objects.permits:
            unused = {key for key in unused if not permit.covers(key.partition("/")[2])}
        return unused

    def conflict(self) -> ConflictError:
        return ConflictError(
            f"Another process is writing to {self.folder}, so this one stopped. Nothing is lost: "
            "let the other finish, then run this again."
        )
