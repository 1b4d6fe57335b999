"""The summary of a set of rows, and the two ways in which it grows: `absorb` and `merge`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Literal

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.shield import Shield
from bigsub.linalg.stack import Rows
from bigsub.linalg.update import EPS32, EPS64, ROUNDING_UNITS, Precision, Update, update

Center = Literal["running", "fixed", "none"]


@dataclass(frozen=True)
class Recipe:
    """What an update keeps, what it centres on, and how fast it forgets."""

    keep: int
    center: Center = "running"
    half_life: float | None = None

    def emptied(self, space: Eigenspace) -> Eigenspace:
        """No rows, and nothing of those in `space` but an origin that must stay."""
        return Eigenspace.empty(len(space.mean)) if self.center == "running" else space.emptied()

    def decay(self, age: float | np.ndarray) -> np.ndarray:
        return np.exp2(-np.asarray(age) / (self.half_life or np.inf))


@dataclass(frozen=True)
class Eigenspace:
    """Rows whose scatter about `mean` is basisᵀ basis + E, with 0 ⪯ E ⪯ dropped · I.

    That holds give or take `rounding`, for any order of updates and merges.
    """

    #: (rank, d): the components, scaled by their singular values.
    basis: np.ndarray
    eigenvalues: np.ndarray
    mean: np.ndarray
    #: The diagonal of the true scatter.
    column_scatter: np.ndarray
    count: int = 0
    #: The sum of the rows' weights, and of their squares. Without a half-life, both are `count`.
    weight: float = 0.0
    weight_squares: float = 0.0
    dropped: float = 0.0
    rounding: float = 0.0
    #: The relative precision of the coarsest numbers that went in.
    grain: float = EPS64
    #: For rows that are landmark features, the squared length that those features leave out.
    missed: float = 0.0
    #: (d, d). If there is one, it stands for basisᵀ basis, and the basis is empty.
    scatter: np.ndarray | None = None
    #: How far rounding can have moved the rows themselves, in norm, beside `rounding`.
    blur: float = 0.0
    shield: Shield | None = None
    #: How many of the bounds in `dropped` were found with random numbers.
    draws: int = 0
    #: What is `missed` lies in many directions, so its norm is smaller by at least this.
    spread: float = 0.0

    @classmethod
    def empty(cls, n_features: int) -> Eigenspace:
        zeros = np.zeros(n_features)
        return cls(np.empty((0, n_features)), np.empty(0), zeros, zeros)

    @property
    def degrees_of_freedom(self) -> float:
        """What divides a scatter to give a variance: n − 1, for unweighted rows."""
        return (self.weight - self.weight_squares / self.weight if self.weight else 0.0) or 1.0

    def emptied(self) -> Eigenspace:
        """No rows, but the same origin."""
        return replace(Eigenspace.empty(len(self.mean)), mean=self.mean)

    def scaled(self, factor: float) -> Eigenspace:
        """Every row's weight multiplied by `factor`."""
        if factor == 1:
            return self
        if factor < EPS64**4:
            return replace(self.emptied(), count=self.count, grain=self.grain)
        return replace(
            self,
            basis=self.basis * factor**0.5,
            eigenvalues=self.eigenvalues * factor,
            column_scatter=self.column_scatter * factor,
            weight=self.weight * factor,
            weight_squares=self.weight_squares * factor**2,
            dropped=self.dropped * factor,
            rounding=self.rounding * factor,
            missed=self.missed * factor,
            blur=self.blur * factor**0.5,
            shield=self.shield and self.shield.scaled(factor),
            spread=self.spread * factor,
        )


def is_narrow(dtype: np.dtype) -> bool:
    """Whether float32 holds every value of this type exactly."""
    return bool(np.can_cast(dtype, np.float32))


def grain_of(dtype: np.dtype) -> float:
    return EPS32 if is_narrow(dtype) and dtype.kind == "f" else EPS64


def absorb(
    space: Eigenspace, block: np.ndarray, recipe: Recipe, counts: np.ndarray | None = None
) -> Eigenspace:
    """`space` with the finite rows of `block` added, each as many times as `counts` says.

    Unless the centring is "running", the rows are taken about `space.mean`, which stays.
    """
    rows = len(block)
    space = decomposed(space).scaled(float(recipe.decay(rows)))
    weights = own = recipe.decay(np.arange(rows)[::-1])
    if counts is not None:
        if not (counted := weights * counts > 0).any():
            return replace(space, count=space.count + rows)
        # A row that counts twice is two rows, and one that counts for less is one lighter row.
        block, weights, own = (
            a[counted] for a in (block, weights * counts, own * counts.clip(0, 1))
        )
    weight, is_even = float(weights.sum()), counts is None and not recipe.half_life
    mean = origin = space.mean
    new_rank = len(block)
    if recipe.center == "running":
        block_mean = _mean(block, None if is_even else weights)
        share = weight / (space.weight + weight)
        mean = space.mean + share * (block_mean - space.mean) if space.weight else block_mean
        # About this point the block's scatter is its own plus what the move of the mean adds,
        # so the running mean is exact and costs no extra row.
        origin = block_mean - np.sqrt(1 - share) * (block_mean - space.mean)
        new_rank -= not space.weight

    narrow = is_narrow(block.dtype)
    # Rounding in float32 is acceptable only beside the far larger error of cutting something off.
    cuts = recipe.keep < min(len(space.basis) + new_rank, len(mean))
    result = update(
        space.basis,
        space.eigenvalues,
        [Rows(block, origin, None if is_even else np.sqrt(weights))],
        keep=recipe.keep,
        new_rank=new_rank,
        single=narrow and cuts,
        narrow=narrow,
    )
    added = replace(
        space.emptied(),
        column_scatter=result.column_squares,
        count=rows,
        weight=weight,
        weight_squares=float(weights @ own),
        grain=grain_of(block.dtype),
    )
    return joined(space, added, mean, result)


def merge(older: Eigenspace, newer: Eigenspace, recipe: Recipe) -> Eigenspace:
    """The eigenspace of both sets of rows (Hall, Marshall and Martin 2000).

    Unless the centring is "running", the two must have the same origin.
    """
    if not older.count or not newer.count:
        return older if older.count else newer
    if not older.weight or not newer.weight:
        weighty = (
            newer if newer.weight else decomposed(older).scaled(float(recipe.decay(newer.count)))
        )
        return replace(weighty, count=older.count + newer.count)
    if not _share_a_scale(older, newer):
        # Squared into one scatter, they would lose their small components.
        older, newer = decomposed(older), decomposed(newer)
    older = older.scaled(float(recipe.decay(newer.count)))
    share = newer.weight / (older.weight + newer.weight)
    step = newer.mean - older.mean
    link = np.sqrt(older.weight * share) * step
    added = replace(newer, column_scatter=newer.column_scatter + link**2)
    if older.scatter is not None or newer.scatter is not None:
        rows = np.vstack([older.basis, newer.basis, link])
        scatter = rows.T @ rows
        for summed in (older.scatter, newer.scatter):
            scatter += 0 if summed is None else summed
        rounding = ROUNDING_UNITS * EPS64 * float(np.trace(scatter))
        uncut = Update(np.empty((0, len(link))), np.empty(0), 0.0, rounding, link**2)
        return replace(joined(older, added, older.mean + share * step, uncut), scatter=scatter)
    narrow = np.float32 in (older.basis.dtype, newer.basis.dtype)
    result = update(
        older.basis,
        older.eigenvalues,
        [Rows(newer.basis), Rows(link[None])],
        keep=recipe.keep,
        new_rank=len(newer.basis) + bool(link.any()),
        single=narrow and bool(older.dropped + newer.dropped),
        narrow=narrow,
    )
    return joined(older, added, older.mean + share * step, result)


def _share_a_scale(older: Eigenspace, newer: Eigenspace) -> bool:
    if older.scatter is None and newer.scatter is None:
        return True
    step, before = newer.mean - older.mean, older.column_scatter.sum()
    added = newer.column_scatter.sum() + min(older.weight, newer.weight) * step @ step
    is_alike = not before or added / newer.weight < 1e7 * before / older.weight
    return is_alike and all(Precision.DOUBLE.resolves(one.eigenvalues) for one in (older, newer))


def decomposed(space: Eigenspace, most: int | None = None) -> Eigenspace:
    """With a basis in place of a summed scatter, without rounding noise.

    With `most`, only so many components need be found, and it serves only to show those.
    """
    if space.scatter is None:
        return space
    trace = float(np.trace(space.scatter))
    # Products that were taken in float32 lose nothing more by being decomposed in it.
    single = most is not None and 1e-20 < trace < 1e30 and space.rounding > EPS32 * trace
    eigenvalues, vectors = lapack.leading(space.scatter, most, np.float32 if single else np.float64)
    noise = ROUNDING_UNITS * EPS64 * trace
    eigenvalues = eigenvalues[eigenvalues > noise]
    noise += ROUNDING_UNITS * float(np.finfo(vectors.dtype).eps) * float(eigenvalues[:1].sum())
    return replace(
        space,
        basis=np.multiply(vectors.T[: len(eigenvalues)], np.sqrt(eigenvalues)[:, None], order="C"),
        eigenvalues=eigenvalues,
        rounding=space.rounding + noise,
        scatter=None,
    )


def rescaled(space: Eigenspace, factors: np.ndarray) -> Eigenspace:
    """The eigenspace of the rows with each column multiplied by its factor."""
    if not space.count or np.all(factors == 1):
        return space
    most = float(factors[space.column_scatter > 0].max(initial=0))
    later = replace(
        space,
        mean=space.mean * factors,
        column_scatter=space.column_scatter * factors**2,
        scatter=None if space.scatter is None else space.scatter * factors * factors[:, None],
        dropped=space.dropped * most**2,
        rounding=space.rounding * most**2,
        blur=space.blur * most,
        shield=None,
    )
    if not (rank := len(rows := space.basis * factors)):
        return later
    narrow = space.basis.dtype == np.float32
    found = update(
        rows[:0], np.empty(0), [Rows(rows)], keep=rank, new_rank=rank, single=False, narrow=narrow
    )
    rounding = later.rounding + found.rounding
    return replace(later, basis=found.basis, eigenvalues=found.eigenvalues, rounding=rounding)


def _mean(block: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        if weights is None and block.dtype == np.uint8 and len(block) < 1 << 24:
            return block.sum(axis=0, dtype=np.uint32) / len(block)
        if weights is None:
            return block.mean(axis=0, dtype=np.float64)
        return np.einsum("i,ij->j", weights / weights.sum(), block)


def joined(old: Eigenspace, added: Eigenspace, mean: np.ndarray, result: Update) -> Eigenspace:
    weight = old.weight + added.weight
    column_scatter = old.column_scatter + added.column_scatter
    # The mean is rounded too, which matters when it is far larger than the spread about it.
    blur = 4 * EPS64 * np.sqrt(weight) * np.hypot.reduce(mean)
    in_mean = float(blur * (blur + 2 * np.sqrt(column_scatter.sum())))
    return Eigenspace(
        basis=result.basis,
        eigenvalues=result.eigenvalues,
        mean=mean,
        column_scatter=column_scatter,
        count=old.count + added.count,
        weight=weight,
        weight_squares=old.weight_squares + added.weight_squares,
        dropped=old.dropped + added.dropped + result.dropped,
        rounding=old.rounding + added.rounding + result.rounding + in_mean,
        grain=max(old.grain, added.grain, float(np.finfo(result.basis.dtype).eps)),
        missed=old.missed + added.missed,
        blur=old.blur + added.blur,
        shield=max(filter(None, [old.shield, added.shield]), key=attrgetter("share"), default=None),
        draws=old.draws + added.draws,
        spread=old.spread + added.spread,
    )
