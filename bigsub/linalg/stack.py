"""The matrix [B; X] of an update, converted and centred one panel of columns at a time.

Panels keep the memory of an update near the size of B, even for megapixel images.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bigsub.linalg import lapack
from bigsub.linalg.operators import widened

#: Rows up to this long form one panel, which is converted once and kept.
WHOLE_COLUMNS = 16384
PANEL_COLUMNS = 4096
#: So many values stay in the cache from one operation to the next.
CACHED_VALUES = 1 << 18


def cached_slices(rows: np.ndarray) -> list[slice]:
    step = max(CACHED_VALUES // rows.shape[1], 1)
    return [slice(start, start + step) for start in range(0, len(rows), step)]


@dataclass(frozen=True)
class Rows:
    """The rows `scale[:, None] * (values - origin)`, not yet computed."""

    values: np.ndarray
    origin: np.ndarray | None = None
    scale: np.ndarray | None = None

    def write(self, columns: slice, out: np.ndarray) -> None:
        if self.origin is None:
            out[:] = self.values[:, columns]
        elif np.can_cast(self.values.dtype, out.dtype) and _fits(self.origin, out.dtype):
            # In two parts, float32 holds any origin well enough, and is several times as fast.
            rounded = self.origin[columns].astype(out.dtype)
            rest = (self.origin[columns] - rounded).astype(out.dtype)
            parts = [rounded, rest] if rest.any() else [rounded]
            for some in cached_slices(out):
                out[some] = widened(self.values[some, columns])
                for part in parts:
                    out[some] -= part
        else:
            # The origin stays float64: rounded, it would swamp small differences of large values.
            np.subtract(self.values[:, columns], self.origin[columns], out=out, casting="same_kind")
        if self.scale is not None:
            out *= self.scale[:, None].astype(out.dtype)


def _fits(origin: np.ndarray, dtype: np.dtype) -> bool:
    return bool(np.abs(origin).max() < np.finfo(dtype).max / 4)


class Stack:
    """Several `Rows`, one above another, in one floating-point type."""

    def __init__(self, parts: Sequence[Rows], dtype: DTypeLike) -> None:
        self.parts = parts
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.height = sum(len(part.values) for part in parts)
        self.width = parts[0].values.shape[1]
        self._whole: np.ndarray | None = None

    def whole(self) -> np.ndarray:
        if self._whole is None:
            self._whole = self._panel(slice(0, self.width))
        return self._whole

    def panels(self) -> Iterator[tuple[slice, np.ndarray]]:
        if self.width <= WHOLE_COLUMNS:
            yield slice(0, self.width), self.whole()
            return
        for start in range(0, self.width, PANEL_COLUMNS):
            columns = slice(start, min(start + PANEL_COLUMNS, self.width))
            yield columns, self._panel(columns)

    def _panel(self, columns: slice) -> np.ndarray:
        panel = np.empty((self.height, columns.stop - columns.start), self.dtype)
        top = 0
        for part in self.parts:
            part.write(columns, panel[top : top + len(part.values)])
            top += len(part.values)
        return panel

    def inner_products(self, split: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Σ2 = B Xᵀ and Σ3 = X Xᵀ, where B is the first `split` rows and X the rest."""
        new = self.height - split
        sigma2, sigma3 = np.zeros((split, new)), np.zeros((new, new))
        for _, panel in self.panels():
            old_rows, new_rows = panel[:split], panel[split:]
            sigma2 += old_rows @ new_rows.T
            sigma3 += new_rows @ new_rows.T
        return sigma2, sigma3

    def triangle(self) -> np.ndarray:
        """R of the QR decomposition of the transpose: RᵀR is the matrix of inner products."""
        triangle = np.empty((0, self.height))
        for _, panel in self.panels():
            triangle = lapack.triangle(np.vstack([triangle, panel.T]))
        return triangle

    def column_squares(self, split: int) -> np.ndarray:
        """Each column's sum of squares, below the first `split` rows."""
        sums = [np.einsum("ij,ij->j", panel[split:], panel[split:]) for _, panel in self.panels()]
        return np.concatenate(sums, dtype=np.float64)

    def combine(self, weights: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        """`weights @ stack`."""
        weights = np.ascontiguousarray(weights, self.dtype)
        out = np.empty((len(weights), self.width), dtype)
        for columns, panel in self.panels():
            np.matmul(weights, panel, out=out[:, columns], casting="same_kind")
        return out


def grouped(rows: np.ndarray, groups: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The weighted sum of each group's rows."""
    from scipy.sparse import csr_array

    picks = csr_array((weights, (groups, np.arange(len(rows)))), shape=(count, len(rows)))
    return np.asarray(picks @ rows, np.float64)


def reblock(slabs: Iterable[np.ndarray], rows: int) -> Iterator[np.ndarray]:
    """Cut and join arrays along their first axis, so that all but the last have `rows` rows."""
    held: list[np.ndarray] = []
    room = rows
    for slab in slabs:
        while len(slab):
            held.append(slab[:room])
            slab, room = slab[room:], room - len(held[-1])
            if not room:
                yield held[0] if len(held) == 1 else np.concatenate(held)
                held, room = [], rows
    if held:
        yield held[0] if len(held) == 1 else np.concatenate(held)
