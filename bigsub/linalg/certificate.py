"""How far an incremental result can be from the batch one."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from bigsub.errors import check_count
from bigsub.linalg.leftover import Leftover


def _nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class ErrorBound:
    """The certificate of a PCA or kernel PCA model, which is its `error_bound_`.

    It says how far the model can be from batch PCA, the exact result for the same rows. Amounts are
    in the units of `explained_variance_`, or of `eigenvalues_` for a kernel model.

    Attributes
    ----------
    variance : float
        Each true variance is at most the reported one plus this amount.
    rounding : float
        Each true variance is at least the reported one minus this amount. It is an estimate of the
        rounding error, and not a proven bound. Every other field allows for rounding too.
    angles : ndarray of shape (n_components_,)
        The largest possible angle, in radians, between each component and the true one. π/2 means
        that there is no guarantee. With landmarks, the comparison is with batch PCA on the same
        landmarks.
    reconstruction : float
        The most variance that is lost when the training rows are rebuilt from the components.
    missed : float
        The variance that a kernel model's landmarks miss, in all directions together. It is part of
        `reconstruction`, and at least as much as they add to `variance`. It is 0 for other models.
    variances : ndarray of shape (n_components_, 2)
        The least and the most that each true variance can be.
    relative : ndarray of shape (n_components_,)
        The most by which each reported variance can be off, as a fraction of the true one. This is
        what `tolerance` limits. A variance of 0 is measured against the smallest other one.
    excess : float
        The most by which the squared error of rebuilding the training rows can exceed that of batch
        PCA, as a fraction of the latter. It is infinite if there is no guarantee.
    subspace_angles : ndarray of shape (n_components_,)
        What `subspace_angle` returns, for 1 component, 2 components, and so on.
    failure_chance : float
        The chance that any of this is wrong because it was found with random numbers. It is 0 if
        none were used, and 1e-11 for each refining pass or sparse matrix that needed them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from bigsub import IncrementalPCA
    >>> X = load_digits().data
    >>> pca = IncrementalPCA(5, spare=5, batch_size=100, tolerance=1e-4).fit(X)
    >>> least, most = pca.error_bound_.variances.T
    >>> true = np.linalg.eigvalsh(np.cov(X.T))[::-1][:5]
    >>> print(np.all((least <= true) & (true <= most)), np.all(most < 1.002 * least))
    True True
    >>> print(pca.error_bound_.subspace_angle(5) < 0.01)
    True
    """

    variance: float
    rounding: float
    angles: np.ndarray
    reconstruction: float
    missed: float = 0.0
    variances: np.ndarray = field(default_factory=_nothing)
    relative: np.ndarray = field(default_factory=_nothing)
    excess: float = math.inf
    subspace_angles: np.ndarray = field(default_factory=_nothing)
    failure_chance: float = 0.0

    def subspace_angle(self, j: int) -> float:
        """Bound the largest angle between the first `j` components and the true first `j`.

        It depends only on the gap after component `j`. So it can be small where the components
        themselves are too close to tell apart.

        Parameters
        ----------
        j : int
            A number of components, from 1 to `n_components_`.

        Returns
        -------
        angle : float
            In radians. π/2 means that there is no guarantee.
        """
        check_count("j", j, most=len(self.angles))
        return float(self.subspace_angles[j - 1])

    @property
    def worst(self) -> float:
        return float(self.relative.max(initial=0))

    def extended(self, count: int) -> ErrorBound:
        """For so many more components, of no variance."""
        least = self.variances[-1, 0] if len(self.angles) else 0.0
        relative = self.variance / least if least else math.inf if len(self.angles) else 0.0
        return replace(
            self,
            angles=np.pad(self.angles, (0, count), constant_values=np.pi / 2),
            subspace_angles=np.pad(self.subspace_angles, (0, count), constant_values=np.pi / 2),
            variances=np.vstack([self.variances, np.tile([0, self.variance], (count, 1))]),
            relative=np.pad(self.relative, (0, count), constant_values=relative),
            excess=math.inf if count and self.excess else self.excess,
        )

    def truncated(self, k: int) -> ErrorBound:
        """For the first `k` components alone."""
        widths, cut = np.diff(self.variances)[:, 0], float(self.variances[k:, 0].sum())
        least_lost = cut + (widths.sum() / self.excess if self.excess else 0.0)
        excess = float(widths[:k].sum() / least_lost) if least_lost else math.inf
        return replace(
            self,
            angles=self.angles[:k],
            subspace_angles=self.subspace_angles[:k],
            variances=self.variances[:k],
            relative=self.relative[:k],
            reconstruction=self.reconstruction + cut,
            excess=excess if k < len(widths) else self.excess,
        )

    def turned(self, grain: float) -> ErrorBound:
        """For components that have been rounded by so much since."""
        spans = self.subspace_angles + grain * np.sqrt(np.arange(1, len(self.angles) + 1))
        angles, spans = (np.minimum(some, np.pi / 2) for some in (self.angles + grain, spans))
        return replace(self, angles=angles, subspace_angles=spans)

    def upgraded(self, values: np.ndarray, total: float) -> ErrorBound:
        """With the fields that format 1 lacks, for the model that has these variances."""
        if len(self.variances) == len(values) and self.variances.ndim == 2:
            return self
        left = Leftover(self.variance - self.rounding, self.rounding)
        rank = int(np.count_nonzero(values))
        # The next variance is not known, except that it is no larger than the last.
        known = np.append(values[:rank], values[rank - 1 : rank] * (rank == len(values)))
        new = certify(known, rank, left, total=total).extended(len(values) - rank)
        spans = np.full(len(values), np.pi / 2) if self.missed else new.subspace_angles
        fields = {name: getattr(new, name) for name in ("variances", "relative", "excess")}
        return replace(self, subspace_angles=spans, **fields)


@dataclass(frozen=True)
class Missed:
    """The trace, and a bound on the norm, of the scatter that landmark features leave out."""

    trace: float = 0.0
    norm: float = 0.0


NOTHING_MISSED = Missed()


def certify(
    eigenvalues: np.ndarray,
    k: int,
    left: Leftover,
    *,
    total: float,
    grain: float = 0.0,
    unit: float = 1.0,
    missed: Missed = NOTHING_MISSED,
    failure_chance: float = 0.0,
    of_estimate: bool = True,
) -> ErrorBound:
    """The bound for the first `k` of the estimate's `eigenvalues`, divided by `unit`.

    `total` is the trace of the true scatter, give or take the fraction `grain`.
    """
    values = np.append(eigenvalues, 0.0)
    tops = left.tops(values)
    singles, spans = left.sines(values, tops, k, of_estimate=of_estimate)
    below, above = left.slack(values), tops - values + left.slack(tops) + missed.norm
    lows, highs = (values - below).clip(0), values + above
    doubt, total = grain * total + left.rounding, total + missed.trace
    least_lost = max(total - doubt - highs[:k].sum(), lows[k:].sum())
    if least_lost > 0:
        excess = (below + above)[:k].sum() / least_lost
    else:
        excess = math.inf if left.most + missed.trace or len(eigenvalues) > k else 0.0
    worst = np.maximum(below, above)[:k]
    return ErrorBound(
        # Components of no variance may be added, if the estimate has no others.
        variance=float(above[: max(k + (k == len(eigenvalues)), 1)].max()) / unit,
        rounding=float(below[0]) / unit,
        angles=np.arcsin(singles),
        reconstruction=(max(total - values[:k].sum(), 0.0) + below[:k].sum() + doubt) / unit,
        missed=missed.trace / unit,
        variances=np.column_stack([lows[:k], highs[:k]]) / unit,
        relative=np.divide(worst, lows[:k], out=np.full(k, np.inf), where=lows[:k] > 0),
        excess=float(excess),
        subspace_angles=np.arcsin(spans),
        failure_chance=failure_chance,
    )
