"""What a fit is about to do, as a value that can be shown or followed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

from bigsub.execution.budget import Needs
from bigsub.linalg.probe import Probe
from bigsub.storage.ids import IdSet
from bigsub.storage.manifest import NO_IDS

S = TypeVar("S")
T = TypeVar("T")
NO_NEEDS = Needs(0, 0)


@dataclass(frozen=True)
class Plan(Generic[S]):
    #: Does the work, and yields a state after each step. Any of them may become a checkpoint.
    steps: Callable[[], Iterable[S]]
    #: The rows that it absorbs, or passes over again to refine the model.
    rows: int = 0
    tasks: int = 0
    schedule: str = "fold"
    #: Rows that it reads beyond those, counting each as often as it is read.
    rows_reread: int = 0
    needs: Needs = NO_NEEDS
    checkpoint_bytes: int = 0
    #: Spares asking the method for another plan afterwards.
    is_last: bool = False

    def map(self, wrap: Callable[[S], T]) -> Plan[T]:
        """The same plan, for a state that holds this one's."""
        return replace(cast(Any, self), steps=lambda: map(wrap, self.steps()))


@dataclass(frozen=True)
class Runs:
    """Rows still to absorb, cut into runs. A state keeps it, so that a restart cuts the same."""

    ids: IdSet
    run_rows: int
    block_rows: int
    #: Whether tasks sum their exact scatter; and the least variance wanted of it, if that is known.
    summed: bool = False
    floor: float = 0.0
    #: The probe under which they sweep instead, and the rows from which it was learnt.
    probe: Probe | None = None
    sources: IdSet = NO_IDS
    #: The workers merge the results of so many runs, and the coordinator gets them as one.
    joined: int = 1

    @staticmethod
    def resumed(kept: Runs | None, new: IdSet) -> Runs | None:
        """The runs in a checkpoint, unless some of their rows have gone."""
        return kept if kept and not kept.ids - new else None

    @property
    def count(self) -> int:
        return math.ceil(len(self.ids) / self.run_rows)

    @property
    def results(self) -> int:
        return math.ceil(self.count / self.joined)

    def after(self, done: IdSet) -> Runs | None:
        return replace(self, ids=self.ids - done) if self.ids - done else None
