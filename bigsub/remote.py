"""Files in object stores. Only URLs travel: each process takes credentials from its environment."""

from __future__ import annotations

import errno
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, BinaryIO

from bigsub.errors import InputError, StorageError

#: Passing errors are tried again this often, over about a minute.
RETRIES = 10
_SETTINGS = ("AWS_", "GOOGLE_", "AZURE_")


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

    @contextmanager
    def requests(self) -> Iterator[Any]:
        """The bucket's client, with its errors turned into bigsub's and the built-in ones."""
        client = self.client()
        from obstore import exceptions

        try:
            yield client
        except exceptions.AlreadyExistsError:
            raise FileExistsError(str(self)) from None
        except (FileNotFoundError, exceptions.BaseError) as error:
            if "NoSuchBucket" in str(error):
                raise InputError(f"There is no bucket {self.bucket}. Create it first.") from None
            if isinstance(error, FileNotFoundError):
                raise FileNotFoundError(errno.ENOENT, "No such object", str(self)) from None
            raise StorageError(f"{self} cannot be reached: {_cause(error)}.") from None

    def client(self, *, here: bool = False) -> Any:
        """Of the bucket, or of the keys below this one."""
        settings = tuple(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
        return _client(str(self) if here else self.bucket, settings, os.getpid())

    def size(self) -> int:
        with self.requests() as client:
            return client.head(self.key)["size"]

    def is_file(self) -> bool:
        try:
            return bool(self.key) and self.size() >= 0
        except FileNotFoundError:
            return False

    def is_dir(self) -> bool:
        with self.requests() as client:
            return any(client.list(self.key, chunk_size=1))

    def exists(self) -> bool:
        return self.is_dir() or self.is_file()

    def children(self) -> list[str]:
        with self.requests() as client:
            found = client.list_with_delimiter(self.key)
        keys = [*found["common_prefixes"], *(item["path"] for item in found["objects"])]
        return [key.rpartition("/")[2] for key in keys]

    def files(self) -> list[tuple[Remote, int, str, float]]:
        """This file, or all below this folder: each with its size, its stamp and its time."""
        with self.requests() as client:
            found = [item for batch in client.list(self.key) for item in batch]
            if not found and self.is_file():
                found = [client.head(self.key)]
        return [
            (Remote(self.bucket, f["path"]), f["size"], f["e_tag"], f["last_modified"].timestamp())
            for f in found
        ]

    def read_bytes(self) -> bytes:
        with self.requests() as client:
            return bytes(client.get(self.key).bytes())

    def read_ranges(self, starts: Sequence[int], length: int) -> list[bytes]:
        with self.requests() as client:
            found = client.get_ranges(self.key, starts=starts, lengths=[length] * len(starts))
        return list(map(bytes, found))

    def write_bytes(self, content: bytes, *, exclusive: bool = False) -> None:
        with self.requests() as client:
            client.put(self.key, content, mode="create" if exclusive else "overwrite")

    def open(self, mode: str = "rb") -> BinaryIO:
        return io.BufferedReader(_Reader(self), 1 << 20)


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


@lru_cache(256)
def _client(url: str, settings: tuple[tuple[str, str], ...], process: int) -> Any:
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
    retries: Any = {"max_retries": RETRIES, "retry_timeout": timedelta(minutes=2)}
    try:
        return from_url(url, client_options=options, retry_config=retries)
    except Exception as error:
        raise InputError(f"{url} is no place that bigsub can use: {_cause(error)}.") from None


def _cause(error: Exception) -> str:
    """A server's answer can quote the key that signed the request, so only its code is shown."""
    text = str(error).partition("\n\nDebug source")[0]
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return f"the server answered {code[1]}"
    return re.sub(r"https?://\S+", "the server", text.partition("<")[0].splitlines()[0]).strip(
        " .:"
    )
