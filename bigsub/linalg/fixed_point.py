"""Projecting 8-bit images in integers, which is faster than converting them to float32.

Each weight becomes two bytes. Its rounding error is carried on to the next pixel, so the errors
cancel wherever the image is smooth.
"""

import numpy as np

from bigsub.linalg import integers

#: With a high and a low signed byte, a weight can be so many steps.
MOST_STEPS = 127 * 256


class FixedPoint:
    """The features `(block - mean) @ weights.T`."""

    def __init__(self, weights: np.ndarray, mean: np.ndarray) -> None:
        self.steps = np.abs(weights).max(axis=1).astype(np.float64) / MOST_STEPS
        self.steps[self.steps == 0] = 1
        totals = np.cumsum(weights, axis=1, dtype=np.float64) / self.steps[:, None]
        whole = np.diff(np.rint(totals), prepend=0)
        high, low = divmod(whole.astype(np.int32) + 128, 256)
        self.offsets, self.digits = whole @ mean, np.vstack([high, low - 128]).T.astype("i1", "C")

    def __call__(self, block: np.ndarray) -> np.ndarray:
        high, low = np.hsplit(integers.product(block, self.digits), 2)
        return ((256.0 * high + low - self.offsets) * self.steps).astype(np.float32)
