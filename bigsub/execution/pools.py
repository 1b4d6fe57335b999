"""Workers on this machine: threads for the maths, and processes for decoding images.

Neither opens a socket, as a local Dask cluster would, to every user of the machine.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from bigsub.execution.allocator import reuse_freed_memory
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.budget import Needs
from bigsub.execution.runner import Combine, Pending, persistently
from bigsub.storage.interrupts import SIGNALS


@dataclass(frozen=True)
class ExecutorPool:
    executor: Executor
    threads: int

    def width(self, needs: Needs) -> int:
        # Twice the threads keeps workers busy while the coordinator is.
        return 2 * self.threads

    def bind(self, stage: str, task: Callable[[Any], Any]) -> Callable[[Any], Pending]:
        return lambda item: self.executor.submit(_run, task, item)

    def join(self, stage: str, combine: Combine, parts: Iterator[Any]) -> Pending:
        return reduce(partial(_joined, combine), parts)


def _joined(combine: Combine, *both: Future[Any]) -> Future[Any]:
    """The thread that ends the second combines the two. A task for that would hold one up."""
    joined: Future[Any] = Future()
    # Emptied after use, since a future keeps its callbacks, and they would keep the results.
    waiting = list(both)

    def finish(_: object) -> None:
        if joined.set_running_or_notify_cancel():
            try:
                with one_blas_thread():
                    joined.set_result(combine(*(part.result() for part in waiting)))
            except BaseException as error:
                joined.set_exception(error)
        waiting.clear()

    waiting[0].add_done_callback(lambda _: waiting[1].add_done_callback(finish))
    return joined


def _run(task: Callable[[Any], Any], item: Any) -> Any:
    with one_blas_thread():
        return persistently(task, item)


def thread_pool(workers: int, resources: ExitStack) -> ExecutorPool:
    return ExecutorPool(resources.enter_context(ThreadPoolExecutor(workers)), workers)


def process_pool(workers: int, resources: ExitStack) -> ExecutorPool:
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(
        workers,
        initializer=_follow_parent,
        initargs=(os.getpid(),),
        env={"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"},
    )
    return ExecutorPool(resources.enter_context(executor), workers)


def _follow_parent(parent: int) -> None:
    """Leave Ctrl-C and SIGTERM to the parent, and end when it does, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    reuse_freed_memory()
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
