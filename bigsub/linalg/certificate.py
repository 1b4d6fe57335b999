"""How far an incremental result can be from the batch one."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class ErrorBound:
    """The certificate of a PCA or kernel PCA model, which is its `error_bound_`.

    It says how far the model can be from batch PCA, the exact result for the same rows. Amounts are
    in the units of `explained_variance_`, or of `eigenvalues_` for a kernel model. For a sparse
    matrix it is found with random numbers, and fails with a chance of less than 1e-9.

    Attributes
    ----------
    variance : float
        Each true variance is at most the reported one plus this amount.
    rounding : float
        Each true variance is at least the reported one minus this amount. It is an estimate of the
        rounding error, and not a proven bound.
    angles : ndarray of shape (n_components_,)
        The largest possible angle, in radians, between each component and the true one. π/2 means
        that there is no guarantee. With landmarks, the comparison is with batch PCA on the same
        landmarks.
    reconstruction : float
        The most variance that is lost when the training rows are rebuilt from the components.
    missed : float
        The part of `variance` and of `reconstruction` that is due to a kernel model's landmarks. It
        is 0 for other models.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from bigsub import IncrementalPCA
    >>> X = load_digits().data
    >>> pca = IncrementalPCA(5, spare=5, batch_size=100).fit(X)
    >>> bound = pca.error_bound_
    >>> error = np.linalg.eigvalsh(np.cov(X.T))[::-1][:5] - pca.explained_variance_
    >>> print(np.all((-bound.rounding <= error) & (error <= bound.variance)))
    True
    >>> bound.angles.shape
    (5,)
    """

    variance: float
    rounding: float
    angles: np.ndarray
    reconstruction: float
    missed: float = 0.0

    def extended(self, count: int) -> "ErrorBound":
        """For so many more components, of no variance."""
        return replace(self, angles=np.pad(self.angles, (0, count), constant_values=np.pi / 2))


def certify(
    eigenvalues: np.ndarray, k: int, *, dropped: float, rounding: float, total: float, unit: float
) -> ErrorBound:
    """The bound for the first `k` of all the `eigenvalues` carried, divided by `unit`.

    The true scatter is the estimate plus a matrix whose eigenvalues lie in an interval of `width`.
    Weyl's inequality then bounds the eigenvalues. Shifted to that interval's middle, the matrix has
    norm width/2, and the Davis-Kahan theorem gives sin θ ≤ (width/2) / (gap − width/2).
    """
    half_width = dropped / 2 + rounding
    gaps = -np.diff(np.r_[np.inf, eigenvalues, 0.0])
    room = np.minimum(gaps[:-1], gaps[1:])[:k] - half_width
    sines = np.divide(half_width, room, out=np.ones(k), where=room > half_width)
    lost = max(total - float(eigenvalues[:k].sum()), 0.0) + (k + 1) * rounding
    return ErrorBound((dropped + rounding) / unit, rounding / unit, np.arcsin(sines), lost / unit)
