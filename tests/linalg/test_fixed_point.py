import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bigsub import IncrementalPCA
from bigsub.linalg.fixed_point import FixedPoint


@given(st.integers(1, 6000), st.integers(0, 999), st.sampled_from([1e-20, 1, 1e20]))
def test_the_error_is_within_half_a_step_for_each_change_between_pixels(width, seed, scale):
    rng = np.random.default_rng(seed)
    weights = scale * np.vstack([rng.normal(size=width), np.ones(width), -np.ones(width)])
    weights = np.vstack([weights, np.zeros(width), np.eye(1, width, width // 2)]).astype("f4")
    ramp = np.linspace(0, 255, width)
    block = np.vstack([rng.integers(0, 256, width), ramp, 255 + 0 * ramp]).astype(np.uint8)
    mean = np.full(width, rng.uniform(0, 255))
    true = (block - mean) @ weights.T.astype(np.float64)
    changes = np.abs(np.diff(block - mean, axis=1, append=0)).sum(axis=1)
    allowed = np.outer(changes, np.abs(weights).max(axis=1)) / 65_000 + 1e-6 * np.abs(true)
    assert np.all(np.abs(FixedPoint(weights, mean)(block) - true) <= allowed)


def test_it_can_be_sent_on_after_use():
    rng = np.random.default_rng(0)
    project = FixedPoint(rng.normal(size=(3, 50)), np.zeros(50))
    block = np.asfortranarray(rng.integers(0, 256, (4, 50), np.uint8))
    assert_array_equal(project(block), copy.deepcopy(project)(block))


@pytest.mark.parametrize("whiten", [False, True])
def test_many_images_get_the_same_features_on_any_processor(monkeypatch, whiten):
    images = np.random.default_rng(0).integers(0, 256, (8192, 32, 32), np.uint8)
    pca, features = IncrementalPCA(5, whiten=whiten).fit(images[:300]), {}
    for is_fast in (False, True):
        monkeypatch.setattr(
            "bigsub.methods.projection.has_dot_products", lambda answer=is_fast: answer
        )
        features[is_fast] = pca.transform(images)
    assert not np.array_equal(features[True], features[False])
    assert_allclose(features[True], features[False], atol=3e-4 * features[False].std())


def test_weak_components_of_rough_images_stay_accurate(monkeypatch):
    monkeypatch.setattr("bigsub.methods.projection.has_dot_products", lambda: True)
    rng = np.random.default_rng(0)
    rough = rng.normal(size=(8192, 2)) @ rng.choice([-20, 20], (2, 1024))
    images = (128 + rough + rng.normal(size=rough.shape)).clip(0, 255).astype(np.uint8)
    pca = IncrementalPCA(8, whiten=True).fit(images[:400])
    true = (images - pca.mean_) @ pca.components_.T.astype(float) / pca.explained_variance_**0.5
    assert_allclose(pca.transform(images), true, atol=3e-4)
