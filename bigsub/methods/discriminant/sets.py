"""Exact updates of the means of sets of rows, and of the scatter within them.

Adding rows of weight n and mean m to a set of weight N and mean μ adds their own scatter and
N·n/(N + n) (m − μ)(m − μ)ᵀ. For one row that is the update that the second paper's equation 11
should have been.
"""

from dataclasses import dataclass, replace

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import Eigenspace
from bigsub.linalg.stack import grouped


@dataclass(frozen=True)
class Sets:
    """The weights and the float64 means of some sets. `add` and `remove` work in place."""

    weights: np.ndarray
    means: np.ndarray

    @classmethod
    def empty(cls, count: int, width: int) -> "Sets":
        return cls(np.zeros(count), np.zeros((count, width)))

    def add(self, block: np.ndarray, sets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Add each row to its set. Returns rows whose scatter is what that adds within sets."""
        # A set's first row adds none, and leaving it out keeps the others independent.
        first = np.unique(sets, return_index=True)[1]
        first = first[self.weights[sets[first]] == 0]
        self.weights[sets[first]], self.means[sets[first]] = weights[first], block[first]
        block, sets, weights = (np.delete(array, first, 0) for array in (block, sets, weights))

        touched, which, added, step = self._steps(block, sets, weights)
        share = (added / (self.weights[touched] + added))[:, None]
        # About this point, the rows' scatter includes what the move of the mean adds.
        origin = step * (1 - np.sqrt(1 - share))
        origin += self.means[touched]
        step *= share
        self.means[touched] += step
        self.weights[touched] += added
        rows = origin[which]
        np.subtract(block, rows, out=rows)
        if (weights != 1).any():
            rows *= np.sqrt(weights)[:, None]
        return rows

    def remove(self, block: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The inverse of `add`, for rows of weight 1."""
        ones = np.ones(len(block))
        touched, _, removed, step = self._steps(block, sets, ones)
        self.weights[touched] -= removed
        left = self.weights[touched]
        self.means[touched] -= step * (removed / left.clip(1))[:, None]
        self.means[touched[left == 0]] = 0
        return Sets(self.weights.copy(), self.means.copy()).add(block, sets, ones)

    def _steps(
        self, block: np.ndarray, sets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The sets touched, each row's place among them, their new weight, and m − μ."""
        touched, which = np.unique(sets, return_inverse=True)
        added = np.bincount(which, weights)
        step = grouped(block, which, weights / added[which], len(touched))
        step -= self.means[touched]
        return touched, which, added, step


def subtracted(space: Eigenspace, rows: np.ndarray) -> Eigenspace:
    """`space` less the scatter of `rows`. That is exact only if nothing has been cut off."""
    if not len(rows) or not (rank := len(space.basis)):
        return space
    span, triangle = np.linalg.qr(np.vstack([space.basis, rows]).T)
    kept, gone = triangle[:, :rank], triangle[:, rank:]
    values, vectors = lapack.eigh(kept @ kept.T - gone @ gone.T)
    rank = int(np.sum(values[:rank] > 1e-13 * space.eigenvalues[0]))
    basis = (vectors[:, :rank] * np.sqrt(values[:rank])).T @ span.T
    return replace(
        space,
        basis=basis.astype(space.basis.dtype, copy=False),
        eigenvalues=values[:rank],
        column_scatter=(space.column_scatter - np.square(rows).sum(axis=0)).clip(0) * bool(rank),
    )
