"""Files in object stores. Only URLs travel: each process takes credentials from its environment."""

from __future__ import annotations

import errno
import io
import os
import random
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, BinaryIO, TypeVar

from bigsub.errors import InputError, StorageError
from bigsub.notes import note

T = TypeVar("T")

#: Passing errors are tried again for so long, with pauses that grow between these seconds.
RETRY_SECONDS = 90.0
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
#: Answers that blame the request, and yet ask for it again.
PASSING_CODES = ("ConditionalRequestConflict", "OperationAborted", "RequestTimeout")
_SETTINGS = ("AWS_", "GOOGLE_", "AZURE_")


class OddKeyError(OSError):
    """A key that is no path, and that obstore therefore cannot reach."""

    def __init__(self, url: str) -> None:
        super().__init__(errno.EINVAL, "A key has // or a control character. Rename it", url)


@dataclass(frozen=True)
class Remote:
    #: Such as s3://bucket.
    bucket: str
    key: str

    @classmethod
    def at(cls, url: str) -> Remote:
        scheme, _, rest = url.partition("://")
        bucket, _, key = rest.partition("/")
        if ":" in bucket or "?" in rest:
            raise InputError("A URL may hold no credentials. Put them in the environment.")
        return cls(f"{scheme.lower()}://{bucket}", key.strip("/"))

    def __str__(self) -> str:
        return f"{self.bucket}/{self.key}".rstrip("/")

    def __truediv__(self, key: str) -> Remote:
        return Remote(self.bucket, f"{self.key}/{key}".strip("/"))

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    def request(self, send: Callable[[Any], T]) -> T:
        """Call `send` with the bucket's client, again and again during an outage.

        Its errors become bigsub's and the built-in ones.
        """
        client, started, pause = self.client(), time.monotonic(), FIRST_PAUSE
        from obstore import exceptions

        while True:
            try:
                return send(client)
            except (FileNotFoundError, exceptions.BaseError) as error:
                if not _is_passing(error) or time.monotonic() > started + RETRY_SECONDS:
                    raise self._explained(error) from None
                if pause < LONGEST_PAUSE <= 2 * pause:
                    note(f"{self._explained(error)} Trying for up to {RETRY_SECONDS:g} s.")
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE)

    def client(self, *, here: bool = False) -> Any:
        """Of the bucket, for `request`; or of the keys below this one, which retries by itself."""
        retries = round(RETRY_SECONDS / FIRST_PAUSE) * here
        return _client(str(self) if here else self.bucket, retries, environment(), os.getpid())

    def size(self) -> int:
        return self.request(lambda client: client.head(self.key))["size"]

    def is_file(self) -> bool:
        try:
            # Some programs mark a folder with an empty object of its name.
            return bool(self.key) and (self.size() > 0 or not self.is_dir())
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        try:
            return self.request(lambda client: any(client.list(self.key, chunk_size=1)))
        except OddKeyError:
            return True

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def children(self) -> list[str]:
        found = self.request(lambda client: client.list_with_delimiter(self.key))
        keys = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return [key.rpartition("/")[2] for key in keys if key != self.key]

    def files(self) -> list[tuple[Remote, int, str, float]]:
        """This file, or all below this folder: each with its size, its stamp and its time."""
        try:
            found = self.request(lambda client: client.list(self.key).collect())
        except OddKeyError:
            if not self.bucket.startswith("s3"):
                raise
            found = self._listed_with_odd_keys()
        if not found and self.is_file():
            found = [self.request(lambda client: client.head(self.key))]
        return [
            (Remote(self.bucket, f["path"]), f["size"], f["e_tag"], f["last_modified"].timestamp())
            for f in found
        ]

    def read_bytes(self) -> bytes:
        if {"", ".", ".."} & set(self.key.split("/")):
            raise OddKeyError(str(self))
        return bytes(self.request(lambda client: client.get(self.key).bytes()))

    def read_ranges(self, starts: Sequence[int], length: int) -> list[bytes]:
        ranges = {"starts": starts, "lengths": [length] * len(starts)}
        return list(map(bytes, self.request(lambda client: client.get_ranges(self.key, **ranges))))

    def write_bytes(self, content: bytes, *, exclusive: bool = False) -> None:
        """An `exclusive` put that is repeated can find its own object. Read back what is there."""
        mode = "create" if exclusive else "overwrite"
        self.request(lambda client: client.put(self.key, content, mode=mode))

    def open(self, mode: str = "rb") -> BinaryIO:
        return io.BufferedReader(_Reader(self), 1 << 20)

    def _explained(self, error: Exception) -> Exception:
        from obstore import exceptions

        code = _code(error)
        if code == "NoSuchBucket":
            return InputError(f"There is no bucket {self.bucket}. Create it first.")
        if code == "InvalidObjectState":
            return PermissionError(errno.EACCES, "It is archived, and must be restored", str(self))
        if isinstance(error, exceptions.AlreadyExistsError) and not _is_passing(error):
            return FileExistsError(str(self))
        if isinstance(error, exceptions.InvalidPathError):
            return OddKeyError(str(self))
        if isinstance(error, FileNotFoundError):
            return FileNotFoundError(errno.ENOENT, "No such object", str(self))
        return StorageError(f"{self} cannot be reached: {_cause(error)}.")

    def _listed_with_odd_keys(self) -> list[dict[str, Any]]:
        """obstore gives up on a whole listing for one such key."""
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

        where = {"Bucket": self.bucket.partition("://")[2], "Prefix": f"{self.key}/".lstrip("/")}
        names = {"endpoint_url": "AWS_ENDPOINT", "region_name": "AWS_REGION"}
        settings = {option: os.environ.get(name) for option, name in names.items()}
        try:
            lister = Session().create_client("s3", **settings).get_paginator("list_objects_v2")
            found = [item for page in lister.paginate(**where) for item in page.get("Contents", ())]
        except (BotoCoreError, ClientError) as error:
            raise StorageError(f"{self} cannot be listed: {type(error).__name__}.") from None
        fields = {"path": "Key", "size": "Size", "e_tag": "ETag", "last_modified": "LastModified"}
        files = (item for item in found if not item["Key"].endswith("/"))
        return [{ours: item[theirs] for ours, theirs in fields.items()} for item in files]


class _Reader(io.RawIOBase):
    def __init__(self, file: Remote) -> None:
        self._file, self._size, self._position = file, file.size(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        length = max(min(len(buffer), self._size - self._position), 0)
        if length:
            buffer[:length] = self._file.read_ranges([self._position], length)[0]
        self._position += length
        return length


def environment() -> tuple[tuple[str, str], ...]:
    return tuple(item for item in os.environ.items() if item[0].startswith(_SETTINGS))


@lru_cache(256)
def _client(url: str, retries: int, settings: tuple[tuple[str, str], ...], process: int) -> Any:
    try:
        from obstore.store import from_url
    except ImportError:
        raise InputError(f"{url} needs the obstore package. Install bigsub's s3 extra.") from None

    given = dict(settings)
    roles = "AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY", "AWS_CONTAINER_", "AWS_SKIP_SIGNATURE"
    no_metadata = given.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true"
    if url.startswith("s3") and no_metadata and not any(name.startswith(roles) for name in given):
        raise InputError(f"{url} needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to be set.")
    endpoints = (value for name, value in settings if name.startswith("AWS_ENDPOINT"))
    options: Any = {"allow_http": True} if any(e.startswith("http:") for e in endpoints) else None
    pauses = {"init_backoff": FIRST_PAUSE, "max_backoff": LONGEST_PAUSE}
    retrying: Any = {
        "backoff": {name: timedelta(seconds=pause) for name, pause in pauses.items()},
        "max_retries": retries,
        "retry_timeout": timedelta(seconds=RETRY_SECONDS),
    }
    try:
        return from_url(url, client_options=options, retry_config=retrying)
    except Exception as error:
        raise InputError(f"{url} is no place that bigsub can use: {_cause(error)}.") from None


def _code(error: Exception) -> str | None:
    found = re.search(r"<Code>(\w+)</Code>", str(error))
    return found[1] if found else None


def _is_passing(error: Exception) -> bool:
    text = str(error).partition("\n\nDebug source")[0]
    # A process with no credentials ends up asking a metadata service that is not there.
    if "/latest/api/token" in text:
        return False
    is_outage = re.search(r"HTTP error|status code: (408|429|50[0234])", text)
    return bool(is_outage) or _code(error) in PASSING_CODES


def _cause(error: Exception) -> str:
    """A server's answer can quote the key that signed the request, so only its code is shown."""
    text = str(error).partition("\n\nDebug source")[0]
    if code := _code(error):
        return f"the server answered {code}"
    return re.sub(r"https?://\S+", "the server", text.partition("<")[0].splitlines()[0]).strip(
        " .:"
    )
