"""Many small 8-bit images are fitted through their exact scatter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from tests.support import faults, oracles
from tests.support.data import pixels

ROWS = pixels(18_000, (18, 16))


def assert_is_batch(model, rows, center=True):
    values, vectors = oracles.batch_pca(rows, center)
    true = values[:10] / (len(rows) - 1)
    assert np.all(oracles.angles(model.components_, vectors[:10]) <= model.error_bound_.angles)
    assert_allclose(model.explained_variance_, true, rtol=1e-10)
    assert model.error_bound_.variance < 1e-9 * true[0]


@pytest.mark.parametrize("center", ["running", "none"])
def test_a_fit_and_its_catch_ups_are_exact(center):
    np.save("x.npy", ROWS)
    for stop in (9000, 9001, 18_000):
        bigsub.fit(bigsub.Data("x.npy", rows=f":{stop}"), "model", n_components=10, center=center)
        assert_is_batch(bigsub.load("model"), ROWS[:stop], center == "running")
    assert bigsub.load("model").components_.dtype == np.float32


def test_it_is_exact_again_after_forgetting():
    np.savez("x.npz", images=ROWS, labels=np.arange(len(ROWS)) // 100)
    bigsub.ingest("x.npz", "store")
    bigsub.fit("store", "model", n_components=10)
    bigsub.forget("store", label=["0"])
    bigsub.fit("store", "model")
    assert_is_batch(bigsub.load("model"), ROWS[100:])


def test_estimators_merge_exactly_and_go_on_with_any_type():
    first, second = (bigsub.IncrementalPCA(10).fit(half) for half in np.split(ROWS, 2))
    assert_is_batch(first.merge(second), ROWS)
    more = np.tile(ROWS[:4500] * np.float32(0.9), (2, 1, 1))
    first.partial_fit(more)
    assert oracles.excess_error(np.concatenate([ROWS, more]), first.components_) < 1e-5


def test_refining_takes_up_what_was_cut_before_the_sums_began():
    np.save("x.npy", ROWS)
    bigsub.fit(bigsub.Data("x.npy", rows=":500"), "model", n_components=10)
    assert bigsub.fit("x.npy", "model", refine=1).rows_read == 35_500
    assert oracles.excess_error(ROWS, bigsub.load("model").components_) < 1e-6


def test_a_killed_fit_ends_as_an_unbroken_one(small_steps):
    np.save("x.npy", ROWS)
    bigsub.fit("x.npy", "unbroken", n_components=10)
    assert_is_batch(bigsub.load("unbroken"), ROWS)
    assert faults.was_killed("fit", "x.npy", "model", n_components=10, kill_at=120)
    assert 0 < bigsub.fit("x.npy", "model").rows_read < len(ROWS)
    assert_array_equal(bigsub.load("model").components_, bigsub.load("unbroken").components_)


def test_a_streamed_model_goes_on_from_a_merged_scatter():
    np.save("x.npy", ROWS[:500])
    bigsub.fit("x.npy", "model", n_components=10, schedule="stream", block_size=20)
    model = bigsub.load("model").merge(bigsub.IncrementalPCA(10).fit(ROWS[500:9000]))
    model.partial_fit(ROWS[9000:9100])
    true = oracles.batch_pca(ROWS[:9100])[0][:10] / 9099
    assert_allclose(model.explained_variance_, true, rtol=1e-3)


def test_sums_do_not_swamp_the_small_components_of_an_ill_scaled_model():
    scaled = ROWS[:500].astype(np.float64)
    scaled[:, 0, 0] *= 1e9
    model = bigsub.IncrementalPCA(10).fit(scaled).partial_fit(ROWS)
    true = oracles.batch_pca(np.concatenate([scaled, ROWS]))[0][:10] / (len(ROWS) + 499)
    assert_allclose(model.explained_variance_, true, rtol=1e-3)
