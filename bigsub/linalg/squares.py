"""Summing images over small squares of pixels."""

import numpy as np


def square_sums(rows: np.ndarray, shape: tuple[int, ...], side: int) -> np.ndarray:
    """Of whole images, or of whole lines of them. Squares at the far edges may be cut short."""
    if side == 1:
        return rows
    images = rows.reshape(len(rows), -1, *shape[1:])
    roomy = np.uint16 if rows.dtype == np.uint8 else np.result_type(rows, np.float32)
    bands = images[:, ::side].astype(roomy)
    for line in (images[:, top::side] for top in range(1, side)):
        bands[:, : line.shape[1]] += line
    squares = bands[:, :, ::side].copy(order="K")
    for column in (bands[:, :, left::side] for left in range(1, side)):
        squares[:, :, : column.shape[2]] += column
    return squares.reshape(len(rows), -1)
