"""The pages of a TIFF file, as an array."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigsub.data.files import reading
from bigsub.errors import InputError, import_extra
from bigsub.storage.place import Place


def has_pages(path: Place) -> bool:
    """Whether a second page is as large as the first. A smaller one is a preview."""
    from PIL import Image

    # Whatever is wrong with it is said when it is read as one image.
    with suppress(Exception), path.open() as file, Image.open(file, formats=["TIFF"]) as image:
        size = image.size
        image.seek(1)
        return image.size == size
    return False


@dataclass(frozen=True)
class TiffArray:
    path: Place
    shape: tuple[int, ...]
    dtype: np.dtype
    is_portable = True

    @classmethod
    def open(cls, path: Place) -> TiffArray:
        with _pages(path) as pages:
            kinds = {(page.shape, page.dtype, page.photometric.name) for page in pages}
            if len(kinds) > 1 or (kind := kinds.pop())[2] not in ("MINISBLACK", "RGB"):
                raise InputError(f"The pages of {path} are not all grey, or all RGB, of one size.")
            return cls(path, (len(pages), *kind[0]), kind[1])

    def __getitem__(self, rows: Any) -> np.ndarray:
        rows, *within = rows if isinstance(rows, tuple) else [slice(None) if rows is ... else rows]
        with _pages(self.path) as pages:
            numbers = range(*rows.indices(self.shape[0]))
            return np.stack([pages[number].asarray()[tuple(within)] for number in numbers])


@contextmanager
def _pages(path: Place) -> Iterator[Any]:
    tifffile = import_extra("tifffile", "tiff", path)
    with reading(path), path.open() as file, tifffile.TiffFile(file) as tiff:
        yield tiff.pages
