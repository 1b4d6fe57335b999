"""Making a model match its data, with checkpoints on the way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import msgspec

from bigsub.engine.data import Data, open_data
from bigsub.engine.job import Job
from bigsub.engine.registry import State, method_named
from bigsub.engine.runner import Runner
from bigsub.errors import DamagedError, InputError
from bigsub.ids import IdSet
from bigsub.methods.discriminant import IcdcaSettings
from bigsub.methods.projection import Projection
from bigsub.methods.supervision import Links
from bigsub.places import Location, absolute, place
from bigsub.progress import Progress
from bigsub.sources.constraints import read_constraints
from bigsub.storage.groups import checksum
from bigsub.storage.model import Model, Pin, Snapshot, Version
from bigsub.storage.pacing import Pacer


class Fitting:
    """One writer's turn at a model. `given` holds the settings that the user named."""

    def __init__(
        self, data: Location | Data, model: Location, method: str | None, given: dict[str, Any]
    ) -> None:
        self.model = Model(model, writing=True)
        self._head = self.model.manifest.head if self.model.manifest else None
        self.data = open_data(data, like=self._head.pin if self._head else None)
        self.method = method_named(self._head.method if self._head else method or "pca")
        if method not in (None, self.method.name):
            raise self._contradiction("method", self.method.name, method_named(str(method)).name)
        self.settings = self._settings(given)
        if self._head:
            self._check_data(self._head)
        self.rows_read = 0
        #: None until there is cause to read it.
        self._state: State | None = None
        self._saved = True

    @property
    def state(self) -> State | None:
        if self._state is None and self._head:
            with self._as_sole_writer():
                self._state = self.model.objects.read(self._head.state, self.method.state)
        return self._state

    def learn(
        self,
        runner: Runner,
        progress: Progress,
        refine: int = 0,
        constraints: Location | None = None,
    ) -> None:
        if refine and isinstance(self.settings, IcdcaSettings):
            raise InputError(f"--refine does not apply to --method {self.method.name}.")
        links = None if constraints is None else self._links(constraints)
        job = Job(self.data.rows, runner, self.model.objects, refine, progress, links)
        pacer = Pacer()
        with self._as_sole_writer():
            try:
                for state in self.method.learner.learn(self.settings, self.state, job):
                    self._state, self._saved = state, False
                    if pacer.due:
                        with pacer.checkpoint():
                            self.checkpoint()
            except KeyboardInterrupt:
                self.checkpoint()
                raise
        self.rows_read += job.rows_read

    def checkpoint(self) -> None:
        if not self._saved:
            self.model.checkpoint(self._snapshot())

    def up_to_date(self) -> Version | None:
        """The published version, if another would be no different."""
        published = self.model.published
        if not published or not self._saved or published.snapshot != self._head:
            return None
        old, new = published.snapshot.pin, self._pin(self.data.rows.ids)
        if old is None or _unplaced(old) != _unplaced(new):
            return None
        if old != new:
            self.model.repin(new)
        return self.model.published

    def projection(self, runner: Runner) -> Projection:
        job = Job(self.data.rows, runner, self.model.objects)
        with self._as_sole_writer():
            return self.method.learner.finish(self.settings, self.state, job)

    def publish(self, projection: Projection) -> Version:
        with self._as_sole_writer():
            return self.model.publish(self._snapshot(), projection, projection.summary())

    def _links(self, path: Location) -> Links:
        if self.method.name != "icdca":
            raise InputError("--constraints applies only to --method icdca.")
        ids, origin = self.data.rows.ids.array(), int(checksum(absolute(path).encode())[:15], 16)
        must, cannot = read_constraints(place(path), self.data.rows.names())
        return Links.of(ids[must], ids[cannot], origin)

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

    def _settings(self, given: dict[str, Any]) -> Any:
        given = {name: value for name, value in given.items() if value is not None}
        known = {field.name for field in fields(self.method.settings)}
        if foreign := sorted(given.keys() - known):
            raise InputError(
                f"{_option(foreign[0])} does not apply to --method {self.method.name}."
            )
        if not self._head:
            return self.method.settings(**given)
        held = self.method.settings_of(self._head)
        for name, value in given.items():
            if value != getattr(held, name):
                raise self._contradiction(name, getattr(held, name), value)
        return held

    def _contradiction(self, name: str, held: object, given: object) -> InputError:
        option = _option(name)
        made = f"without {option}" if held is None else f"with {option} {held}"
        return InputError(
            f"{self.model.folder} was fitted {made}, so it cannot go on with {option} {given}. "
            "Leave that out, or give a new folder for a new model."
        )

    def _check_data(self, head: Snapshot) -> None:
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
        if head.pin.ids - self.data.rows.ids:
            raise InputError(
                f"{folder} has absorbed rows that --rows leaves out. "
                "Give a range that includes them: only the new rows will be read."
            )

    @contextmanager
    def _as_sole_writer(self) -> Iterator[None]:
        """A rival's commit deletes what this writer has not committed, perhaps as it is written."""
        try:
            yield
        except (OSError, DamagedError):
            if self.model.overtaken:
                raise self.model.conflict() from None
            raise


def _unplaced(pin: Pin) -> Pin:
    return replace(pin, path="", relative_path="", dataset=None, labels=None)


def _option(setting: str) -> str:
    return "-k" if setting == "n_components" else f"--{setting.replace('_', '-')}"
