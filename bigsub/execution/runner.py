"""Running tasks in parallel, and taking their results in order."""

import errno
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any, Protocol, TypeVar

from bigsub.data.dataset import Dataset
from bigsub.errors import StorageError
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.budget import Budget, Needs
from bigsub.messages import Progress, silent
from bigsub.storage.ids import IdSet

Item = TypeVar("Item")
Result = TypeVar("Result")

RETRY_PAUSES = (0.2, 2.0)
PASSING_ERRORS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN)


def persistently(task: Callable[[Item], Result], item: Item) -> Result:
    """Tasks only read, so one that meets a passing storage error can simply start again."""
    for pause in RETRY_PAUSES:
        try:
            return task(item)
        except (OSError, StorageError) as error:
            if isinstance(error, OSError) and error.errno not in PASSING_ERRORS:
                raise
        time.sleep(pause)
    return task(item)


class Pending(Protocol):
    def result(self) -> Any: ...

    def cancel(self) -> Any: ...


class Pool(Protocol):
    def width(self, needs: Needs) -> int:
        """How many such tasks should be under way now."""

    def bind(self, task: Callable[[Any], Any]) -> Callable[[Any], Pending]:
        """Something that starts `task` on an item. The task itself is sent only once."""


class Runner(ExitStack):
    """Starts its pool when work first calls for it, and stops it on leaving a `with` block."""

    def __init__(
        self, start: Callable[[ExitStack], Pool] | None, budget: Budget, progress: Progress = silent
    ) -> None:
        super().__init__()
        self.budget, self.progress = budget, progress
        self._start = start
        self._pool: Pool | None = None

    def call(self, task: Callable[[Item], Result], item: Item, needs: Needs) -> Result:
        """One task. Unless the workers are elsewhere, it runs in this thread."""
        if self.budget.remote:
            [result] = self.map(task, [item], needs)
            return result
        self.budget.require(needs)
        return persistently(task, item)

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], needs: Needs
    ) -> Iterator[Result]:
        results = self._results(task, iter(items), needs, self.budget.slots(needs))
        return self.enter_context(closing(results))

    def over_runs(
        self, stage: str, task: Callable[[Dataset], Result], data: Dataset, rows: int, needs: Needs
    ) -> Iterator[tuple[IdSet, Result]]:
        """The ids and the result of `task` for each run of so many `rows`, in order."""
        results, done = self.map(task, data.runs(rows), needs), 0
        self.progress(stage, done, len(data))
        for ids, result in zip(data.ids.pieces(rows), results, strict=True):
            self.progress(stage, done := done + len(ids), len(data))
            yield ids, result

    def _results(
        self, task: Callable[[Any], Any], items: Iterator[Any], needs: Needs, slots: int
    ) -> Any:
        first = list(itertools.islice(items, 2))
        alone = len(first) < (1 if self.budget.remote else 2)
        items = itertools.chain(first, items)
        with one_blas_thread():
            if alone or self._start is None:
                yield from (persistently(task, item) for item in items)
                return
            self._pool = self._pool or self._start(self)
            self._pool.width(needs)
            submit = self._pool.bind(task)
            window: deque[Pending] = deque()
            try:
                for item in items:
                    window.append(submit(item))
                    while len(window) >= min(slots, self._pool.width(needs)):
                        yield window.popleft().result()
                while window:
                    yield window.popleft().result()
            finally:
                for pending in window:
                    pending.cancel()
