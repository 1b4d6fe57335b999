"""Where a command computes."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bigsub.data.dataset import Dataset
from bigsub.errors import InputError, check_count, check_positive
from bigsub.execution import machine
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.budget import Budget
from bigsub.execution.pools import process_pool, thread_pool
from bigsub.execution.runner import Pool, Runner
from bigsub.execution.slurm import Slurm
from bigsub.messages import Progress, silent
from bigsub.storage.locations import absolute, place
from bigsub.storage.place import Location

MEMORY_SHARE = 0.75
WAIT_SECONDS = 120.0
MANY_VALUES, SHORT_ROWS = 1 << 22, range(48, 512)


@dataclass(frozen=True)
class Compute:
    """Where a command computes, and how much memory it may use.

    Give at most one of `workers`, `scheduler`, `scheduler_file` and `slurm`. The estimators do not
    take this object; they use threads, or the active Dask client for data that is not in memory.

    Parameters
    ----------
    workers : int, default=None
        The number of workers on this machine. By default, there is one for each core.
    scheduler : str, distributed.Client or Dask cluster, default=None
        The address of a Dask scheduler, or a client or cluster that is running. bigsub leaves
        those open. The workers must be able to read the data.
    scheduler_file : str or path-like, default=None
        The file in which a Dask scheduler has written its address.
    memory : int or str, default=None
        The limit for one machine, in bytes or as text such as "4GB". By default, it is 75% of what
        the machine, container or Slurm job has. bigsub shrinks its blocks to fit, and refuses to
        start if it cannot.
    wait : float, default=120.0
        How many seconds to wait while a cluster has no worker.
    slurm : bigsub.execution.slurm.Slurm, default=None
        Start the workers as Slurm jobs. It is normally set by a job file's ``[cluster]`` table; see
        docs/clusters.md.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> np.save("digits.npy", load_digits().images)
    >>> compute = bigsub.Compute(workers=2, memory="1GB")
    >>> bigsub.fit("digits.npy", "model", n_components=10, compute=compute).n_samples
    1797
    """

    workers: int | None = None
    scheduler: Any = None
    scheduler_file: Any = None
    memory: int | str | None = None
    wait: float = WAIT_SECONDS
    slurm: Slurm | None = None

    def __post_init__(self) -> None:
        check_count("workers", self.workers)
        check_positive("wait", self.wait)
        if sum(map(bool, (self.workers, self.scheduler, self.scheduler_file, self.slurm))) > 1:
            raise InputError(
                "Give only one of `workers`, `scheduler`, `scheduler_file` and [cluster]."
            )
        is_live = any(hasattr(self.scheduler, name) for name in ("submit", "scheduler_address"))
        if not (is_live or isinstance(self.scheduler, str | None)):
            raise InputError(
                "`scheduler` takes an address, a Dask client or a Dask cluster, and was given "
                f"{type(self.scheduler).__name__}."
            )
        if self.scheduler_file is not None and not Path(self.scheduler_file).is_file():
            raise InputError(f"There is no scheduler file {self.scheduler_file}.")
        _ = self.budget

    @property
    def is_remote(self) -> bool:
        return bool(self.scheduler or self.scheduler_file or self.slurm)

    @property
    def budget(self) -> Budget:
        total = _default_memory() if self.memory is None else _parse_size(self.memory)
        return Budget(total, self.is_remote)

    def runner(
        self, *data: Dataset, places: Sequence[Location] = (), progress: Progress = silent
    ) -> Runner:
        """A cluster's workers must be able to see the data, and those of `places` that exist."""
        if self.is_remote:
            seen = [*(rows.location for rows in data if rows.location), *places]
            start: Callable[[ExitStack], Pool] = partial(self._cluster, seen)
        else:
            start = partial(thread_pool, self.workers or machine.cores())
        runner = Runner(start, self.budget, progress)
        runner.enter_context(one_blas_thread())
        return runner

    def decoder(self, places: Sequence[Location], *, worth_processes: bool) -> Runner:
        """Decoding images holds the interpreter lock, so it needs processes."""
        if self.is_remote:
            return self.runner(places=places)
        workers = self.workers or machine.cores()
        start = partial(process_pool, workers) if worth_processes and workers > 1 else None
        return Runner(start, self.budget)

    def _cluster(self, places: Sequence[Location], resources: ExitStack) -> Pool:
        from bigsub.execution import cluster

        if self.slurm:
            pool = self.slurm.start(self.wait, resources)
        else:
            file = None if self.scheduler_file is None else str(self.scheduler_file)
            pool = cluster.remote_cluster(self.scheduler, file, self.wait, resources)
        pool.places = [absolute(name) for name in places if place(name).exists()]
        return pool


def ambient_runner(data: Dataset | None, shape: tuple[int, int] = (0, 0)) -> Runner:
    """For the estimators: the active Dask client if the data is lazy, and threads otherwise.

    BLAS keeps its threads only for a few long rows, judged by the `shape` of what is to be learnt.
    They spin after their work, which slows tasks, and they can stall a small decomposition.
    """
    runner = _ambient_runner(data)
    if math.prod(shape) >= MANY_VALUES or shape[1] in SHORT_ROWS:
        runner.enter_context(one_blas_thread())
    return runner


def _ambient_runner(data: Dataset | None) -> Runner:
    if data is not None and data.is_portable and (distributed := sys.modules.get("distributed")):
        try:
            client = distributed.default_client()
        except ValueError:
            pass
        else:
            from bigsub.execution.cluster import DaskPool

            pool = DaskPool(client, WAIT_SECONDS, places=[data.location] if data.location else [])
            return Runner(lambda _: pool, Budget(_default_memory(), remote=True))
    return Runner(partial(thread_pool, machine.cores()), Budget(_default_memory()))


def _default_memory() -> int:
    return int(MEMORY_SHARE * machine.memory())


def _parse_size(size: int | str) -> int:
    from dask.utils import parse_bytes

    try:
        return parse_bytes(size.replace(",", ".") if isinstance(size, str) else size)
    except ValueError:
        raise InputError(f"`memory` takes a size such as 4GB or 512MiB, not {size!r}.") from None
