"""Products of 8-bit rows, without rounding.

On processors with 8-bit dot products they come about four times as fast as in float32, and on
others about as fast. Being exact, they are the same on both.
"""

from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from bigsub.linalg import operators
from bigsub.linalg.simd import numkong

#: So many products of two bytes fit in 31 bits.
MOST_TERMS = 1 << 15
#: A symmetric product is taken in strips of this many columns, from the diagonal down.
STRIP_COLUMNS = 192


@cache
def has_dot_products() -> bool:
    """Without them, x86 adds the products of unsigned and signed bytes in 16 bits, and clips."""
    left, right = np.full((16, 64), 255, np.uint8), np.full((64, 16), 127, np.int8)
    return bool((operators.apply("MatMulInteger", left, right) == 64 * 255 * 127).all())


def product(unsigned: np.ndarray, signed: np.ndarray) -> np.ndarray:
    """`unsigned @ signed`: in int32 up to 2 · MOST_TERMS long, and in int64 beyond."""
    if len(signed) > 2 * MOST_TERMS:
        halves = zip(np.array_split(unsigned, 2, axis=1), np.array_split(signed, 2), strict=True)
        first, second = (product(*half) for half in halves)
        return np.add(first, second, dtype=np.int64)
    if has_dot_products():
        return operators.apply("MatMulInteger", unsigned, signed)
    zeros = np.zeros((), np.uint8), np.full((), 128, np.uint8)
    return operators.apply("MatMulInteger", unsigned, signed.view(np.uint8) ^ 128, *zeros)


def less_128(block: np.ndarray) -> np.ndarray:
    """Unsigned bytes as signed ones."""
    return np.bitwise_xor(block, 128, order="C").view(np.int8)


def transposed(block: np.ndarray) -> np.ndarray:
    return block.T if block.T.flags.c_contiguous else operators.apply("Transpose", block)


def dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Of each row of `left` with the same row of `right`, or with its only one."""
    right = right if len(right) == len(left) else np.broadcast_to(right, left.shape)
    return _in_parts(numkong.dot, left, right)


def tile_products(block: np.ndarray, origin: np.ndarray, height: int) -> np.ndarray:
    """The tiles on the diagonal of `(block - origin) @ (block - origin).T`, padded with zeros."""
    block, origin = np.ascontiguousarray(block), origin.astype(np.uint8)[None]
    tiles = np.zeros((count := -(-len(block) // height), height, height))
    for top, tile in zip(range(0, len(block), height), tiles, strict=True):
        rows = block[top : top + height]
        tile[: len(rows), : len(rows)] = _in_parts(numkong.dots_symmetric, rows)
    tiles = np.where(np.tri(height, dtype=bool), tiles.mT, tiles)
    along = np.pad(dots(block, origin) - dots(origin, origin) / 2, (0, -len(block) % height))
    tiles -= along.reshape(count, 1, height) + along.reshape(count, height, 1)
    last = len(block) - (count - 1) * height
    tiles[-1, last:] = tiles[-1, :, last:] = 0
    return tiles


def add_column_products(block: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Add `blockᵀ (block - 128)` on and below the diagonal. Returns the columns' sums."""
    columns = transposed(block)
    for start in range(0, len(columns), STRIP_COLUMNS):
        strip = slice(start, start + STRIP_COLUMNS)
        lower[start:, strip] += product(columns[start:], less_128(block[:, strip]))
    return dots(columns, np.ones((1, len(block)), np.uint8))


def _in_parts(multiply: Callable[..., Any], *rows: np.ndarray) -> np.ndarray:
    """In float64, from parts of the rows that are short enough for 31 bits."""
    if rows[0].shape[1] <= MOST_TERMS:
        return np.asarray(multiply(*rows), np.float64)
    parts = (slice(start, start + MOST_TERMS) for start in range(0, rows[0].shape[1], MOST_TERMS))
    return reduce(np.add, (_in_parts(multiply, *(r[:, p].copy() for r in rows)) for p in parts))
