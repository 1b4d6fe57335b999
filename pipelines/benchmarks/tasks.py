"""How many workers a fit could use: its work against its critical path, from real task times."""

import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import Any

from bigsub import Compute
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.budget import Needs
from bigsub.execution.runner import Combine, Runner
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer
from pipelines.benchmarks.harness import Options, bigsub, print_table, stopwatch


@dataclass
class TimedPool:
    """Runs each task at once, in the caller's thread. All other time is the coordinator's."""

    #: For each set of tasks that could run side by side: when each would end if all did.
    ends: list[list[float]] = field(default_factory=list)
    seconds: float = 0.0
    count: int = 0

    def width(self, needs: Needs) -> int:
        return 1

    def bind(self, stage: str, task: Callable[[Any], Any]) -> Callable[[Any], Future]:
        self.ends.append(ends := [])

        def start(item: Any) -> Future:
            self.count += 1
            return self._timed(lambda: task(item), ends, 0.0)

        return start

    def join(self, stage: str, combine: Combine, parts: Iterator[Any]) -> Future:
        done = list(parts)
        results, after = (part.result() for part in done), max(part.end for part in done)
        return self._timed(lambda: reduce(combine, results), done[0].ends, after)

    def _timed(self, action: Callable[[], Any], ends: list[float], after: float) -> Future:
        future, started = Future(), time.perf_counter()
        future.set_result(action())
        self.seconds += (seconds := time.perf_counter() - started)
        future.end, future.ends = after + seconds, ends
        ends.append(future.end)
        return future


def timed_fit(store: Path, model: Path, request: FitRequest) -> tuple[TimedPool, float]:
    """Its tasks, and all of its seconds but for starting Python."""
    shutil.rmtree(model, ignore_errors=True)
    pool, budget = TimedPool(), replace(Compute().budget, remote=True)
    with one_blas_thread(), stopwatch() as whole, Runner(lambda _: pool, budget) as tasks:
        Trainer(store, model, request).train(tasks)
    return pool, whole["seconds"]


def run(options: Options) -> None:
    store, table = options.scratch / "store", []
    bigsub("ingest", options.faces, store, *["--labels", options.labels] * bool(options.labels))
    for method in ("kpca", "icdca", "fisher") if options.labels else ("pca",):
        request = FitRequest(method, settings={"n_components": options.k})
        fits = [
            timed_fit(store, options.scratch / "model", request) for _ in range(options.repeats)
        ]
        pool, work = sorted(fits, key=lambda fit: fit[1])[len(fits) // 2]
        own, in_tasks = work - pool.seconds, sum(map(max, pool.ends))
        times = (f"{seconds:.2f} s" for seconds in (work, own, in_tasks))
        table.append([f"`{method}`", pool.count, *times, f"{work / (own + in_tasks):.1f}"])
    print_table(["", "Tasks", "Work", "Coordinator", "Longest tasks", "Work over path"], table)
