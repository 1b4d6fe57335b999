"""Files that hold many encoded images with their labels: Parquet, and InsightFace's RecordIO."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from bigsub.data.arrays.parquet import batches, label_column, texts_in
from bigsub.data.files import reading
from bigsub.data.labels import PATH_RULES, Labelling
from bigsub.ingestion.containers import Entry, member_name
from bigsub.ingestion.decoding import is_named_as_image
from bigsub.storage.ids import IdSet
from bigsub.storage.place import Place
from bigsub.storage.text import UNLABELLED, as_labels

RECORD_MAGIC = struct.pack("<I", 0xCED7230A)
_RECORD_HEADER = struct.Struct("<IfQQ")
BATCH_ROWS = 256


@dataclass
class ParquetImages:
    """A column of `struct<bytes, path>`."""

    path: Place
    file: Any
    column: str
    labelling: Labelling
    _rows: Iterator[tuple[int, bytes | None]] = field(default_factory=lambda: iter(()))
    _next: int = -1

    @property
    def name(self) -> str:
        return self.path.name.partition(".")[0]

    def entries(self) -> list[Entry]:
        count, stamp = self.file.metadata.num_rows, self.path.stamp()
        by_path = self.labelling.rule in PATH_RULES or self.labelling.pattern
        with reading(self.path):
            label = (
                None if by_path else label_column(self.file.schema_arrow, self.labelling, self.path)
            )
            labels = texts_in(self.file, label) if label else [UNLABELLED] * count
            read = self.file.read([f"{self.column}.path"], use_threads=False).flatten()
            paths = read[0].to_pylist() if read.num_columns else [None] * count
        names = [member_name(path or "") for path in paths]
        if len(set(names)) < count or not all(map(is_named_as_image, names)):
            names = [f"{self.name}-{row}.jpg" for row in range(count)]
        size = self.path.size() // max(count, 1)
        return [
            Entry(name, size, f"{stamp} {row}", row, label=labels[row])
            for row, name in enumerate(names)
        ]

    def fetch(self, entry: Entry) -> bytes | Exception:
        """Rows that are asked for in order are read once."""
        with reading(self.path):
            if not 0 <= self._next <= entry.handle < self._next + 16 * BATCH_ROWS:
                self._rows = self._from(entry.handle)
            content = next(content for row, content in self._rows if row == entry.handle)
        self._next = entry.handle + 1
        return content or ValueError("it has only a path, and no bytes")

    def _from(self, start: int) -> Iterator[tuple[int, bytes | None]]:
        rows = IdSet.span(start, self.file.metadata.num_rows)
        read = batches(self.file, [f"{self.column}.bytes"], rows, BATCH_ROWS)
        return enumerate(
            (item for batch in read for item in batch[0].flatten()[0].to_pylist()), start
        )


@dataclass(frozen=True)
class RecordIo:
    """Records are found by their own lengths, so the index file is not needed."""

    path: Place
    file: IO[bytes]

    @property
    def name(self) -> str:
        return self.path.name.rpartition(".")[0]

    def entries(self) -> list[Entry]:
        entries, stamp, size, start = list[Entry](), self.path.stamp(), self.path.size(), 0
        with reading(self.path):
            while start < size:
                label, image, stop = self._record(start)
                # The first record of a face set, and those that describe people, have no image.
                if image:
                    name = f"{self.name}-{len(entries)}.jpg"
                    entries.append(Entry(name, len(image), f"{stamp} {start}", start, label=label))
                start = stop
        labels = as_labels(np.array([entry.label for entry in entries], float))
        for entry, label in zip(entries, labels, strict=True):
            entry.label = label
        return entries

    def fetch(self, entry: Entry) -> bytes:
        with reading(self.path):
            return self._record(entry.handle)[1]

    def _record(self, start: int) -> tuple[Any, bytes, int]:
        """Its label, its image and its end. Where it held the magic number, it is in pieces."""
        pieces, goes_on = [], True
        self.file.seek(start)
        while goes_on:
            magic, word = struct.unpack("<4sI", self.file.read(8))
            length, goes_on = word & (1 << 29) - 1, word >> 29 in (1, 2)
            if magic != RECORD_MAGIC or len(piece := self.file.read(length + -length % 4)) < length:
                raise ValueError(f"the record at byte {start:,} is broken")
            pieces.append(piece[:length])
        count, label, *_ = _RECORD_HEADER.unpack_from(payload := RECORD_MAGIC.join(pieces))
        if count:
            [label] = struct.unpack_from("<f", payload, _RECORD_HEADER.size)
        return label, payload[_RECORD_HEADER.size + 4 * count :], self.file.tell()
