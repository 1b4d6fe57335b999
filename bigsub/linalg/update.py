"""The SVD update of Zhao, Yuen and Kwok (2006), at the cheapest precision that is safe.

With B the components scaled by their singular values, so that B Bᵀ = Λ, and X the new rows:

    Σ2 = B Xᵀ    Σ3 = X Xᵀ    [[Λ, Σ2], [Σ2ᵀ, Σ3]] = V Λ' Vᵀ    B' = V[:, :keep]ᵀ [B; X]
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from bigsub.errors import InputError
from bigsub.linalg import lapack
from bigsub.linalg.stack import Rows, Stack

EPS32 = float(np.finfo(np.float32).eps)
EPS64 = float(np.finfo(np.float64).eps)
#: One update's rounding allowance, in units of epsilon times the trace of its small problem.
ROUNDING_UNITS = 16
#: Above this many columns, 8-bit and float32 data always has a float32 basis, to save memory.
LARGE_WIDTH = 65536


class Precision(IntEnum):
    SINGLE = 0
    DOUBLE = 1
    #: The paper's Algorithm 1, which forms no inner products.
    QR = 2

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self is Precision.SINGLE else np.float64

    @classmethod
    def ladder(cls, eigenvalues: np.ndarray, *, single: bool) -> list[Precision]:
        """Those that resolve the eigenvalues, cheapest first. SINGLE is one only if allowed."""
        return [
            step for step in cls if (single or step > cls.SINGLE) and step.resolves(eigenvalues)
        ]

    def resolves(self, eigenvalues: np.ndarray) -> bool:
        """Whether the smallest of these descending eigenvalues stands well clear of rounding."""
        if self is Precision.QR or not len(eigenvalues):
            return True
        span, least = (1e6, 1e-25) if self is Precision.SINGLE else (1e7, 1e-280)
        return bool(eigenvalues[-1] > max(eigenvalues[0] / span, least))


@dataclass(frozen=True)
class Spectrum:
    """The solution of a small problem, in descending order."""

    eigenvalues: np.ndarray
    vectors: np.ndarray


@dataclass(frozen=True)
class Update:
    basis: np.ndarray
    eigenvalues: np.ndarray
    #: The largest eigenvalue cut off.
    dropped: float
    rounding: float
    #: Each column's sum of squares over the new rows.
    column_squares: np.ndarray


def small_update(eigenvalues: np.ndarray, sigma2: np.ndarray, sigma3: np.ndarray) -> Spectrum:
    """The coordinator's small problem. Every method's update comes down to this one."""
    return Spectrum(*lapack.eigh(np.block([[np.diag(eigenvalues), sigma2], [sigma2.T, sigma3]])))


def update(
    basis: np.ndarray,
    eigenvalues: np.ndarray,
    new: Sequence[Rows],
    *,
    keep: int,
    new_rank: int,
    single: bool,
    narrow: bool,
) -> Update:
    """The best rank-`keep` summary of [basis; new].

    `new_rank` bounds the rank of the new rows, and `single` allows products in float32.
    `narrow` says that float32 holds the data exactly:
    once something is cut off, a float32 basis then loses nothing that matters.
    """
    old, width = basis.shape
    wanted = min(keep, width, old + new_rank)
    for precision in Precision.ladder(eigenvalues, single=single):
        stack = Stack([Rows(basis), *new], precision.dtype)
        spectrum = _solve(stack, eigenvalues, precision)
        if spectrum is not None and precision.resolves(spectrum.eigenvalues[:wanted]):
            break
    if spectrum is None:
        raise InputError("The values are too large to square. Scale them down, and try again.")

    values = spectrum.eigenvalues
    if precision is Precision.QR:
        rank = int(np.sum(values > values[0] * (EPS64 * max(stack.height, width)) ** 2))
    else:
        rank = min(width, old + new_rank)
    kept = min(wanted, rank)
    dropped = max(float(values[kept]), 0.0) if rank > kept else 0.0

    dtype = np.float32 if narrow and _fits_single(values[:kept], dropped, width) else np.float64
    if stack.height > width:
        new_basis = (spectrum.vectors[:, :kept] * np.sqrt(values[:kept])).T.astype(dtype, order="C")
    else:
        new_basis = stack.combine(spectrum.vectors[:, :kept].T, dtype)
    trace = float(np.abs(values).sum())
    in_products = ROUNDING_UNITS * float(np.finfo(stack.dtype).eps) * trace
    in_storage = float(np.finfo(dtype).eps) * float(np.sqrt(values[0]) * np.sqrt(trace))
    return Update(
        new_basis, values[:kept], dropped, in_products + in_storage, stack.column_squares(old)
    )


def _fits_single(eigenvalues: np.ndarray, dropped: float, width: int) -> bool:
    in_range = not len(eigenvalues) or (eigenvalues[0] < 1e60 and eigenvalues[-1] > 1e-50)
    return bool(in_range and (dropped > 0 or width > LARGE_WIDTH))


def _solve(stack: Stack, eigenvalues: np.ndarray, precision: Precision) -> Spectrum | None:
    """The spectrum of the stack, from its shorter side. None if the products overflow."""
    tall = stack.height > stack.width
    with np.errstate(over="ignore", invalid="ignore"):
        if precision is Precision.QR:
            triangle = lapack.triangle(stack.whole()) if tall else stack.triangle()
            if np.isfinite(np.square(triangle).sum()):
                return Spectrum(*lapack.right_singular(triangle))
        elif tall:
            scatter = (stack.whole().T @ stack.whole()).astype(np.float64)
            if np.isfinite(np.trace(scatter)):
                return Spectrum(*lapack.eigh(scatter))
        else:
            sigma2, sigma3 = stack.inner_products(len(eigenvalues))
            if np.trace(sigma3) + eigenvalues.sum() < np.finfo(stack.dtype).max:
                return small_update(eigenvalues, sigma2, sigma3)
    return None
