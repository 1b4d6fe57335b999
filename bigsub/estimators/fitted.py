"""What an estimator has learnt, and the rows that it has yet to learn."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any, cast

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.links import Links
from bigsub.data.retained import Copy, retain
from bigsub.data.views import Joined, Labelled
from bigsub.execution.compute import ambient_runner
from bigsub.methods.method import FitContext, Method
from bigsub.methods.projection import Projection
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.pin import Pin
from bigsub.training.loop import learn

#: Batches wait until there are so many of them, or of their values.
MOST_WAITING_BATCHES, MOST_WAITING_VALUES = 1024, 1 << 24
#: Shorter batches are read faster once they have been copied into one.
LEAST_BATCH_ROWS = 32
#: Larger values might overflow, and that must be an error of the call that brings them.
LARGEST_WAITING = 1e100


@dataclass
class FittedState:
    """A state, and the model that follows from it, which is worked out only when it is needed."""

    method: Method[Any]
    format: ImageFormat
    state: Any
    #: Where the data lies, if it all came from one store.
    pin: Pin | None
    #: The rows that the state may have to read again.
    retained: Dataset
    previous: Projection | None = None
    #: Stores that it has learnt from, other than as `pin` says. `forget` must know of those too.
    origins: tuple[Pin, ...] = ()
    #: Copies of small batches, which are learnt far faster together than one by one.
    waiting: tuple[Dataset, ...] = ()
    #: For a kernel model, what maps features back to rows, once that has been asked for.
    inverse: Any = field(default=None, init=False)

    @classmethod
    def of(
        cls, method: Method[Any], data: Dataset, links: Links | None, pin: Pin | None, refine: int
    ) -> FittedState:
        state, retained = _learnt(method, None, data, data.ids, links, refine)
        return cls(method, data.format, state, pin, retained)

    @property
    def ids(self) -> IdSet:
        """Of all rows that it was given."""
        if not self.waiting:
            return self.state.ids
        return self.state.ids | IdSet.span(self.waiting[0].ids.start, self.waiting[-1].ids.stop)

    @property
    def count(self) -> int:
        return len(self.ids) + self.method.inherited(self.state)

    @property
    def pins(self) -> tuple[Pin, ...]:
        return (self.pin, *self.origins) if self.pin else self.origins

    @cached_property
    def projection(self) -> Any:
        assert not self.waiting
        with ambient_runner(None, (len(self.ids), self.format.n_features)) as runner:
            return self.method.finish(self.state, FitContext(self.retained, runner), self.previous)

    def truncated(self, k: int) -> FittedState:
        fewer = replace(self, method=replace(cast(Any, self.method), n_components=k))
        fewer.projection = self.projection.truncated(k)
        return fewer

    def changed(self, **changes: Any) -> FittedState:
        """With a state that no longer follows from one store."""
        latest = vars(self).get("projection", self.previous)
        return replace(replace(self, pin=None, previous=latest, origins=self.pins), **changes)

    def with_rows(self, method: Method[Any], new: Dataset, links: Links | None) -> FittedState:
        before = self.caught_up()
        data = Joined.of(before.retained, new)
        state, retained = _learnt(method, before.state, data, new.ids, links)
        return before.changed(method=method, state=state, retained=retained)

    def with_rows_waiting(self, new: Dataset) -> FittedState:
        """The same as `with_rows`, but the work is put off if the rows are few."""
        first = self.waiting[0] if self.waiting else new
        values = (new.ids.stop - first.ids.start) * new.format.n_features
        if first.format != new.format:
            return self.caught_up().with_rows_waiting(new)
        if values >= MOST_WAITING_VALUES or len(self.waiting) >= MOST_WAITING_BATCHES:
            return replace(self, waiting=(*self.waiting, new)).caught_up()
        copy = Copy.of(new)
        if copy.rows.itemsize > 4 and np.abs(copy.rows).max() > LARGEST_WAITING:
            return self.with_rows(self.method, new, None)
        kept = copy.dataset()
        kept = replace(new, inner=kept) if isinstance(new, Labelled) else kept
        return self.changed(waiting=(*self.waiting, kept))

    def caught_up(self) -> FittedState:
        if not self.waiting:
            return self
        new = Joined.of(*self.waiting)
        if len(new) < LEAST_BATCH_ROWS * len(self.waiting):
            new = Labelled(Copy.of(new).dataset(), new.format, new.ids, new.labels())
        return replace(self, waiting=()).with_rows(self.method, new, None)


def _learnt(
    method: Method[Any], state: Any, data: Dataset, new: IdSet, links: Links | None, refine: int = 0
) -> tuple[Any, Dataset]:
    """The later state, and the rows that it may have to read again."""
    with ambient_runner(data, (len(new), data.format.n_features)) as runner:
        states = learn(method, state, FitContext(data, runner, refine=refine or 0, links=links))
        [state] = deque(chain([state], states), maxlen=1)
    return state, retain(data.select(data.ids & method.rereads(state)), new)
