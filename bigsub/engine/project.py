"""Features for more images than fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigsub.dataset import Dataset, pixel_digests
from bigsub.engine.budget import Needs
from bigsub.engine.job import Job
from bigsub.methods.projection import Projection

BLOCK_VALUES = 1 << 22
#: A task's multiplications, and how many of them take as long as reading a pixel.
RUN_WORK = 1 << 34
READING_COST = 40
MOST_RUN_ROWS = 1 << 16


@dataclass(frozen=True)
class Features:
    values: np.ndarray
    #: The digest of each image's pixels, if asked for.
    digests: np.ndarray


def project(
    projection: Projection, job: Job, *, stage: str = "transform", digests: bool = False
) -> Iterator[Features]:
    """The features of the job's data, run by run."""
    data = job.data
    block = min(max(BLOCK_VALUES // data.format.n_features, 16), 4096)
    work = projection.cost(data.format.n_features) + READING_COST * data.format.n_features
    run = max(min(RUN_WORK // work, MOST_RUN_ROWS), block, data.chunk_rows)
    reading = data.slab_bytes + 2 * block * data.format.row_bytes + 8 * BLOCK_VALUES
    results = 24 * min(run, len(data)) * projection.n_components
    needs = Needs(projection.nbytes, reading + results + projection.nbytes)
    task = partial(_project_run, projection, block, digests)
    if 0 < len(data) <= run:
        yield job.runner.call(task, data, needs)
    else:
        yield from (features for _, features in job.over_runs(stage, task, data.ids, run, needs))


def _project_run(projection: Projection, block_rows: int, digests: bool, run: Dataset) -> Features:
    values, found = [], [np.empty(0, np.uint64)]
    for block in run.blocks(block_rows):
        values.append(projection.apply(block))
        if digests:
            found.append(pixel_digests(block))
    return Features(np.concatenate(values), np.concatenate(found))
