"""Histograms of local binary patterns (Ojala, Pietikäinen and Mäenpää 2002) over a face.

Stores hold the result, so any change to it needs a new name for the feature.
"""

from functools import cache

import numpy as np

SIDE = 96
#: Of the circles of eight neighbours with which each pixel is compared.
RADII = (2, 5)
ROWS, COLUMNS = 10, 8
#: One for each pattern with at most two changes round the circle, and one for all the others.
BINS = 59
#: The right half repeats the left, once the mirror image has been added.
N_FEATURES = len(RADII) * ROWS * COLUMNS // 2 * BINS


def lbp(face: np.ndarray) -> np.ndarray:
    """Bytes for a grey face of SIDE x SIDE. A face and its mirror image have the same."""
    down, across, cells, bins, mirrored = _tables()
    counts = np.stack(
        [
            np.bincount(cells + bins.take(_patterns(face, radius).ravel()), None, _N_COUNTS)
            for radius in RADII
        ],
        dtype=np.float32,
    )
    by_row = down @ counts.reshape(len(RADII), 2 * ROWS, -1)
    sums = across @ by_row.reshape(len(RADII), ROWS, 2 * COLUMNS, BINS)
    # After the square root, a rare pattern varies about as much as a common one.
    roots = np.sqrt(sums / sums.sum(axis=-1, keepdims=True))
    both = roots[:, :, : COLUMNS // 2] + roots[:, :, : COLUMNS // 2 - 1 : -1, mirrored]
    return np.rint(127.5 * both).astype(np.uint8).ravel()


_N_COUNTS = 4 * ROWS * COLUMNS * BINS


def _patterns(face: np.ndarray, radius: int) -> np.ndarray:
    padded, slant = np.pad(face, radius, "reflect"), round(radius / 2**0.5)
    half = [(-radius, 0), (-slant, slant), (0, radius), (slant, slant)]
    patterns = np.zeros(face.shape, np.uint8)
    for y, x in [*half, *((-y, -x) for y, x in half)]:
        patterns += patterns
        patterns += padded[radius + y : radius + y + SIDE, radius + x : radius + x + SIDE] >= face
    return patterns


@cache
def _tables() -> tuple[np.ndarray, ...]:
    """Patterns are counted in half cells, and those are shared out among the nearest cells."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    is_uniform = (bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2
    bins = np.where(is_uniform, np.cumsum(is_uniform) - 1, BINS - 1)
    mirrored = np.empty(BINS, int)
    mirrored[bins] = bins[np.packbits(np.roll(bits[:, ::-1], 1, axis=1))]
    rows, columns = (np.arange(SIDE) * 2 * count // SIDE for count in (ROWS, COLUMNS))
    cells = (rows[:, None] * 2 * COLUMNS + columns).ravel() * BINS
    return _shares(ROWS), _shares(COLUMNS), cells, bins, mirrored


def _shares(cells: int) -> np.ndarray:
    """Whole numbers, so that the sums are exact, and the same on any machine."""
    gaps = np.abs(2 * np.arange(2 * cells) - 4 * np.arange(cells)[:, None] - 1)
    return (4 - gaps).clip(0).astype(np.float32)
