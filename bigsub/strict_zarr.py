"""Zarr reads a missing chunk as zeros. For images, that is a silent black picture."""

from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import WrapperStore


class MissingChunkError(Exception):
    pass


class StrictStore(WrapperStore):
    """Raises for a key that is absent. Wrap a store only after its metadata has been read."""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        value = await self._store.get(key, prototype, byte_range)
        if value is None:
            raise MissingChunkError(f"chunk {key} is missing")
        return value
