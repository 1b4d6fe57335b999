"""Ctrl-C and SIGTERM stop a command at once, except in the middle of a commit."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

SIGNALS = signal.SIGINT, signal.SIGTERM


@contextmanager
def deferred() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = [signal.signal(number, lambda n, _: caught.append(n)) for number in SIGNALS]
    try:
        yield
    finally:
        for number, handler in zip(SIGNALS, handlers, strict=True):
            signal.signal(number, handler or signal.SIG_DFL)
        for pending in caught[:1]:
            signal.raise_signal(pending)
