"""The three incremental LDAs that Allahyar and Yazdi measure themselves against."""

import numpy as np
import scipy.linalg
from sklearn.base import BaseEstimator

from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, merge

#: The rank at which the total scatter is cut, which both papers leave open. Of those from 30 to
#: 400, it did best on COIL-20 and ORL together.
TOTAL_RANK = 50


class SequentialLda:
    """Pang, Ozawa and Kasabov (2005): exact scatters, row by row, and the problem solved anew.

    For long rows it works in `span`, an orthonormal basis of all the data. That changes no result,
    and spares it the d x d matrices that would otherwise take minutes a step.
    """

    def __init__(self, k: int, span: np.ndarray) -> None:
        self.k, self.span, self.within = k, span, np.zeros((len(span), len(span)))
        self.counts, self.means = {}, {}

    def partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        steps = []
        for row, label in zip(X @ self.span.T, y, strict=True):
            count, mean = self.counts.get(label, 0), self.means.get(label, row)
            steps.append(np.sqrt(count / (count + 1)) * (row - mean))
            self.counts[label], self.means[label] = count + 1, mean + (row - mean) / (count + 1)
        self.within += np.transpose(steps) @ steps
        counts, means = (np.array(list(held.values())) for held in (self.counts, self.means))
        apart = means - np.average(means, 0, counts)
        ridge = 1e-4 * np.trace(self.within) / len(self.span) * (counts.sum() < 2 * len(self.span))
        shifted = self.within + ridge * np.eye(len(self.span))
        self.directions = scipy.linalg.eigh((apart.T * counts) @ apart, shifted)[1][:, -self.k :]

    def transform(self, X: np.ndarray) -> np.ndarray:
        return X @ self.span.T @ self.directions


class _TotalScatterLda:
    """Maximises the scatter between classes over the total scatter, which is an eigenspace."""

    def __init__(self, k: int, rank: int = TOTAL_RANK) -> None:
        self.k, self.recipe = k, Recipe(rank)
        self.total: Eigenspace | None = None
        self.labels, self.counts = np.empty(0, object), np.empty(0)

    def transform(self, X: np.ndarray) -> np.ndarray:
        return (X - self.total.mean) @ self.directions.T

    def _class_means(self, old: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Those of the classes so far, which were `old`, once they have taken these rows."""
        labels, which = np.unique(np.r_[self.labels, y].astype(str), return_inverse=True)
        weights = np.r_[self.counts, np.ones(len(y))]
        self.labels, self.counts = labels, np.bincount(which, weights)
        shares = (which == np.arange(len(labels))[:, None]) * weights / self.counts[:, None]
        return shares @ np.vstack([old, X])

    def _solve(self, whitened_between: np.ndarray) -> None:
        """From rows whose scatter is Sb, in the coordinates in which the total one is I."""
        turns = np.linalg.svd(whitened_between, full_matrices=False)[2]
        whitening = self.total.basis / self.total.eigenvalues[:, None]
        self.directions = turns[: min(self.k, len(self.labels) - 1)] @ whitening


class SpanningSetLda(_TotalScatterLda):
    """Kim, Wong, Stenger, Kittler and Cipolla (2007), by sufficient spanning sets.

    Each batch gets eigenspaces of its own, which are merged with the model's. A class's mean is
    known only by its coefficients in the eigenspace of Sb.
    """

    def partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        nothing = Eigenspace.empty(X.shape[1])
        if self.total is None:
            self.total, self.between, self.coefficients = nothing, nothing, np.empty((0, 0))
        old = self.between.mean + self.coefficients @ self.between.basis
        means = self._class_means(old, X, y)
        self.total = merge(self.total, absorb(nothing, X, self.recipe), self.recipe)
        # These span the old Sb, the batch's, and the step between their means.
        self.between = between = absorb(nothing, means, self.recipe, self.counts)
        self.coefficients = (means - between.mean) @ between.basis.T / between.eigenvalues
        self._solve(between.basis @ self.total.basis.T / self.total.eigenvalues)


class GsvdLda(_TotalScatterLda):
    """Zhao and Yuen (2008): LDA by the generalised SVD, with the SVD of the centred rows updated.

    The classes' means are known only by their coefficients in that SVD's left vectors.
    """

    def partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        if self.total is None:
            self.total, self.coefficients = Eigenspace.empty(X.shape[1]), np.empty((0, 0))
        means = self._class_means(self.total.mean + self.coefficients @ self.total.basis, X, y)
        self.total = total = absorb(self.total, X, self.recipe)
        self.coefficients = (means - total.mean) @ total.basis.T / total.eigenvalues
        self._solve(np.sqrt(self.counts)[:, None] * self.coefficients)


class BatchGsvdLda(BaseEstimator):
    """What those two approximate: the total scatter is cut once, with all the rows at hand."""

    def __init__(self, k: int) -> None:
        self.k = k

    def fit(self, X: np.ndarray, y: np.ndarray) -> "BatchGsvdLda":
        self.whole_ = GsvdLda(self.k)
        self.whole_.partial_fit(X, y)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return self.whole_.transform(X)
