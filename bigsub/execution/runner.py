"""Running tasks in parallel, and taking their results in order."""

import errno
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from bigsub.data.dataset import Dataset
from bigsub.errors import StorageError
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.budget import Budget, Needs
from bigsub.messages import Progress, silent
from bigsub.storage.ids import IdSet

Item = TypeVar("Item")
Result = TypeVar("Result")
Combine = Callable[[Any, Any], Any]

RETRY_PAUSES = (0.2, 2.0)
#: While no task ends, the pool is asked this often whether workers have come or gone.
RECOUNT_SECONDS = 1.0
PASSING_ERRORS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN)


def persistently(task: Callable[[Item], Result], item: Item) -> Result:
    """Tasks commit nothing, so one that meets a passing storage error can simply start again."""
    for pause in RETRY_PAUSES:
        try:
            return task(item)
        except (OSError, StorageError) as error:
            if isinstance(error, OSError) and error.errno not in PASSING_ERRORS:
                raise
        time.sleep(pause)
    return task(item)


class Pending(Protocol):
    def done(self) -> bool: ...

    def add_done_callback(self, call: Callable[[Any], object], /) -> None: ...

    def result(self) -> Any: ...

    def cancel(self) -> Any: ...


class Pool(Protocol):
    def width(self, needs: Needs) -> int:
        """How many such tasks should be under way now."""

    def bind(self, stage: str, task: Callable[[Any], Any]) -> Callable[[Any], Pending]:
        """Something that starts `task` on an item. The task itself is sent only once."""

    def join(self, stage: str, combine: Combine, parts: Iterator[Pending]) -> Pending:
        """Has workers fold the results of `parts`, from the first to the last."""


@dataclass(frozen=True)
class Joining:
    """The results of so many consecutive tasks are combined on the workers, and come as one."""

    count: int
    combine: Combine


APART = Joining(1, lambda first, _: first)


class Runner(ExitStack):
    """Starts its pool when work first calls for it, and stops it on leaving a `with` block."""

    def __init__(
        self, start: Callable[[ExitStack], Pool] | None, budget: Budget, progress: Progress = silent
    ) -> None:
        super().__init__()
        self.budget, self.progress = budget, progress
        self._start = start
        self._pool: Pool | None = None

    @contextmanager
    def quietly(self) -> Iterator[Progress]:
        """Tasks report no progress meanwhile. It gives the callback to which they would."""
        loud, self.progress = self.progress, silent
        try:
            yield loud
        finally:
            self.progress = loud

    def call(self, stage: str, task: Callable[[Item], Result], item: Item, needs: Needs) -> Result:
        """One task. Unless the workers are elsewhere, it runs in this thread."""
        if self.budget.remote:
            [result] = self.map(stage, task, [item], needs)
            return result
        self.budget.require(needs)
        return persistently(task, item)

    def map(
        self,
        stage: str,
        task: Callable[[Item], Result],
        items: Iterable[Item],
        needs: Needs,
        joining: Joining = APART,
    ) -> Iterator[Result]:
        """The results, in order. `stage` names the tasks on Dask's dashboard."""
        self.budget.require(needs)
        return self.enter_context(closing(self._results(stage, task, iter(items), needs, joining)))

    def over_runs(
        self,
        stage: str,
        task: Callable[[Dataset], Result],
        data: Dataset,
        rows: int,
        needs: Needs,
        joining: Joining = APART,
    ) -> Iterator[tuple[IdSet, Result]]:
        """Each result of `task` on runs of so many `rows`, with the ids that it stands for."""
        results, done = self.map(stage, task, data.runs(rows), needs, joining), 0
        self.progress(stage, done, len(data))
        for ids, result in zip(data.ids.pieces(rows * joining.count), results, strict=True):
            self.progress(stage, done := done + len(ids), len(data))
            yield ids, result

    def _results(
        self,
        stage: str,
        task: Callable[[Any], Any],
        items: Iterator[Any],
        needs: Needs,
        joining: Joining,
    ) -> Generator[Any, None, None]:
        first = list(islice(items, 2))
        alone = len(first) < (1 if self.budget.remote else 2)
        items = chain(first, items)
        groups = (chain([item], islice(items, joining.count - 1)) for item in items)
        with one_blas_thread():
            if alone or self._start is None:
                work = partial(persistently, task)
                yield from (reduce(joining.combine, map(work, group)) for group in groups)
                return
            pool = self._pool = self._pool or self._start(self)
            with closing(_Window(pool, stage, task, needs, self.budget.slots(needs))) as window:
                yield from window.results(groups, joining.combine)


class _Window:
    """Keeps as many tasks under way as the workers and the memory allow, and no more."""

    def __init__(
        self, pool: Pool, stage: str, task: Callable[[Any], Any], needs: Needs, slots: int
    ) -> None:
        pool.width(needs)
        self._pool, self._stage, self._submit = pool, stage, pool.bind(stage, task)
        self._width = lambda: min(slots, pool.width(needs))
        self._running: set[Pending] = set()
        self._ended: SimpleQueue[Pending] = SimpleQueue()
        self._unread: deque[Pending] = deque()

    def results(self, groups: Iterable[Iterator[Any]], combine: Combine) -> Iterator[Any]:
        unread = self._unread
        for group in groups:
            unread.append(self._pool.join(self._stage, combine, map(self._started, group)))
            # One at a time, or the workers would run dry while the caller is busy with them.
            if unread[0].done():
                yield self._next()
            while len(unread) >= self._width():
                yield self._next()
        while unread:
            yield self._next()

    def close(self) -> None:
        for pending in (*self._unread, *self._running):
            pending.cancel()

    def _started(self, item: Any) -> Pending:
        while self._still_running() >= self._width():
            with suppress(Empty):
                self._running.remove(self._ended.get(timeout=RECOUNT_SECONDS))
        self._running.add(pending := self._submit(item))
        pending.add_done_callback(self._ended.put)
        return pending

    def _next(self) -> Any:
        result = self._unread[0].result()
        self._unread.popleft()
        self._still_running()
        return result

    def _still_running(self) -> int:
        """Lets go of the tasks that have ended, and so of their results."""
        while not self._ended.empty():
            self._running.remove(self._ended.get())
        return len(self._running)
