"""A Dask scheduler and its workers on loopback, each a process that can be killed."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """With this Python's commands first on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, **(extra or {})}


class Processes:
    def __init__(
        self,
        workers: int,
        extra: Mapping[str, str] | None = None,
        launcher: Sequence[str] = ("dask",),
        scheme: str = "tcp",
    ) -> None:
        self._port, self._launcher, self._environment = free_port(), launcher, environment(extra)
        self.address = f"{scheme}://127.0.0.1:{self._port}"
        self.scheduler = self._start_scheduler()
        self.workers = [self.start_worker() for _ in range(workers)]

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        for process in (*self.workers, self.scheduler):
            kill(process)

    def start_worker(self, *options: str, **extra: str) -> subprocess.Popen:
        return self._start(
            "worker", self.address, "--no-nanny", "--nthreads", "1", *options, **extra
        )

    def replace_worker(self, number: int) -> None:
        kill(self.workers[number])
        self.workers[number] = self.start_worker()

    def replace_scheduler(self) -> None:
        kill(self.scheduler)
        self.scheduler = self._start_scheduler()
        for number in range(len(self.workers)):
            self.replace_worker(number)

    def _start_scheduler(self) -> subprocess.Popen:
        scheduler = self._start("scheduler", "--port", str(self._port))
        for _ in range(3000):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self._port)):
                    return scheduler
            time.sleep(0.02)
        kill(scheduler)
        raise TimeoutError("the scheduler did not start")

    def _start(self, *arguments: str, **extra: str) -> subprocess.Popen:
        command, hidden = [*self._launcher, *arguments, *LOOPBACK], subprocess.DEVNULL
        return subprocess.Popen(
            command, env=self._environment | extra, stdout=hidden, stderr=hidden
        )


def kill(process: subprocess.Popen) -> None:
    process.kill()
    process.wait()
