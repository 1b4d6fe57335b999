"""One BLAS thread a task: more would oversubscribe the cores, and could change the rounding.

Some libraries keep one limit for the process, and others one for each thread.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_users = 0
_shared_limits = ExitStack()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The first user sets the process's limits and the last lifts them. Each sets its thread's."""
    global _users
    with ExitStack() as own_limits:
        with _lock:
            if not _users:
                _in_another_thread(lambda: _limit(_shared_limits))
            _limit(own_limits)
            _users += 1
        try:
            yield
        finally:
            with _lock:
                _users -= 1
                if not _users:
                    _in_another_thread(_shared_limits.close)


def _limit(limits: ExitStack) -> None:
    """Limit the libraries that would use several threads if this one called them."""
    libraries = _libraries(len(sys.modules))
    if wide := [lib.filepath for lib in libraries.lib_controllers if lib.num_threads != 1]:
        limits.enter_context(libraries.select(filepath=wide).limit(limits=1))


def _in_another_thread(action: Callable[[], None]) -> None:
    """It then changes only the process's limits, and threadpoolctl ties them to no live thread."""
    thread = threading.Thread(target=action)
    thread.start()
    thread.join()


@lru_cache(1)
def _libraries(n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import can add one."""
    return ThreadpoolController().select(user_api="blas")
