"""Absorbing many blocks by one subspace step, at no more than 4·keep·d operations a row.

With Ω near the current components, M = [B; X] and Y = M Ωᵀ, the new basis is the projection of M
onto the columns of Y. Both YᵀM and YᵀY are sums over blocks, so there is one small problem for all.

What the step leaves out is positive semidefinite, and its norm is at most that of the rows'
residual outside Ω. That in turn is at most the sum, over tiles of a few rows, of the largest
eigenvalue of the tile's residual inner products. So the certificate holds as for the full update.
The move of the mean is then added as one more row, and the least component is cut off.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, grain_of, is_narrow, joined
from bigsub.linalg.probe import Probe
from bigsub.linalg.sweep_sums import (
    TILE_ROWS,
    ByteSums,
    FloatSums,
    Sums,
    in_whole_tiles,
    tiles_of,
)
from bigsub.linalg.update import ROUNDING_UNITS, Precision, Update

#: A step takes a multiple of the rows that went into its Ω. Its error does not grow with the run,
#: so longer runs can bear a larger one: 1 for so many rows.
GROWTH_ROWS = 12_000
LEAST_GROWTH, MOST_GROWTH = 0.5, 2
#: A block whose bound is this many times the usual one holds something new.
JUMP = 2
#: The same for each tile, against what a full update dropped, which is less than tiles can show.
FIRST_JUMP = 7
#: Something that fades in makes no jump. It shows against the lowest bound so far in the run, by so
#: many times what chance would give ...
LEAST_CREEP, MOST_CREEP, CHANCES = 1.05, 1.75, 10
#: ... and matters above this share of the last eigenvalue. No update would take in much less.
HARMLESS = 0.5


def absorb_blocks(
    space: Eigenspace, blocks: Iterable[np.ndarray], recipe: Recipe, shape: tuple[int, ...]
) -> Eigenspace:
    """`space` with the blocks added, each by a sweep if that is safe, or else the full update.

    `shape` counts their rows, and then the pixels along each side.
    No block may be longer than the first, and the recipe may have no half-life.
    """
    sweep, allowed, trusted, lowest = None, 0.0, 0, np.inf
    creep, chances = MOST_CREEP, list[float]()
    growth = min(max(shape[0] / GROWTH_ROWS, LEAST_GROWTH), MOST_GROWTH)
    for block in blocks:
        if sweep is None and allowed:
            sweep = Sweep.starting(space, block, recipe, shape[1:])
        harmless = HARMLESS * space.eigenvalues[-1:].sum()
        limit = min(allowed * len(block), max(creep * lowest * len(block), harmless))
        swept = sweep is not None and sweep.add(block, limit)
        if sweep and swept:
            chances.append(sweep.chance)
            creep = min(max(1 + CHANCES * sum(chances) / len(chances), LEAST_CREEP), MOST_CREEP)
            allowed = JUMP * sweep.dropped / sweep.count
            # One block alone is too noisy a measure.
            lowest = min(lowest, allowed / JUMP if sweep.count > len(block) else np.inf)
        if sweep and (not swept or sweep.count >= max(growth * trusted, 2 * recipe.keep)):
            space, trusted, sweep = sweep.finished(), trusted + sweep.count, None
        if not swept:
            before, space = space, absorb(space, block, recipe)
            allowed = FIRST_JUMP * (space.dropped - before.dropped) / min(len(block), TILE_ROWS)
            # After a change in the data, steps are short again.
            trusted = trusted // 4 + len(block)
    return sweep.finished() if sweep else space


class Sweep:
    """The sums of one step. Rows are taken about `origin`, and moved to the mean at the end."""

    def __init__(
        self,
        space: Eigenspace,
        recipe: Recipe,
        precision: Precision,
        like: np.ndarray,
        probe: Probe,
    ) -> None:
        self.space, self.recipe, self.precision, self.probe = space, recipe, precision, probe
        self.grain, self.count, self.dropped = grain_of(like.dtype), 0, 0.0
        #: The relative standard error of the last block's bound, going by its tiles.
        self.chance = 1.0
        # About a whole number, sums of pixels are exact even in float32.
        origin = space.mean if like.dtype.kind == "f" else np.rint(space.mean)
        self.sums: Sums
        if like.dtype == np.uint8 and precision is Precision.SINGLE:
            self.sums = ByteSums(origin.clip(0, 255).astype(np.float32), probe, len(like))
        else:
            self.sums = FloatSums(origin.astype(precision.dtype), probe, len(like))

    @classmethod
    def starting(
        cls, space: Eigenspace, block: np.ndarray, recipe: Recipe, shape: tuple[int, ...]
    ) -> Sweep | None:
        precision = Precision.ladder(space.eigenvalues, single=is_narrow(block.dtype))[0]
        if len(space.basis) < recipe.keep or precision is Precision.QR:
            return None
        return cls(space, recipe, precision, block, Probe.near(space, shape, precision.dtype))

    def add(self, block: np.ndarray, allowed: float) -> bool:
        """Add the block, unless more than `allowed` of it might be lost."""
        count = len(block)
        with np.errstate(over="ignore", invalid="ignore"):
            coarse, tiles = self.sums.load(block)
        # Rows far out along Ω would swamp the smallest components in rounding.
        squares = np.einsum("tii->", tiles, dtype=np.float64)
        extremes = np.array([squares / 8, self.space.eigenvalues[-1]])
        if not (extremes[0] < 1e30 and self.precision.resolves(extremes)):
            return False
        coordinates = np.zeros((len(self.sums.cross), in_whole_tiles(count)), coarse.dtype)
        coordinates[-1, :count] = 1
        np.matmul(self.probe.weights, coarse.T, out=coordinates[:-1, :count])
        norms = _norms(tiles - tiles_of(coordinates[:-1].T))
        if (lost := float(norms.sum())) > allowed:
            return False
        self.chance = (
            float(norms.std() * len(norms) ** 0.5 / lost) if len(norms) > 1 and lost else 1
        )
        self.sums.accept(coordinates[:, :count])
        self.count += count
        self.dropped += lost
        return True

    def finished(self) -> Eigenspace:
        space, count, dtype = self.space, self.count, self.precision.dtype
        if not count:
            return space
        sums = self.sums
        sums.settle()
        shift = sums.columns / count
        step = sums.origin + shift - space.mean
        share = count / (space.weight + count) if self.recipe.center == "running" else 0.0
        # M is B and the new rows about their own mean.
        rest = np.vstack([space.basis, shift], dtype=dtype)
        along = (self.probe.weights @ self.probe.coarse(rest[:-1]).T).astype(np.float64)
        along_sum = sums.gram[-1, :-1]
        gram = sums.gram[:-1, :-1] - np.outer(along_sum, along_sum) / count + along @ along.T
        cross = np.empty((len(gram) + 1, len(shift)), dtype)
        np.matmul(np.column_stack([along, -along_sum]).astype(dtype), rest, out=cross[:-1])
        cross[:-1] += sums.cross[:-1]

        lengths = np.sqrt(np.diag(gram))
        cross[:-1] /= np.square(lengths).astype(dtype)[:, None]
        whitening = np.eye(len(cross))
        scaled = gram / np.outer(lengths, lengths)
        whitening[:-1, :-1] = np.linalg.inv(np.linalg.cholesky(scaled)) * lengths
        # The move of the mean is one more row. It joins whole, as a slow drift lies outside Ω.
        cross[-1] = link = np.sqrt(count * (1 - share)) * step
        eigenvalues, vectors = lapack.eigh(whitening @ (cross @ cross.T) @ whitening.T)
        basis = (vectors[:, :-1].T @ whitening).astype(dtype) @ cross

        residual = np.diag(space.eigenvalues) - along.T @ along
        outside = float(lapack.eigenvalues(residual).max(initial=0))
        outside += float(_norms(sums.blur[None])[0]) + max(float(eigenvalues[-1]), 0.0)
        column_squares = (sums.squares - count * shift**2).clip(0) + link**2
        trace = float(sums.squares.sum() + link @ link + space.eigenvalues.sum())
        result = Update(
            basis=basis.astype(space.basis.dtype, copy=False),
            eigenvalues=eigenvalues[:-1],
            dropped=self.dropped + outside,
            rounding=ROUNDING_UNITS * float(np.finfo(dtype).eps) * trace,
            column_squares=column_squares,
        )
        added = replace(
            space.emptied(),
            column_scatter=column_squares,
            count=count,
            weight=float(count),
            weight_squares=float(count),
            grain=self.grain,
        )
        return joined(space, added, space.mean + share * step, result)


def _norms(tiles: np.ndarray) -> np.ndarray:
    """Upper bounds, by the 32nd root of the sum of each tile's eigenvalues to the 32nd power.

    That is a few percent above the largest eigenvalue, and five times as quick to find.
    """
    sizes = np.abs(tiles).max(axis=(1, 2), initial=np.finfo(tiles.dtype).tiny).astype(np.float64)
    powers = np.linalg.matrix_power(tiles / sizes[:, None, None], 16)
    return sizes * np.einsum("tij,tij->t", powers, powers) ** (1 / 32)
