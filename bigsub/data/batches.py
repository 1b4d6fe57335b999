"""What iterables of batches yield, such as PyTorch's `DataLoader`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def is_stream(given: Any) -> bool:
    """Whether it can only be gone through, and is no array or list."""
    is_whole = any(hasattr(given, name) for name in ("shape", "__array__"))
    return isinstance(given, Iterable) and not (
        is_whole or isinstance(given, list | tuple | str | Mapping)
    )


def split_batch(item: Any) -> tuple[Any, Any]:
    """The images, and their labels if they came in a pair."""
    if isinstance(item, tuple | list) and 0 < len(item) <= 2 and not np.isscalar(item[0]):
        first, *rest = item
        # Two rows of a batch have one shape. So have the batch and the target of an autoencoder.
        if rest and np.ndim(first) > 1 and np.array_equal(as_array(first), as_array(rest[0])):
            return first, None
        if not isinstance(first, list | tuple) and all(
            np.shape(r) != np.shape(first) for r in rest
        ):
            return first, rest[0] if rest else None
    return item, None


def as_array(values: Any) -> Any:
    """A tensor may be on a GPU, or part of a graph."""
    return np.asanyarray(values.detach().cpu() if hasattr(values, "detach") else values)
