"""All that bigsub asks of Dask's distributed scheduler."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.comm import CommClosedError

from bigsub.dataset import Dataset
from bigsub.engine.blas import one_blas_thread
from bigsub.errors import ClusterError

CONNECT_SECONDS = 30
WORKER_WAIT_SECONDS = 120


@dataclass(frozen=True)
class DaskPool:
    client: Client
    threads: int

    @classmethod
    def of(cls, client: Client) -> DaskPool:
        try:
            client.wait_for_workers(1, timeout=WORKER_WAIT_SECONDS)
        except TimeoutError:
            raise ClusterError(
                f"No worker joined the cluster within {WORKER_WAIT_SECONDS} seconds. "
                "Start some with `dask worker`."
            ) from None
        return cls(client, sum(client.nthreads().values()))

    def bind(self, task: Callable[[Any], Any]) -> Callable[[Any], _Pending]:
        # Submitted, not scattered: the scheduler can make it again if its worker dies.
        shared = self._submit(_unchanged, _Opaque(task))

        def start(item: Any) -> _Pending:
            given = item.for_dask() if isinstance(item, Dataset) else item
            given = self.client.compute(given) if isinstance(given, Delayed) else _Opaque(given)
            return _Pending(self._submit(_run, shared, given))

        return start

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        with _explained(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, pure=False)


def local_cluster(workers: int, resources: ExitStack) -> DaskPool:
    """Threads start at once and are as fast as processes, since NumPy releases the lock."""
    quiet = {
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    resources.enter_context(dask.config.set(quiet))
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        # Each of these three is needed to keep every socket on loopback.
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        # With no limit, nothing made from faces is spilled to a temporary folder.
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
    resources.enter_context(cluster)
    return DaskPool(resources.enter_context(Client(cluster, set_as_default=False)), workers)


def remote_cluster(address: str | None, file: str | None, resources: ExitStack) -> DaskPool:
    try:
        client = Client(address, scheduler_file=file, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"The scheduler at {address or file} cannot be reached ({error}). "
            "Check the address, and that `dask scheduler` is running."
        ) from None
    return DaskPool.of(resources.enter_context(client))


class _Opaque:
    """Keeps Dask from searching a value for keys and taking its dataclasses apart."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unchanged(value: _Opaque) -> _Opaque:
    return value


def _run(task: _Opaque, item: Any) -> Any:
    with one_blas_thread():
        return task.value(item.value if isinstance(item, _Opaque) else item)


@dataclass(frozen=True)
class _Pending:
    future: Future

    def result(self) -> Any:
        with _explained():
            return self.future.result()

    def cancel(self) -> None:
        self.future.release()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise ClusterError(
            "One task ended several workers in turn, most likely by exhausting their memory. "
            "Give --memory the limit of a worker, and run this again."
        ) from None
    except (CancelledError, CommClosedError) as error:
        raise ClusterError(
            "The connection to the scheduler was lost. Run this again to go on from the last "
            "checkpoint."
        ) from error
