"""Kernels, evaluated a tile at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bigsub.errors import InputError
from bigsub.linalg import integers, lapack
from bigsub.linalg.eigenspace import is_narrow
from bigsub.linalg.update import ROUNDING_UNITS

KERNEL_NAMES = ("rbf", "exponential", "poly", "cosine", "linear")
KernelFunction = Callable[[np.ndarray, np.ndarray], Any]
#: float32 is used if the smallest eigenvalue carried is at least this share of the trace.
SINGLE_SHARE = 2e-5
#: Fewer points would not repay the integer form.
LEAST_BYTE_POINTS = 64


@dataclass(frozen=True)
class Kernel:
    #: One of KERNEL_NAMES, or a function.
    kind: Any
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 1.0
    #: Whether products are taken in float32.
    single: bool = False
    #: How much the kernel magnifies the rounding of a product.
    gain: float = 1.0

    @property
    def dtype(self) -> type[np.floating]:
        return np.float32 if self.single else np.float64

    @property
    def grain(self) -> float:
        """The allowance for rounding in a value, relative to k(x, x)."""
        return ROUNDING_UNITS * self.gain * float(np.finfo(self.dtype).eps)

    @property
    def is_radial(self) -> bool:
        return self.kind in ("rbf", "exponential")

    def against(self, points: np.ndarray) -> Anchors:
        origin = np.zeros(points.shape[1], self.dtype)
        if self.is_radial:
            # Distances are the same about any origin, and are rounded least about a near one.
            origin = points.mean(axis=0, dtype=np.float64).astype(self.dtype)
        points = self.moved(points, origin)
        return Anchors(self, origin, points, _squares(points))

    def comparer(self, points: np.ndarray, dtype: str) -> Callable[[np.ndarray], np.ndarray]:
        """What gives k(row, point) for rows of `dtype`. Bytes are multiplied as integers."""
        if dtype != "uint8" or not self._takes_bytes(points):
            return self.against(points).matrix
        signed = integers.less_128(integers.transposed(points))
        return partial(self._of_bytes, signed, _byte_squares(points))

    def gram(self, rows: np.ndarray) -> np.ndarray:
        if self._takes_bytes(rows):
            return self.comparer(rows, "uint8")(rows)
        return self.against(rows).gram()

    def tiles(self, rows: np.ndarray, height: int) -> np.ndarray:
        """Those on the diagonal of `gram(rows)`. The last is padded with finite values."""
        if self.is_radial and rows.dtype == np.uint8:
            products = integers.tile_products(rows, rows[0], height)
            squares = np.einsum("tii->ti", products)[:, None].copy()
            return self._of_distances((squares + squares.mT - 2 * products).astype(self.dtype))
        grams = (self.gram(rows[top : top + height]) for top in range(0, len(rows), height))
        return np.stack([np.pad(gram, (0, height - len(gram))) for gram in grams])

    def _takes_bytes(self, points: np.ndarray) -> bool:
        fits = len(points) >= LEAST_BYTE_POINTS and points.shape[1] <= integers.MOST_TERMS
        return fits and points.dtype == np.uint8 and not callable(self.kind)

    def _of_bytes(self, signed: np.ndarray, right: np.ndarray, rows: np.ndarray) -> np.ndarray:
        products, left = integers.product(rows, signed), _byte_squares(rows)[:, None]
        products += 128 * rows.sum(axis=1, dtype=np.int32, keepdims=True)
        if not self.is_radial:
            return self.of_products(products.astype(self.dtype), left, right)
        # Distances are taken while they are still exact. On the way they may wrap around.
        products *= -2
        products += left
        products += right
        return self._of_distances(products.astype(self.dtype))

    def _of_distances(self, squares: np.ndarray) -> np.ndarray:
        """The squared distances are overwritten."""
        values = squares if self.kind == "rbf" else np.sqrt(squares, out=squares)
        values *= -self.gamma
        return np.exp(values, out=values)

    def moved(self, rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
        moved = rows.astype(self.dtype)
        if self.is_radial:
            moved -= origin
        return moved

    def diagonal(self, rows: np.ndarray) -> np.ndarray:
        if callable(self.kind):
            return np.array([_call(self.kind, row[None], row[None]).item() for row in rows])
        if self.is_radial:
            return np.ones(len(rows))
        squares = _squares(rows.astype(np.float64))
        return self.of_products(squares.copy(), squares, squares)

    def of_products(self, values: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """From inner products, which are overwritten, and both sides' squared lengths."""
        if self.is_radial:
            values *= -2
            values += left
            values += right
            if self.kind == "exponential":
                # The root would turn the rounding of a zero distance into a large error.
                values[values < self.grain * (left + right)] = 0
            return self._of_distances(np.maximum(values, 0, out=values))
        if self.kind == "poly":
            with np.errstate(over="ignore"):
                return _finite((self.gamma * values + self.coef0) ** self.degree)
        if self.kind == "cosine":
            return values / np.sqrt(np.where(left, left, 1)) / np.sqrt(np.where(right, right, 1))
        return _finite(values)


@dataclass(frozen=True)
class Anchors:
    """Points that are ready to be compared with many rows."""

    kernel: Kernel
    origin: np.ndarray
    #: Relative to the origin; and given along `directions`, if there are any.
    points: np.ndarray
    squares: np.ndarray
    directions: np.ndarray | None = None

    @property
    def nbytes(self) -> int:
        return self.points.nbytes + (0 if self.directions is None else self.directions.nbytes)

    def unmoved(self) -> np.ndarray:
        """The points as rows like those of the data."""
        points = self.points if self.directions is None else self.points @ self.directions
        return points + self.origin

    def matrix(self, rows: np.ndarray) -> np.ndarray:
        """k(row, point), as (rows, points)."""
        moved = self.kernel.moved(rows, self.origin)
        along = moved if self.directions is None else moved @ self.directions.T
        return self._values(along, _squares(moved))

    def gram(self) -> np.ndarray:
        return self._values(self.points, self.squares)

    def _values(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        if callable(self.kernel.kind):
            return _call(self.kernel.kind, rows, self.points)
        return self.kernel.of_products(rows @ self.points.T, squares[:, None], self.squares)


def suited(kernel: Kernel, gamma: float | None, sample: np.ndarray, keep: int | None) -> Kernel:
    """The kernel with a gamma and a precision for data like `sample`.

    `keep` is None if nothing will be cut off.
    """
    rows = sample.astype(np.float64)
    mean_square = float(_squares(rows).mean())
    spread = 2 * float(rows.var(axis=0).sum()) * len(rows) / max(len(rows) - 1, 1)
    if gamma is None:
        scale = {"rbf": spread, "exponential": spread**0.5}.get(kernel.kind, mean_square)
        gamma = 1 / (scale or rows.shape[1])
    gain = 1 + gamma * spread if kernel.kind == "rbf" else kernel.degree
    kernel = replace(kernel, gamma=float(gamma), gain=float(gain))
    if (
        kernel.kind != "rbf"
        or keep is None
        or not is_narrow(sample.dtype)
        or not 1e-20 < spread < 1e30
    ):
        return kernel
    values = lapack.eigenvalues(kernel.gram(rows))
    smallest = values[min(keep, len(rows) // 2)]
    return replace(kernel, single=bool(smallest > SINGLE_SHARE * gain * len(rows)))


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.vecdot(rows, rows)


def _byte_squares(rows: np.ndarray) -> np.ndarray:
    rows = np.ascontiguousarray(rows)
    return integers.dots(rows, rows).astype(np.int32)


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError(
            "The kernel gives NaN or infinity. Use a smaller gamma, or smaller values."
        )
    return values


def _call(function: KernelFunction, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A function of two matrices, as scikit-learn's SVC takes, or of two rows, like KernelPCA."""
    left, right = left.astype(np.float64), right.astype(np.float64)
    count = 3 + (left.shape[1] == 3)
    try:
        trial: Any = function(left[[0, 0]], right[[0] * count])
    except (ValueError, TypeError, IndexError):
        trial = None
    if np.shape(trial) == (2, count):
        return _finite(np.array(function(left, right), np.float64))
    return _finite(np.array([[function(a, b) for b in right] for a in left], np.float64))
