"""Checks on settings, with errors that quote the offending value."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from bigsub.errors import InputError


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        upper = "up" if most == math.inf else f"to {most:,}"
        raise InputError(f"{name} must be a whole number from {least} {upper}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a number above 0, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_share(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.05, not {value!r}.")
