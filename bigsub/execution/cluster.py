"""All that bigsub asks of Dask's distributed scheduler."""

from __future__ import annotations

import logging
import os
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import dask
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from bigsub import __version__
from bigsub.data.dataset import Dataset
from bigsub.errors import ClusterError
from bigsub.execution.allocator import reuse_freed_memory
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.budget import Needs
from bigsub.execution.runner import Combine, persistently
from bigsub.execution.worker_checks import (
    check_workers,
    mismatch,
    results_at_once,
    tasks_at_once,
)
from bigsub.storage.ids import new_id

CONNECT_SECONDS = 30
#: How often the workers are counted, since they may come and go.
POLL_SECONDS = 2.0
#: So much work is kept waiting. An adaptive cluster grows if it sees over 5 s for each thread.
BACKLOG_SECONDS, MOST_TASKS_A_THREAD = 15, 32
LOOPBACK_HTTP = "127.0.0.1:0"


@dataclass
class DaskPool:
    client: Client
    #: How long the cluster may be without workers, not counting while some are `queued`.
    wait: float
    queued: Callable[[], bool] = lambda: False
    advice: str = "Start some with `dask worker`."
    #: What every worker must see.
    places: Sequence[str] = ()
    _workers: dict[str, dict[str, Any]] = field(default_factory=dict)
    _counted: float = -POLL_SECONDS
    #: The worker of each task that has not been seen to end; and when the latest ones were.
    _placed: dict[Future, str] = field(default_factory=dict)
    _ends: deque[float] = field(default_factory=deque)

    def width(self, needs: Needs) -> int:
        workers = self.workers().items()
        fitting = sum(tasks_at_once(address, worker, needs) for address, worker in workers)
        if fitting < (threads := sum(worker["nthreads"] for _, worker in workers)):
            return fitting
        while self._ends and self._ends[0] < time.monotonic() - BACKLOG_SECONDS:
            self._ends.popleft()
        # Twice the threads keeps workers busy while the coordinator is.
        room = sum(results_at_once(worker, needs) for _, worker in workers)
        return max(min(len(self._ends), room, MOST_TASKS_A_THREAD * threads), 2 * threads)

    def workers(self) -> dict[str, dict[str, Any]]:
        """Waits until there are some, and checks each that is new."""
        deadline, demand = time.monotonic() + self.wait, None
        while not self._workers or time.monotonic() > self._counted + POLL_SECONDS:
            with _explained(OSError):
                found = self._described()
                if new := found.keys() - self._workers.keys():
                    check_workers(self.client, list(new), self.places)
            self._workers, self._counted = found, time.monotonic()
            if found:
                break
            # An adaptive cluster starts no worker until it has a task.
            demand = demand or self._submit("start", int)
            if self.queued():
                deadline = time.monotonic() + self.wait
            elif time.monotonic() > deadline:
                raise ClusterError(
                    f"The cluster has had no worker for {self.wait:g} s. {self.advice}"
                )
            time.sleep(min(POLL_SECONDS, self.wait) / 10)
        return self._workers

    def bind(self, stage: str, task: Callable[[Any], Any]) -> Callable[[Any], _Pending]:
        # Submitted, not scattered: the scheduler can make it again if its worker dies.
        shared = self._submit(f"{stage}-setup", _unchanged, _Opaque(task))

        def start(item: Any) -> _Pending:
            if isinstance(item, Dataset) and item.graph is not None:
                given = _Opaque(item.holding(None)), self.client.compute(item.graph)
                return _Pending(self._submit(stage, _run, __version__, shared, *given), self)
            # Left to itself, Dask would queue every task on the one worker that holds `shared`.
            near = {"workers": (idlest := self._idlest()), "allow_other_workers": True}
            future = self._submit(stage, _run, __version__, shared, _Opaque(item), **near)
            self._placed[future] = idlest
            return _Pending(future, self)

        return start

    def join(self, stage: str, combine: Combine, parts: Iterator[Any]) -> _Pending:
        first, *others = parts
        if not others:
            return first
        futures = [part.future for part in (first, *others)]
        # It goes before the tasks that wait, since it frees the memory of its parts.
        joined = self._submit(f"{stage}-merge", _reduce, _Opaque(combine), *futures, priority=1)
        return _Pending(joined, self)

    def _idlest(self) -> str:
        for future in [future for future in self._placed if future.done()]:
            del self._placed[future]
            self._ends.append(time.monotonic())
        busy, workers = Counter(self._placed.values()), self.workers()
        return min(workers, key=lambda name: (busy[name] + 1) / workers[name]["nthreads"])

    def _described(self) -> dict[str, dict[str, Any]]:
        # `scheduler_info` alone would hide a lost connection.
        if self.client.status != "running":
            raise CommClosedError
        return self.client.scheduler_info(n_workers=-1)["workers"] if self.client.nthreads() else {}

    def _submit(self, name: str, task: Callable[..., Any], *arguments: Any, **how: Any) -> Future:
        with _explained(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if self.client.status != "running":
                raise CommClosedError
            # With a timeout, tasks that are submitted together may start in any order.
            key = f"bigsub-{name}-{new_id()}"
            return self.client.submit(task, *arguments, key=key, fifo_timeout=0, **how)


def quietly() -> AbstractContextManager[Any]:
    """No profiler, and nothing served over HTTP."""
    quiet = {
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    return dask.config.set(quiet)


def remote_cluster(address: Any, file: str | None, wait: float, resources: ExitStack) -> DaskPool:
    """`address` may also be a cluster, or a client, which is then used as it is."""
    if isinstance(address, Client):
        return DaskPool(address, wait)
    # Dask logs, with tracebacks, what is about to be said in a sentence.
    for logger in map(logging.getLogger, ("distributed", "distributed.client")):
        resources.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
    try:
        timeout = min(CONNECT_SECONDS, wait)
        client = _ClosedByHand(address, scheduler_file=file, timeout=timeout, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        raise ClusterError(
            f"The scheduler at {address or file} cannot be reached ({error}). Check the address, "
            "that `dask scheduler` is running, and for tls:// the certificates."
        ) from None
    return DaskPool(resources.enter_context(client), wait)


class _ClosedByHand(Client):
    def __del__(self) -> None:
        """One that never connected would hang here, and then print a traceback."""


class _Opaque:
    """Keeps Dask from searching a value for keys and taking its dataclasses apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unchanged(value: _Opaque) -> _Opaque:
    return value


def _run(version: str, task: _Opaque, item: _Opaque, computed: Any = None) -> Any:
    """`computed` is the Dask array of the dataset `item`, if it had one."""
    if version != __version__:
        raise ClusterError(mismatch("A worker", __version__, version))
    # Only a worker in a process of its own has this.
    if "MALLOC_TRIM_THRESHOLD_" in os.environ:
        reuse_freed_memory()
    with one_blas_thread():
        return persistently(
            task.value, item.value if computed is None else item.value.holding(computed)
        )


def _reduce(combine: _Opaque, *parts: Any) -> Any:
    with one_blas_thread():
        return reduce(combine.value, parts)


@dataclass(frozen=True, eq=False)
class _Pending:
    future: Future
    pool: DaskPool

    def done(self) -> bool:
        return self.future.done()

    def add_done_callback(self, call: Callable[[Any], object]) -> None:
        self.future.add_done_callback(lambda _: call(self))

    def result(self) -> Any:
        with _explained():
            while not self.future.done():
                try:
                    self.future.exception(POLL_SECONDS)
                except TimeoutError:
                    self.pool.workers()
            return self.future.result()

    def cancel(self) -> None:
        self.future.release()


@contextmanager
def _explained(lost: type[OSError] = CommClosedError) -> Iterator[None]:
    """`lost` is the error that means a lost connection here."""
    try:
        yield
    except KilledWorker:
        raise ClusterError(
            "One task ended several workers in turn, most likely by exhausting their memory. "
            "Set `memory` to the limit of a worker, and run this again."
        ) from None
    except ModuleNotFoundError as error:
        raise ClusterError(
            f"A worker lacks {error.name}. Install the same on every machine."
        ) from None
    except (CancelledError, lost) as error:
        raise ClusterError(
            "The connection to the scheduler was lost. Run this again to go on from the last "
            "checkpoint."
        ) from error
