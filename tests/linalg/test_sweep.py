import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter

import bigsub
from bigsub.linalg import sweep
from bigsub.linalg.axes import principal_axes
from bigsub.linalg.eigenspace import Eigenspace, Recipe
from bigsub.linalg.probe import Probe
from tests.support import oracles
from tests.support.data import decaying, pixels


def swept(images, recipe, block):
    rows = images.reshape(len(images), -1)
    blocks = (rows[start : start + block] for start in range(0, len(rows), block))
    return sweep.absorb_blocks(Eigenspace.empty(rows.shape[1]), blocks, recipe, images.shape)


def smooth(n, shape, seed=0):
    rng = np.random.default_rng(seed)
    blurs = [gaussian_filter(rng.normal(size=(n, *shape)), (0, s, s)) * s**2 for s in (2, 5)]
    return 128 + 8 * sum(blurs) + rng.normal(size=(n, *shape))


@st.composite
def streams(draw):
    n, seed = draw(st.integers(50, 500)), draw(st.integers(0, 999))
    shape = draw(st.sampled_from([(16, 16), (17, 13), (6, 7)]))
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


def test_the_bound_covers_the_rounding_of_coordinates_to_bytes(monkeypatch):
    # Rows within the subspace leave out nothing else, and outliers make the rounding coarse.
    rng = np.random.default_rng(0)
    values = (128 + 4 * rng.standard_t(2, (3000, 12))).clip(0, 255).astype(np.uint8)
    values[:, -1] = 0
    values[0, -1] = 1
    monkeypatch.setattr(sweep, "FIRST_JUMP", 1e6)
    monkeypatch.setattr(sweep, "JUMP", 1e6)
    assert_within_bound(np.repeat(values, 2, axis=1), Recipe(11), 100)


def assert_within_bound(images, recipe, block):
    space, rows = swept(images, recipe, block), oracles.flat(images)
    rows = rows - rows.mean(axis=0) * (recipe.center == "running")
    basis = space.basis.astype(np.float64)
    left_out = np.linalg.eigvalsh(rows.T @ rows - basis.T @ basis)
    assert -space.rounding <= left_out[0] <= left_out[-1] <= space.dropped + space.rounding
    assert_allclose(space.column_scatter, (rows**2).sum(axis=0), rtol=1e-3)


def test_smooth_images_are_swept_on_a_coarse_grid(monkeypatch):
    images, full = smooth(3000, (33, 28)).astype("u1"), []
    absorb = sweep.absorb
    monkeypatch.setattr(sweep, "absorb", lambda *given: full.append(1) or absorb(*given))
    space = swept(images, Recipe(20), 100)
    assert len(full) == 1
    assert Probe.near(space, (33, 28), np.float32).side == 2
    assert oracles.excess_error(images, principal_axes(space, 6).components) < 1e-3


def test_rough_images_are_measured_pixel_by_pixel():
    assert Probe.near(swept(pixels(300), Recipe(5), 100), (20, 18), np.float32).side == 1


@pytest.mark.parametrize("start", [100, 1950])
def test_a_direction_that_turns_up_late_is_found(start):
    rows = np.column_stack([decaying(2000, 80), np.zeros(2000)])
    rows[start : start + 50, -1] = 20 * (-1) ** np.arange(50)
    assert principal_axes(swept(rows, Recipe(10), 100), 1).components[0, -1] > 0.999


def test_a_drift_too_slow_for_any_block_to_show_is_found():
    noise = np.random.default_rng(0).normal(size=(6000, 80)) * np.linspace(1, 0.5, 80)
    rows = np.column_stack([noise, np.linspace(0, 5, 6000)])
    assert principal_axes(swept(rows, Recipe(10), 100), 1).components[0, -1] > 0.9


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
