"""Whatever an estimator is given, as a dataset. Nothing lazy is read here."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.arrays.lazy import Hdf5Array, ZarrArray
from bigsub.data.arrays.orientation import named_axes
from bigsub.data.dataset import Dataset, unmasked
from bigsub.data.store import Store
from bigsub.errors import InputError


def as_dataset(X: Any, estimator: BaseEstimator) -> Dataset:
    if isinstance(X, Store):
        return X.rows
    array = X if is_plain(X) else _lazy(X)
    if array is None:
        array = check_array(
            unmasked(X),
            accept_sparse="csr",
            allow_nd=True,
            ensure_all_finite=False,
            estimator=estimator,
        )
    if len(array.shape) < 2 or 0 in array.shape or array.dtype.kind not in "buif":
        raise InputError(
            f"X must be real numbers of shape (n, d) or (n, h, w), not {array.dtype} of shape "
            f"{array.shape}."
        )
    return ArrayData.of(array)


def is_plain(X: Any) -> bool:
    """Whether scikit-learn's checks, which take longer than a small job, would pass it as it is."""
    return type(X) is np.ndarray and X.ndim > 1 and X.size > 0 and X.dtype.kind in "buif"


def _lazy(X: Any) -> Any:
    if _is_a(X, "xarray", "DataArray"):
        if axes := named_axes(SimpleNamespace(dimensions=X.dims)):
            X = X.transpose(*(X.dims[axis] for axis in axes))
        # Without Dask, its values would be loaded whole.
        return _lazy(X.data) if X.chunks else X.variable
    if _is_a(X, "dask.array", "Array"):
        return X if all(length == length for length in X.shape) else X.compute_chunk_sizes()
    if _is_a(X, "zarr", "Array"):
        in_memory = _is_a(X.store, "zarr.storage", "MemoryStore")
        return X if in_memory else ZarrArray.of(X)
    if _is_a(X, "h5py", "Dataset"):
        if X.file.driver not in ("sec2", "windows"):
            return X
        X.file.flush()
        return Hdf5Array.of(X)
    return None


def _is_a(value: Any, module: str, name: str) -> bool:
    """Without importing the module: if nobody has, the value cannot come from it."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
