"""The stream schedule for exact kernel PCA.

For each increment, tasks compute the tiles of K(old, new) and contract them with the coefficients
where they are. K(new, new) does not depend on the model, so its tasks run ahead.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.errors import InputError
from bigsub.execution.budget import Needs
from bigsub.linalg.eigenspace import Recipe
from bigsub.linalg.gram import Frame, absorb_increment
from bigsub.methods.kpca.kernel_faces import TILE_VALUES, contracted
from bigsub.methods.kpca.kernels import Kernel
from bigsub.methods.method import FitContext
from bigsub.methods.pca.sizing import BLOCK_ROWS, ONE_BLOCK_ROWS
from bigsub.methods.plan import Plan, Runs
from bigsub.storage.ids import IdSet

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
    plan: Runs | None = None

    @classmethod
    def empty(cls) -> KernelSpace:
        return cls(IdSet(), Frame(), np.empty((1, 0)))


def plan_exact(
    space: KernelSpace, kernel: Kernel, recipe: Recipe, block_rows: int | None, fit: FitContext
) -> Plan[KernelSpace] | None:
    if space.ids - fit.data.ids:
        raise InputError("Some of this model's images have been forgotten. Run `bigsub fit` first.")
    if not (new := fit.data.ids - space.ids):
        return None
    runs = Runs.resumed(space.plan, new) or _cut(fit.data.select(new), recipe, block_rows)
    needs, old, tasks, reread = _needs(runs, kernel, recipe, fit.data), len(space.ids), 0, 0
    for rows in map(len, runs.ids.pieces(runs.run_rows)):
        tiles = tile_count(old, rows, fit.data.format.n_features + min(recipe.keep, old) + 1)
        old, tasks, reread = old + rows, tasks + 1 + tiles, reread + old + tiles * rows
    steps = partial(_absorb, space, runs, kernel, recipe, needs, fit)
    return Plan(
        steps, len(runs.ids), tasks, "stream", reread, needs, 8 * min(recipe.keep, old) * old
    )


def _cut(new: Dataset, recipe: Recipe, block_rows: int | None) -> Runs:
    longest = min(INCREMENT_ROWS, max(INCREMENT_VALUES // new.format.n_features, 32))
    if block_rows is None:
        few = len(new) <= ONE_BLOCK_ROWS
        block_rows = min(longest, len(new) if few else max(BLOCK_ROWS, recipe.keep))
    return Runs(new.ids, block_rows * max(longest // block_rows, 1), block_rows)


def _needs(runs: Runs, kernel: Kernel, recipe: Recipe, data: Dataset) -> Needs:
    rows = min(runs.run_rows, len(runs.ids))
    width, rank, size = data.format.n_features, min(recipe.keep, len(data)), kernel.dtype().itemsize
    operands = rows * width * (size + 1) + 4 * size * (TILE_VALUES + rows * max(rows, 1024))
    return Needs(
        coordinator=32 * rank * len(data) + 6 * size * rows**2 + 48 * (rank + runs.block_rows) ** 2,
        task=data.slab_bytes + operands,
    )


def _absorb(
    space: KernelSpace, runs: Runs, kernel: Kernel, recipe: Recipe, needs: Needs, fit: FitContext
) -> Iterator[KernelSpace]:
    data = fit.data
    within = fit.over_runs("fit", partial(_within, kernel), runs, needs)
    for ids in runs.ids.pieces(runs.run_rows):
        sigma2 = np.zeros((len(space.coefficients), len(ids)))
        task = partial(_across, kernel, data.select(ids))
        for tile in fit.runner.map("kernel", task, _tiles(space, data, len(ids)), needs):
            sigma2 += tile
        _, sigma3 = next(within)
        step = absorb_increment(
            space.frame,
            sigma2,
            sigma3,
            block_rows=runs.block_rows,
            recipe=recipe,
            grain=kernel.grain,
        )
        old = len(space.coefficients)
        coefficients = np.hstack([step.mix[:, :old] @ space.coefficients, step.mix[:, old:]])
        # Coefficients go in order of id, and new rows of an array may precede old ones.
        if ids.start < space.ids.stop:
            coefficients = coefficients[:, np.argsort(np.r_[space.ids.array(), ids.array()])]
        space = KernelSpace(space.ids | ids, step.frame, coefficients, runs.after(space.ids | ids))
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
    return kernel.gram(new.read())


def _across(kernel: Kernel, new: Dataset, tile: tuple[Dataset, np.ndarray]) -> np.ndarray:
    return contracted(kernel, new.read(), *tile)
