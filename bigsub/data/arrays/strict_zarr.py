"""Zarr reads a missing chunk as zeros, also one that a worker cannot see or that goes meanwhile."""

from typing import Any

from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore, ObjectStore, WrapperStore

from bigsub.storage.buckets import retrying_client
from bigsub.storage.place import Place


class MissingChunkError(Exception):
    pass


class StrictStore(WrapperStore):
    """Raises for a key that is absent. Wrap a store only after its metadata has been read."""

    @property
    def lenient(self) -> Store:
        return self._store

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        value = await self._store.get(key, prototype, byte_range)
        if value is None or not len(value):
            raise MissingChunkError(f"chunk {key} is missing")
        return value


def store_at(where: Place, *, read_only: bool) -> Store:
    if where.local:
        return LocalStore(where.local, read_only=read_only)
    return _UrlStore(where, read_only)


class _UrlStore(ObjectStore):
    """Pickles to its URL. An obstore client would take its keys along."""

    def __init__(self, where: Place, read_only: bool) -> None:
        super().__init__(retrying_client(str(where)), read_only=read_only)
        self._where = where

    def __reduce__(self) -> tuple[Any, ...]:
        return _UrlStore, (self._where, self.read_only)

    def with_read_only(self, read_only: bool = False) -> "_UrlStore":
        return _UrlStore(self._where, read_only)
