"""The rows of an array, as a source."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.conform import as_greys, check_storable, conform, in_type, needs_redrawing
from bigsub.errors import InputError
from bigsub.ingestion.describing import no_thumbnails
from bigsub.ingestion.image_files import FileParcel
from bigsub.ingestion.source import Admission, Loaded, Offer
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat, pixel_digests
from bigsub.storage.place import Place


class ArrayRows:
    needs_decoding = False

    def __init__(
        self,
        location: str,
        stamp: str,
        data: ArrayData,
        how: str,
        remarks: list[str],
        problems: dict[int, str],
    ) -> None:
        """`stamp` changes with its files, and `how` with the options that say what the rows are."""
        self.location, self._data = location, data
        self._remarks, self._problems = remarks, problems
        self._stamp = hashlib.sha256(f"{stamp} {data.format} {how}".encode()).hexdigest()[:32]

    @classmethod
    def of_file(
        cls, path: Place, data: ArrayData, how: str, remarks: list[str], problems: dict[int, str]
    ) -> ArrayRows:
        stamp = "".join(file.stamp() for file in data.files or [path])
        return cls(str(path), stamp, data, how, remarks, problems)

    def __len__(self) -> int:
        return len(self._data)

    def names(self, *, in_full: bool) -> np.ndarray:
        return self._data.names()

    def set_labels(self, labels: np.ndarray) -> None:
        self._data = replace(self._data, label_values=labels)

    def first(self) -> tuple[str, ImageFormat]:
        return self._data.title, self._data.format

    def offers(self, rows: int) -> Iterator[Offer]:
        chunk = self._data.chunk_rows
        for run in self._data.runs(chunk * max(rows // chunk, 1)):
            stamps = [f"{self._stamp} {row}" for row in range(run.ids.start, run.ids.stop)]
            yield Offer(run.ids.start, run.names(), run.labels(), stamps)

    def parcel(self, items: np.ndarray) -> RowParcel:
        problems = {item: self._problems[item] for item in items.tolist() if item in self._problems}
        return RowParcel(self._data.select(IdSet.of(items)), problems)

    def remarks(self) -> list[str]:
        return self._remarks


@dataclass(frozen=True)
class RowParcel:
    data: ArrayData
    #: What is known to be wrong with some rows, by id.
    problems: dict[int, str]

    def load(self, admission: Admission) -> Loaded:
        given, stored = self.data.format, admission.stored
        are_photos = len(given.shape) > 1 and bool(stored.descriptor or stored.detector)
        try:
            if not are_photos:
                check_storable(given, stored, self.data.title, admission.example)
            elif given.white is None:
                raise InputError(
                    f"The values of {self.data.title} run neither from 0 to 255 nor from 0 to 1, "
                    "so they are no pictures. Scale them to one of those ranges."
                )
        except InputError as error:
            if admission.is_new or not admission.skip_bad:
                raise
            problem = ValueError(str(error).partition(". ")[0])
            refused = FileParcel([(name, problem) for name in self.data.names()], None)
            return refused.load(admission)
        slabs = self.data.select(self.data.ids - self.data.holes).slabs()
        rows = np.concatenate([np.empty((0, given.n_features), given.dtype), *slabs])
        finite = ~np.isin(self.data.ids.array(), (self.data.ids & self.data.holes).array())
        sound = np.isfinite(rows).all(axis=1)
        if admission.keep_gaps and not (are_photos or needs_redrawing(given, stored)):
            is_known = np.isin((self.data.ids - self.data.holes).array(), list(self.problems))
            sound = ~(is_known | np.isinf(rows).any(axis=1) | np.isnan(rows).all(axis=1))
        finite[finite.copy()] = sound
        wrong = zip(self.data.names()[~finite], self.data.ids.array()[~finite], strict=True)
        bad = [(name, self.problems.get(row, "it contains NaN or infinity")) for name, row in wrong]
        rows, kept = rows[sound] if bad else rows, np.flatnonzero(finite)
        if are_photos:
            photos = as_greys(rows, given).reshape(-1, *given.shape)
            parcel = FileParcel(list(zip(self.data.names()[finite], photos, strict=True)), None)
            loaded = parcel.load(admission)
            return replace(loaded, kept=kept[loaded.kept], bad=bad + loaded.bad)
        hashes = [hashlib.sha256(row.data).digest() for row in rows]
        pixels = in_type(conform(rows, given, stored), stored, self.data.title)
        pixels, small = pixels.reshape(len(rows), *stored.shape), no_thumbnails(len(rows), stored)
        return Loaded(kept, pixels, hashes, pixel_digests(pixels), small, bad)
