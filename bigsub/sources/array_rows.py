"""The rows of an array, as a source."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bigsub.dataset import ImageFormat, pixel_digests
from bigsub.ids import IdSet
from bigsub.sources.arrays import ArrayData
from bigsub.sources.conform import check_storable, conform, in_type
from bigsub.sources.source import Loaded, Offer


class ArrayRows:
    needs_decoding = False

    def __init__(self, path: Path, data: ArrayData) -> None:
        self.location, self._data = str(path), data
        files = path.rglob("*") if path.is_dir() else [path]
        statuses = sorted((s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, files))
        self._stamp = hashlib.sha256(f"{statuses} {data.format}".encode()).hexdigest()[:32]

    def __len__(self) -> int:
        return len(self._data)

    def first(self) -> tuple[str, ImageFormat]:
        return self._data.title, self._data.format

    def offers(self, rows: int) -> Iterator[Offer]:
        chunk = self._data.chunk_rows
        for run in self._data.runs(chunk * max(rows // chunk, 1)):
            yield Offer(run.ids.start, run.names(), run.labels(), [self._stamp] * len(run))

    def parcel(self, items: np.ndarray) -> RowParcel:
        return RowParcel(self._data.select(IdSet.of(items)))

    def remarks(self) -> list[str]:
        return []


@dataclass(frozen=True)
class RowParcel:
    data: ArrayData

    def load(self, stored: ImageFormat, example: str) -> Loaded:
        given = self.data.format
        rows = np.concatenate([np.empty((0, given.n_features), given.dtype), *self.data.slabs()])
        finite = np.isfinite(rows).all(axis=1)
        bad = [(name, "it contains NaN or infinity") for name in self.data.names()[~finite]]
        rows = rows[finite] if bad else rows
        hashes = [hashlib.sha256(row.data).digest() for row in rows]
        check_storable(given, stored, self.data.title, example)
        pixels = in_type(conform(rows, given, stored), stored, self.data.title)
        pixels = pixels.reshape(len(rows), *stored.shape)
        return Loaded(np.flatnonzero(finite), pixels, hashes, pixel_digests(pixels), bad)
