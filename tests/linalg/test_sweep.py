from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

import bigsub
from bigsub.data.arrays.array_data import ArrayData
from bigsub.linalg.axes import principal_axes
from bigsub.linalg.eigenspace import Eigenspace, Recipe
from bigsub.linalg.probe import choose_probe
from bigsub.linalg.sweep import Summary, sweep
from tests.support import oracles
from tests.support.data import decaying


def probe_for(images, rank):
    rows = images.reshape(len(images), -1)
    return choose_probe(lambda _: [rows[1::3]], rows[:64], images.shape[1:], rank, len(rows))


def swept(images, recipe, block, probe=None):
    """In three tasks, whose summaries are added last to first."""
    rows, probe = images.reshape(len(images), -1), probe or probe_for(images, recipe.keep + 2)
    assume(probe)
    whole = Summary(empty := Eigenspace.empty(rows.shape[1]))
    for run in np.array_split(rows, 3)[::-1]:
        blocks = np.split(run, range(block, len(run), block))
        whole = whole.then(sweep(empty, blocks, probe, recipe), recipe)
    return whole.settled(recipe)


def smooth(n, shape, seed=0):
    rng = np.random.default_rng(seed)
    blurs = [gaussian_filter(rng.normal(size=(n, *shape)), (0, s, s)) * s**2 for s in (2, 5)]
    return 128 + 8 * sum(blurs) + rng.normal(size=(n, *shape))


@st.composite
def streams(draw):
    n, seed = draw(st.integers(70, 500)), draw(st.integers(0, 999))
    shape = draw(st.sampled_from([(16, 16), (17, 13), (6, 7), (47, 49)]))
    rng, images = np.random.default_rng(seed), smooth(n, shape, seed)
    match draw(st.sampled_from(["plain", "rough", "drifting", "sorted", "late", "louder"])):
        case "rough":
            images = 40 * decaying(n, np.prod(shape), seed).reshape(n, *shape)
        case "drifting":
            images += np.linspace(0, 30, n)[:, None, None] * rng.normal(size=shape)
        case "sorted":
            images = images[np.argsort(images.sum(axis=(1, 2)))]
        case "late":
            images[-draw(st.integers(1, 20)) :] += 20 * rng.normal(size=shape)
        case "louder":
            images[n // 2 :] *= 1000
    dtype = draw(st.sampled_from(["f8", "f4", "u1"]))
    images = (images % 256 if dtype == "u1" else images).astype(dtype)
    recipe = Recipe(draw(st.integers(1, 12)), draw(st.sampled_from(["running", "none"])))
    return images, recipe, draw(st.integers(3, 70))


@settings(max_examples=150)
@given(streams())
def test_what_a_sweep_leaves_out_is_within_its_bound(stream):
    assert_within_bound(*stream)


@pytest.mark.parametrize("reach", [0.2, 1, 50])
def test_the_bound_covers_the_rounding_and_clipping_of_coordinates(reach):
    # Rows within the subspace leave out nothing else.
    values = (128 + 4 * np.random.default_rng(0).standard_t(2, (3000, 11))).clip(0, 255)
    rows = np.repeat(values.astype(np.uint8), 2, axis=1)
    probe = probe_for(rows, 11)
    probe = replace(probe, reach=reach * probe.reach, most_left=np.inf, most_trace=np.inf)
    assert_within_bound(rows, Recipe(11), 100, probe)


def test_bytes_are_summed_past_what_fits_in_31_bits():
    rows = 255 * np.random.default_rng(0).integers(0, 2, (450_000, 6), np.uint8)
    assert_within_bound(rows, Recipe(3), 2048)


def test_sums_under_different_probes_are_not_added():
    rows, recipe, empty = decaying(900, 40), Recipe(8), Eigenspace.empty(40)
    one, two = (sweep(empty, [h], probe_for(h, 12), recipe) for h in np.split(rows, 2))
    components = principal_axes(one.then(two, recipe).settled(recipe), 4).components
    assert oracles.excess_error(rows, components) < 1e-3


def assert_within_bound(images, recipe, block, probe=None):
    space, rows = swept(images, recipe, block, probe), oracles.flat(images)
    rows = rows - rows.mean(axis=0) * (recipe.center == "running")
    basis = space.basis.astype(np.float64)
    span = np.linalg.qr(np.vstack([rows, basis]).T)[0]
    left_out = np.linalg.eigvalsh(
        span.T @ rows.T @ (rows @ span) - span.T @ basis.T @ (basis @ span)
    )
    assert -space.rounding <= left_out[0] <= left_out[-1] <= space.dropped + space.rounding
    assert_allclose(space.column_scatter, (rows**2).sum(axis=0), rtol=1e-3)


@pytest.mark.parametrize("shape", [(67, 58), (67 * 58,)])
def test_smooth_images_are_swept_on_a_coarse_grid_even_as_flat_rows(shape):
    images = smooth(1500, (67, 58)).astype("u1").reshape(-1, *shape)
    probe = probe_for(images, 40)
    assert (probe.shape, probe.side) == ((67, 58), 2)
    components = principal_axes(swept(images, Recipe(36), 128, probe), 6).components
    assert oracles.excess_error(images, components) < 2e-3


def test_a_pattern_finer_than_the_grid_is_not_lost():
    stripes = np.random.default_rng(1).normal(size=(900, 1, 1)) * 4 * (-1) ** np.arange(58)
    assert probe_for(smooth(900, (67, 58)) + stripes, 40).side == 1


@pytest.mark.parametrize("start", [100, 9_950])
def test_a_direction_that_few_rows_have_is_found(start):
    rows = np.column_stack([decaying(10_000, 2100), np.zeros(10_000)]).astype("f4")
    rows[start : start + 4, -1] = 200 * (-1) ** np.arange(4)
    assert bigsub.IncrementalPCA(3).fit(rows).components_[0, -1] > 0.999


def test_a_drift_too_slow_for_any_block_to_show_is_found():
    noise = np.random.default_rng(0).normal(size=(9000, 2100)) * np.linspace(1, 0.5, 2100)
    rows = np.column_stack([noise, np.linspace(0, 15, 9000)]).astype("f4")
    assert bigsub.IncrementalPCA(3).fit(rows).components_[0, -1] > 0.9


def test_a_period_in_the_data_does_not_escape_the_sample():
    ids = ArrayData.of(np.zeros((128 * 64, 1))).sampled(512).ids.array()
    assert len(set(ids % 64)) > 55


@pytest.mark.parametrize(("rate", "k", "noise"), [(0.99, 100, 2), (0.97, 50, 2), (0.97, 50, 20)])
def test_directions_that_fade_in_slowly_are_found(rate, k, noise):
    rng, n = np.random.default_rng(0), 20_000
    axes = np.linalg.qr(rng.normal(size=(36 * 36, 330)))[0].T
    spreads = np.tile(np.r_[rate ** np.arange(300), np.ones(30)], (n, 1))
    spreads[:, 300:] *= np.linspace(0, 2, n)[:, None] % 1
    rows = (
        128
        + 100 * (spreads * rng.normal(size=(n, 330))) @ axes
        + rng.normal(0, noise, (n, 36 * 36))
    )
    images = rows.clip(0, 255).astype(np.uint8).reshape(n, 36, 36)
    swept, full = (
        oracles.excess_error(images, bigsub.IncrementalPCA(k, batch_size=b).fit(images).components_)
        for b in (None, 288)
    )
    assert swept < full + 0.003
