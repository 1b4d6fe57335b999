"""What a method must provide, and what it is given."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, cast

import msgspec
import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.links import Links
from bigsub.data.views import Hashed
from bigsub.errors import InputError, check_count, check_positive
from bigsub.execution.budget import Needs
from bigsub.execution.runner import APART, Combine, Joining, Runner
from bigsub.messages import setting
from bigsub.methods.plan import Plan, Runs
from bigsub.methods.projection import Projection
from bigsub.storage.ids import IdSet
from bigsub.storage.model import Objects

Result = TypeVar("Result")
Hashes = dict[IdSet, str]


class State(Protocol):
    """All that a method has learnt so far: a frozen dataclass of arrays, numbers and text."""

    @property
    def ids(self) -> IdSet:
        """The rows that it has learnt from."""


S = TypeVar("S", bound=State)


@dataclass
class FitContext:
    """One call to learn: the data, where to compute, and what is asked beyond the settings."""

    #: Every row that can be read. It need not hold the rows that the model has absorbed.
    data: Dataset
    runner: Runner
    #: Where a stored model keeps what it does not hold in memory.
    objects: Objects | None = None
    #: The number of refining passes that the result is to have had.
    refine: int = 0
    links: Links | None = None
    #: If wanted, the hashes of the runs that tasks read whole, which come nearly free.
    row_hashes: Hashes | None = None
    rows_read: int = 0

    def over_run(self, task: Callable[[Dataset], Result], run: Dataset, needs: Needs) -> Result:
        hashing = partial(_with_hash, task, self.row_hashes is not None)
        return self._taken(*self.runner.call("fit", hashing, run, needs))

    def over_runs(
        self,
        stage: str,
        task: Callable[[Dataset], Result],
        runs: Runs,
        needs: Needs,
        combine: Combine = APART.combine,
    ) -> Iterator[tuple[IdSet, Result]]:
        """The results of `task` in order, each for `runs.joined` runs, and with their ids."""
        hashing = partial(_with_hash, task, self.row_hashes is not None)
        data, joining = self.data.select(runs.ids), Joining(runs.joined, partial(_both, combine))
        for ids, both in self.runner.over_runs(stage, hashing, data, runs.run_rows, needs, joining):
            yield ids, self._taken(*both)

    def _taken(self, result: Result, hashes: Hashes) -> Result:
        if self.row_hashes is not None:
            self.row_hashes.update(hashes)
        return result


def _with_hash(
    task: Callable[[Dataset], Result], wanted: bool, run: Dataset
) -> tuple[Result, Hashes]:
    hashed = Hashed(run, run.format, run.ids)
    return task(hashed if wanted else run), {run.ids: hashed.found[0]} if hashed.found else {}


def _both(combine: Combine, *both: tuple[Any, Hashes]) -> tuple[Any, Hashes]:
    (earlier, hashes), (later, more) = both
    return combine(earlier, later), hashes | more


class Method(Protocol, Generic[S]):
    """A frozen dataclass whose fields are its settings. It changes nothing that it is given.

    Subclass this, write `plan` and `finish`, and pass the class to `registry.register`.
    """

    #: As users type it, and as a report prints it.
    name: ClassVar[str]
    title: ClassVar[str]
    #: The dataclasses in which its states and its finished models are stored.
    state_type: ClassVar[type]
    projection_type: ClassVar[type[Projection]]
    #: Whether its state holds labels, which `forget` must then erase too.
    holds_labels: ClassVar[bool] = False
    #: Whether it learns from must-links and cannot-links.
    takes_links: ClassVar[bool] = False
    #: Whether `n_components` may be a share of the variance.
    takes_share: ClassVar[bool] = False

    @abstractmethod
    def plan(self, state: S | None, fit: FitContext) -> Plan[S] | None:
        """The next work on the way to having absorbed `fit.data`, or None if there is none."""

    @abstractmethod
    def finish(self, state: S, fit: FitContext, previous: Projection | None) -> Projection:
        """The model that follows from the state. A solver may start from the `previous` one."""

    def without(self, state: S, gone: IdSet, fit: FitContext) -> S | None:
        """As much of the state as owes nothing to the rows that are gone. None starts again."""
        return None

    def continued(self, state: S, fit: FitContext) -> S:
        """The state with no ids, so that all of `fit.data` is new to it. It has no objects."""
        raise InputError(
            f"This {self.name} model was fitted in Python on data that bigsub cannot trace. Go on "
            "with `load(...).partial_fit(...)`, or give a new folder for a new model."
        )

    def inherited(self, state: S) -> int:
        """How many rows it had learnt when it was `continued`."""
        return 0

    def objects_used(self, state: S) -> tuple[str, ...]:
        """What it has written to `fit.objects` and still needs."""
        return ()

    def detached(self, state: S, objects: Objects) -> S:
        """The same state, using no stored object."""
        return state

    def rereads(self, state: S) -> IdSet:
        """The absorbed rows that it may have to read again."""
        return IdSet()

    def begins_with(self, fewer: Self) -> bool:
        """Whether its first components are those of the same method with fewer."""
        return False

    def unused_settings(self) -> dict[str, str]:
        """Settings that would have no effect, each with the choice that makes it so."""
        return {"refine": setting("method", self.name)}

    @staticmethod
    def describe(summary: dict[str, Any]) -> Iterable[str]:
        """Sentences for the figures in a finished model's `summary`."""
        return ()


def check_shared_settings(settings: Any) -> None:
    """The settings that every method has."""
    check_count("n_components", settings.n_components)
    check_count("spare", settings.spare, least=0)
    check_count("block_size", settings.block_size)
    check_positive("half_life", settings.half_life)
    check_positive("tolerance", getattr(settings, "tolerance", None))


def settings_of(method: type[Method[Any]]) -> list[str]:
    return [item.name for item in fields(cast(Any, method))]


def _plain_number(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(f"{value!r} cannot be saved: a model holds only arrays, numbers and text.")


def storable(settings: object) -> Any:
    """A method, or some of its settings, as plain numbers and text."""
    return msgspec.to_builtins(settings, enc_hook=_plain_number)
