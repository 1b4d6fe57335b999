"""Results to standard output; progress, notes and errors to standard error."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from bigsub.progress import Progress

Result = TypeVar("Result")
LINE_SECONDS = 5.0


def printable(text: str) -> str:
    """Names come from users' files, and may hold codes that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def tell(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show(result: Result, as_json: bool, describe: Callable[[Result], Iterable[str]]) -> None:
    if as_json:
        import json

        import msgspec

        print(json.dumps(msgspec.json.decode(msgspec.json.encode(result))))
    else:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        print(*(printable(line.replace("\n", "\\n")) for line in describe(result)), sep="\n")


class NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(f"Note: {record.getMessage()}")


@contextmanager
def progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield LogLines()
        return
    from rich.console import Console
    from rich.progress import BarColumn
    from rich.progress import Progress as Bars

    columns = "{task.description}", BarColumn(), "{task.fields[status]}"
    with Bars(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bars:
        bar, clock = bars.add_task("", total=None, visible=False, status=""), _Clock()

        def update(stage: str, done: int, total: int) -> None:
            status = clock.status(done, total)
            bars.update(
                bar, description=stage, completed=done, total=total, status=status, visible=True
            )

        yield update


class _Clock:
    def __init__(self) -> None:
        self._started = time.monotonic()

    def status(self, done: int, total: int) -> str:
        if not done:
            self._started = time.monotonic()
            return f"0 of {total:,}"
        rate = done / max(time.monotonic() - self._started, 1e-6)
        left = timedelta(seconds=round((total - done) / rate))
        return f"{done:,} of {total:,}, {rate:,.0f} a second, {left} left"


class LogLines:
    def __init__(self) -> None:
        self._clock = _Clock()
        self._next = 0.0
        self._finished = False

    def __call__(self, stage: str, done: int, total: int) -> None:
        status, now = self._clock.status(done, total), time.monotonic()
        if not done:
            self._next, self._finished = now + 1, False
        elif not self._finished and (now >= self._next or done == total):
            self._next, self._finished = now + LINE_SECONDS, done == total
            tell(f"{stage}: {status}")
