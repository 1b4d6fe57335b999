"""The one layout of Zarr v3 array that bigsub writes: chunks of whole rows, each with a CRC-32C.

Such a chunk is its values and four more bytes. Reading it directly is twice as fast as through
zarr, whose import alone would take longer than many commands do.
"""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

from bigsub.storage.text import TEXT

CHECKSUM_BYTES = 4
#: What a name or a label is taken to weigh.
TEXT_BYTES = 16
#: Pieces of a few MB read fastest.
SLAB_BYTES = 4 << 20


@dataclass(frozen=True)
class Chunking:
    shape: tuple[int, ...]
    dtype: np.dtype
    rows: int

    @classmethod
    def planned(cls, shape: tuple[int, ...], dtype: np.dtype) -> Chunking:
        if dtype.kind not in "biufO":
            raise TypeError(f"Arrays of {dtype} cannot be stored")
        size = math.prod(shape) * (TEXT_BYTES if dtype == TEXT else dtype.itemsize)
        rows = math.ceil(shape[0] / max(math.ceil(size / SLAB_BYTES), 1))
        return cls(shape, dtype.newbyteorder("<"), max(rows, 1))

    @classmethod
    def parsed(cls, metadata: bytes) -> Chunking:
        fields = json.loads(metadata)
        name, chunk = fields["data_type"], fields["chunk_grid"]["configuration"]["chunk_shape"]
        dtype = TEXT if name == "string" else np.dtype(name).newbyteorder("<")
        return cls(tuple(fields["shape"]), dtype, chunk[0])

    def metadata(self) -> bytes:
        is_text, chunk = self.dtype == TEXT, [self.rows, *(max(n, 1) for n in self.shape[1:])]
        # No compression: faces gain 3% by it, and read a quarter slower.
        plain = {"name": "bytes", "configuration": {"endian": "little"}}
        text = {"name": "vlen-utf8", "configuration": {}}
        fields = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(map(int, self.shape)),
            "data_type": "string" if is_text else self.dtype.name,
            "fill_value": "" if is_text else self.dtype.type(0).item(),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
            "codecs": [text if is_text else plain, {"name": "crc32c"}],
        }
        return json.dumps(fields).encode()

    def key(self, index: int) -> str:
        return f"c/{index}{'/0' * (len(self.shape) - 1)}"

    def encode(self, block: np.ndarray) -> bytes:
        if missing := self.rows - len(block):
            fill = "" if self.dtype == TEXT else 0
            block = np.concatenate([block, np.full((missing, *self.shape[1:]), fill, self.dtype)])
        values = np.ascontiguousarray(block, self.dtype).reshape(-1)
        if self.dtype == TEXT:
            values = np.frombuffer(_text_codec().encode(values), np.uint8)
        content = values.view(np.uint8)
        return b"".join([content.data, _checksum(content)])

    def decode(self, chunk: np.ndarray) -> np.ndarray:
        """The rows in these bytes, with any padding. A damaged chunk raises ValueError."""
        content, checksum = chunk[:-CHECKSUM_BYTES], chunk[-CHECKSUM_BYTES:]
        if not len(content) or checksum.tobytes() != _checksum(content):
            raise ValueError("a chunk fails its checksum")
        values = _text_codec().decode(content) if self.dtype == TEXT else content.view(self.dtype)
        return values.reshape(self.rows, *self.shape[1:])


def _checksum(content: np.ndarray) -> bytes:
    return google_crc32c.value(content).to_bytes(CHECKSUM_BYTES, "little")


def _text_codec() -> Any:
    from numcodecs import VLenUTF8

    return VLenUTF8()
