"""Summing the whole d x d scatter of 8-bit rows, which for small images is the fastest way.

About a whole-numbered origin every product is a whole number, and float32 adds whole numbers
without error below 2²⁴. So the sums are exact, at the speed of float32.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bigsub.subspace.eigenspace import Eigenspace, Recipe, merge
from bigsub.subspace.update import EPS64, ROUNDING_UNITS

MOST_EXACT = 1 << 24


def sum_blocks(space: Eigenspace, blocks: Iterable[np.ndarray], recipe: Recipe) -> Eigenspace:
    """`space` with the blocks of bytes added, and nothing cut off. There may be no half-life."""
    width, count = len(space.mean), 0
    products, sums, origin = np.zeros((width, width)), np.zeros(width), None
    for block in blocks:
        if origin is None:
            origin = np.rint(block.mean(axis=0)).astype(np.float32)
        rows = block.astype(np.float32)
        rows -= origin
        _add_exactly(rows, products, sums)
        count += len(rows)
    if origin is None:
        return space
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


def _add_exactly(rows: np.ndarray, products: np.ndarray, sums: np.ndarray) -> None:
    # No partial sum of products exceeds the largest sum of squares (Cauchy-Schwarz).
    if np.einsum("ij,ij->j", rows, rows).max() >= MOST_EXACT:
        for half in np.array_split(rows, 2):
            _add_exactly(half, products, sums)
    else:
        products += rows.T @ rows
        sums += np.ones(len(rows), np.float32) @ rows
