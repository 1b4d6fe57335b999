"""Products of 8-bit rows, without rounding.

On processors with 8-bit dot products they come about four times as fast as in float32, and on
others about as fast. Being exact, they are the same on both.
"""

from functools import cache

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
    """`unsigned @ signed`: in int32 up to 2 · MOST_TERMS long, and in float64 beyond."""
    if len(signed) > 2 * MOST_TERMS:
        half = len(signed) // 2
        first, second = (
            product(unsigned[:, :half], signed[:half]),
            product(unsigned[:, half:], signed[half:]),
        )
        return np.add(first, second, dtype=np.float64)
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
    total, right = np.zeros(len(left)), np.broadcast_to(right, left.shape)
    for start in range(0, left.shape[1], MOST_TERMS):
        part = slice(start, start + MOST_TERMS)
        total += np.asarray(numkong.dot(left[:, part], right[:, part]))
    return total


def tile_products(block: np.ndarray, origin: np.ndarray, height: int) -> np.ndarray:
    """The tiles on the diagonal of `(block - origin) @ (block - origin).T`, padded with zeros."""
    block, origin = np.ascontiguousarray(block), origin.astype(np.uint8)[None]
    upper = np.zeros((-(-len(block) // height), height, height))
    for tile, products in zip(
        np.split(block, range(height, len(block), height)), upper, strict=True
    ):
        for start in range(0, tile.shape[1], MOST_TERMS):
            some = np.ascontiguousarray(tile[:, start : start + MOST_TERMS])
            products[: len(tile), : len(tile)] += np.asarray(numkong.dots_symmetric(some))
    along = np.resize(dots(block, origin) - dots(origin, origin) / 2, upper.shape[:2])
    tiles = (
        np.where(np.tri(height, dtype=bool), upper.mT, upper) - along[:, None] - along[..., None]
    )
    rows = (len(block) - 1) % height + 1
    tiles[-1, rows:] = tiles[-1, :, rows:] = 0
    return tiles


def add_column_products(block: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """Add `blockᵀ (block - 128)` on and below the diagonal. Returns the columns' sums."""
    columns = transposed(block)
    for start in range(0, len(columns), STRIP_COLUMNS):
        strip = slice(start, start + STRIP_COLUMNS)
        lower[start:, strip] += product(columns[start:], less_128(block[:, strip]))
    return dots(columns, np.ones((1, len(block)), np.uint8))
