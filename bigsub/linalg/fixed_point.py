"""Projecting 8-bit images in integers, which is faster than converting them to float32.

Each weight becomes two bytes. Its rounding error is carried on to the next pixel, so the errors
cancel wherever the image is smooth.
"""

from functools import cached_property

import numpy as np

from bigsub.linalg.simd import numkong

#: The digits for so many pixels stay in the cache, and their products fit in 31 bits.
PANEL_COLUMNS = 2560
MIDDLE = 1 << 15


def is_fast() -> bool:
    """Without AVX-512's 8-bit dot products, float32 is the faster way."""
    return bool(numkong.get_capabilities().get("icelake"))


class FixedPoint:
    """The features `(block - mean) @ weights.T`."""

    def __init__(self, weights: np.ndarray, mean: np.ndarray) -> None:
        count, width = weights.shape
        self.steps, self.offsets = np.empty(count), np.empty(count)
        #: The high bytes, the low bytes, and ones, whose product takes MIDDLE off again.
        self.digits = np.ones((2 * count + 1, width), np.uint8)
        for index, row in enumerate(weights):
            step = float(np.abs(row).max()) / (MIDDLE - 2) or 1.0
            whole = np.diff(np.rint(np.cumsum(row, dtype=np.float64) / step), prepend=0)
            self.steps[index], self.offsets[index] = step, whole @ mean
            self.digits[[index, count + index]] = divmod((whole + MIDDLE).astype(np.uint16), 256)

    def __call__(self, block: np.ndarray) -> np.ndarray:
        block, sums = np.ascontiguousarray(block), np.zeros((len(block), len(self.digits)))
        for columns, packed in self._panels:
            sums += np.asarray(numkong.dots_packed(block[:, columns], packed))
        high, low = np.hsplit(sums[:, :-1], 2)
        whole = 256 * high + low - MIDDLE * sums[:, -1:]
        return ((whole - self.offsets) * self.steps).astype(np.float32)

    def __getstate__(self) -> dict[str, np.ndarray]:
        """Each worker packs its own panels, as their layout depends on the processor."""
        return {name: value for name, value in vars(self).items() if name != "_panels"}

    @cached_property
    def _panels(self) -> list[tuple[slice, numkong.PackedMatrix]]:
        width = self.digits.shape[1]
        panels = (slice(start, start + PANEL_COLUMNS) for start in range(0, width, PANEL_COLUMNS))
        return [(columns, numkong.dots_pack(self.digits[:, columns].copy())) for columns in panels]
