"""Things that the user should know, but that stop nothing. They go to the logger "bigsub"."""

import logging

logger = logging.getLogger("bigsub")


def note(message: str) -> None:
    logger.warning(message)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
