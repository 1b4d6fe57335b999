"""The finished bouts of a comparison, kept until it ends so that it can resume.

They hold only whether each row was named rightly: no pixels, names or labels.
"""

from contextlib import suppress
from dataclasses import dataclass

import msgspec

from bigsub import __version__
from bigsub.errors import BigsubError
from bigsub.messages import note
from bigsub.methods.method import storable
from bigsub.storage.groups import Group, checksum, write_value
from bigsub.storage.locations import resolve
from bigsub.storage.place import Location, Place
from bigsub.training.contest import Bout, Outcome


@dataclass
class Ledger:
    folder: Place
    #: Of the data, and of all that its bouts share.
    identity: str
    is_writable: bool = True

    @classmethod
    def at(cls, folder: Location | None, identity: str) -> "Ledger":
        from platformdirs import user_cache_path

        return cls(resolve(folder or user_cache_path("bigsub") / "comparisons"), identity)

    def get(self, bout: Bout) -> Outcome | None:
        """None also for one that a kill has cut short."""
        with suppress(BigsubError, OSError):
            return Group(self.folder, self._key(bout)).value(Outcome)
        return None

    def put(self, bout: Bout, outcome: Outcome) -> None:
        try:
            if self.is_writable:
                self.drop(bout)
                write_value(self.folder, self._key(bout), outcome)
        except (BigsubError, OSError) as error:
            self.is_writable = False
            note(f"This cannot resume after a kill, as {self.folder} cannot be written: {error}")

    def drop(self, bout: Bout) -> None:
        with suppress(BigsubError, OSError):
            (self.folder / self._key(bout)).delete()

    def _key(self, bout: Bout) -> str:
        about = __version__, self.identity, bout.method.name, storable(bout)
        return checksum(msgspec.json.encode(about))
