"""Making the columns of Y orthonormal, given only YᵀY."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigsub.linalg import lapack


@dataclass(frozen=True)
class Whitening:
    #: The columns of Y `matrix`ᵀ are orthonormal.
    matrix: np.ndarray
    #: The squared norm of the part of Y that they leave out.
    unclear: float
    #: How much it magnifies rounding.
    gain: float

    @classmethod
    def of(cls, gram: np.ndarray, squares: np.ndarray, least: float) -> Whitening:
        """Columns are scaled by their `squares`. A mix of them under `least` is left out."""
        scale = np.where(squares > 0, squares, np.inf) ** -0.5
        values, vectors = lapack.eigh(gram * scale * scale[:, None])
        clear = values > least
        matrix = (vectors[:, clear] / np.sqrt(values[clear])).T * scale
        unclear = float(values[~clear].max(initial=0) * squares.max(initial=0))
        return cls(matrix, unclear, float(values[clear].min(initial=1)) ** -0.5)
