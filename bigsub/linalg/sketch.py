"""A refining pass: the product of the true scatter C with some directions V and Gaussian rows Γ.

The new estimate is the Nyström approximation (V C)ᵀ (V C Vᵀ)⁻¹ (V C). What that leaves out is
positive semidefinite, and zero along V. Γ bounds its norm.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import Eigenspace, Recipe
from bigsub.linalg.leftover import draws, least_chi_squared
from bigsub.linalg.shield import Shield
from bigsub.linalg.sparse import Centred
from bigsub.linalg.stack import Rows, Stack
from bigsub.linalg.update import EPS64, ROUNDING_UNITS, update
from bigsub.linalg.whitening import Whitening

#: A pass moves the rows by at most so many epsilons of their Frobenius norm.
BLUR_UNITS = 32
#: Coordinates that are more nearly dependent would magnify rounding over a hundred times.
LEAST_INDEPENDENCE = 1e-4


@dataclass(frozen=True)
class Directions:
    """V above Γ, in the type of the products. Γ has entries of variance 1/d."""

    rows: np.ndarray
    rank: int
    #: A certain bound on the norm of the scatter outside V.
    outside: float

    @classmethod
    def of(
        cls, space: Eigenspace, rank: int, further: np.ndarray | None, trials: int, dtype: Any
    ) -> Directions:
        """V has the first `rank` components, and any `further` orthonormal rows."""
        width, basis = len(space.mean), space.basis[:rank].astype(np.float64)
        basis /= np.sqrt(space.eigenvalues[:rank, None])
        basis /= np.linalg.norm(basis, axis=1, keepdims=True)
        known = np.vstack([basis, basis[:0] if further is None else further], dtype=dtype)
        gaussian = draws(2, space.draws).standard_normal((trials, width), dtype)
        most = space.dropped + 2 * space.rounding + space.eigenvalues[rank:].max(initial=0)
        outside = (math.sqrt(most) + space.blur) ** 2
        return cls(np.vstack([known, gaussian / math.sqrt(width)]), len(known), outside)


@dataclass(frozen=True)
class Sketch:
    """[V; Γ] C and V C Vᵀ, over `count` rows."""

    cross: np.ndarray
    gram: np.ndarray
    count: int
    #: The epsilon of the products.
    grain: float
    #: The weighted sum of the rows, about the mean that was given.
    sums: np.ndarray | None = None
    #: A bound on the norm of the scatter that landmark features leave out.
    missed: float = 0.0

    def then(self, later: Sketch, recipe: Recipe, *, in_place: bool = False) -> Sketch:
        """In float64."""
        decay, cross = float(recipe.decay(later.count)), self.cross.astype(float, copy=not in_place)
        if decay != 1:
            cross *= decay
        cross += later.cross
        names = "gram", "sums", "missed"
        totals = {name: decay * getattr(self, name) + getattr(later, name) for name in names}
        return replace(self, cross=cross, count=self.count + later.count, **totals)


def sketch(
    directions: Directions,
    mean: np.ndarray,
    block: Any,
    recipe: Recipe,
    counts: np.ndarray | None = None,
) -> Sketch:
    """The block may be a sparse matrix, if its rows all have one weight."""
    rows, count = directions.rows, block.shape[0]
    roots = np.sqrt(recipe.decay(np.arange(count)[::-1]) * (1 if counts is None else counts))
    along = np.zeros((len(rows) + 1, count), rows.dtype)
    along[-1] = roots
    if isinstance(block, np.ndarray):
        stack = Stack([Rows(block, mean, None if np.all(roots == 1) else roots)], rows.dtype)
        for columns, panel in stack.panels():
            along[:-1] += rows[:, columns] @ panel.T
        cross = stack.combine(along, rows.dtype)
    else:
        along[:-1] = (centred := Centred(block.astype(rows.dtype), mean)).times(rows.T).T
        cross = centred.transposed_times(along.T).T
    exact = along[: directions.rank].astype(np.float64)
    grain, sums = float(np.finfo(rows.dtype).eps), cross[-1].astype(np.float64)
    return Sketch(cross[:-1], exact @ exact.T, count, grain, sums)


@dataclass(frozen=True)
class Refined:
    space: Eigenspace
    #: Γ E, where E is what the estimate leaves out; and the size of its rounding errors.
    left: np.ndarray
    noise: float
    #: W, with W V C Vᵀ Wᵀ = I.
    whitening: np.ndarray

    def lacking(self) -> np.ndarray:
        """Orthonormal rows along which much was left out, and that the estimate does not have."""
        units = self.space.basis / np.sqrt(self.space.eigenvalues[:, None])
        scale = float(self.space.column_scatter.sum()) or 1.0
        left = self.left / scale
        left -= left @ units.T @ units
        values, vectors = lapack.eigh(left @ left.T)
        clear = values > max((4 * self.noise / scale) ** 2, 1e-10 * values.max(initial=0))
        return (vectors[:, clear] / np.sqrt(values[clear])).T @ left


def refined(space: Eigenspace, directions: Directions, whole: Sketch, recipe: Recipe) -> Refined:
    """`space` with its estimate replaced, given the sketch of all its rows."""
    rank, width, trace = directions.rank, len(space.mean), float(space.column_scatter.sum())
    whitening = Whitening.of(whole.gram, np.diag(whole.gram), LEAST_INDEPENDENCE)
    rows = whitening.matrix @ whole.cross[:rank]
    blur = BLUR_UNITS * whole.grain * whitening.gain * math.sqrt(trace)
    blur += math.sqrt(whitening.unclear) + 4 * EPS64 * math.sqrt(space.weight) * _norm(space.mean)
    if not len(rows):
        # The rows are all alike, and the estimate was of rounding alone.
        rows = np.zeros((1, width))
    result = update(
        rows[:0],
        np.empty(0),
        [Rows(rows)],
        keep=rank,
        new_rank=len(rows),
        single=False,
        narrow=False,
    )

    trials, noise = len(directions.rows) - rank, blur * math.sqrt(trace)
    left = whole.cross[rank:] - directions.rows[rank:] @ rows.T @ rows
    most = certain = (math.sqrt(directions.outside) + blur) ** 2
    if trials:
        most = min(_norm(left) * math.sqrt(width / least_chi_squared(trials)) + noise, certain)
    # A mean that is slightly off adds its own error to the scatter.
    is_running = whole.sums is not None and recipe.center == "running"
    in_mean = (_norm(whole.sums) / math.sqrt(space.weight)) ** 2 if is_running else 0.0
    better = replace(
        space,
        basis=result.basis,
        eigenvalues=result.eigenvalues,
        dropped=most + result.dropped,
        rounding=ROUNDING_UNITS * EPS64 * trace + result.rounding + in_mean,
        blur=blur,
        shield=Shield((width,), 1, directions.rows[:rank], most, 0.0, most),
        draws=space.draws + bool(trials),
        spread=max(space.spread, space.missed - whole.missed) if whole.missed else space.spread,
    )
    return Refined(better, left, noise * math.sqrt(trials / width), whitening.matrix)


def _norm(rows: Any) -> float:
    """The largest singular value, at any scale."""
    if not (size := float(np.abs(rows).max(initial=0))):
        return 0.0
    rows = np.atleast_2d(rows) / size
    return size * math.sqrt(lapack.eigenvalues(rows @ rows.T)[0])
