"""Errors that a user can act on. Each message names the cause and the remedy."""

import importlib
import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


class BigsubError(Exception):
    """The base class of bigsub's own errors.

    The message names the cause, and usually what to do. An error about a file, an array or a
    setting is also a `ValueError`. The manual lists common messages in docs/errors.md.

    Examples
    --------
    >>> import bigsub
    >>> try:
    ...     bigsub.Compute(workers=0)
    ... except bigsub.BigsubError as error:
    ...     print(error)
    `workers` must be a whole number from 1 up, not 0.
    """


class InputError(BigsubError, ValueError):
    """A file, an array or a setting that cannot be used as given."""


class TooLittleError(InputError):
    """The data is too little for any model."""


class DamagedError(BigsubError):
    """Stored data is missing or fails its checksum."""


class ConflictError(BigsubError):
    """Another writer committed first."""


class StorageError(BigsubError):
    """An object store does not answer, or refuses."""


class ClusterError(BigsubError):
    """The cluster cannot run the job."""


class UnfinishedError(BigsubError):
    """Part of the work is done, and the message names what is not."""


class NoImagesError(InputError):
    """A file of arrays holds none that could be images."""


class NotRowsError(InputError):
    """A path that was to be read in place must be ingested first."""


class TooNarrowError(InputError):
    """A store's type cannot hold some values. The arguments are a message and a type that can."""

    def __str__(self) -> str:
        return str(self.args[0])


def import_extra(module: str, extra: str, wanted_by: object) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f"{wanted_by} needs {package}. Install bigsub's {extra} extra.") from None


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        upper = "up" if most == math.inf else f"to {most:,}"
        raise InputError(f"`{name}` must be a whole number from {least} {upper}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"`{name}` must be a number above 0, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str], more: str = "") -> None:
    if value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}{more}, not {value!r}.")


def check_share(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"`{name}` must lie between 0 and 1, such as 0.05, not {value!r}.")


def check_names(given: Collection[str], known: Collection[str], where: str) -> None:
    for name in sorted({*given} - {*known}):
        from difflib import get_close_matches

        close = get_close_matches(name.lower(), known, 1)
        hint = f"Do you mean {close[0]}?" if close else f"They are {', '.join(sorted(known))}."
        raise InputError(f"{name} is not among {where}. {hint}")
