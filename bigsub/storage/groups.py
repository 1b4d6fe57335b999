"""Immutable Zarr v3 groups in which every chunk and all metadata carry a checksum."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import msgspec
import numpy as np
import xxhash
import zarr
from numpy.typing import DTypeLike
from zarr.codecs import Crc32cCodec
from zarr.storage import StorePath

from bigsub.dataset import SLAB_BYTES, TEXT, reblock
from bigsub.errors import BigsubError, DamagedError
from bigsub.storage.folder import Folder
from bigsub.strict_zarr import MissingChunkError, StrictStore

T = TypeVar("T")


def checksum(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def storable(array: np.ndarray) -> np.ndarray:
    """With text in the type that Zarr stores as UTF-8."""
    return array.astype(np.dtypes.StringDType()) if array.dtype == TEXT else array


def _json_checksum(value: Any) -> str:
    return checksum(json.dumps(value, sort_keys=True).encode())


class GroupWriter:
    """Writes arrays, then the group's own metadata, whose presence marks the group as whole."""

    def __init__(self, folder: Folder, key: str) -> None:
        self.folder, self.key = folder, key
        self._arrays: dict[str, str] = {}

    def add(self, name: str, array: np.ndarray) -> None:
        array = storable(array)
        self.add_blocks(name, array.shape, array.dtype, [array])

    def add_blocks(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[np.ndarray]
    ) -> None:
        n_chunks = math.ceil(math.prod(shape) * np.dtype(dtype).itemsize / SLAB_BYTES)
        rows = max(math.ceil(shape[0] / max(n_chunks, 1)), 1)
        with self.folder.requests():
            array = zarr.create_array(
                self.folder.zarr_store(f"{self.key}/{name}", read_only=False),
                shape=shape,
                dtype=np.dtype(dtype),
                chunks=(rows, *(max(length, 1) for length in shape[1:])),
                # No compression: faces gain 3% by it, and read a quarter slower.
                compressors=Crc32cCodec(),
                config={"write_empty_chunks": True},
            )
            for index, block in enumerate(reblock(blocks, rows)):
                if block.size:
                    array[index * rows : index * rows + len(block)] = block
        self._arrays[name] = checksum(self.folder.read(f"{self.key}/{name}/zarr.json"))

    def finish(self, value: Any = None) -> None:
        contents = {"arrays": self._arrays, "value": value}
        attributes = contents | {"checksum": _json_checksum(contents)}
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        self.folder.write(f"{self.key}/zarr.json", json.dumps(metadata).encode())
        self.folder.sync(self.key)


def write_value(folder: Folder, key: str, value: object) -> None:
    """Write a dataclass as a group: its arrays as arrays, and the rest as JSON."""
    writer = GroupWriter(folder, key)
    fields = getattr(value, "__dict__", {}).items()
    names = {id(field): name for name, field in fields if isinstance(field, np.ndarray)}
    written: set[int] = set()

    def encode(item: Any) -> Any:
        if isinstance(item, np.generic):
            return item.item()
        if not isinstance(item, np.ndarray):
            raise TypeError(f"{type(item).__name__} cannot be stored")
        name = names.setdefault(id(item), f"array{len(written)}")
        if id(item) not in written:
            written.add(id(item))
            writer.add(name, item)
        return name

    writer.finish(msgspec.to_builtins(value, enc_hook=encode))


@dataclass(frozen=True)
class Group:
    """A group to read. Whatever is wrong with it raises a DamagedError that names it."""

    folder: Folder
    key: str

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            with self.folder.requests():
                yield
        except BigsubError:
            raise
        except (FileNotFoundError, MissingChunkError, ValueError, KeyError, TypeError) as error:
            cause = str(error).rstrip(".")
            raise DamagedError(
                f"{self.key} of {self.folder} is damaged ({cause}). Restore it from a backup."
            ) from error

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        with self.checked():
            attributes = json.loads(self.folder.read(f"{self.key}/zarr.json"))["attributes"]
            if attributes.pop("checksum") != _json_checksum(attributes):
                raise ValueError("its metadata fails its checksum")
        return attributes

    def __getitem__(self, name: str) -> CheckedArray:
        with self.checked():
            metadata = self.folder.read(f"{self.key}/{name}/zarr.json")
            if checksum(metadata) != self._attributes["arrays"][name]:
                raise ValueError(f"the metadata of {name} fails its checksum")
            store = StrictStore(self.folder.zarr_store(f"{self.key}/{name}", read_only=True))
            return CheckedArray(self, zarr.Array.from_dict(StorePath(store), json.loads(metadata)))

    def value(self, kind: type[T]) -> T:
        """The inverse of `write_value`."""
        with self.checked():
            encoded = self._attributes["value"]
            return msgspec.convert(encoded, kind, dec_hook=lambda _, name: self[name][:])

    def verify(self) -> None:
        for name in self._attributes["arrays"]:
            for _ in self[name].chunks():
                pass


@dataclass(frozen=True)
class CheckedArray:
    group: Group
    array: zarr.Array

    def __len__(self) -> int:
        return self.array.shape[0]

    @property
    def chunk_rows(self) -> int:
        return self.array.chunks[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        with self.group.checked():
            values = np.asarray(self.array[rows])
        return values.astype(TEXT) if values.dtype.kind == "T" else values

    def chunks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), self.chunk_rows):
            yield self[start : start + self.chunk_rows]
