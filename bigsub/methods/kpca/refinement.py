"""Refining passes for exact kernel PCA.

They are those of PCA, with the centred and weighted kernel matrix in the place of the scatter.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.execution.budget import Needs
from bigsub.linalg.axes import leftover_of
from bigsub.linalg.certificate import ErrorBound, certify
from bigsub.linalg.eigenspace import Eigenspace, Recipe
from bigsub.linalg.leftover import DRAW_RISK
from bigsub.linalg.sketch import Sketch, refined
from bigsub.linalg.update import EPS64
from bigsub.methods.kpca.exact import KernelSpace
from bigsub.methods.kpca.kernel_faces import TILE_VALUES, KernelFaces, contracted, exact_faces
from bigsub.methods.kpca.kernels import Kernel
from bigsub.methods.method import FitContext
from bigsub.methods.pca.refinement import Goal, Refinement
from bigsub.methods.plan import Plan, Runs
from bigsub.storage.ids import IdSet

RUN_ROWS, RUN_VALUES = 1024, 1 << 23
LEAST_TRIALS = 256


@dataclass(frozen=True)
class KernelRefinement:
    #: Its space has a column for each image. Its sketch has the uncentred columns so far.
    refinement: Refinement
    #: The model that the last pass gave.
    faces: KernelFaces | None = None


def plan_kernel_pass(
    state: KernelRefinement | None,
    exact: KernelSpace,
    kernel: Kernel,
    recipe: Recipe,
    asked: int | None,
    tolerance: float | None,
    fit: FitContext,
) -> Plan[KernelRefinement] | None:
    k = asked or len(exact.frame.eigenvalues)
    one_pass = exact_faces(kernel, exact.frame, exact.coefficients, exact.ids, k)
    if not one_pass.n_components:
        return None
    data, mean = fit.data.select(exact.ids), exact.coefficients[-1]
    weights = recipe.decay(np.arange(len(mean))[::-1])
    weights = mean * exact.frame.weight if recipe.center == "running" else weights
    roots, double = np.sqrt(weights.clip(EPS64**8)), replace(kernel, single=False)
    state = state or KernelRefinement(Refinement(_as_eigenspace(exact, roots)))
    # The one-pass allowance stands for the size of the kernel's values.
    rounding = 4 * exact.frame.rounding * double.grain / kernel.grain

    def bound(space: Eigenspace) -> ErrorBound:
        if space.shield is None:
            return one_pass.bound
        left = leftover_of(space, np.diag(space.eigenvalues**-0.5))
        return certify(
            space.eigenvalues,
            min(k, len(space.basis)),
            replace(left, rounding=left.rounding + rounding),
            total=exact.frame.scatter,
            grain=exact.frame.rounding / exact.frame.scatter,
            failure_chance=space.draws * DRAW_RISK,
            of_estimate=False,
        )

    def completed(space: Eigenspace) -> ErrorBound:
        found = bound(space)
        return found.extended(max(min(asked or 0, len(mean)) - len(found.angles), 0))

    goal = Goal(k, tolerance, fit.refine, completed, LEAST_TRIALS)
    if (begun := state.refinement.next(goal, narrow=False)) is None:
        return None
    directions = begun.directions()
    coefficients = directions.rows * roots
    coefficients -= np.outer(coefficients.sum(axis=1), mean)
    rows = min(RUN_ROWS, max(RUN_VALUES // data.format.n_features, 16))
    runs, size = begun.plan or Runs(data.ids, rows, rows), coefficients.nbytes
    operands = 9 * rows * data.format.n_features + 32 * (TILE_VALUES + rows * RUN_ROWS)
    needs = Needs(10 * size, size + data.slab_bytes + operands)

    def steps() -> Iterator[KernelRefinement]:
        done = begun.sketch.cross if begun.sketch else coefficients[:, :0]
        task = partial(_columns, double, data, coefficients)
        for ids, columns in fit.over_runs("refine", task, runs, needs):
            done = np.hstack([done, columns])
            if left := runs.after(IdSet.span(0, ids.stop)):
                sketch = Sketch(done, np.empty(0), done.shape[1], EPS64)
                yield replace(state, refinement=replace(begun, plan=left, sketch=sketch))
        offsets, known = done @ mean, directions.rows[: directions.rank]
        # The shift keeps the matrix positive, or rounding errors could be divided by each other.
        cross = (done - offsets[:, None]) * roots + rounding / 2 * directions.rows
        gram = cross[: len(known)] @ known.T
        whole = Sketch(cross, (gram + gram.T) / 2, len(mean), EPS64)
        result = refined(begun.space, directions, whole, recipe)
        # The components in feature space, as combinations of those of V.
        space = result.space
        mix = space.basis[:k] @ known.T @ result.whitening.T @ result.whitening
        faces = one_pass.improved(
            mix @ coefficients[: len(known)],
            mix @ offsets[: len(known)],
            space.eigenvalues[:k],
            bound(space),
        )
        yield KernelRefinement(begun.after(result, goal), faces)

    reread = runs.count * len(data)
    return Plan(steps, len(runs.ids), runs.count, "stream", reread, needs, 4 * size)


def _as_eigenspace(exact: KernelSpace, roots: np.ndarray) -> Eigenspace:
    """Its components are the combinations of images that give those in feature space."""
    frame, (rows, mean) = exact.frame, np.split(exact.coefficients / roots, [-1])
    # The mean's own combination is 0 once centred. Images of little weight make it huge.
    rows = (rows - rows @ np.linalg.pinv(mean) @ mean) * (roots > 1e-7)
    return replace(
        Eigenspace.empty(len(roots)),
        basis=rows * np.sqrt(frame.eigenvalues)[:, None],
        eigenvalues=frame.eigenvalues,
        column_scatter=np.array([frame.scatter]),
        count=frame.count,
        weight=frame.weight,
        dropped=frame.dropped,
        rounding=frame.rounding,
    )


def _columns(kernel: Kernel, data: Dataset, coefficients: np.ndarray, run: Dataset) -> np.ndarray:
    return contracted(kernel, run.read(), data, coefficients)
