"""The stream schedule for exact kernel PCA.

For each increment, tasks compute the tiles of K(old, new) and contract them with the coefficients
where they are. K(new, new) does not depend on the model, so its tasks run ahead.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigsub.dataset import Dataset
from bigsub.engine.budget import Needs
from bigsub.engine.job import Job
from bigsub.engine.plan import BLOCK_ROWS, ONE_BLOCK_ROWS, Plan
from bigsub.errors import InputError
from bigsub.ids import IdSet
from bigsub.methods.kernel_faces import TILE_VALUES, contracted
from bigsub.subspace.eigenspace import Recipe
from bigsub.subspace.gram import Frame, absorb_increment
from bigsub.subspace.kernels import Kernel

INCREMENT_ROWS = 1536
INCREMENT_VALUES = 1 << 24
#: A tile's multiplications: some tenths of a second.
TILE_WORK = 1 << 34


@dataclass(frozen=True)
class KernelSpace:
    ids: IdSet
    frame: Frame
    #: The basis and then the mean, as combinations of the images in `ids`.
    coefficients: np.ndarray
    plan: Plan | None = None

    @classmethod
    def empty(cls) -> KernelSpace:
        return cls(IdSet(), Frame(), np.empty((1, 0)))


def catch_up(
    space: KernelSpace, kernel: Kernel, recipe: Recipe, block_rows: int | None, job: Job
) -> Iterator[KernelSpace]:
    if space.ids - job.data.ids:
        raise InputError("Some of this model's images have been forgotten. Run `bigsub fit` first.")
    while new := job.data.ids - space.ids:
        plan = space.plan
        if plan is None or plan.ids - new:
            plan = plan_stream(job.data.select(new), recipe, block_rows)
        for space in _follow(space, plan, kernel, recipe, job):  # noqa: B020
            yield space


def plan_stream(new: Dataset, recipe: Recipe, block_rows: int | None) -> Plan:
    longest = min(INCREMENT_ROWS, max(INCREMENT_VALUES // new.format.n_features, 32))
    if block_rows is None:
        few = len(new) <= ONE_BLOCK_ROWS
        block_rows = min(longest, len(new) if few else max(BLOCK_ROWS, recipe.keep))
    return Plan(new.ids, block_rows * max(longest // block_rows, 1), block_rows)


def stream_needs(plan: Plan, kernel: Kernel, recipe: Recipe, data: Dataset) -> Needs:
    rows = min(plan.run_rows, len(plan.ids))
    width, rank, size = data.format.n_features, min(recipe.keep, len(data)), kernel.dtype().itemsize
    operands = rows * width * (size + 1) + 4 * size * (TILE_VALUES + rows * max(rows, 1024))
    return Needs(
        coordinator=32 * rank * len(data) + 6 * size * rows**2 + 48 * (rank + plan.block_rows) ** 2,
        task=data.slab_bytes + operands,
    )


def _follow(
    space: KernelSpace, plan: Plan, kernel: Kernel, recipe: Recipe, job: Job
) -> Iterator[KernelSpace]:
    data, needs = job.data, stream_needs(plan, kernel, recipe, job.data)
    within = job.over_runs("fit", partial(_within, kernel), plan.ids, plan.run_rows, needs)
    for ids in plan.ids.pieces(plan.run_rows):
        sigma2 = np.zeros((len(space.coefficients), len(ids)))
        task = partial(_across, kernel, data.select(ids))
        for tile in job.runner.map(task, _tiles(space, data, len(ids)), needs):
            sigma2 += tile
        _, sigma3 = next(within)
        step = absorb_increment(
            space.frame,
            sigma2,
            sigma3,
            block_rows=plan.block_rows,
            recipe=recipe,
            grain=kernel.grain,
        )
        old = len(space.coefficients)
        coefficients = np.hstack([step.mix[:, :old] @ space.coefficients, step.mix[:, old:]])
        # Coefficients go in order of id, and new rows of an array may precede old ones.
        if ids.start < space.ids.stop:
            coefficients = coefficients[:, np.argsort(np.r_[space.ids.array(), ids.array()])]
        plan = replace(plan, ids=plan.ids - ids)
        space = KernelSpace(space.ids | ids, step.frame, coefficients, plan if plan.ids else None)
        yield space


def tile_count(old_rows: int, new_rows: int, width: int) -> int:
    # An even number of equal tiles leaves no core of a small machine idle.
    work = old_rows * new_rows * width
    return min(work, 1) if work < TILE_WORK // 8 else 2 * math.ceil(work / TILE_WORK / 2)


def _tiles(
    space: KernelSpace, data: Dataset, new_rows: int
) -> Iterator[tuple[Dataset, np.ndarray]]:
    if not space.ids:
        return
    count = tile_count(len(space.ids), new_rows, data.format.n_features + len(space.coefficients))
    rows = math.ceil(len(space.ids) / count)
    for number, old in enumerate(data.select(space.ids).runs(rows)):
        yield old, space.coefficients[:, number * rows : (number + 1) * rows]


def _within(kernel: Kernel, new: Dataset) -> np.ndarray:
    return kernel.against(new.read()).gram()


def _across(kernel: Kernel, new: Dataset, tile: tuple[Dataset, np.ndarray]) -> np.ndarray:
    return contracted(kernel.against(new.read()), *tile)
