"""The commit protocol that stores and models share.

Data and a manifest are made durable first. Then a numbered record that points to the manifest is
created exclusively, so that of all writers who saw the same state exactly one succeeds. Readers
take the highest number. Records are never deleted, and so hold nothing but opaque ids.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

import msgspec

from bigsub.errors import ConflictError, DamagedError, InputError
from bigsub.storage.groups import checksum
from bigsub.storage.ids import Id, is_id, new_id
from bigsub.storage.place import Place

FORMAT = 2
_DIRECTORIES = {"commits", "manifests", "parts", "erased", "objects", "galleries"}
_DIRECTORIES |= {"dependents", "forgetting"}
M = TypeVar("M")


@dataclass(frozen=True)
class Record:
    format: int
    kind: str
    manifest: Id
    checksum: str
    #: What this commit goes on to delete. No later commit may refer to any of it.
    discard: tuple[str, ...]


@dataclass(frozen=True)
class Commit(Generic[M]):
    """The state that a reader or a writer saw. Number 0, with no manifest, precedes the first.

    A later one with no manifest has only swept away what a first writer had not committed.
    """

    number: int = 0
    manifest: M | None = None
    manifest_id: str | None = None


def _record_key(number: int) -> str:
    return f"commits/{number:012d}.json"


def _last_number(folder: Place) -> int:
    """0 if there is no record. Their names have one length, and so sort as their numbers do."""
    names = list((folder / "commits").list())
    while names and not re.fullmatch(r"[0-9]{12}\.json", last := max(names)):
        names.remove(last)
    return int(last[:12]) if names else 0


def _read_record(folder: Place, number: int) -> Record:
    key = _record_key(number)
    try:
        fields = msgspec.json.decode((folder / key).read(), type=dict)
        if fields["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {fields['format']}, and this bigsub reads up to {FORMAT}. "
                "Upgrade bigsub."
            )
        return msgspec.convert(fields, Record)
    except (FileNotFoundError, KeyError, TypeError, msgspec.DecodeError) as error:
        raise DamagedError(f"{key} of {folder} is damaged. Restore it from a backup.") from error


def _decode(content: bytes, manifest_type: Any) -> Any:
    return msgspec.json.decode(content, type=manifest_type)


#: A command opens a store dozens of times, and its history can be long.
_decode_once: Callable[[bytes, Any], Any] = lru_cache(maxsize=4)(_decode)


def kind_of(folder: Place) -> str | None:
    """Whether the folder is a "store" or a "model"; None where nothing has been committed."""
    number = _last_number(folder)
    return _read_record(folder, number).kind if number else None


def required_kind(folder: Place) -> str:
    if (kind := kind_of(folder)) is None:
        raise InputError(f"There is no store or model at {folder}.")
    return kind


def verify_records(folder: Place) -> None:
    for number in range(1, _last_number(folder) + 1):
        _read_record(folder, number)


@dataclass(frozen=True)
class Log(Generic[M]):
    folder: Place
    kind: str
    manifest_type: type[M]

    def head(self) -> Commit[M]:
        tried = None
        while number := _last_number(self.folder):
            record = _read_record(self.folder, number)
            if record.kind != self.kind:
                raise InputError(
                    f"{self.folder} is a {record.kind}, not a {self.kind}. "
                    "Check the order of the arguments."
                )
            key = f"manifests/{record.manifest}.json"
            try:
                content = (self.folder / key).read()
            except FileNotFoundError:
                content = b""
            if checksum(content) == record.checksum:
                # A model's manifest has dicts that callers are handed, and so is not shared.
                decode = _decode_once if self.kind == "store" else _decode
                return Commit(number, decode(content, self.manifest_type | None), record.manifest)
            # A newer commit may have deleted this manifest since the listing.
            if number == tried:
                raise DamagedError(f"{key} of {self.folder} is damaged. Restore it from a backup.")
            tried = number
        return Commit()

    def has_moved(self, seen: Commit[M]) -> bool:
        """Whether anything has been committed since. This is quicker than `head`."""
        return (self.folder / _record_key(seen.number + 1)).is_file()

    def head_for_writing(self) -> Commit[M]:
        """The head, after deleting what its own writer was killed before deleting.

        A first commit must not land among a user's files.
        """
        head = self.head()
        if head.number:
            self._finish(head)
        else:
            foreign = [name for name in self.folder.list() if name not in _DIRECTORIES]
            if self.folder.is_file() or any(not name.startswith(".") for name in foreign):
                raise InputError(
                    f"{self.folder} exists and is not a bigsub {self.kind}. "
                    f"Give a new or empty folder for the {self.kind}."
                )
        return head

    def commit(self, base: Commit[M], manifest: M | None, discard: Iterable[str] = ()) -> Commit[M]:
        """Follow `base` with `manifest`, then delete the keys in `discard`.

        Raises ConflictError, having changed nothing, if another writer has followed `base`.
        """
        manifest_id, content = new_id(), msgspec.json.encode(manifest)
        manifest_key = f"manifests/{manifest_id}.json"
        superseded = [f"manifests/{base.manifest_id}.json"] if base.manifest_id else []
        doomed = tuple(sorted({*discard, *superseded}))
        record = Record(FORMAT, self.kind, manifest_id, checksum(content), doomed)
        self.folder.check_exclusive()
        (self.folder / manifest_key).write(content)
        (self.folder / manifest_key).sync()
        try:
            (self.folder / _record_key(base.number + 1)).create(msgspec.json.encode(record))
        except FileExistsError:
            # A request that was retried can find its own record.
            if _read_record(self.folder, base.number + 1) != record:
                (self.folder / manifest_key).delete()
                raise ConflictError(f"Another process wrote to {self.folder} first.") from None
        for key in doomed:
            (self.folder / key).delete()
        return Commit(base.number + 1, manifest, manifest_id)

    def unlisted(self, base: Commit[M], used: set[str], *directories: str) -> set[str]:
        """The keys in these directories, and among the manifests, that `base` has no use for."""
        keys = {
            f"{directory}/{name}"
            for directory in (*directories, "manifests")
            for name in (self.folder / directory).list()
            if is_id(name.removesuffix(".json"))
        }
        return keys - used - {f"manifests/{base.manifest_id}.json"}

    def discarded(self, after: int, until: int) -> set[str]:
        """The keys that commits `after + 1` to `until` condemned."""
        records = (_read_record(self.folder, n) for n in range(after + 1, until + 1))
        return {key for record in records for key in record.discard}

    def _finish(self, head: Commit[M]) -> None:
        doomed = self.discarded(head.number - 1, head.number)
        for key in doomed & self.unlisted(head, set(), *{key.split("/")[0] for key in doomed}):
            (self.folder / key).delete()
