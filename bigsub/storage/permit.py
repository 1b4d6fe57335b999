"""Letting workers write to a store or a model, to which only their coordinator commits."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from bigsub.errors import StorageError
from bigsub.storage.ids import new_id
from bigsub.storage.place import Place

PREFIX = 16


@dataclass(frozen=True)
class Permit:
    """Holds while its mark is in the `directory`. Whoever sweeps that away withdraws it.

    A worker that cannot see the mark has some other folder at that path. The groups' ids start as
    the mark's does, so that those of failed and repeated tasks can be found and deleted.
    """

    directory: Place
    mark: str

    @classmethod
    def issue(cls, directory: Place) -> Permit:
        (permit := cls(directory, new_id()))._file.write(b"")
        return permit

    def covers(self, name: str) -> bool:
        return name[:PREFIX] == self.mark[:PREFIX]

    def use(self, write: Callable[[str], object]) -> str | None:
        """The new id under which a group was written. None leaves it to the coordinator."""
        name = self.mark[:PREFIX] + new_id()[PREFIX:]
        with suppress(OSError, StorageError):
            if self._file.is_file():
                write(name)
                if self._file.is_file():
                    return name
        with suppress(OSError, StorageError):
            (self.directory / name).delete()
        return None

    def revoke(self, spared: Collection[str]) -> None:
        """Delete the mark, and then all that was written under it but for what is `spared`."""
        (self.directory / self.mark).delete()
        for name in filter(self.covers, self.directory.list()):
            if name not in spared:
                (self.directory / name).delete()

    @property
    def _file(self) -> Place:
        return self.directory / f"{self.mark}/permit"
