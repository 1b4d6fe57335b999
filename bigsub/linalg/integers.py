"""Inner products of 8-bit rows, without rounding.

On processors with 8-bit dot products they come about three times as fast as in float32, and on
others about as fast. Being exact, they are the same on both.
"""

from collections.abc import Iterator

import numpy as np

from bigsub.linalg.simd import numkong

#: So many products of two bytes fit in 31 bits.
MOST_TERMS = 1 << 15
#: So many rows are transposed within the cache.
STRIP_ROWS = 32
PANEL_COLUMNS = 256


def transpose(block: np.ndarray, out: np.ndarray) -> None:
    for top in range(0, len(block), STRIP_ROWS):
        out[:, top : top + STRIP_ROWS] = block[top : top + STRIP_ROWS].T


def tile_products(block: np.ndarray, origin: np.ndarray, height: int) -> np.ndarray:
    """The tiles on the diagonal of `(block - origin) @ (block - origin).T`, padded with zeros."""
    tops, origin = range(0, len(block), height), origin.astype(np.uint8)
    rows = np.empty((height + 1, len(origin)), np.uint8)
    upper = np.zeros((len(tops), height + 1, height + 1))
    for top, products in zip(tops, upper, strict=True):
        tile = block[top : top + height]
        rows[: len(tile)], rows[len(tile) :] = tile, origin
        _add_upper(rows, products)
    products = _mirrored(upper)
    products = products[:, :-1] - products[:, -1:]
    return products[:, :, :-1] - products[:, :, -1:]


def weighted_sums(
    columns: np.ndarray, origin: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """`X @ weights.T` and each row's squared length, for X = `columns - origin[:, None]` in panels.

    The weights are signed bytes, and the last row of them is ones.
    """
    packed, totals = numkong.dots_pack(weights.astype(np.int8)), weights.sum(axis=1, dtype=np.int32)
    for start in range(0, len(columns), PANEL_COLUMNS):
        some = slice(start, start + PANEL_COLUMNS)
        signed, shift = (columns[some] ^ 128).view(np.int8), origin[some].astype(np.int32) - 128
        product = np.asarray(numkong.dots_packed(signed, packed))
        product -= np.outer(shift, totals)
        squares = np.asarray(numkong.dot(signed, signed))
        yield some, product, squares - shift * (2.0 * product[:, -1] + shift * totals[-1])


class ColumnSums:
    """The sums of the columns of many blocks, and of the products of every two columns."""

    def __init__(self, width: int) -> None:
        # A last column of ones gives the plain sums and the count.
        self._upper = np.zeros((width + 1, width + 1))

    def add(self, block: np.ndarray) -> None:
        columns = np.ones((len(self._upper), len(block)), np.uint8)
        transpose(block, columns[:-1])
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
