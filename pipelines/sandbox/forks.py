"""Commands that start at once, by a fork from a process that has imported them."""

import multiprocessing
import os
import subprocess
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from unittest.mock import patch

from pipelines.sandbox.processes import LOOPBACK, Processes

_context = multiprocessing.get_context("forkserver")
_PRELOADED = ["distributed.cli.dask_scheduler", "distributed.cli.dask_worker", "obstore.store"]
_PRELOADED += ["bigsub.cli.main", "bigsub.maintenance.forget", "bigsub.training.run", __name__]


class Fork:
    """Like a `subprocess.Popen` of the function `main`, which runs with `patches` in force."""

    def __init__(
        self,
        main: str,
        arguments: Sequence[object],
        log: str = os.devnull,
        patches: Mapping[str, object] | None = None,
    ) -> None:
        _context.set_forkserver_preload([*_PRELOADED, "scipy.sparse", "scipy.linalg"])
        given = main, list(map(str, arguments)), log, patches or {}, dict(os.environ)
        self._process = _context.Process(target=_call, args=given)
        self._process.start()
        self.kill = self._process.kill

    def wait(self, timeout: float | None = None) -> int:
        self._process.join(timeout)
        if self._process.exitcode is None:
            raise subprocess.TimeoutExpired("a fork", timeout)
        return self._process.exitcode


class ForkedProcesses(Processes):
    def _start(self, program: str, *arguments: str) -> Fork:
        return Fork(f"distributed.cli.dask_{program}:main", [*arguments, *LOOPBACK])


def _call(main: str, arguments: list[str], log: str, patches: dict, environment: dict) -> None:
    os.environ.clear()
    os.environ.update(environment)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), stream)
    for target, value in patches.items():
        patch(target, value).start()
    resolve_name(main)(arguments)
