"""One more pass over the data: a Nyström step from the current basis.

With Z = X Qᵀ the rows' coordinates along the current components, the new basis is the projection
of X onto the columns of Z. What it leaves out is no more than what lies outside the old basis, so
the certificate stays valid.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bigsub.subspace import lapack
from bigsub.subspace.eigenspace import Eigenspace, Recipe, is_narrow
from bigsub.subspace.stack import Rows, Stack
from bigsub.subspace.update import EPS64, ROUNDING_UNITS, Precision, update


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
    single = is_narrow(block.dtype) and Precision.SINGLE.resolves(space.eigenvalues)
    dtype = space.basis.dtype if single else np.dtype(np.float64)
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
        least=Precision.DOUBLE,
        narrow=False,
    )
    in_pass = ROUNDING_UNITS * whole.grain * float(space.column_scatter.sum())
    return replace(
        space,
        basis=result.basis.astype(space.basis.dtype, copy=False),
        eigenvalues=result.eigenvalues,
        rounding=space.rounding + result.rounding + in_pass,
    )
