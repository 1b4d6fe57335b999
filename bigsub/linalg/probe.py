"""The orthonormal directions Ω along which a sweep measures its rows.

They need only lie near the components. Those of faces are smooth, so Ω can be constant over small
squares of pixels, and then an image is measured at a fraction of the cost.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import Eigenspace

SIDES = (8, 4, 2)
#: Coarse directions must hold this share of an average component, and half of any mix of them.
LEAST_HELD = 0.9
LEAST_SQUARES_A_COMPONENT = 6


@dataclass(frozen=True)
class Probe:
    #: The images' shape. The directions are constant over squares of `side` pixels.
    shape: tuple[int, ...]
    side: int
    #: X Ωᵀ is `coarse(X) @ weights.T`.
    weights: np.ndarray

    @classmethod
    def near(cls, space: Eigenspace, shape: tuple[int, ...], dtype: type) -> Probe:
        scale = (space.eigenvalues**-0.5).astype(dtype)[:, None]
        basis: np.ndarray = space.basis.astype(dtype, copy=False)
        rank, width = basis.shape
        for side in SIDES if len(shape) > 1 else ():
            if width < LEAST_SQUARES_A_COMPONENT * rank * side**2:
                continue
            coarse = _square_sums(basis, shape, side) * (scale / side)
            held, mixes = lapack.eigh((coarse @ coarse.T).astype(np.float64))
            if held.mean() > LEAST_HELD and held[-1] > 0.5:
                whitening = (mixes / np.sqrt(held)) @ mixes.T / side
                return cls(shape, side, whitening.astype(dtype) @ coarse)
        return cls(shape, 1, basis * scale)

    def coarse(self, rows: np.ndarray) -> np.ndarray:
        return _square_sums(rows, self.shape, self.side)


def _square_sums(rows: np.ndarray, shape: tuple[int, ...], side: int) -> np.ndarray:
    """The sums over whole squares. Pixels at a ragged edge are left out."""
    if side == 1:
        return rows
    images, roomy = rows.reshape(len(rows), *shape), np.result_type(rows, np.uint16)
    height, width = (length - length % side for length in shape[:2])
    bands = images[:, :height:side].astype(roomy)
    for line in range(1, side):
        bands += images[:, line:height:side]
    squares = bands[:, :, :width:side] + bands[:, :, 1:width:side]
    for column in range(2, side):
        squares += bands[:, :, column:width:side]
    return squares.reshape(len(rows), -1)
