"""Discriminants, solved within the span of a few hundred directions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigsub.linalg import lapack

#: Sw is shifted by at least this share of its mean eigenvalue, unless it has full rank and the
#: data so few columns, which may each have a scale of their own.
LEAST_SHIFT = 0.1
FEW_COLUMNS = 64
AMPLE_ROWS_A_COLUMN = 4
MOST_SHRINKAGE = 0.99
MOST_NEWTON_STEPS = 100


@dataclass(frozen=True)
class Span:
    """The orthonormal rows `mix @ rows`, which are never formed."""

    rows: np.ndarray
    mix: np.ndarray
    #: The rows' own coordinates.
    coordinates: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Span:
        gram = rows @ rows.T
        squares = np.diag(gram)
        scale = np.where(squares > 1e-26 * squares.max(initial=0), squares, np.inf) ** -0.5
        values, vectors = lapack.eigh(gram * np.outer(scale, scale))
        mix = (vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])).T * scale
        if rows.shape[1] <= FEW_COLUMNS and len(mix):
            # Along their own principal axes, large columns do not swamp small ones.
            mix = lapack.right_singular(gram @ mix.T)[1].T @ mix
        return cls(rows, mix, gram @ mix.T)

    def project(self, block: np.ndarray) -> np.ndarray:
        return block @ self.rows.T @ self.mix.T

    def expand(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self.mix @ self.rows


def shift_for(
    within: np.ndarray, between: np.ndarray, trace: float, width: int, rank: int
) -> float:
    """What is added to the diagonal of Sw, given its true `trace` and the `rank` that was kept."""
    dropped = max(trace - float(np.trace(within)), 0.0) / (width - rank) if rank < width else 0.0
    if rank >= len(within) and width <= FEW_COLUMNS:
        scale = np.diag(within + between) ** -0.5
        if lapack.eigenvalues(within * np.outer(scale, scale))[-1] > 1e-10:
            return dropped if dropped > 1e-9 * trace / width else 0.0
    total = trace + float(np.trace(between))
    return max(dropped, LEAST_SHIFT * (trace if trace > 1e-12 * total else total) / width)


def shrinkage(within: np.ndarray, trace: float, width: int, freedom: float) -> float:
    """The shift of Sw for columns in their own units, with `freedom` rows more than sets.

    A whole and well measured Sw gets none. Any other gets the oracle approximating shrinkage (Chen,
    Wiesel, Eldar and Hero 2010), and also what was cut off, spread over the remaining directions.
    """
    values = lapack.eigenvalues(within)
    rank, missing = int(np.sum(values > 1e-9 * values[0])), trace - float(values.sum())
    is_whole = missing <= 1e-6 * trace
    if is_whole and rank == len(within) and freedom >= AMPLE_ROWS_A_COLUMN * rank:
        return 0.0
    spread = 0.0 if is_whole else missing / max(width - rank, 1)
    squares = float(values @ values) + spread * missing
    excess = (freedom + 1) * (squares - trace**2 / width)
    share = min((squares + trace**2) / excess, MOST_SHRINKAGE) if excess > 0 else MOST_SHRINKAGE
    return spread + max(share / (1 - share), LEAST_SHIFT) * trace / width


def trace_ratio(
    between: np.ndarray, within: np.ndarray, k: int, start: float = 0.0
) -> tuple[np.ndarray, float]:
    """The orthonormal rows W that maximise tr(W Sb Wᵀ) / tr(W Sw Wᵀ), and that ratio.

    It is the root of the sum of the top k eigenvalues of Sb − λ Sw. Newton's iteration rises to
    it from its second step on, wherever it starts, and doubles its digits with each.
    """
    ratio = start
    for step in range(MOST_NEWTON_STEPS):
        rows = lapack.eigh(between - ratio * within)[1][:, :k].T
        before, ratio = ratio, ratio_of(rows, between, within)
        if ratio - before <= 1e-7 * ratio and (step or ratio >= before):
            break
    return rows, ratio


def ratio_of(rows: np.ndarray, between: np.ndarray, within: np.ndarray) -> float:
    return float(np.vdot(rows @ between, rows) / np.vdot(rows @ within, rows))


def separations(rows: np.ndarray, between: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The same ratio for each row alone."""
    return np.vecdot(rows @ between, rows) / np.vecdot(rows @ within, rows)


def fisher(between: np.ndarray, within: np.ndarray, n_pca: int, k: int) -> np.ndarray:
    """LDA within the first `n_pca` principal components. The rows W have W Sw Wᵀ = I."""
    total = between + within
    # With every component kept, the result does not depend on the axes' scales, but rounding does.
    scale = np.diag(total) ** -0.5 if n_pca >= len(total) else np.ones(len(total))
    variances, axes = lapack.eigh(total * np.outer(scale, scale))
    n_pca = min(n_pca, int(np.sum(variances > 1e-14 * variances[0])))
    whitened = scale[:, None] * axes[:, :n_pca] / np.sqrt(variances[:n_pca])
    shares, mixes = lapack.eigh(whitened.T @ within @ whitened)
    shares, mixes = shares[::-1][:k], mixes[:, ::-1][:, :k]
    return (whitened @ mixes / np.sqrt(shares.clip(1e-12))).T
