"""The orthonormal directions Ω along which a sweep measures its rows, learnt from a sample.

They need only lie near the components. Those of faces are smooth, so Ω can be constant over small
squares of pixels, and then an image is measured at a fraction of the cost.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import is_narrow
from bigsub.linalg.operators import widened
from bigsub.linalg.squares import square_sums
from bigsub.linalg.update import Precision

TILE_ROWS = 64
SIDES = (16, 12, 8, 6, 4, 3, 2)
LEAST_SQUARES, LEAST_SQUARES_A_DIRECTION = 512, 3
#: Squares are too coarse if a direction within them is so many times the first one left out anyway.
MOST_LEFT = 1.25
#: The most values of the pilot that are held, unless that is under so many rows for each direction.
PILOT_VALUES, LEAST_ROWS_A_DIRECTION, MOST_ROWS_A_DIRECTION = 1 << 25, 8, 32
#: A tile is unlike the sample if it leaves so many times the usual residual, or is so much larger.
JUMP, MOST_GROWTH = 4, 100
#: Coordinates are expected to stay within so many times the sample's largest.
HEADROOM = 1.2


@dataclass(frozen=True)
class Probe:
    #: The images' shape. The directions are constant over squares of `side` pixels.
    shape: tuple[int, ...]
    side: int
    #: X Ωᵀ is `square_sums(X) @ weights.T`. Sums are taken in their type.
    weights: np.ndarray
    #: X is the rows less this. For whole numbers it is whole, which keeps their sums exact.
    origin: np.ndarray
    #: How far each coordinate is expected to reach.
    reach: np.ndarray
    #: The most that a tile's residual, and its trace, may be.
    most_left: float
    most_trace: float

    @cached_property
    def name(self) -> str:
        """Sums can be added if their probes have one name."""
        return xxhash.xxh3_128_hexdigest(self.weights.tobytes() + self.origin.tobytes())

    def square_sums(self, rows: np.ndarray) -> np.ndarray:
        return square_sums(rows, self.shape, self.side)


def choose_probe(
    pilot: Callable[[int], Iterable[np.ndarray]],
    trial: np.ndarray,
    shape: tuple[int, ...],
    rank: int,
    count: int,
) -> Probe | None:
    """A probe of `rank` directions for `count` rows, or None if they have no such spectrum.

    `pilot(n)` gives blocks of about n rows from all over the data. `trial` has whole tiles of
    other rows, on which the probe is tried.
    """
    dtype: Any = np.float32 if is_narrow(trial.dtype) else np.float64
    origin = trial.mean(axis=0, dtype=np.float64)
    origin = (origin if trial.dtype.kind == "f" else np.rint(origin)).astype(dtype)
    trial = np.subtract(trial, origin, dtype=dtype)
    with np.errstate(over="ignore", invalid="ignore"):
        gram = (trial @ trial.T).astype(np.float64)
    if not 0 < np.trace(gram) < np.finfo(dtype).max ** 0.5:
        return None
    shape = _likely_shape(trial) if len(shape) == 1 else shape
    for side in _sides(shape, rank):
        sizes = square_sums(np.ones((1, trial.shape[1]), dtype), shape, side)[0]
        # Finding the directions takes about twice what sweeping the same rows does.
        blocks = pilot(pilot_rows(count // 4 if side == 1 else count, rank, len(sizes)))
        sums = np.concatenate([square_sums(widened(b), shape, side) for b in blocks], dtype=dtype)
        sums -= square_sums(origin[None], shape, side)
        sums *= sizes**-0.5
        if (found := _leading_directions(sums, rank)) is None:
            continue
        weights, reach = found[0] * sizes**-0.5, HEADROOM * found[1]
        coarse = square_sums(trial, shape, side)
        along = (coarse @ weights.T).astype(np.float64)
        fine = gram - coarse / sizes @ coarse.T if side > 1 else None
        if fine is None or _strongest_left(fine, along) <= MOST_LEFT * _best_left(gram, rank):
            tiles = _diagonal_tiles(gram)
            left = np.median(norms(tiles - _diagonal_tiles(along @ along.T)))
            usual = np.median(np.einsum("tii->t", tiles))
            return Probe(shape, side, weights, origin, reach, JUMP * left, MOST_GROWTH * usual)
    return None


def pilot_rows(most: int, rank: int, width: int) -> int:
    rows = min(most, MOST_ROWS_A_DIRECTION * rank, PILOT_VALUES // width)
    return max(rows, LEAST_ROWS_A_DIRECTION * rank)


def norms(tiles: np.ndarray) -> np.ndarray:
    """Upper bounds, by the 32nd root of the sum of each tile's eigenvalues to the 32nd power.

    That is a few percent above the largest eigenvalue, and five times as quick to find.
    """
    sizes = np.abs(tiles).max(axis=(1, 2), initial=np.finfo(tiles.dtype).tiny)
    powers = np.linalg.matrix_power(tiles / sizes[:, None, None], 16)
    return sizes * np.einsum("tij,tij->t", powers, powers, dtype=np.float64) ** (1 / 32)


def _sides(shape: tuple[int, ...], rank: int) -> list[int]:
    """The coarsest that leaves enough squares, two finer ones, and single pixels."""
    least = max(LEAST_SQUARES, LEAST_SQUARES_A_DIRECTION * rank)
    fitting = [side for side in SIDES if len(shape) > 1 and math.prod(shape) >= least * side**2]
    return [*fitting[:3], 1]


def _likely_shape(rows: np.ndarray) -> tuple[int, ...]:
    """Flat rows may be pictures, in which a value is much like the one a line further on."""
    width, rows = rows.shape[1], rows[:: max(len(rows) // 16, 1)]
    lines = [line for line in range(8, width // 8 + 1) if not width % line]
    steps = {line: np.square(rows[:, line:] - rows[:, :-line]).mean() for line in lines}
    line = min(steps, key=steps.__getitem__, default=0)
    return (width // line, line) if line and steps[line] < np.square(rows).mean() else (width,)


def _leading_directions(rows: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray] | None:
    """By one subspace iteration from some of the rows; and the largest coordinate along each."""
    span = rows[np.linspace(0, len(rows) - 1, min(rank + rank // 4, len(rows))).astype(int)]
    with np.errstate(over="ignore", invalid="ignore"):
        span = _orthonormal(span)
        span = _orthonormal(_orthonormal(span @ rows.T) @ rows)
        span = _orthonormal(span)
    if len(span) < rank:
        return None
    along = span @ rows.T
    values, mixes = lapack.eigh((along @ along.T).astype(np.float64))
    precision = Precision.SINGLE if rows.dtype == np.float32 else Precision.DOUBLE
    if not precision.resolves(values[:rank]):
        return None
    mixes = mixes[:, :rank].T.astype(rows.dtype)
    return mixes @ span, np.abs(mixes @ along).max(axis=1)


def _orthonormal(rows: np.ndarray) -> np.ndarray:
    """Nearly so, and without the directions that rounding would swamp."""
    gram = (rows @ rows.T).astype(np.float64)
    if not (len(rows) and np.isfinite(gram).all()):
        return rows[:0]
    values, vectors = lapack.eigh(gram)
    clear = values > 2 * np.finfo(rows.dtype).eps * values[0]
    return (vectors[:, clear] / np.sqrt(values[clear])).T.astype(rows.dtype) @ rows


def _strongest_left(gram: np.ndarray, along: np.ndarray) -> float:
    """The largest eigenvalue of the rows once they are regressed on their coordinates."""
    span = _orthonormal(along.T)
    left = gram - span.T @ (span @ gram)
    return float(lapack.eigenvalues(left - left @ span.T @ span)[0])


def _best_left(gram: np.ndarray, rank: int) -> float:
    return float(lapack.eigenvalues(gram)[min(rank, len(gram) - 1)])


def _diagonal_tiles(gram: np.ndarray) -> np.ndarray:
    height = min(TILE_ROWS, len(gram))
    tops = range(0, len(gram) - height + 1, height)
    return np.stack([gram[top : top + height, top : top + height] for top in tops])
