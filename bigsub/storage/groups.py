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
from numpy.typing import DTypeLike

from bigsub.errors import BigsubError, DamagedError
from bigsub.linalg.stack import reblock
from bigsub.storage.chunks import Chunking
from bigsub.storage.place import Place

T = TypeVar("T")


def checksum(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def _json_checksum(value: Any) -> str:
    return checksum(json.dumps(value, sort_keys=True).encode())


class GroupWriter:
    """Writes arrays, then the group's own metadata, whose presence marks the group as whole."""

    def __init__(self, folder: Place, key: str) -> None:
        folder.check_exclusive()
        self.folder, self.key = folder, key
        self._arrays: dict[str, str] = {}

    def add(self, name: str, array: np.ndarray) -> None:
        self.add_blocks(name, array.shape, array.dtype, [array])

    def add_blocks(
        self, name: str, shape: tuple[int, ...], dtype: DTypeLike, blocks: Iterable[np.ndarray]
    ) -> None:
        chunking, key = Chunking.planned(shape, np.dtype(dtype)), f"{self.key}/{name}"
        (self.folder / f"{key}/zarr.json").write(metadata := chunking.metadata())
        for index, block in enumerate(reblock(blocks, chunking.rows)):
            if block.size:
                (self.folder / f"{key}/{chunking.key(index)}").write(chunking.encode(block))
        self._arrays[name] = checksum(metadata)

    def finish(self, value: Any = None) -> None:
        contents = {"arrays": self._arrays, "value": value}
        attributes = contents | {"checksum": _json_checksum(contents)}
        metadata = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
        (self.folder / f"{self.key}/zarr.json").write(json.dumps(metadata).encode())
        (self.folder / self.key).sync()


def write_value(folder: Place, key: str, value: object) -> None:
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

    folder: Place
    key: str

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
        except BigsubError:
            raise
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            cause = str(error).rstrip(".")
            raise DamagedError(
                f"{self.key} of {self.folder} is damaged ({cause}). Restore it from a backup."
            ) from error

    @cached_property
    def _attributes(self) -> dict[str, Any]:
        with self.checked():
            attributes = json.loads((self.folder / f"{self.key}/zarr.json").read())["attributes"]
            if attributes.pop("checksum") != _json_checksum(attributes):
                raise ValueError("its metadata fails its checksum")
        return attributes

    def __contains__(self, name: str) -> bool:
        return name in self._attributes["arrays"]

    def __getitem__(self, name: str) -> CheckedArray:
        with self.checked():
            metadata = (self.folder / f"{self.key}/{name}/zarr.json").read()
            if checksum(metadata) != self._attributes["arrays"][name]:
                raise ValueError(f"the metadata of {name} fails its checksum")
            return CheckedArray(self, name, Chunking.parsed(metadata))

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
    name: str
    chunking: Chunking

    def __len__(self) -> int:
        return self.chunking.shape[0]

    @property
    def chunk_rows(self) -> int:
        return self.chunking.rows

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """A range of rows, or the rows with these numbers."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            pieces = [
                self._chunk(top // self.chunk_rows)[max(start - top, 0) : stop - top]
                for top in range(start - start % self.chunk_rows, stop, self.chunk_rows)
            ]
            return pieces[0] if len(pieces) == 1 else np.concatenate([self._empty(0), *pieces])
        values, (indices, places) = self._empty(len(rows)), np.divmod(rows, self.chunk_rows)
        for index in np.unique(indices):
            values[indices == index] = self._chunk(index)[places[indices == index]]
        return values

    def chunks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), self.chunk_rows):
            yield self[start : start + self.chunk_rows]

    def key(self, index: int) -> str:
        return f"{self.group.key}/{self.name}/{self.chunking.key(index)}"

    def _empty(self, rows: int) -> np.ndarray:
        return np.empty((rows, *self.chunking.shape[1:]), self.chunking.dtype)

    def _chunk(self, index: int) -> np.ndarray:
        if not math.prod(self.chunking.shape):
            return self._empty(self.chunk_rows)
        with self.group.checked():
            try:
                return self.chunking.decode((self.group.folder / self.key(index)).read_array())
            except FileNotFoundError:
                raise ValueError(f"{self.name}/{self.chunking.key(index)} is missing") from None
