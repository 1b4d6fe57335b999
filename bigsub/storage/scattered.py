"""Reading a few scattered images of a part, without reading the chunks around them."""

import numpy as np

from bigsub.storage.groups import Group
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat, pixel_digests

#: Below this share of the rows in the chunks that hold them, reading them one by one is quicker.
MOST_SHARE = 1 / 6


def is_worthwhile(stored: ImageFormat, rows: IdSet, chunk_rows: int) -> bool:
    # A digest covers the float32 form of a row, so it vouches only for types that fit in that.
    checkable = np.can_cast(stored.dtype, np.float32) and stored.row_bytes >= 512
    chunks = IdSet.joining((a // chunk_rows, -(-b // chunk_rows)) for a, b in rows.ranges)
    return bool(checkable and len(rows) < MOST_SHARE * len(chunks) * chunk_rows)


def read_scattered(part: Group, stored: ImageFormat, rows: np.ndarray) -> np.ndarray:
    """Chunks are plain rows of bytes. Each row is checked against its digest, not the chunk's."""
    array, size = part["images"], stored.row_bytes
    chunk_rows = array.chunk_rows
    found: list[bytes] = []
    with part.checked():
        for some in np.split(rows, np.flatnonzero(np.diff(rows // chunk_rows)) + 1):
            key = array.key(some[0] // chunk_rows)
            found += (part.folder / key).read_ranges((some % chunk_rows * size).tolist(), size)
        images = np.frombuffer(b"".join(found), stored.dtype).reshape(len(rows), stored.n_features)
        if (pixel_digests(images) != part["digests"][:][rows]).any():
            raise ValueError("an image fails its checksum")
    return images
