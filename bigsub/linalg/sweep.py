"""Summarising rows by sums that add in any order, at no more than 4·rank·d operations a row.

With Y = X Ωᵀ for a probe Ω, the summary is the projection of X onto the columns of Y. Both YᵀX and
YᵀY are sums over rows, so any number of tasks can share one probe and one small problem.

What the projection leaves out is positive semidefinite, and its norm is at most that of the rows'
residual outside Ω. That in turn is at most the sum, over tiles of a few rows, of the largest
eigenvalue of the tile's residual inner products. So the certificate holds as for the full update.
Tiles that are unlike the probe's sample get the full update instead.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, joined, merge
from bigsub.linalg.probe import Probe
from bigsub.linalg.shield import Shield
from bigsub.linalg.stack import Rows, reblock
from bigsub.linalg.sweep_sums import ByteAdder, FloatAdder, Sums
from bigsub.linalg.update import ROUNDING_UNITS, update
from bigsub.linalg.whitening import Whitening

STRAY_ROWS = 288
#: With fewer values for each pair of directions, a shield would cost over 5% of the sweep.
SHIELD_WORK = 10_000


@dataclass(frozen=True)
class Summary:
    """Some rows as an eigenspace, and others as sums, which cost almost nothing to merge."""

    space: Eigenspace
    sums: Sums | None = None

    @property
    def count(self) -> int:
        return self.space.count + (self.sums.count if self.sums else 0)

    def then(self, later: Summary, recipe: Recipe) -> Summary:
        if not (self.sums and later.sums):
            return Summary(merge(self.space, later.space, recipe), self.sums or later.sums)
        if self.sums.probe == later.sums.probe:
            return Summary(merge(self.space, later.space, recipe), self.sums + later.sums)
        return Summary(self.settled(recipe)).then(later, recipe)

    def missing(self, trace: float, norm: float) -> Summary:
        """With so much more that landmark features leave out."""
        held: Any = self.sums or self.space
        more = replace(held, missed=held.missed + trace, spread=held.spread + max(trace - norm, 0))
        return replace(self, sums=more) if self.sums else Summary(more)

    def settled(self, recipe: Recipe, probe: Probe | None = None) -> Eigenspace:
        """Given the probe of its sums, the result can have a tighter certificate."""
        if not (sums := self.sums):
            return self.space
        shield = _shield(sums, probe) if probe and probe.name == sums.probe else None
        # Cutting off the last few directions would spoil that.
        whole = replace(recipe, keep=len(sums.gram)) if shield else recipe
        projection = replace(_projection(sums, self.space.mean, whole), shield=shield)
        return merge(self.space, projection, recipe)


def sweep(space: Eigenspace, blocks: Iterable[np.ndarray], probe: Probe, recipe: Recipe) -> Summary:
    """`space` and the blocks. The recipe may have no half-life."""
    first = next(blocks := iter(blocks))
    adder = (ByteAdder if first.dtype == np.uint8 else FloatAdder)(probe, first.dtype)
    left_out = (block[adder.add(block)] for block in itertools.chain([first], blocks))
    for strays in reblock(left_out, STRAY_ROWS):
        space = absorb(space, strays, recipe)
    return Summary(space, adder.sums() if adder.count else None)


def _shield(sums: Sums, probe: Probe) -> Shield | None:
    """The residual is A + B, with A outside Ω and B within. Its square is ⪯ 3/2 AᵀA + 3 BᵀB."""
    inside = 3 * sums.blurred
    outside = (1.5 if inside else 1) * (sums.left - sums.blurred)
    pays = sums.count * len(sums.origin) >= SHIELD_WORK * len(probe.weights) ** 2
    amounts = sums.left, inside, outside
    return (
        Shield(probe.shape, probe.side, probe.weights, *amounts)
        if pays and inside < outside
        else None
    )


def _projection(sums: Sums, fixed_mean: np.ndarray, recipe: Recipe) -> Eigenspace:
    count, dtype = sums.count, sums.cross.dtype
    shift, along, eps = sums.columns / count, sums.gram[-1, :-1], float(np.finfo(dtype).eps)
    mean = sums.origin + shift if recipe.center == "running" else fixed_mean
    # The rows about their own mean, and one more for its distance from the mean that is wanted.
    link = np.sqrt(count) * (sums.origin + shift - mean)
    gram = sums.gram[:-1, :-1] - np.outer(along, along) / count
    found = Whitening.of(gram, np.diag(sums.gram)[:-1], eps**0.5)
    rows = np.empty((len(whitening := found.matrix) + 1, len(mean)), dtype)
    np.matmul(whitening.astype(dtype), sums.cross.T, out=rows[:-1])
    rows[:-1] -= np.outer((whitening @ along).astype(dtype), shift.astype(dtype))
    rows[-1] = link
    result = update(
        rows[:0],
        np.empty(0),
        [Rows(rows)],
        keep=recipe.keep,
        new_rank=len(rows) - (not link.any()),
        single=dtype == np.float32,
        narrow=dtype == np.float32,
    )
    rounding = ROUNDING_UNITS * eps * found.gain * float(sums.squares.sum())
    added = Eigenspace(
        basis=rows[:0],
        eigenvalues=np.empty(0),
        mean=mean,
        column_scatter=(sums.squares - count * shift**2).clip(0) + link**2,
        count=count,
        weight=float(count),
        weight_squares=float(count),
        dropped=sums.left + found.unclear,
        rounding=rounding,
        grain=sums.grain,
        missed=sums.missed,
        spread=sums.spread,
    )
    return joined(added.emptied(), added, mean, result)
