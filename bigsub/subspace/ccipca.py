"""Candid covariance-free incremental PCA (Weng, Zhang and Hwang 2003), one row at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimates:
    #: Each row tends to a component times its variance.
    vectors: np.ndarray
    mean: np.ndarray
    count: int

    @classmethod
    def empty(cls, width: int) -> Estimates:
        return cls(np.empty((0, width)), np.zeros(width), 0)


def absorb_rows(old: Estimates, rows: np.ndarray, k: int, amnesic: float) -> Estimates:
    from scipy.linalg.blas import daxpy, ddot, dscal

    vectors, mean, count = [vector.copy() for vector in old.vectors], old.mean.copy(), old.count
    for row in rows:
        count += 1
        mean += (row - mean) / count
        residual = row - mean
        noise = 1e-20 * ddot(residual, residual)
        # Early on, the full amnesia would give the past a weight below zero.
        share = (1 + min(amnesic, max(count - 2, 0) / 2)) / count
        for number, vector in enumerate(vectors):
            along = ddot(residual, vector) / ddot(vector, vector) ** 0.5
            vectors[number] = vector = daxpy(residual, dscal(1 - share, vector), a=share * along)
            residual = daxpy(vector, residual, a=-ddot(residual, vector) / ddot(vector, vector))
        if len(vectors) < min(k, len(mean)) and (square := ddot(residual, residual)) > noise:
            vectors.append(residual * (square**0.5 / count))
    return Estimates(np.reshape(vectors, (-1, len(mean))), mean, count)
