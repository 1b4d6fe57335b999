"""Directions along which a summary has lost almost nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bigsub.linalg.squares import square_sums
from bigsub.linalg.whitening import Whitening


@dataclass(frozen=True)
class Shield:
    """Of all that was dropped, the part E that counts for `share` lies mostly outside a subspace.

    With P the projection onto that subspace, E ⪯ inside · P + outside · (I − P).
    """

    #: Images have the coordinates `square_sums(rows, shape, side) @ weights.T` in the subspace.
    shape: tuple[int, ...]
    side: int
    weights: np.ndarray
    share: float
    inside: float
    outside: float

    def scaled(self, factor: float) -> Shield:
        amounts = {name: getattr(self, name) * factor for name in ("share", "inside", "outside")}
        return replace(self, **amounts)

    def exposure(self, basis: np.ndarray, mix: np.ndarray) -> np.ndarray:
        """U (I − P) Uᵀ, for the orthonormal rows U = `mix @ basis`."""
        weights = self.weights.astype(np.float64)
        sizes = square_sums(np.ones((1, basis.shape[1])), self.shape, self.side)
        weights *= (roots := np.sqrt(sizes))
        coarse = square_sums(basis.astype(np.float64, copy=False), self.shape, self.side)
        along = mix @ (coarse / roots @ weights.T)
        gram = weights @ weights.T
        along = along @ Whitening.of(gram, np.diag(gram), 1e-8).matrix.T
        return np.eye(len(mix)) - along @ along.T
