from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bigsub.linalg.axes import principal_axes
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, merge
from tests.support import oracles
from tests.support.data import decaying


def fed(rows, block, recipe):
    space = Eigenspace.empty(rows.shape[1])
    for start in range(0, len(rows), block):
        space = absorb(space, rows[start : start + block], recipe)
    return space


def assert_follows_algorithm_2(rows, k, block):
    recipe = Recipe(k, "none")
    space = absorb(Eigenspace.empty(rows.shape[1]), rows[:block], recipe)
    u, values, _ = np.linalg.svd(rows[:block], full_matrices=False)
    values, vectors, old = values[:k], u[:, :k], rows[:block]
    for start in range(block, len(rows), block):
        new = rows[start : start + block]
        values, vectors = oracles.printed_update(
            values, vectors, old @ old.T, old @ new.T, new @ new.T, k
        )
        basis = vectors.T @ np.vstack([old, new])
        # The paper goes on from the rank-k approximation of all rows so far.
        old = vectors @ basis
        space = absorb(space, new, recipe)
        assert_allclose(space.eigenvalues, values**2, rtol=1e-9)
        assert_allclose(np.abs(space.basis), np.abs(basis), atol=1e-9 * values[0])


@pytest.mark.parametrize("seed", range(3))
def test_equals_algorithm_2_as_printed(seed):
    assert_follows_algorithm_2(decaying(96, 200, seed), k=8, block=12)


def test_equals_algorithm_2_on_orl(orl):
    assert_follows_algorithm_2(oracles.flat(orl[0][:240]), k=20, block=24)


@pytest.mark.parametrize("block", [1, 7, 60])
@pytest.mark.parametrize("d", [12, 90])
def test_equals_batch_pca_when_nothing_is_cut(block, d):
    rows = decaying(60, d) + np.linspace(0, 5, 60)[:, None]
    space, (values, vectors) = fed(rows, block, Recipe(d)), oracles.batch_pca(rows)
    axes = principal_axes(space, 10)
    assert space.dropped == 0
    assert_allclose(axes.variances, values[:10] / 59, rtol=1e-10)
    assert oracles.angles(axes.components, vectors[:10]).max() < 1e-8
    assert_allclose(space.mean, rows.mean(axis=0))
    assert_allclose(space.column_scatter, 60 * rows.var(axis=0))


@pytest.mark.parametrize("block", [5, 10, 25])
def test_theorem_1_low_rank_plus_shift_loses_nothing(block):
    rng, n, k = np.random.default_rng(0), 50, 5
    factor = rng.normal(size=(n, k))
    rows = np.linalg.cholesky(factor @ factor.T + 0.3 * np.eye(n))
    axes = principal_axes(fed(rows, block, Recipe(k, "none")), k)
    values, vectors = oracles.batch_pca(rows, center=False)
    assert_allclose(axes.variances * (n - 1), values[:k], rtol=1e-10)
    assert oracles.angles(axes.components, vectors[:k]).max() < 1e-8


def test_half_life_weighs_row_by_row():
    rows, recipe = decaying(80, 10) + np.arange(80)[:, None] / 20, Recipe(10, half_life=15)
    space = merge(fed(rows[:50], 16, recipe), fed(rows[50:], 7, recipe), recipe)
    weights = 0.5 ** (np.arange(80)[::-1] / 15)
    covariance = np.cov(rows.T, aweights=weights)
    assert_allclose(space.mean, np.average(rows, axis=0, weights=weights))
    assert_allclose(principal_axes(space, 10).variances, np.linalg.eigvalsh(covariance)[::-1])


@pytest.mark.parametrize("span", [1e2, 1e5, 1e8, 1e11])
@pytest.mark.parametrize("d", [6, 400])
def test_precision_steps_up_to_resolve_small_components(span, d):
    rng = np.random.default_rng(1)
    rows = np.zeros((120, d))
    rows[:, :6] = rng.normal(size=(120, 6)) * np.geomspace(span, 1, 6)
    values, vectors = oracles.batch_pca(rows)
    axes = principal_axes(fed(rows, 25, Recipe(6)), 6)
    assert_allclose(axes.variances * 119, values[:6], rtol=1e-4)
    assert oracles.angles(axes.components, vectors[:6]).max() < 1e-4


def test_float32_steps_up_too():
    rng = np.random.default_rng(2)
    rows = (rng.normal(size=(200, 300)) * np.r_[1e5, 3, 2, [1e-2] * 297]).astype(np.float32)
    axes = principal_axes(fed(rows, 40, Recipe(8)), 3)
    assert_allclose(axes.variances * 199, oracles.batch_pca(rows)[0][:3], rtol=1e-4)


def test_wide_rows_go_panel_by_panel():
    rows = decaying(30, 20_000).astype(np.float32)
    axes = principal_axes(fed(rows, 10, Recipe(29)), 5)
    assert oracles.angles(axes.components, oracles.batch_pca(rows)[1][:5]).max() < 1e-5


def test_huge_counts_do_not_overflow():
    rows = decaying(70_000, 3)
    seen = 3_000_000_000
    old = replace(Eigenspace.empty(3), count=seen, weight=float(seen), weight_squares=float(seen))
    space = absorb(old, rows, Recipe(3))
    mean = rows.sum(axis=0) / (seen + len(rows))
    assert space.count == seen + len(rows)
    assert_allclose(space.column_scatter, ((rows - mean) ** 2).sum(axis=0) + seen * mean**2)


@pytest.mark.parametrize("scales", [[1, 1, 1], [1e9, 1, 1e-2]])
def test_another_driver_is_tried_when_lapack_fails(monkeypatch, scales):
    rows = np.random.default_rng(0).normal(size=(40, 3)) * scales
    expected = oracles.batch_pca(rows)[0]

    def fail(*_, **__):
        raise np.linalg.LinAlgError("did not converge")

    monkeypatch.setattr(np.linalg, "eigh", fail)
    monkeypatch.setattr(np.linalg, "svd", fail)
    assert_allclose(fed(rows, 10, Recipe(3)).eigenvalues, expected, rtol=1e-5)


def test_inputs_are_left_unchanged():
    rows, recipe = decaying(40, 30), Recipe(5)
    space = fed(rows[:20], 20, recipe)
    for array in (rows, space.basis, space.mean, space.eigenvalues):
        array.flags.writeable = False
    assert merge(absorb(space, rows[20:], recipe), space, recipe).count == 60
