"""The sums of a sweep over rows X, taken about the probe's origin, and their coordinates Y."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.linalg import integers
from bigsub.linalg.eigenspace import grain_of
from bigsub.linalg.operators import widened
from bigsub.linalg.probe import TILE_ROWS, Probe, norms
from bigsub.linalg.stack import cached_slices

#: One byte loses a ten-thousandth of a variance. So many directions, being more exact, get two.
LEADING = 8
LARGEST = 127
BLOCK_BYTES = 12 << 20


@dataclass(frozen=True)
class Sums:
    #: The name of the probe, and its origin.
    probe: str
    origin: np.ndarray
    grain: float
    count: int
    #: XᵀY; and ZᵀZ, where Z is Y with a last column of ones.
    cross: np.ndarray
    gram: np.ndarray
    #: Of the columns of X, and of their squares.
    columns: np.ndarray
    squares: np.ndarray
    #: A bound on the residual outside Ω.
    left: float
    missed: float = 0.0
    spread: float = 0.0
    #: The part of `left` that is due to rounding Y, and so lies within Ω.
    blurred: float = 0.0

    def __add__(self, other: Sums) -> Sums:
        names = (
            "count",
            "cross",
            "gram",
            "columns",
            "squares",
            "left",
            "missed",
            "spread",
            "blurred",
        )
        totals = {name: getattr(self, name) + getattr(other, name) for name in names}
        return replace(self, grain=max(self.grain, other.grain), **totals)


class Adder(ABC):
    def __init__(self, probe: Probe, dtype: np.dtype) -> None:
        self.probe, self.grain, self.count, self.left = probe, grain_of(dtype), 0, 0.0
        self.blurred = 0.0
        rank, width = len(probe.weights), len(probe.origin)
        self.gram, self.squares = np.zeros((rank + 1, rank + 1)), np.zeros(width)

    @abstractmethod
    def add(self, block: np.ndarray) -> np.ndarray:
        """Returns a mask of the rows that are left out, as they are unlike the probe's sample."""

    @abstractmethod
    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        """XᵀY, and the sums of the columns of X."""

    def sums(self) -> Sums:
        (cross, columns), probe = self._products(), self.probe
        totals = cross, self.gram, columns, self.squares, self.left
        return Sums(probe.name, probe.origin, self.grain, self.count, *totals, blurred=self.blurred)

    def _admit(self, tiles: np.ndarray, along: np.ndarray, blurs: Any = 0.0) -> np.ndarray:
        """Bound what the tiles leave outside Ω. Returns the rows of those that leave too much."""
        padded = np.zeros((len(tiles), TILE_ROWS, along.shape[1]), along.dtype)
        padded.reshape(-1, along.shape[1])[: len(along)] = along
        with np.errstate(over="ignore", invalid="ignore"):
            left = norms((tiles - padded @ padded.mT).astype(along.dtype)) + blurs
            is_usual = np.einsum("tii->t", tiles) <= self.probe.most_trace
            is_usual &= left <= self.probe.most_left
        is_stray = np.repeat(~is_usual, TILE_ROWS)[: len(along)]
        self.left += float(left[is_usual].sum())
        self.blurred += float(np.sum(blurs * is_usual))
        self.count += int((~is_stray).sum())
        return is_stray


class FloatAdder(Adder):
    def __init__(self, probe: Probe, dtype: np.dtype) -> None:
        super().__init__(probe, dtype)
        self._total = np.zeros((len(self.squares), len(self.gram)), probe.weights.dtype)
        self._product, self._rows = np.empty_like(self._total), self._total[:0]

    def add(self, block: np.ndarray) -> np.ndarray:
        probe, count, padded = self.probe, len(block), len(block) + -len(block) % TILE_ROWS
        if len(self._rows) < padded:
            self._rows = np.empty((padded, block.shape[1]), self._total.dtype)
        rows, sums = self._rows[:count], []
        self._rows[count:padded], squares = 0, np.zeros_like(self.squares)
        with np.errstate(over="ignore", invalid="ignore"):
            for some in cached_slices(rows):
                np.subtract(widened(block[some]), probe.origin, out=rows[some], dtype=rows.dtype)
                sums += [probe.square_sums(rows[some])] * (probe.side > 1)
                squares += np.einsum("ij,ij->j", rows[some], rows[some])
            along = np.ones((count, len(self.gram)), rows.dtype)
            along[:, :-1] = (np.concatenate(sums) if sums else rows) @ probe.weights.T
            tiles = self._rows[:padded].reshape(-1, TILE_ROWS, rows.shape[1])
            is_stray = self._admit(tiles @ tiles.mT, along[:, :-1])
        if is_stray.any():
            rows[is_stray] = along[is_stray] = 0
            squares = np.einsum("ij,ij->j", rows, rows)
        self._total += np.matmul(rows.T, along, out=self._product)
        self.gram += along.T @ along
        self.squares += squares
        return is_stray

    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        return self._total[:, :-1], self._total[:, -1].astype(np.float64)


class ByteAdder(Adder):
    """Y is rounded to bytes too, so that the large product is one of integers.

    A projection onto the rounded columns is still a projection. It leaves out no more than the
    squares of what the rounding took. Steps take whole blocks: pieces that stay in the cache are no
    faster on two cores, and on many they spend their time waiting for the interpreter lock.
    """

    def __init__(self, probe: Probe, dtype: np.dtype) -> None:
        super().__init__(probe, dtype)
        self._leading, width = min(LEADING, len(probe.reach)), len(probe.origin)
        self._steps = (probe.reach / LARGEST).astype(np.float32)
        self._fine_steps = self._steps[: self._leading] / (2 * LARGEST)
        # For each row there are its second bytes, its first bytes, and a one.
        self._digit_sums = np.zeros(self._leading + len(self.gram), np.int64)
        self._totals: np.ndarray = np.zeros((width, len(self._digit_sums)), np.int32)
        self._origin_sums = probe.square_sums(probe.origin[None])

    def add(self, block: np.ndarray) -> np.ndarray:
        tiles = integers.tile_products(block, self.probe.origin, TILE_ROWS)
        columns = integers.transposed(block)
        digits, is_stray = self._digits(tiles, self.probe.square_sums(columns.T).astype(np.float32))
        swept = columns.compress(~is_stray, axis=1) if is_stray.any() else columns
        self.squares += integers.dots(swept, swept)
        if self.count > 2 * integers.MOST_TERMS:
            self._totals = self._totals.astype(np.int64, copy=False)
        self._totals += integers.product(columns, digits)
        return is_stray

    def _digits(self, tiles: np.ndarray, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums -= self._origin_sums
        along, leading = sums @ self.probe.weights.T, self._leading
        digits = np.ones((len(along), len(self._digit_sums)), np.float32)
        whole, fine = digits[:, leading:-1], digits[:, :leading]
        np.clip(np.rint(along / self._steps), -LARGEST, LARGEST, out=whole)
        lost = along - whole * self._steps
        np.clip(np.rint(lost[:, :leading] / self._fine_steps), -LARGEST, LARGEST, out=fine)
        lost[:, :leading] -= fine * self._fine_steps
        blurs = np.add.reduceat(np.vecdot(lost, lost), np.arange(0, len(along), TILE_ROWS))
        is_stray = self._admit(tiles, along, blurs)
        rounded = np.column_stack([along - lost, digits[:, -1]])
        digits[is_stray] = rounded[is_stray] = 0
        self.gram += rounded.T @ rounded
        self._digit_sums += digits.sum(axis=0).astype(np.int64)
        return digits.astype(np.int8), is_stray

    def _products(self) -> tuple[np.ndarray, np.ndarray]:
        origin, leading, totals = self.probe.origin, self._leading, self._totals
        totals -= np.outer(origin.astype(totals.dtype), self._digit_sums.astype(totals.dtype))
        cross = np.multiply(totals[:, leading:-1], self._steps, dtype=np.float32)
        cross[:, :leading] += totals[:, :leading] * self._fine_steps
        sums = self._totals[:, -1].astype(np.float64)
        self.squares -= origin * (2 * sums + self.count * origin.astype(np.float64))
        return cross, sums


def swept_rows(row_bytes: int) -> int:
    """So many rows share the cost of adding their product to the sums."""
    return TILE_ROWS * min(max(BLOCK_BYTES // row_bytes // TILE_ROWS, 4), 18)
