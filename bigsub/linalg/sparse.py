"""Summarising sparse rows by subspace iteration, without making them dense.

With Y = X Ω, the summary is the projection of X onto the columns of Y, as in a sweep. The rows are
in memory, so they are passed over until that projection stops gaining.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import Eigenspace, Recipe, grain_of, is_narrow, merge
from bigsub.linalg.leftover import draws, least_chi_squared
from bigsub.linalg.stack import cached_slices
from bigsub.linalg.update import ROUNDING_UNITS, Precision

#: The passes end when one gains less than this share of the variance that is left out.
LEAST_GAIN, MOST_PASSES = 2e-5, 16
TRIALS, TRIAL_PASSES = 16, 4


@dataclass(frozen=True)
class Centred:
    """The matrix `rows - mean`, which is never formed."""

    rows: Any
    mean: np.ndarray

    def times(self, columns: np.ndarray) -> np.ndarray:
        product: np.ndarray = self.rows @ columns
        product -= self.mean @ columns
        return product

    def transposed_times(self, columns: np.ndarray) -> np.ndarray:
        product: np.ndarray = self.rows.T @ columns
        sums = columns.sum(axis=0)
        for some in cached_slices(product):
            product[some] -= np.outer(self.mean[some], sums)
        return product


def absorb_sparse(space: Eigenspace, rows: Any, recipe: Recipe, wanted: int) -> Eigenspace | None:
    """`space` with the finite CSR `rows` added, or None if their products would not resolve them.

    The recipe may have no half-life. The first `wanted` components decide when to stop.
    """
    if not rows.has_canonical_format:
        (rows := rows.copy()).sum_duplicates()
    count, width = rows.shape
    with np.errstate(over="ignore", invalid="ignore"):
        own_mean = np.bincount(rows.indices, rows.data, width) / count
        squares = np.bincount(rows.indices, np.square(rows.data, dtype=np.float64), width)
        mean = own_mean if recipe.center == "running" else space.mean
        column_scatter = (squares + count * mean * (mean - 2 * own_mean)).clip(0)
        # The mean is taken off after the products, so its size counts in their rounding.
        size = float(squares.sum() + count * mean @ mean)
    for precision in [Precision.SINGLE] * is_narrow(rows.dtype) + [Precision.DOUBLE]:
        if not 0 < size < math.sqrt(np.finfo(dtype := precision.dtype).max):
            continue
        centred = Centred(rows.astype(dtype, copy=False), mean.astype(dtype))
        basis, values = _leading(centred, column_scatter, recipe.keep, wanted)
        if len(values) and precision.resolves(np.r_[size / 10, values[:wanted]]):
            added = Eigenspace(
                basis=basis,
                eigenvalues=values,
                mean=mean,
                column_scatter=column_scatter,
                count=count,
                weight=float(count),
                weight_squares=float(count),
                dropped=_most_left(centred, basis, float(values[-1])),
                draws=1,
                rounding=ROUNDING_UNITS * float(np.finfo(dtype).eps) * size,
                grain=max(grain_of(rows.dtype), float(np.finfo(dtype).eps)),
            )
            return merge(space, added, recipe)
    return None


def _leading(
    centred: Centred, column_scatter: np.ndarray, keep: int, wanted: int
) -> tuple[np.ndarray, np.ndarray]:
    """A basis and its eigenvalues. Both are empty if the rows have fewer than `keep` directions."""
    dtype, held = centred.mean.dtype, 0.0
    # The columns that vary most are a good start. The noise lets every other direction in.
    along = centred.rows[:, np.argsort(-column_scatter)[:keep]].toarray()
    noise = math.sqrt(column_scatter.mean() / len(along))
    along += noise * draws(0).standard_normal(along.shape, dtype)
    along -= along.mean(axis=0)
    for number in range(1, MOST_PASSES + 1):
        # At unit length, the columns are far from dependent, however unlike their variances.
        along /= np.sqrt(np.einsum("ij,ij->j", along, along)).clip(np.finfo(dtype).tiny)
        for _ in range(2):
            squares, vectors = lapack.eigh((along.T @ along).astype(np.float64))
            if not squares[-1] > 100 * np.finfo(dtype).eps * squares[0]:
                return along[:0], squares[:0]
            along = along @ (vectors / np.sqrt(squares)).astype(dtype)
            if squares[-1] > squares[0] / 10:
                break
        columns = centred.transposed_times(along)
        values, vectors = lapack.eigh((columns.T @ columns).astype(np.float64))
        before, held = held, values[:wanted].sum()
        if held - before <= LEAST_GAIN * (column_scatter.sum() - held) or number == MOST_PASSES:
            break
        along = centred.times(columns) @ vectors.astype(dtype)
    return vectors.T.astype(dtype) @ columns.T, values


def _most_left(centred: Centred, basis: np.ndarray, unit: float) -> float:
    """A bound on the norm of E, the scatter less basisᵀ basis. It is found with random numbers.

    For Gaussian G, the squares of Eᵠ G add up to at least ‖E‖²ᵠ times a chi-squared variable.
    """
    trials = draws(1).standard_normal((basis.shape[1], TRIALS), basis.dtype)
    for _ in range(TRIAL_PASSES):
        trials = centred.transposed_times(centred.times(trials)) - basis.T @ (basis @ trials)
        trials /= unit
    squares = float(np.einsum("ij,ij->", trials, trials, dtype=np.float64))
    return unit * (squares / least_chi_squared(TRIALS)) ** (0.5 / TRIAL_PASSES)
