"""Results to standard output; progress, notes and errors to standard error."""

import logging
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from bigsub.messages import Progress

Result = TypeVar("Result")
LINE_SECONDS = 5.0
_SETTING = re.compile(r"(?<![^\s(])`(?P<name>\w+)(=(?P<quote>'?)(?P<value>[^`]*?)(?P=quote))?`")


def printable(text: str) -> str:
    """Names come from users' files, and may hold codes that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def interval(ends: tuple[float, float]) -> str:
    return "{:.1%} to {:.1%}".format(*ends)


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


def call(
    command: Callable[..., Result],
    describe: Callable[[Result], Iterable[str]],
    json: bool,
    **given: Any,
) -> Result:
    """Run a command that reports its progress, and show its result."""
    with progress() as report:
        result = command(**given, progress=report)
    show(result, json, describe)
    return result


@dataclass(eq=False)
class Messages(logging.Handler):
    """Shows notes and errors, with each setting that they name spelled as its flag."""

    flags: dict[str, str]

    def __post_init__(self) -> None:
        super().__init__()

    def emit(self, record: logging.LogRecord) -> None:
        self.tell("Note", record.getMessage())

    def tell(self, kind: str, message: str) -> None:
        tell(f"{kind}: {_SETTING.sub(self._as_flag, message)}")

    def _as_flag(self, found: re.Match[str]) -> str:
        flag = self.flags.get(found["name"])
        value = "" if found["value"] is None else f" {shlex.quote(found['value'])}"
        return flag + value if flag else found[0]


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
