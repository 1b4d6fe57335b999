import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bigsub.linalg.axes import principal_axes
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, decomposed, merge
from bigsub.linalg.scatter import sum_blocks
from tests.support import oracles
from tests.support.data import pixels


@st.composite
def byte_rows(draw):
    n, rng = draw(st.integers(2, 3000)), np.random.default_rng(draw(st.integers(0, 999)))
    match draw(st.sampled_from(["plain", "extreme", "sorted", "flat"])):
        case "plain":
            return pixels(n, (4, 5)).reshape(n, 20)
        case "extreme":
            return (255 * (rng.random((n, 20)) < 0.5)).astype(np.uint8)
        case "sorted":
            # The origin comes from the first block, and is then as far off as it can be.
            return np.sort(rng.choice([0, 1, 253, 255], (n, 20)), axis=0).astype(np.uint8)
        case _:
            return (200 + (rng.random((n, 20)) < 0.01) * (np.arange(20) < 5)).astype(np.uint8)


def summed(rows, recipe, blocks=1):
    return sum_blocks(Eigenspace.empty(rows.shape[1]), np.array_split(rows, blocks), recipe)


@given(byte_rows(), st.integers(1, 2))
def test_the_sums_are_those_of_whole_numbers(rows, blocks):
    whole = rows.astype(np.int64)
    assert_allclose(summed(rows, Recipe(3, "none"), blocks).scatter, whole.T @ whole, atol=1e-6)


@given(byte_rows(), st.data())
def test_merged_sums_give_batch_pca_with_nothing_dropped(rows, data):
    recipe, cut = Recipe(3), data.draw(st.integers(1, len(rows) - 1))
    space = merge(summed(rows[:cut], recipe), summed(rows[cut:], recipe), recipe)
    axes, true = principal_axes(space, 20), oracles.batch_pca(rows)[0] / (len(rows) - 1)
    assert len(axes.variances) == np.sum(true > 1e-9)
    assert np.all(np.abs(axes.variances - true[: len(axes.variances)]) <= axes.bound.rounding)
    assert axes.bound.variance < 1e-7
    assert_allclose(space.mean, rows.mean(axis=0))
    assert_allclose(space.column_scatter, len(rows) * rows.var(axis=0), atol=1e-6)


@given(byte_rows(), st.permutations(["sum", "merge", "absorb"]))
def test_sums_mix_with_updates_that_cut(rows, steps):
    recipe, space = Recipe(3), Eigenspace.empty(20)
    rows = np.tile(rows, (2, 1))
    for step, block in zip(steps, np.array_split(rows, 3), strict=True):
        if step == "sum":
            space = sum_blocks(space, [block], recipe)
        elif step == "merge":
            space = merge(space, absorb(Eigenspace.empty(20), block, recipe), recipe)
        else:
            space = absorb(space, block, recipe)
    space, centred = decomposed(space), rows - rows.mean(axis=0)
    basis = space.basis.astype(np.float64)
    left_out = np.linalg.eigvalsh(centred.T @ centred - basis.T @ basis)
    assert -space.rounding <= left_out[0] <= left_out[-1] <= space.dropped + space.rounding
