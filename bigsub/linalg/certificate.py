"""How far an incremental result can be from the batch one."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class ErrorBound:
    """Bounds against exact batch PCA of the same rows, in the units of the reported variances."""

    #: True variance i is at most the reported one plus this ...
    variance: float
    #: ... and at least the reported one minus this.
    rounding: float
    #: The largest angle, in radians, between each component and the true one. π/2 claims nothing.
    angles: np.ndarray
    #: The most variance that reconstructing the training rows from the components can lose.
    reconstruction: float
    #: The part of `variance` and of `reconstruction` that is due to a kernel model's landmarks.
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
