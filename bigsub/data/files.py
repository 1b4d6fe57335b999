"""Opening users' files, with a limit on what they expand to and errors that name them."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bigsub.errors import BigsubError, InputError
from bigsub.storage.place import Place

if TYPE_CHECKING:
    import h5py

#: An archive may expand to this many bytes, plus this many times its own size.
FREE_EXPANSION = 1 << 30
MOST_EXPANSION = 100


def most_expanded(packed: int) -> int:
    return FREE_EXPANSION + MOST_EXPANSION * packed


def check_expansion(archive: Place, packed: int, unpacked: int) -> None:
    if unpacked > most_expanded(packed):
        raise InputError(
            f"{archive} expands to more than the limit, which is 1 GiB plus {MOST_EXPANSION} times "
            "its size. If you trust it, unpack it, and ingest what it holds."
        )


@dataclass(slots=True)
class reading:
    """Name the file in whatever its library raises, which can be an error of any kind.

    A class, since it guards every member of an archive, and a generator would take longer.
    """

    where: object

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, BigsubError | MemoryError):
            return
        if getattr(error, "errno", None) not in (errno.EIO, errno.ESTALE, errno.EMFILE):
            cause = str(error).rstrip(".") or type(error).__name__
            message = f"{self.where} cannot be read: {cause}. Is it damaged or cut short?"
            raise InputError(message) from error


@contextmanager
def open_hdf5(path: Place, *, locking: bool | None = None) -> Iterator[h5py.File]:
    import h5py

    with reading(path), ExitStack() as resources:
        source = path.local or resources.enter_context(path.open())
        yield resources.enter_context(h5py.File(source, "r", locking=locking))
