"""Images that a Python program gives to `ingest`: an array, or an iterable that is read once.

An iterable is copied to a temporary file first, since an ingest may have to start again. That file
has no name, so nothing of it is left after a kill.
"""

from __future__ import annotations

import io
import itertools
import math
import os
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import IO, Any

import numpy as np
from PIL import Image

from bigsub.data.arrays.finding import shaped
from bigsub.data.batches import as_array, split_batch
from bigsub.data.labels import Labelling, row_labels
from bigsub.errors import InputError
from bigsub.ingestion.array_rows import ArrayRows
from bigsub.ingestion.containers import Entry
from bigsub.ingestion.decoding import plain
from bigsub.ingestion.image_files import ImageFiles
from bigsub.ingestion.reading import Reading
from bigsub.ingestion.selection import Selection
from bigsub.ingestion.source import Source
from bigsub.storage.ids import new_id
from bigsub.storage.text import TEXT, UNLABELLED, as_labels

TITLE = "images"


def open_in_memory(given: Any, reading: Reading, resources: ExitStack) -> Source:
    if hasattr(given, "shape"):
        return _rows(given if isinstance(given.dtype, np.dtype) else as_array(given), None, reading)
    if not isinstance(given, Iterable):
        raise InputError(
            f"`ingest` takes paths, an array or an iterable, not {type(given).__name__}."
        )
    items = map(split_batch, given)
    file = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    if (first := next(items, None)) is None:
        raise InputError("There are no images to ingest.")
    if isinstance(first[0], Image.Image):
        return _pictures(itertools.chain([first], items), file, reading)
    example, labels = _as_batch(*first, reading), []
    for images, label in itertools.chain([first], items):
        batch = _as_batch(images, label, reading)
        if batch.shape[1:] != example.shape[1:] or not np.can_cast(batch.dtype, example.dtype):
            raise InputError(
                f"After images of {example.shape[1:]} in {example.dtype} came some of "
                f"{batch.shape[1:]} in {batch.dtype}. For any size, give Pillow images and `size`."
            )
        file.write(batch.astype(example.dtype).tobytes())
        own = (
            np.full(len(batch), UNLABELLED, TEXT)
            if label is None
            else np.atleast_1d(as_array(label))
        )
        labels.append(row_labels(own, len(batch), "A batch"))
    file.flush()
    shape = sum(map(len, labels)), *example.shape[1:]
    return _rows(_Spooled(file.fileno(), shape, example.dtype), np.concatenate(labels), reading)


def _as_batch(images: Any, label: Any, reading: Reading) -> np.ndarray:
    """An item is one image or a batch, by its shape and its label."""
    array = as_array(images)
    if label is not None or reading.axis == 0:
        is_batch = reading.axis == 0 or np.ndim(as_array(label)) > 0
    elif array.ndim == 2 and array.dtype != np.uint8:
        raise InputError(
            f"An array of {array.shape} could be one image or a batch of rows. Give `axis=0` for "
            "batches, or give each image a first axis of length 1."
        )
    else:
        is_batch = array.ndim > 3 or (array.ndim == 3 and array.shape[2] not in (1, 3))
    return array if is_batch else array[None]


def _rows(array: Any, labels: np.ndarray | None, reading: Reading) -> ArrayRows:
    if array.dtype.kind not in "buif" or not 2 <= len(array.shape) <= 4 or 0 in array.shape:
        raise InputError(f"Images are numbers of shape (n, d) or (n, h, w), not {array.shape}.")
    data, remarks = shaped(array, TITLE, reading.arrangement, is_matlab=False)
    return ArrayRows(TITLE, new_id(), replace(data, label_values=labels), "", remarks, {})


@dataclass(frozen=True)
class _Spooled:
    descriptor: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        content = os.pread(self.descriptor, (stop - start) * size, start * size)
        return np.frombuffer(content, self.dtype).reshape(-1, *self.shape[1:])


def _pictures(items: Iterable[tuple[Any, Any]], file: IO[bytes], reading: Reading) -> ImageFiles:
    spool, stamp = _PictureSpool(file), new_id()
    for number, (image, label) in enumerate(items):
        plain(image).save(content := io.BytesIO(), "TIFF")
        text = as_labels(np.array([None if label is None else as_array(label).item()], TEXT))[0]
        entry = Entry(f"{TITLE}-{number}.tif", content.tell(), stamp, file.tell(), label=text)
        spool.held.append(entry)
        file.write(content.getbuffer())
    return ImageFiles(TITLE, spool, Selection().listing(spool, is_folder=False), Labelling())


@dataclass(frozen=True)
class _PictureSpool:
    file: IO[bytes]
    held: list[Entry] = field(default_factory=list)
    name = TITLE

    def entries(self) -> list[Entry]:
        return self.held

    def fetch(self, entry: Entry) -> bytes:
        self.file.seek(entry.handle)
        return self.file.read(entry.size)
