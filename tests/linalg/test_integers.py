import numkong
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bigsub.linalg.integers import add_column_products, less_128, product, tile_products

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
@pytest.mark.parametrize("shape", [(1, 1), (257, 1), (600, 131), (3, 140_003)])
@pytest.mark.parametrize("has_dot_products", [False, True])
def test_products_are_exact(shape, least, has_dot_products, monkeypatch):
    if not has_dot_products:
        monkeypatch.setattr("bigsub.linalg.integers.has_dot_products", lambda: False)
    unsigned, signed = some_bytes(shape, least), less_128(some_bytes((shape[1], 19), least))
    assert_array_equal(product(unsigned, signed), unsigned.astype(np.int64) @ signed)


@pytest.mark.parametrize("least", [0, 255])
@pytest.mark.parametrize("shape", [(2, 1), (131, 467), (140_003, 5)])
@pytest.mark.parametrize("order", "CF")
def test_products_of_columns_are_exact(shape, least, order):
    rows, lower = np.asarray(some_bytes(shape, least), order=order), np.zeros(2 * shape[1:])
    whole = rows.astype(np.int64)
    assert_array_equal(add_column_products(rows, lower), whole.sum(axis=0))
    assert_array_equal(np.tril(lower), np.tril(whole.T @ (whole - 128)))
