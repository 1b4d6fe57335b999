"""Summing the whole d x d scatter of 8-bit rows, which for small images is the fastest way."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bigsub.linalg.eigenspace import Eigenspace, Recipe, merge
from bigsub.linalg.integers import ColumnSums
from bigsub.linalg.update import EPS64, ROUNDING_UNITS


def sum_blocks(space: Eigenspace, blocks: Iterable[np.ndarray], recipe: Recipe) -> Eigenspace:
    """`space` with the blocks of bytes added, and nothing cut off. There may be no half-life."""
    width = len(space.mean)
    totals = ColumnSums(width)
    for block in blocks:
        totals.add(block)
    if not (count := totals.count):
        return space
    # Whole numbers move the sums near the mean without rounding.
    origin = np.rint(totals.mean)
    sums, products = totals.about(origin)
    rounding = ROUNDING_UNITS * EPS64 * float(np.trace(products))
    products -= np.outer(sums, sums) / count
    mean = origin + sums / count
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
    )
    return merge(space, added, recipe)
