"""Making a model match its data, with checkpoints on the way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from bigsub.engine.change import with_signs_of
from bigsub.engine.data import Data, OpenStore, open_data
from bigsub.engine.job import Job
from bigsub.engine.registry import State, method_named
from bigsub.engine.runner import Runner
from bigsub.errors import ClusterError, ConflictError, DamagedError, InputError, TooLittleError
from bigsub.ids import IdSet
from bigsub.interrupts import deferred
from bigsub.methods.projection import Projection
from bigsub.methods.supervision import Links
from bigsub.places import Location, absolute, place
from bigsub.progress import Progress
from bigsub.sources.constraints import read_links
from bigsub.storage.dependents import record_dependent
from bigsub.storage.gallery import drop_stale_galleries
from bigsub.storage.groups import checksum
from bigsub.storage.model import Model
from bigsub.storage.pacing import Pacer
from bigsub.storage.pin import Pin
from bigsub.storage.store import Store
from bigsub.storage.versions import Snapshot, Version
from bigsub.workflows.published import Published
from bigsub.workflows.request import Request
from bigsub.workflows.thresholds import measured_again


class Fitting:
    """One writer's turn at a model."""

    def __init__(
        self, data: Location | Data | OpenStore, model: Location, request: Request
    ) -> None:
        self.model = Model(model, writing=True)
        self._head = self.model.manifest.head if self.model.manifest else None
        pin = self._head.pin if self._head else None
        self.data = data if isinstance(data, OpenStore) else open_data(data, pin, may_be_empty=True)
        self.method, self.settings = request.resolved(self.model)
        if self._head:
            self._check_data(self._head, chosen_by_user=not isinstance(data, OpenStore))
        self.rows_read = 0
        #: None until there is cause to read it.
        self._state: State | None = None
        self._saved = True

    @property
    def state(self) -> State | None:
        if self._state is None and self._saved and self._head and self._head.state:
            with self._as_sole_writer():
                self._state = self.model.objects.read(self._head.state, self.method.state)
        return self._state

    @property
    def holds_erased(self) -> bool:
        return any(
            map(self._is_doomed, self.model.manifest.snapshots if self.model.manifest else ())
        )

    def job(
        self,
        runner: Runner,
        progress: Progress,
        refine: int = 0,
        constraints: Location | None = None,
    ) -> Job:
        links = None if constraints is None else self._links(constraints)
        hashes = None if isinstance(self.data, OpenStore) else self.data.row_hashes
        job = Job(self.data.rows, runner, self.model.objects, refine, progress, links)
        return replace(job, row_hashes=hashes)

    def learn(self, job: Job) -> None:
        """Make the state match the data: drop what has left it, and absorb what is new."""
        learner, pacer = self.method.learner, Pacer()
        drop_stale_galleries(self.model.folder)
        with self._as_sole_writer():
            if not len(job.data):
                raise TooLittleError(f"{self.data.path} holds no images.")
            if isinstance(self.data, OpenStore):
                record_dependent(self.data.store.rows.folder, "model", self.model.folder.root)
            if (state := self.state) and (gone := state.ids - job.data.ids):
                self._state, self._saved = learner.without(self.settings, state, gone, job), False
            try:
                for state in learner.learn(self.settings, self.state, job):
                    self._state, self._saved = state, False
                    if pacer.due:
                        with pacer.checkpoint():
                            self.checkpoint()
            except (KeyboardInterrupt, ClusterError):
                self.checkpoint()
                raise
        self.rows_read += job.rows_read

    def checkpoint(self) -> None:
        if not self._saved and self._state is not None:
            with deferred(), self._as_sole_writer():
                snapshot = self._snapshot()
                self._check_not_erased()
                self.model.checkpoint(snapshot)

    def up_to_date(self) -> Version | None:
        """The published version, if a new one would be no different from it or the latest."""
        versions = filter(None, [self.model.latest, self.model.published])
        if not self._saved or self.holds_erased or self._head not in [v.snapshot for v in versions]:
            return None
        old, new = self._head.pin if self._head else None, self._pin(self.data.rows.ids)
        if old is None or not self.data.is_as(old):
            return None
        if _place(old) != _place(new):
            self.model.repin(new)
            self._head = self.model.manifest.head if self.model.manifest else None
        return self.model.published

    def candidate(self, job: Job) -> Published:
        """The version that follows from the state, with the signs of the published one."""
        with self._as_sole_writer():
            old = self._published_projection()
            job = replace(job, previous=old, row_hashes=None)
            new = self.method.learner.finish(self.settings, self.state, job)
            new = with_signs_of(old, new, job.data) if old else new
            version = self.model.draft(self._snapshot(), new, new.summary())
        return Published(self.model.folder, version, new.given(job.data))

    def with_threshold(self, candidate: Published, runner: Runner) -> Version:
        """The candidate's version, with a threshold of its own if the published one has one."""
        old = self.model.published.threshold if self.model.published else None
        with self._as_sole_writer():
            threshold = old and measured_again(old, candidate, runner)
        return replace(candidate.version, threshold=threshold)

    def publish(self, version: Version) -> Version:
        """Older versions that hold forgotten images go."""
        with self._as_sole_writer():
            self._check_not_erased()
        self.model.publish(version, self._is_doomed)
        return version

    def retreat(self) -> None:
        """Go back to what the published version had learnt."""
        if published := self.model.published:
            self.model.checkpoint(published.snapshot)
        else:
            self.model.empty()

    def _published_projection(self) -> Projection | None:
        published = self.model.published
        usable = published and published.snapshot.holds(self.data.rows.ids)
        return Published.of(self.model, roughly=True).projection if usable else None

    def _is_doomed(self, snapshot: Snapshot) -> bool:
        return isinstance(self.data, OpenStore) and holds_forgotten(self.data.store, snapshot)

    def _check_not_erased(self) -> None:
        """A `forget` that begins after this will find the objects written so far, and commit."""
        if isinstance(self.data, OpenStore):
            self.data.store.check_not_erased(self.data.rows.ids)

    def _links(self, path: Location) -> Links:
        ids, origin = self.data.rows.ids.array(), int(checksum(absolute(path).encode())[:15], 16)
        # The file may name images that have since been forgotten, set aside or moved.
        is_edited = isinstance(self.data, OpenStore) and self.data.is_edited
        pairs, same = read_links(place(path), self.data.rows.names(), skip_unknown=is_edited)
        return Links.of(ids[pairs[same]], ids[pairs[~same]], origin)

    def _snapshot(self) -> Snapshot:
        state = self.state
        assert state is not None
        self._head = Snapshot(
            method=self.method.name,
            settings=msgspec.to_builtins(self.settings),
            format=self.data.rows.format,
            pin=self._pin(state.ids),
            n_samples=len(state.ids),
            state=self._head.state
            if self._head and self._saved
            else self.model.objects.write(state),
            uses=state.uses,
        )
        self._saved = True
        return self._head

    def _pin(self, ids: IdSet) -> Pin:
        return self.data.pin(ids).seen_from(self.model.folder)

    def _check_data(self, head: Snapshot, *, chosen_by_user: bool) -> None:
        folder = self.model.folder
        if head.pin is None:
            raise InputError(
                f"{folder} was fitted in Python on data that bigsub cannot trace. Go on with "
                "`load(...).partial_fit(...)`, or give a new folder for a new model."
            )
        if not self.data.continues(head.pin):
            problem = (
                f"{self.data.path} has changed since {folder} was fitted on it"
                if self.data.path == head.pin.path
                else f"{folder} was fitted on {head.pin.path}, and {self.data.path} is other data"
            )
            raise InputError(
                f"{problem}. A model can only take rows that are added to its own data: "
                "give a new folder for a new model."
            )
        if chosen_by_user and (head.pin.ids & self.data.all_ids) - self.data.rows.ids:
            raise InputError(
                f"{folder} has absorbed rows that --rows leaves out. "
                "Give a range that includes them: only the new rows will be read."
            )

    @contextmanager
    def _as_sole_writer(self) -> Iterator[None]:
        """A rival's commit deletes what this writer has not committed, perhaps as it is written."""
        try:
            yield
        except ConflictError:
            self.model.release()
            raise
        except (OSError, DamagedError):
            if self.model.overtaken:
                self.model.release()
                raise self.model.conflict() from None
            raise
        except TooLittleError as error:
            if not self.holds_erased:
                raise
            self.model.empty()
            raise TooLittleError(
                f"{error} {self.model.folder} held forgotten images, and is now empty."
            ) from None


def holds_forgotten(store: Store, snapshot: Snapshot) -> bool:
    """Whether it learnt from an erased row, or by a label that may have been erased since."""
    erasures = [change.version for change in store.manifest.history if change.removed]
    for pin in filter(store.manifest.continues, snapshot.pins if erasures else ()):
        corrections = store.corrections(pin.ids, pin.store_version or 0)
        has_old_label = any(change.version < erasures[-1] for change in corrections)
        if pin.ids & store.erased or (has_old_label and method_named(snapshot.method).holds_labels):
            return True
    return False


def _place(pin: Pin) -> tuple[str | None, ...]:
    return pin.path, pin.relative_path, pin.dataset, pin.labels, pin.stamp, pin.family
