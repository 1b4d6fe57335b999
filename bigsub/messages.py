"""Notes, progress, and the wording that messages share.

A message names a setting as Python and job files do, in backticks: `skip_bad`, `labels='none'`.
"""

import logging
from collections.abc import Callable
from decimal import ROUND_UP, Context

logger = logging.getLogger("bigsub")
#: Called with the stage's name, the images done and the images in all.
Progress = Callable[[str, int, int], None]


def note(message: str) -> None:
    """Something that the user should know, but that stops nothing."""
    logger.warning(message)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def silent(stage: str, done: int, total: int) -> None:
    """Show nothing."""


def show_bytes(count: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if count >= size:
            return f"{count / size:.3g} {unit}" if count < 999.5 * size else f"1000 {unit}"
    return f"{count / 1e3:.0f} kB"


def setting(name: str, value: object) -> str:
    """A setting and its value, as a message quotes them. `cli` respells that as a flag."""
    return f"`{name}={value!r}`"


def percent(share: float) -> str:
    """To two digits, and rounded up, since it is a bound."""
    digits = Context(prec=2, rounding=ROUND_UP).create_decimal(f"{100 * share:.6g}").normalize()
    return f"{digits:,f}%" if 1e-7 <= share < 1e6 else f"{float(digits):.2g}%"


def shape_of(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) + " values" * (len(shape) == 1)
