"""Making a model match its data, with checkpoints on the way."""

import errno
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import msgspec

from bigsub.data.conform import joint_format
from bigsub.data.links import Links, read_links
from bigsub.data.opening import Data, OpenStore, open_data
from bigsub.data.store import Store
from bigsub.data.weights import with_weights
from bigsub.errors import ClusterError, ConflictError, DamagedError, InputError, TooLittleError
from bigsub.execution.runner import Runner
from bigsub.methods.comparison import with_signs_of
from bigsub.methods.method import FitContext, State
from bigsub.methods.plan import Plan
from bigsub.methods.projection import Projection
from bigsub.methods.published import Published
from bigsub.methods.registry import method_named, method_of
from bigsub.recognition.gallery import drop_stale_galleries
from bigsub.recognition.thresholds import measured_again
from bigsub.storage.dependents import record_dependent
from bigsub.storage.groups import checksum
from bigsub.storage.ids import IdSet
from bigsub.storage.interrupts import deferred
from bigsub.storage.locations import absolute, place
from bigsub.storage.manifest import check_not_forgotten
from bigsub.storage.model import Model
from bigsub.storage.pacing import Pacer
from bigsub.storage.pin import Pin
from bigsub.storage.place import Location
from bigsub.storage.versions import Snapshot, Version
from bigsub.training.holding_out import hold_out
from bigsub.training.loop import learn
from bigsub.training.overlap import digests_of, pinned_digests, share_images
from bigsub.training.request import FitRequest

#: Gives the version that is to be published for a candidate, or None to refuse it.
Review = Callable[[Published], Version | None]


class Trainer:
    """Brings a stored model up to date with its data. If a rival commits first, it stops."""

    def __init__(
        self, data: Location | Data | OpenStore, model: Location, request: FitRequest
    ) -> None:
        self.model, self.request = Model(model, writing=True), request
        self._head = self.model.head
        pin = self._head.pin if self._head else None
        self.data = data if isinstance(data, OpenStore) else open_data(data, pin, may_be_empty=True)
        self.method = request.resolved(self.model)
        if self._head:
            self._check_data(self._head, chosen_by_user=not isinstance(data, OpenStore))
        self.rows_read = 0
        self._state: State | None = None
        #: Whether the head holds `_state`.
        self._saved = self._head is None or method_of(self._head) == self.method

    @property
    def holds_erased(self) -> bool:
        return any(map(self._is_doomed, self.model.snapshots))

    @property
    def _inherited(self) -> int:
        return self.method.inherited(self._state) if self._state else 0

    def plan(self, runner: Runner) -> Plan[State] | None:
        """The plan with which `learn` would begin."""
        with self._as_sole_writer():
            fit = self._resume(runner)
            return self.method.plan(self._state, fit)

    def learn(self, runner: Runner) -> FitContext:
        """Make the state match the data: drop what has left it, and absorb what is new."""
        drop_stale_galleries(self.model.folder)
        with self._as_sole_writer():
            fit, pacer = self._resume(runner), Pacer()
            if self.data.store is not None:
                record_dependent(self.data.store.rows.folder, "model", self.model.folder)
            try:
                with closing(learn(self.method, self._state, fit)) as states:
                    for state in states:
                        self._state, self._saved = state, False
                        if pacer.due:
                            with pacer.checkpoint():
                                self.checkpoint()
            except (KeyboardInterrupt, ClusterError):
                self.checkpoint()
                raise
        self.rows_read += fit.rows_read
        return fit

    def checkpoint(self) -> None:
        if not self._saved and self._state is not None:
            with deferred(), self._as_sole_writer():
                snapshot = self._snapshot()
                self._check_not_erased()
                self.model.checkpoint(snapshot)

    def train(self, runner: Runner, review: Review | None = None) -> Projection | None:
        """Learn, and publish the result. Returns it, unless nothing is new or it was refused.

        It takes the signs of the published version. Versions that hold forgotten images go.
        """
        fit, approve = self.learn(runner), review or partial(self.with_threshold, runner)
        if self._is_up_to_date():
            return None

        def reviewed(draft: Version) -> Version | None:
            version = approve(Published(self.model.folder, draft, new.given(fit.data)))
            self._check_not_erased()
            return version

        with self._as_sole_writer():
            before, old = self.model.published, self._published_projection()
            new = self.method.finish(self._state, fit, old)
            new = with_signs_of(old, new, fit.data) if old else new
            about = new.summary(), new.metric(fit.data.format)
            self.model.publish(self._snapshot(), new, *about, reviewed, self._is_doomed)
        if self.model.published != before:
            return new
        # Back to what the published version had learnt.
        self.model.checkpoint(before.snapshot) if before else self.model.empty()
        return None

    def with_threshold(self, runner: Runner, candidate: Published) -> Version:
        """The candidate's version, with a threshold of its own if the published one has one."""
        old = self.model.published.threshold if self.model.published else None
        if old and old.is_held_out:
            how = old.false_accept, old.classifier, old.metric
            found = hold_out(candidate, self.data.rows, runner, *how)
            return replace(candidate.version, threshold=found.threshold)
        return replace(candidate.version, threshold=old and measured_again(old, candidate, runner))

    def _resume(self, runner: Runner) -> FitContext:
        """Take up the checkpoint, less the rows that have left the data."""
        data, request = self.data.rows, self.request
        head = self._head
        if not len(data) and not (head and head.n_inherited):
            raise TooLittleError(f"{self.data.path} holds no images.")
        links = None if request.constraints is None else self._links(request.constraints)
        fit = FitContext(
            data, runner, self.model.objects, request.refine, links, self.data.row_hashes
        )
        if head and head.state:
            self._state = self.model.objects.read(head.state, self.method.state_type)
        # With no new rows, as in `forget`, the model's own copy of the weights serves.
        has_new = not (head and head.pin) or data.ids - head.pin.ids - head.pending
        weights = getattr(self.method, "weights", None)
        if weights and (has_new or request.settings.get("weights")):
            fit.data = with_weights(self.data, weights)
        if head and head.pin is None:
            self._state, self._saved = self.method.continued(self._state, fit), False
        gone = self._state.ids - data.ids if self._state else IdSet()
        if (
            head
            and self._state
            and self.data.store is not None
            and head.pending & self.data.store.erased
        ):
            gone = self._state.ids | head.pending
        if self._state and gone:
            self._state, self._saved = self.method.without(self._state, gone, fit), False
        return fit

    def _is_up_to_date(self) -> bool:
        """Whether a new version would be no different from the published or the latest one."""
        versions = filter(None, [self.model.latest, self.model.published])
        if not self._saved or self.holds_erased or self._head not in [v.snapshot for v in versions]:
            return False
        old, new = self._head.pin if self._head else None, self._pin(self.data.rows.ids)
        if old is None or not self.data.is_as(old):
            return False
        if old.whereabouts != new.whereabouts:
            self.model.repin(new)
        return True

    def _published_projection(self) -> Projection | None:
        published = self.model.published
        usable = published and (self._inherited or published.snapshot.holds(self.data.rows.ids))
        return Published.of(self.model, roughly=True).projection if usable else None

    def _is_doomed(self, snapshot: Snapshot) -> bool:
        return self.data.store is not None and holds_forgotten(self.data.store, snapshot)

    def _check_not_erased(self) -> None:
        """A `forget` that begins after this will find the objects written so far, and commit."""
        if self.data.store is not None:
            self.data.store.check_not_erased(self.data.rows.ids)

    def _links(self, path: Location) -> Links:
        ids, origin = self.data.rows.ids.array(), int(checksum(absolute(path).encode())[:15], 16)
        # The file may name images that have since been forgotten, set aside or moved.
        is_edited = self.data.is_edited
        pairs, same = read_links(place(path), self.data.rows.names(), skip_unknown=is_edited)
        return Links.of(ids[pairs[same]], ids[pairs[~same]], origin)

    def _snapshot(self) -> Snapshot:
        state, stored = self._state, self._head.state if self._head and self._saved else None
        assert state is not None
        earlier = self._head if self._inherited else None
        self._head = Snapshot(
            method=self.method.name,
            settings=msgspec.to_builtins(self.method),
            format=self.data.rows.format,
            pin=self._pin(state.ids),
            n_samples=len(state.ids) + self._inherited,
            state=stored or self.model.objects.write(state),
            uses=self.method.objects_used(state),
            estimator=earlier.estimator if earlier else {},
            origins=earlier.origins if earlier else (),
            pending=self.data.rows.ids - state.ids,
        )
        self._saved = True
        return self._head

    def _pin(self, ids: IdSet) -> Pin:
        return self.data.pin(ids).seen_from(self.model.folder)

    def _check_data(self, head: Snapshot, *, chosen_by_user: bool) -> None:
        folder = self.model.folder
        if head.pin is None or head.n_inherited:
            self._check_new_to(head)
        if head.pin is None:
            return
        if not self.data.continues(head.pin):
            problem = (
                f"{self.data.path} has changed since {folder} was fitted on it"
                if self.data.path == head.pin.path
                else f"{folder} was fitted on {head.pin.path}, and {self.data.path} is other data"
            )
            raise InputError(
                f"{problem}.{self.data.change_since(head.pin)} A model can only take rows that are "
                "added to its own data: give a new folder for a new model."
            )
        if chosen_by_user and (head.pin.ids & self.data.all_ids) - self.data.rows.ids:
            raise InputError(
                f"{folder} has absorbed rows that `rows` leaves out. "
                "Give a range that includes them: only the new rows will be read."
            )

    def _check_new_to(self, head: Snapshot) -> None:
        """For a model that was merged or fitted in Python, and goes on with other data."""
        folder, path = self.model.folder, self.data.path
        check_not_forgotten(head.origins, folder)
        if len(self.data.rows):
            joint_format(head.headed_format, self.data.rows.format, str(folder), path)
        rows = self.data.rows
        if any(pin.ids & rows.ids and self.data.continues(pin) for pin in head.origins) or (
            not head.pin and share_images(pinned_digests(head.origins, folder), digests_of(rows))
        ):
            raise InputError(
                f"{folder} has learnt from images of {path} already, and they would count twice. "
                "Give only new images, or update the model that it came from and merge again."
            )

    @contextmanager
    def _as_sole_writer(self) -> Iterator[None]:
        """A rival's commit deletes what this writer has not committed, perhaps as it is written."""
        try:
            yield
        except ConflictError:
            self.model.release()
            raise
        except (OSError, DamagedError) as error:
            is_gone = getattr(error, "errno", None) in (None, errno.ENOENT, errno.ESTALE)
            if is_gone and self.model.overtaken:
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
        seen = pin.ids | snapshot.pending if pin is snapshot.pin else pin.ids
        if seen & store.erased or (has_old_label and method_named(snapshot.method).holds_labels):
            return True
    return False
