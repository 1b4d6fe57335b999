"""From a path or a URL, as users give them, to a `Place`."""

import os
import re
from pathlib import Path

from bigsub.errors import InputError
from bigsub.storage.local import Local
from bigsub.storage.place import Location, Place


def is_url(location: Location) -> bool:
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9]+://", str(location)))


def place(location: Location) -> Place:
    if isinstance(location, Place):
        return location
    if not isinstance(location, str | os.PathLike):
        raise InputError(
            f"This takes a path or a URL, and was given {type(location).__name__}. For data in "
            "memory, use an estimator, such as IncrementalPCA."
        )
    if not is_url(location):
        return Local(Path(location).expanduser())
    if str(location).startswith("file://"):
        return Local(Path(str(location).removeprefix("file://")))
    from bigsub.storage.remote import Remote

    return Remote.at(str(location))


def resolve(location: Location) -> Place:
    return place(location).resolved()


def absolute(location: Location) -> str:
    return str(resolve(location))
