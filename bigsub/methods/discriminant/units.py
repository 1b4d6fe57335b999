"""The units of columns. Pixels share one, and a table's columns each have their own."""

from dataclasses import replace

import numpy as np

from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb

#: Columns whose spreads are within this factor of the usual one need no converting to be summed.
BAND = 8
#: Rows are pictures if they are longer than this, and this share of columns is so like the next.
MOST_TABLE_COLUMNS, LEAST_SMOOTH, LEAST_CORRELATION = 256, 0.4, 0.6
#: A pixel is compared with so many columns on either side.
NEAR, LEAST_FREEDOM = 4, 8
#: A column's unit is its spread within sets, but at least this share of its whole variance.
LEAST_WITHIN_SHARE = 1e-6


def working_units(variances: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Powers of two in which no column swamps the others. Those of `units` that serve, stay."""
    spreads = np.sqrt(variances) / units
    if not (varies := spreads > 0).any():
        return units
    ratios = np.where(varies, spreads / np.median(spreads[varies]), 1 / units)
    is_off = (ratios > BAND) | (ratios < 1 / BAND) | ~varies
    return units * np.where(is_off, np.exp2(np.rint(np.log2(ratios))), 1)


def rescaled(space: Eigenspace, factors: np.ndarray) -> Eigenspace:
    """The scatter about zero of the same rows, with each column multiplied by its factor."""
    scaled = replace(space, column_scatter=space.column_scatter * factors**2)
    if not len(space.basis):
        return scaled
    turned = absorb(space.emptied(), space.basis * factors, Recipe(len(space.basis), "none"))
    return replace(
        scaled, basis=turned.basis.astype(space.basis.dtype), eigenvalues=turned.eigenvalues
    )


def are_pictures(rows: np.ndarray, column_scatter: np.ndarray) -> bool:
    """Judged by the correlations in the scatter of `rows`, which are the same in any units."""
    if len(column_scatter) <= MOST_TABLE_COLUMNS:
        return False
    if not len(rows):
        return True
    products = np.einsum("ij,ij->j", rows[:, :-1], rows[:, 1:], dtype=np.float64)
    lengths = np.sqrt(column_scatter[:-1]) * np.sqrt(column_scatter[1:])
    both = lengths > 0
    return bool(
        both.any() and np.mean(products[both] / lengths[both] > LEAST_CORRELATION) > LEAST_SMOOTH
    )


def pixel_units(within: np.ndarray, freedom: int) -> np.ndarray:
    """1, except for a column that is far too loud for a pixel, or too quiet for its place.

    `freedom` counts the differences from which the scatter comes. In a few, any pixel can be still.
    """
    spreads = np.sqrt(within)
    if not (usual := float(np.quantile(spreads, 0.9))):
        return np.ones(len(within))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(spreads, NEAR, "reflect"), 2 * NEAR + 1
    )
    near = np.median(windows, axis=1)
    is_quiet = (spreads > 1e-13 * near) & (BAND * spreads < near) & (freedom >= LEAST_FREEDOM)
    return np.where(
        spreads > BAND * usual, spreads / usual, np.where(is_quiet, spreads / near.clip(1e-300), 1)
    )


def own_units(within: np.ndarray, between: np.ndarray, mean_squares: np.ndarray) -> np.ndarray:
    """From each column's variances. One that varies only by rounding gets an infinite unit."""
    total = within + between
    units = np.sqrt(np.maximum(within, LEAST_WITHIN_SHARE * total))
    return np.where(total > 1e-26 * mean_squares, units, np.inf)
