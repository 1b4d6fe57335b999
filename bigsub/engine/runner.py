"""Running tasks in parallel, and taking their results in order."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any, Protocol, TypeVar

from bigsub.engine.blas import one_blas_thread
from bigsub.engine.budget import Budget, Needs

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pending(Protocol):
    def result(self) -> Any: ...

    def cancel(self) -> Any: ...


class Pool(Protocol):
    @property
    def threads(self) -> int: ...

    def bind(self, task: Callable[[Any], Any]) -> Callable[[Any], Pending]:
        """Something that starts `task` on an item. The task itself is sent only once."""


class Runner(ExitStack):
    """Starts its pool when work first calls for it, and stops it on leaving a `with` block."""

    def __init__(self, start: Callable[[ExitStack], Pool] | None, budget: Budget) -> None:
        super().__init__()
        self.budget = budget
        self._start = start
        self._pool: Pool | None = None

    def call(self, task: Callable[[Item], Result], item: Item, needs: Needs) -> Result:
        """One task. Unless the workers are elsewhere, it runs in this thread."""
        if self.budget.remote:
            [result] = self.map(task, [item], needs)
            return result
        self.budget.require(needs)
        return task(item)

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], needs: Needs
    ) -> Iterator[Result]:
        results = self._results(task, iter(items), self.budget.slots(needs))
        return self.enter_context(closing(results))

    def _results(self, task: Callable[[Any], Any], items: Iterator[Any], slots: int) -> Any:
        first = list(itertools.islice(items, 2))
        alone = len(first) < (1 if self.budget.remote else 2)
        items = itertools.chain(first, items)
        with one_blas_thread():
            if alone or self._start is None:
                yield from map(task, items)
                return
            self._pool = self._pool or self._start(self)
            submit = self._pool.bind(task)
            window: deque[Pending] = deque()
            try:
                for item in items:
                    window.append(submit(item))
                    # Twice the threads keeps workers busy while the coordinator is.
                    while len(window) >= min(slots, 2 * self._pool.threads):
                        yield window.popleft().result()
                while window:
                    yield window.popleft().result()
            finally:
                for pending in window:
                    pending.cancel()
