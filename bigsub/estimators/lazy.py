"""Features as a Dask array."""

from functools import partial
from typing import Any

import numpy as np

from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.dataset import Dataset, is_finite
from bigsub.methods.features import BLOCK_VALUES, unit_length
from bigsub.methods.projection import Projection

RUN_VALUES = 1 << 24


def lazily(projection: Projection, data: Dataset, like: np.ndarray, *, normalize: bool) -> Any:
    """`like` has no rows, but the width and type of the features."""
    import dask
    import dask.array

    apply = partial(_features, projection, like, normalize)
    if (array := data.graph) is not None:
        rows = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        return rows.map_blocks(
            lambda chunk: apply(ArrayData.of(chunk)) if chunk.shape[0] else like,
            drop_axis=list(range(2, array.ndim)),
            chunks=(rows.chunks[0], like.shape[1:]),
            meta=like,
        )
    runs = data.runs(max(RUN_VALUES // data.format.n_features, data.chunk_rows))
    tasks = ((dask.delayed(partial(apply, run))(), (len(run), like.shape[1])) for run in runs)
    return dask.array.concatenate([dask.array.from_delayed(*task, meta=like) for task in tasks])


def _features(projection: Projection, like: np.ndarray, normalize: bool, run: Dataset) -> Any:
    rows = max(BLOCK_VALUES // run.format.n_features, 16)
    with np.errstate(invalid="ignore"):
        features = np.concatenate(list(map(projection.apply, run.unchecked_blocks(rows))))
    if not is_finite(features):
        # This names the row.
        run.read()
    return (unit_length(features) if normalize else features).astype(like.dtype, copy=False)
