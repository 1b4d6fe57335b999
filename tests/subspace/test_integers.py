import numkong
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bigsub.subspace.integers import ColumnSums, row_products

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
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 48, 1023), (2, 37, 65), (1, 5, 70_001)])
def test_products_of_rows_are_exact(shape, least):
    tiles, origin = some_bytes(shape, least), some_bytes(shape[-1], 0)
    moved = tiles.astype(np.int64) - origin
    assert_array_equal(row_products(tiles, origin), moved @ moved.mT)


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
