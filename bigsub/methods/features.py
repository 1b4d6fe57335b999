"""Features for more images than fit in memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, TypeVar

import numpy as np

from bigsub.data.dataset import Dataset, is_finite
from bigsub.execution.budget import Needs
from bigsub.execution.runner import Runner
from bigsub.methods.projection import Linear, Projection
from bigsub.storage.image_format import pixel_digests

Result = TypeVar("Result")

BLOCK_VALUES = 1 << 21
#: A task's multiplications, and how many of them take as long as reading a pixel.
RUN_WORK = 1 << 34
READING_COST = 40
MOST_RUN_ROWS = 1 << 16
#: A job of moderate size is still cut into so many runs.
SHARED_RUNS = 16
SPARSE_RUN_ROWS = 8192


@dataclass(frozen=True)
class Features:
    values: np.ndarray
    #: The digest of each image's pixels, if asked for.
    digests: np.ndarray


def project(
    projection: Projection,
    data: Dataset,
    runner: Runner,
    *,
    stage: str = "transform",
    digests: bool = False,
) -> Iterator[Features]:
    """The features of the data, run by run."""
    return project_then(_unchanged, 0, projection, data, runner, stage, digests=digests)


def project_then(
    use: Callable[[Features], Result],
    cost: int,
    projection: Projection,
    data: Dataset,
    runner: Runner,
    stage: str,
    *,
    digests: bool = True,
) -> Iterator[Result]:
    """What `use` makes of each run's features, in the same task, at `cost` operations an image."""
    width, is_linear = data.format.n_features, isinstance(projection, Linear)
    is_sparse = is_linear and not digests and data.sparse() is not None
    block = min(max(BLOCK_VALUES // width, 16), 4096)
    work = projection.cost(width) + READING_COST * width + cost
    shortest = max(block, data.chunk_rows, 1024 * bool(cost), SPARSE_RUN_ROWS * is_sparse)
    run = _run_rows(len(data), shortest, max(min(RUN_WORK // work, MOST_RUN_ROWS), shortest))
    # A NaN or an infinity shows in linear features, which are far quicker to check than the rows.
    blocks = methodcaller("unchecked_blocks" if is_linear else "blocks", block)
    reading = data.slab_bytes + 2 * block * data.format.row_bytes + 8 * BLOCK_VALUES
    results = 24 * min(run, len(data)) * projection.n_components
    needs = Needs(projection.nbytes, reading + results + projection.nbytes)
    read = _sparse_blocks if is_sparse else blocks
    task = partial(_project_run, use, projection.applier(data), read, digests)
    if 0 < len(data) <= run:
        yield runner.call(stage, task, data, needs)
    else:
        yield from (result for _, result in runner.over_runs(stage, task, data, run, needs))


def unit_length(features: np.ndarray) -> np.ndarray:
    """A row of zeros stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", features, features, dtype=np.float64))[:, None]
    return (features / np.where(lengths > 0, lengths, 1)).astype(features.dtype)


def _run_rows(count: int, shortest: int, longest: int) -> int:
    if count <= (shortest := max(shortest, longest // 32)):
        return longest
    # An even number of equal runs leaves no core of a small machine idle.
    pairs = max(math.ceil(count / longest / 2), min(count // shortest, SHARED_RUNS) // 2)
    return math.ceil(count / pairs / 2)


def _sparse_blocks(run: Dataset) -> Iterable[Any]:
    """One run may be denser than the whole."""
    return run.blocks(16) if (rows := run.sparse()) is None else [rows]


def _unchanged(features: Features) -> Features:
    return features


def _project_run(
    use: Callable[[Features], Result],
    apply: Callable[[np.ndarray], np.ndarray],
    read: Callable[[Dataset], Iterable[Any]],
    digests: bool,
    run: Dataset,
) -> Result:
    values, found = [], [np.empty(0, np.uint64)]
    with np.errstate(invalid="ignore"):
        for block in read(run):
            values.append(apply(block))
            if digests:
                found.append(pixel_digests(block))
    if not is_finite(features := np.concatenate(values)):
        deque(run.blocks(16), maxlen=0)
    return use(Features(features, np.concatenate(found)))
