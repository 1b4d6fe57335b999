"""When a checkpoint is worth its cost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

LEAST_SECONDS = 1.0
PATIENCE_SECONDS = 5.0
#: The most of the running time that checkpoints may take.
SHARE = 0.03


class Pacer:
    def __init__(self) -> None:
        self._next = time.monotonic() + LEAST_SECONDS

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    @property
    def overdue(self) -> bool:
        return time.monotonic() >= self._next + PATIENCE_SECONDS

    @contextmanager
    def checkpoint(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        ended = time.monotonic()
        self._next = ended + max(LEAST_SECONDS, (ended - started) / SHARE)
