"""Whether two sets of training rows share images, which would then count twice."""

from contextlib import suppress

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.opening import open_pinned
from bigsub.data.store import StoreRows
from bigsub.errors import BigsubError
from bigsub.storage.pin import Pin
from bigsub.storage.place import Place

#: A few copies can be chance, as with blank images.
MOST_SHARED = 0.05


def digests_of(rows: Dataset) -> np.ndarray:
    """Of the distinct images of a store. Other data would have to be read for that."""
    columns = rows.column("digests") if isinstance(rows, StoreRows) else []
    return np.unique(np.concatenate([np.empty(0, np.uint64), *columns]))


def pinned_digests(pins: tuple[Pin, ...], model: Place) -> np.ndarray:
    """Of the stores that are within reach."""
    found = [np.empty(0, np.uint64)]
    for pin in (pin for pin in pins if pin.store_version is not None):
        with suppress(BigsubError, OSError):
            found.append(digests_of(open_pinned(pin, model).rows))
    return np.concatenate(found)


def share_images(digests: np.ndarray, others: np.ndarray) -> bool:
    return bool(np.isin(digests, others).sum() > MOST_SHARED * min(len(digests), len(others)))
