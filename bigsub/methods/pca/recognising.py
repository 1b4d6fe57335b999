"""Whether some data is what a model has learnt from, judged only by the model's own sums."""

from functools import partial, reduce

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.weights import Weighted
from bigsub.execution.budget import Needs
from bigsub.linalg.eigenspace import Eigenspace, Recipe, decomposed
from bigsub.methods.method import FitContext
from bigsub.methods.pca.summarizer import weighted_blocks

COLUMNS, COMPONENTS = 32, 4
RUN_ROWS, BLOCK_VALUES = 1 << 15, 1 << 21
#: Another sample of n rows would be off by about the root of 2/n.
SAME = 1e-4


def begins_with(
    space: Eigenspace, recipe: Recipe, fit: FitContext, weights: np.ndarray | None
) -> bool:
    """Whether the data's first rows have its scatter, in some columns and along some components."""
    if len(fit.data) < space.count or not space.column_scatter.any():
        return False
    space, columns = decomposed(space, COMPONENTS), np.argsort(space.column_scatter)[-COLUMNS:]
    values = space.eigenvalues[:COMPONENTS]
    units = space.basis[:COMPONENTS] / np.sqrt(values)[:, None]
    first = fit.data.select(fit.data.ids.first(space.count))
    first = first if weights is None else Weighted.of(first, weights)
    task = partial(_squares, space.mean, columns, units, recipe)
    needs = Needs(0, fit.data.slab_bytes + 24 * BLOCK_VALUES + units.nbytes)
    runs = fit.runner.over_runs("check", task, first, RUN_ROWS, needs)
    found = reduce(lambda total, run: total * recipe.decay(len(run[0])) + run[1], runs, np.zeros(1))
    least = np.r_[space.column_scatter[columns], values - space.rounding]
    most = np.r_[space.column_scatter[columns], values + space.rounding + space.dropped]
    return bool(np.all(((1 - SAME) * least <= found) & (found <= (1 + SAME) * most)))


def _squares(
    mean: np.ndarray, columns: np.ndarray, units: np.ndarray, recipe: Recipe, run: Dataset
) -> np.ndarray:
    total = np.zeros(len(columns) + len(units))
    for block, counts in weighted_blocks(run, max(BLOCK_VALUES // len(mean), 1)):
        rows, weights = block - mean, recipe.decay(np.arange(len(block))[::-1])
        weights *= 1 if counts is None else counts
        total *= recipe.decay(len(block))
        total += weights @ np.hstack([rows[:, columns], rows @ units.T]) ** 2
    return total
