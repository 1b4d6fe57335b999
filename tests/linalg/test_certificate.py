from functools import reduce

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.stats import chi2

from bigsub.linalg.axes import principal_axes
from bigsub.linalg.certificate import certify
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, merge
from bigsub.linalg.leftover import DRAW_RISK, Leftover, least_chi_squared
from bigsub.linalg.probe import choose_probe
from bigsub.linalg.sketch import Directions, refined, sketch
from bigsub.linalg.sweep import sweep
from tests.support import oracles
from tests.support.data import decaying


def refine(space, blocks, recipe):
    directions = Directions.of(space, len(space.basis), None, 40, np.float64)
    sketches = (sketch(directions, space.mean, block, recipe) for block in blocks)
    whole = reduce(lambda earlier, later: earlier.then(later, recipe), sketches)
    return refined(space, directions, whole, recipe).space


@st.composite
def fits(draw):
    """Rows, and their eigenspace from random blocks merged in a random order."""
    n, d, seed = draw(st.integers(2, 120)), draw(st.integers(2, 60)), draw(st.integers(0, 999))
    rng = np.random.default_rng(seed)
    rows = decaying(n, d, seed, rate=draw(st.sampled_from([0.3, 0.8, 1.0])), offset=0)
    match draw(st.sampled_from(["plain", "drifting", "sorted", "late", "repeated", "far"])):
        case "drifting":
            rows += np.linspace(0, 6, n)[:, None] * rng.normal(size=d)
        case "sorted":
            rows = rows[np.argsort(rows[:, 0])]
        case "late":
            rows[-1] += 30 * rng.normal(size=d)
        case "repeated":
            rows = rows[rng.integers(0, 3, n) % n]
        case "far":
            rows += 1e4
    dtype = draw(st.sampled_from(["f8", "f4", "u1"]))
    scale = draw(st.sampled_from([1e-6, 1.0, 1e6]))
    rows = (rows * 40 % 256 if dtype == "u1" else rows * scale).astype(dtype)

    recipe, block = Recipe(draw(st.integers(1, 15))), draw(st.integers(1, 40))
    spaces = []
    for run in np.array_split(rows, draw(st.integers(1, min(n, 6)))):
        space = Eigenspace.empty(d)
        for start in range(0, len(run), block):
            space = absorb(space, run[start : start + block], recipe)
        spaces.append(space)
    while len(spaces) > 1:
        rng.shuffle(spaces)
        spaces.append(merge(spaces.pop(), spaces.pop(), recipe))
    [space] = spaces
    if space.dropped and draw(st.booleans()):
        space = refine(space, [rows], recipe)
    return rows, principal_axes(space, draw(st.integers(1, recipe.keep)))


@settings(max_examples=400)
@given(fits())
def test_the_certificate_holds(fit):
    rows, axes = fit
    k, bound = len(axes.variances), axes.bound
    values, vectors = oracles.batch_pca(rows)
    true = values[:k] / (len(rows) - 1)
    assert np.all(true >= axes.variances - bound.rounding)
    assert np.all(true <= axes.variances + bound.variance)
    assert np.all((bound.variances[:, 0] <= true) & (true <= bound.variances[:, 1]))
    assert np.all(oracles.angles(axes.components, vectors[:k]) <= bound.angles + 1e-12)
    centred = oracles.flat(rows) - oracles.flat(rows).mean(axis=0)
    lost = np.sum((centred - centred @ axes.components.T @ axes.components) ** 2)
    assert lost / (len(rows) - 1) <= bound.reconstruction
    slack = 1e-6 if axes.components.dtype == np.float32 else 1e-10
    assert np.allclose(axes.components @ axes.components.T, np.eye(k), rtol=0, atol=slack)


def test_the_certificate_says_something():
    rows, recipe, space = decaying(400, 100, rate=0.7), Recipe(15), Eigenspace.empty(100)
    for block in np.split(rows, 10):
        space = absorb(space, block, recipe)
    axes = principal_axes(space, 5)
    assert 0 < axes.bound.variance < 1e-3 * axes.variances[-1]
    assert axes.bound.angles.max() < 1e-2


@pytest.mark.parametrize("span", [1e3, 3e5])
def test_float32_is_as_accurate_as_float64_for_as_long_as_it_is_used(span):
    rows = decaying(3000, 400, rate=span ** (-1 / 2 / 39)).astype(np.float32)
    found = []
    for dtype in (np.float32, np.float64):
        given = rows.astype(dtype)
        probe = choose_probe(lambda _, given=given: [given[::3]], given[1:129], (400,), 40, 3000)
        summary = sweep(Eigenspace.empty(400), np.split(given, 15), probe, Recipe(40))
        found.append(principal_axes(summary.settled(Recipe(39)), 30))
    single, double = found
    assert single.components.dtype == np.float32
    assert np.allclose(single.variances, double.variances, rtol=1e-3, atol=0)
    assert oracles.excess_error(rows, single.components) < 1e-3


def test_refining_brings_the_eigenvalues_closer():
    rows, recipe, space = decaying(600, 200, rate=0.97), Recipe(14), Eigenspace.empty(200)
    for block in np.split(rows, 30):
        space = absorb(space, block, recipe)
    better = refine(space, np.split(rows, 2), recipe)
    true = oracles.batch_pca(rows)[0][:10]
    assert np.max(true - better.eigenvalues[:10]) < 0.5 * np.max(true - space.eigenvalues[:10])


@pytest.mark.parametrize("degrees", [16, 112, 1000])
def test_gaussian_trials_fail_no_more_often_than_is_said(degrees):
    assert DRAW_RISK / 1000 < chi2.cdf(least_chi_squared(degrees), degrees) <= DRAW_RISK


@pytest.mark.parametrize("seed", range(100))
def test_the_bounds_hold_when_all_that_may_be_left_out_is(seed):
    rng, rank, width = np.random.default_rng(seed), 6, 14
    values, units = np.sort(rng.uniform(1, 10, rank))[::-1], np.eye(rank, width)
    tilted = units + rng.choice([0.003, 0.03, 0.3]) * rng.normal(size=units.shape)
    outside = np.eye(width) - np.linalg.pinv(tilted) @ tilted
    even, amount = rng.choice([0, 0.01]), rng.choice([0.1, 1, 3])
    left = Leftover(even + amount, 1e-13, 0, even, amount, outside[:rank, :rank])
    bound = certify(values, rank, left, total=values.sum() + width * (even + amount))
    root = scipy.linalg.sqrtm(even * np.eye(width) + amount * outside + 1e-15 * np.eye(width)).real
    for kept in (width, 1, 5):
        some = root @ np.linalg.qr(rng.normal(size=(width, kept)))[0]
        true, axes = np.linalg.eigh(units.T * values @ units + some @ some.T)
        true, axes = true[::-1][:rank], axes[:, ::-1]
        assert np.all(true <= bound.variances[:, 1] + 1e-9)
        if kept == width:
            assert np.allclose(true, bound.variances[:, 1], rtol=1e-7, atol=0)
        assert np.all(oracles.angles(units, axes.T[:rank]) <= bound.angles + 1e-7)
        for j in range(1, rank + 1):
            assert subspace_angles(units[:j].T, axes[:, :j])[0] <= bound.subspace_angle(j) + 1e-7
