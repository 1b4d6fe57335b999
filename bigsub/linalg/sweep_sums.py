"""The sums of a sweep over rows X, taken about an origin, and their coordinates Z.

Z has a last column of ones. It is given transposed, and padded with zeros to whole tiles.
"""

from abc import ABC, abstractmethod

import numpy as np

from bigsub.linalg import integers
from bigsub.linalg.probe import Probe
from bigsub.linalg.stack import cached_slices

TILE_ROWS = 48
#: Bytes are gathered until so many rows, or values, share the cost of scaling their product.
BATCH_ROWS, BATCH_VALUES = 1152, 1 << 24
#: One byte loses a ten-thousandth of a variance. So many components, being more exact, get two.
LEADING = 8


def in_whole_tiles(rows: int) -> int:
    return rows + -rows % TILE_ROWS


def tiles_of(rows: np.ndarray) -> np.ndarray:
    """The tiles on the diagonal of the rows' inner products."""
    tiles = rows.reshape(-1, TILE_ROWS, rows.shape[1])
    return tiles @ tiles.mT


class Sums(ABC):
    def __init__(self, origin: np.ndarray, probe: Probe) -> None:
        self.origin, self.probe = origin, probe
        rank, width = len(probe.weights), len(origin)
        #: ZᵀX and ZᵀZ.
        self.cross = np.zeros((rank + 1, width), origin.dtype)
        self.gram = np.zeros((rank + 1, rank + 1))
        #: EᵀE, where E is what rounding took from Z.
        self.blur = np.zeros_like(self.gram)
        self.columns, self.squares = np.zeros(width), np.zeros(width)

    @abstractmethod
    def load(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The block's coarse form and its tiles."""

    @abstractmethod
    def accept(self, coordinates: np.ndarray) -> None:
        """Add the block that was loaded last."""

    @abstractmethod
    def settle(self) -> None:
        """Bring the sums up to date."""


class FloatSums(Sums):
    def __init__(self, origin: np.ndarray, probe: Probe, block_rows: int) -> None:
        super().__init__(origin, probe)
        self._rows = np.empty((in_whole_tiles(block_rows), len(origin)), origin.dtype)
        self._product = np.empty_like(self.cross)
        self._coarse = self._rows
        if probe.side > 1:
            self._coarse = np.empty((block_rows, probe.weights.shape[1]), origin.dtype)

    def load(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, padded = len(block), in_whole_tiles(len(block))
        rows, coarse = self._rows[:count], self._coarse[:count]
        self._rows[count:padded], self._squares = 0, np.zeros(len(self.squares))
        for some in cached_slices(rows):
            rows[some] = block[some]
            rows[some] -= self.origin
            if self.probe.side > 1:
                coarse[some] = self.probe.coarse(rows[some])
            self._squares += np.einsum("ij,ij->j", rows[some], rows[some])
        return coarse, tiles_of(self._rows[:padded])

    def accept(self, coordinates: np.ndarray) -> None:
        np.matmul(coordinates, self._rows[: coordinates.shape[1]], out=self._product)
        self.cross += self._product
        self.columns += self._product[-1]
        self.gram += coordinates @ coordinates.T
        self.squares += self._squares

    def settle(self) -> None:
        """They always are."""


class ByteSums(Sums):
    """Z is rounded to bytes too, so that the large product is one of integers.

    A projection onto the rounded columns is still a projection. It leaves out EᵀE more.
    """

    def __init__(self, origin: np.ndarray, probe: Probe, block_rows: int) -> None:
        super().__init__(origin, probe)
        self.cross = np.asfortranarray(self.cross)
        blocks = max(min(BATCH_ROWS, BATCH_VALUES // len(origin)) // block_rows, 1)
        self._pixels = np.empty((len(origin), blocks * block_rows), np.uint8)
        self._coordinates = np.empty((len(self.cross), blocks * block_rows), origin.dtype)
        self._coarse_origin, self._held = probe.coarse(origin[None]), 0

    def load(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._held + len(block) > self._pixels.shape[1]:
            self.settle()
        pixels = self._pixels[:, self._held : self._held + len(block)]
        integers.transpose(block, pixels)
        coarse = self.probe.coarse(pixels.T).astype(self.origin.dtype)
        coarse -= self._coarse_origin
        return coarse, integers.tile_products(block, self.origin, TILE_ROWS)

    def accept(self, coordinates: np.ndarray) -> None:
        self._coordinates[:, self._held : self._held + coordinates.shape[1]] = coordinates
        self._held += coordinates.shape[1]

    def settle(self) -> None:
        if not self._held:
            return
        pixels, exact = self._pixels[:, : self._held], self._coordinates[:, : self._held]
        whole, steps = _in_bytes(exact)
        whole[-1], steps[-1] = 1, 1
        lost, leading = exact - whole * steps, min(LEADING, len(exact) - 1)
        fine, fine_steps = _in_bytes(lost[:leading])
        lost[:leading] -= fine * fine_steps
        self.gram += (rounded := exact - lost) @ rounded.T
        self.blur += lost @ lost.T
        whole, steps = np.vstack([fine, whole]), np.vstack([fine_steps, steps])
        for some, product, squares in integers.weighted_sums(pixels, self.origin, whole):
            self.columns[some] += product[:, -1]
            self.squares[some] += squares
            scaled = np.multiply(product, steps.T, dtype=steps.dtype)
            self.cross.T[some] += scaled[:, leading:]
            self.cross.T[some, :leading] += scaled[:, :leading]
        self._held = 0


def _in_bytes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers up to 127, and for each row the size of their step."""
    steps = np.abs(rows).max(axis=1, keepdims=True, initial=1e-6) / 127
    return np.rint(rows / steps), steps
