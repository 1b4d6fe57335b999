"""Inner products of 8-bit rows, without rounding.

On processors with 8-bit dot products they come about three times as fast as in float32, and on
others about as fast. Being exact, they are the same on both.
"""

import numkong
import numpy as np

#: So many products of two bytes fit in 31 bits.
MOST_TERMS = 1 << 15
#: So many rows are transposed within the cache.
STRIP_ROWS = 32


def row_products(tiles: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """`(tile - origin) @ (tile - origin).T` for each tile. The origin is bytes too."""
    count, height, width = tiles.shape
    rows, upper = np.empty((height + 1, width), np.uint8), np.zeros((count, height + 1, height + 1))
    rows[-1] = origin
    for tile, products in zip(tiles, upper, strict=True):
        rows[:-1] = tile
        _add_upper(rows, products)
    products = _mirrored(upper)
    products = products[:, :-1] - products[:, -1:]
    return products[:, :, :-1] - products[:, :, -1:]


class ColumnSums:
    """The sums of the columns of many blocks, and of the products of every two columns."""

    def __init__(self, width: int) -> None:
        # A last column of ones gives the plain sums and the count.
        self._upper = np.zeros((width + 1, width + 1))

    def add(self, block: np.ndarray) -> None:
        columns = np.ones((len(self._upper), len(block)), np.uint8)
        for top in range(0, len(block), STRIP_ROWS):
            columns[:-1, top : top + STRIP_ROWS] = block[top : top + STRIP_ROWS].T
        _add_upper(columns, self._upper)

    @property
    def count(self) -> int:
        return int(self._upper[-1, -1])

    @property
    def mean(self) -> np.ndarray:
        return self._upper[:-1, -1] / self.count

    def about(self, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums and the products of the rows minus `origin`, exact if that is whole numbers."""
        products = _mirrored(self._upper)
        products = products[:-1] - np.outer(origin, products[-1])
        return products[:, -1], products[:, :-1] - np.outer(products[:, -1], origin)


def _add_upper(rows: np.ndarray, total: np.ndarray) -> None:
    """Add `rows @ rows.T`. Below the diagonal, `total` is left meaningless."""
    for start in range(0, rows.shape[1], MOST_TERMS):
        some = np.ascontiguousarray(rows[:, start : start + MOST_TERMS])
        total += np.asarray(numkong.dots_symmetric(some))


def _mirrored(upper: np.ndarray) -> np.ndarray:
    return np.where(np.tri(upper.shape[-1], dtype=bool), upper.mT, upper)
