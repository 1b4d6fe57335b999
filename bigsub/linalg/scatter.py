"""Summing the whole d x d scatter, which for short rows is both exact and the fastest way."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from bigsub.linalg import integers, lapack
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, grain_of, is_narrow, merge
from bigsub.linalg.operators import widened
from bigsub.linalg.update import EPS64, ROUNDING_UNITS, Precision

#: Products are in float32 while a row's squared length is at most so many times the least variance
#: that is wanted. Past the second, even float64 would swamp that variance, so QR takes over.
SINGLE_SPAN, DOUBLE_SPAN = 1e5, 1e9
ORIGIN_SPAN = 1e7
#: Rows this short are those of tables, whose users may read many digits of each variance.
TABLE_WIDTH, TABLE_SPAN = 256, 1e3
#: Repeated values round the same way each time, so long sums in float32 drift. BLAS keeps its sums
#: short only if there are enough columns.
LEAST_SINGLE_WIDTH, SUM_ROWS = 16, 64


def least_variance(sample: np.ndarray, k: int) -> float | None:
    """The k-th variance of rows like these, or None if a scatter would not resolve it."""
    rows = np.subtract(widened(sample), sample.mean(axis=0, dtype=np.float64))
    with np.errstate(over="ignore", invalid="ignore"):
        products = rows.T @ rows if len(rows) > rows.shape[1] else rows @ rows.T
    k = min(k, int((sample != sample[0]).any(axis=0).sum()), len(rows) - 1)
    if not k or not np.isfinite(products).all():
        return None
    values = lapack.eigenvalues(products)[:k] / len(rows)
    return float(values[-1]) if Precision.DOUBLE.resolves(values) else None


def sum_blocks(
    space: Eigenspace, blocks: Iterable[np.ndarray], recipe: Recipe, floor: float = 0.0
) -> Eigenspace:
    """`space` with the blocks added, and nothing cut off. There may be no half-life.

    `floor` is the `least_variance` of such rows, if it is known.
    """
    width, totals = len(space.mean), None
    for block in blocks:
        totals = totals or (_ByteTotals if block.dtype == np.uint8 else _Totals)(block)
        # An origin that is given may lie so far off that its distance would swamp all else.
        reach = np.linalg.norm(totals.origin - space.mean) * (recipe.center != "running")
        if 0 < math.sqrt(ORIGIN_SPAN * floor) < reach or not totals.add(block, floor):
            space = absorb(space, block, recipe)
    if not (totals and (count := totals.count)):
        return space
    products, shift = totals.products(), totals.sums / count
    rounding = totals.rounding + ROUNDING_UNITS * EPS64 * float(np.trace(products))
    products -= np.outer(shift, totals.sums)
    mean = totals.origin + shift
    if recipe.center != "running":
        products += count * np.outer(mean - space.mean, mean - space.mean)
        mean = space.mean
    added = replace(
        Eigenspace.empty(width),
        scatter=products,
        mean=mean,
        column_scatter=np.diag(products).clip(0),
        count=count,
        weight=float(count),
        weight_squares=float(count),
        rounding=rounding + ROUNDING_UNITS * EPS64 * float(np.trace(products)),
        grain=totals.grain,
    )
    return merge(space, added, recipe)


def _column_sums(rows: np.ndarray) -> np.ndarray:
    whole = len(rows) - len(rows) % SUM_ROWS
    partial = np.ones(SUM_ROWS, rows.dtype) @ rows[:whole].reshape(-1, SUM_ROWS, rows.shape[1])
    return np.vstack([partial, rows[whole:]]).sum(axis=0, dtype=np.float64)


class _Totals:
    """Of rows less an origin that lies among them: their sums, and their columns' products."""

    def __init__(self, first: np.ndarray) -> None:
        width, some = first.shape[1], widened(first[:256])
        self.count, self.rounding, self.grain = 0, 0.0, grain_of(first.dtype)
        self.sums, self._products = np.zeros(width), np.zeros((width, width))
        allows_single = is_narrow(first.dtype) and width >= LEAST_SINGLE_WIDTH
        self._span = allows_single * (SINGLE_SPAN if width > TABLE_WIDTH else TABLE_SPAN)
        with np.errstate(over="ignore", invalid="ignore"):
            origin = some.mean(axis=0, dtype=np.float64)
            # Rows that lie about zero already need no copy.
            variances = some.var(axis=0, dtype=np.float64)
            is_near = (origin**2 <= 64 * variances).all() and origin @ origin <= 4 * variances.sum()
        self.origin = (origin * (not is_near)).astype(np.result_type(first.dtype, np.float32))

    def add(self, block: np.ndarray, floor: float) -> bool:
        """Whether some precision could take the block."""
        ladder: list[tuple[Any, float]] = [(np.float32, self._span)] * (self._span * floor > 1e-20)
        for dtype, span in [*ladder, (np.float64, DOUBLE_SPAN)]:
            with np.errstate(over="ignore", invalid="ignore"):
                rows = self._moved(widened(block), dtype)
                products = rows.T @ rows
                trace = float(np.trace(products))
            if trace < min(span * floor * len(rows) or np.inf, np.finfo(dtype).max):
                self._products += products
                self.sums += _column_sums(rows)
                self.rounding += ROUNDING_UNITS * float(np.finfo(dtype).eps) * trace
                self.count += len(rows)
                return True
        return False

    def products(self) -> np.ndarray:
        return self._products

    def _moved(self, block: np.ndarray, dtype: type) -> np.ndarray:
        if not self.origin.any():
            return block.astype(dtype, copy=False)
        # NumPy is slow on short rows, so several go as one.
        group = math.gcd(len(block), 64) if block.flags.c_contiguous and block.shape[1] < 64 else 1
        rows: np.ndarray = block.reshape(-1, group * block.shape[1]).astype(dtype)
        rows -= np.tile(self.origin.astype(dtype), group)
        return rows.reshape(block.shape)


class _ByteTotals(_Totals):
    """Whole numbers are moved to the origin at the end, without rounding."""

    def __init__(self, first: np.ndarray) -> None:
        super().__init__(first)
        self.origin = np.rint(self.origin).astype(np.float64)

    def add(self, block: np.ndarray, floor: float) -> bool:
        self.sums += integers.add_column_products(block, self._products) - len(block) * self.origin
        self.count += len(block)
        return True

    def products(self) -> np.ndarray:
        plain = self.sums + self.count * self.origin
        self._products += np.column_stack([plain, self.origin]) @ [128 - self.origin, -self.sums]
        return np.where(np.tri(len(plain), dtype=bool), self._products, self._products.T)
