"""Further passes over the data, each a Nyström step from the current basis.

With Z = X Qᵀ the rows' coordinates along the current components, the new basis is the projection
of X onto the columns of Z. What it leaves out is no more than what lies outside the old basis, so
the certificate stays valid.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.execution.budget import Needs
from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import Eigenspace, Recipe, is_narrow
from bigsub.linalg.stack import Rows, Stack
from bigsub.linalg.update import EPS64, ROUNDING_UNITS, Precision, update
from bigsub.methods.method import FitContext
from bigsub.methods.pca.sizing import cut_runs, fold_needs
from bigsub.methods.pca.summarizer import Summarizer
from bigsub.methods.plan import Plan, Runs
from bigsub.storage.ids import IdSet


@dataclass(frozen=True)
class Refinement:
    space: Eigenspace
    passes: int = 0
    #: The pass under way: what is left of it, and the sketch so far.
    plan: Runs | None = None
    sketch: Sketch | None = None


def plan_pass(state: Refinement, summarizer: Summarizer, fit: FitContext) -> Plan[Refinement]:
    runs = state.plan or cut_runs(summarizer, fit.data, 0, fit.runner.budget)
    needs = fold_needs(summarizer, fit.data, 0, runs)
    # Sketches are float64, where a basis is usually float32.
    needs = Needs(2 * needs.coordinator, 2 * needs.task)

    then = partial(Sketch.then, recipe=summarizer.recipe)

    def steps() -> Iterator[Refinement]:
        task, whole = partial(_sketch_run, summarizer, state.space, runs.block_rows), state.sketch
        for ids, later in fit.over_runs("refine", task, runs, needs, then):
            whole = then(whole, later) if whole else later
            if left := runs.after(IdSet.span(0, ids.stop)):
                yield replace(state, plan=left, sketch=whole)
            else:
                yield Refinement(refined(state.space, whole), state.passes + 1)

    size = 5 * summarizer.summary_bytes(fit.data, summarizer.recipe.keep)
    return Plan(steps, len(runs.ids), runs.count, needs=needs, checkpoint_bytes=size)


def _sketch_run(summarizer: Summarizer, space: Eigenspace, block_rows: int, run: Dataset) -> Sketch:
    recipe = summarizer.recipe
    sketches = (sketch(space, summarizer.rows(block), recipe) for block in run.blocks(block_rows))
    return reduce(lambda earlier, later: earlier.then(later, recipe), sketches)


@dataclass(frozen=True)
class Sketch:
    """ZᵀX and ZᵀZ over `count` rows."""

    cross: np.ndarray
    gram: np.ndarray
    count: int
    #: The epsilon of the products.
    grain: float

    def then(self, later: Sketch, recipe: Recipe) -> Sketch:
        decay = float(recipe.decay(later.count))
        return Sketch(
            decay * self.cross + later.cross,
            decay * self.gram + later.gram,
            self.count + later.count,
            max(self.grain, later.grain),
        )


def sketch(space: Eigenspace, block: np.ndarray, recipe: Recipe) -> Sketch:
    single = is_narrow(block.dtype) and space.basis.dtype == np.float32
    dtype = Precision.ladder(space.eigenvalues, single=single)[0].dtype
    scale = np.sqrt(recipe.decay(np.arange(len(block))[::-1])) if recipe.half_life else None
    stack = Stack([Rows(block, space.mean, scale)], dtype)
    # Dividing by Λ leaves the columns of Z near unit length, whatever the data's scale.
    inverse = (1 / space.eigenvalues[:, None]).astype(dtype)
    coordinates = np.zeros((len(space.basis), len(block)), dtype)
    for columns, panel in stack.panels():
        coordinates += (space.basis[:, columns] * inverse) @ panel.T
    exact = coordinates.astype(np.float64)
    cross = stack.combine(coordinates, np.float64)
    return Sketch(cross, exact @ exact.T, len(block), float(np.finfo(dtype).eps))


def refined(space: Eigenspace, whole: Sketch) -> Eigenspace:
    """`space` with its basis replaced, given the sketch of all its rows."""
    lengths = np.sqrt(np.diag(whole.gram))
    values, vectors = lapack.eigh(whole.gram / np.outer(lengths, lengths))
    usable = values > np.sqrt(EPS64)
    rows = (vectors[:, usable] / np.sqrt(values[usable])).T / lengths @ whole.cross
    result = update(
        space.basis[:0],
        space.eigenvalues[:0],
        [Rows(rows)],
        keep=len(rows),
        new_rank=len(rows),
        single=False,
        narrow=False,
    )
    in_pass = ROUNDING_UNITS * whole.grain * float(space.column_scatter.sum())
    return replace(
        space,
        basis=result.basis.astype(space.basis.dtype, copy=False),
        eigenvalues=result.eigenvalues,
        rounding=space.rounding + result.rounding + in_pass,
    )
