import numkong
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bigsub.linalg.integers import ColumnSums, tile_products, weighted_sums

#: In order, each needing more of the processor than those before it.
KERNELS = [name for name, is_usable in numkong.get_capabilities().items() if is_usable]


@pytest.fixture(params=KERNELS, autouse=True)
def as_on_older_processors(request):
    newer = KERNELS[KERNELS.index(request.param) + 1 :]
    for name in newer:
        numkong.disable_capability(name)
    yield
    for name in newer:
        numkong.enable_capability(name)


def some_bytes(shape, least):
    return np.random.default_rng(0).integers(least, 256, shape, np.uint8)


@pytest.mark.parametrize("least", [0, 255])
@pytest.mark.parametrize("shape", [(1, 1), (74, 1023), (100, 65), (5, 70_001)])
def test_tiles_are_exact(shape, least):
    block, origin = some_bytes(shape, least), some_bytes(shape[-1], 0)
    moved = np.pad(block.astype(np.int64) - origin, [(0, -len(block) % 37), (0, 0)])
    moved = moved.reshape(-1, 37, shape[1])
    assert_array_equal(tile_products(block, origin, 37), moved @ moved.mT)


@pytest.mark.parametrize("least", [0, 255])
@pytest.mark.parametrize("shape", [(1, 1), (257, 1), (600, 131), (3, 8192)])
def test_weighted_sums_are_exact(shape, least):
    columns, origin = some_bytes(shape, least), some_bytes(shape[0], 0)
    weights = np.vstack([127.0 - some_bytes((18, shape[1]), least), np.ones(shape[1])])
    moved = columns.astype(np.int64) - origin[:, None]
    _, products, squares = zip(*weighted_sums(columns, origin, weights), strict=True)
    assert_array_equal(np.vstack(products), moved @ weights.T)
    assert_array_equal(np.hstack(squares), (moved**2).sum(axis=1))


@pytest.mark.parametrize("least", [0, 255])
@pytest.mark.parametrize("shape", [(2, 1), (131, 67), (140_003, 5)])
def test_sums_of_columns_are_exact(shape, least):
    rows, origin = some_bytes(shape, least), some_bytes(shape[-1], 0).astype(float)
    totals, moved = ColumnSums(shape[1]), (rows - origin).astype(np.int64)
    totals.add(rows[::2])
    totals.add(np.asfortranarray(rows[1::2]))
    sums, products = totals.about(origin)
    assert totals.count == len(rows)
    assert_array_equal(sums, moved.sum(axis=0))
    assert_array_equal(products, moved.T @ moved)
