"""Stores and models as each released format wrote them. These archives must never be remade.

bigsub wrote all that is in them, from the synthetic rows of `tests.support.data`.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from pipelines import certificates
from tests.support.data import file_contents, store_of

MODELS = ["pca", "stream", "exact", "landmarks", "fisher", "icdca", "ccipca"]


@pytest.fixture
def expected():
    """Synthetic rows, of which one was relabelled, one forgotten and a batch set aside."""
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"))
    return dict(np.load("expected.npz"))


def test_a_store_of_format_1(expected):
    bigsub.verify("store")
    store = bigsub.open_store("store")
    assert_array_equal(store.images, expected["images"])
    assert store.labels.tolist() == expected["labels"].tolist()
    assert bigsub.restore("store", 2).changed == 5
    assert store_of("store", expected["forgotten"], ["any"]).forgotten == 1


@pytest.mark.parametrize("model", MODELS)
def test_a_model_of_format_1_answers_and_goes_on(expected, model):
    bigsub.verify(model)
    assert_allclose(bigsub.load(model).transform(expected["images"]), expected[model], atol=1e-3)
    assert bigsub.evaluate(model, "store").n_images > 30
    bigsub.restore("store", 2)
    assert bigsub.fit("store", model).n_samples == len(expected["images"]) + 5


def test_a_certificate_of_format_1_gains_its_intervals_and_can_be_tightened(cli, expected):
    for name in ("pca", "exact"):
        certificates.check(bigsub.load(name), expected["images"])
        assert "Certified" in cli("info", name).out
        bigsub.fit("store", name, tolerance=1e-6)
        certificates.check(bigsub.load(name), expected["images"])


def test_a_saved_estimator_of_format_1(expected):
    model = bigsub.load("saved").partial_fit(None, must_link=[(0, 39)])
    assert model.predict(expected["images"]).dtype.kind == "i"


@pytest.fixture(params=[1, 2])
def written_in(request):
    """A store with accented names, its split, three models of that, and one of an array."""
    shutil.unpack_archive(Path(__file__).with_name(f"format{request.param}-split.zip"))
    return request.param


def test_split_stores_and_their_models_open_whole(written_in):
    expected = np.load("expected.npz")
    assert_array_equal(
        np.sort(np.asarray(bigsub.open_store("store").images), 0), np.sort(expected["images"], 0)
    )
    for model in ("pca", "kpca", "icdca", "table"):
        rows = np.load("rows.npy") if model == "table" else expected["images"]
        assert_allclose(bigsub.load(model).transform(rows), expected[model], atol=1e-6)
    assert bigsub.identify("pca", expected["images"][0], version=1).threshold
    # The second version of format 1 had only inherited it.
    assert bool(bigsub.identify("pca", expected["images"][0]).threshold) == (written_in > 1)


def test_they_all_forget(written_in):
    forgotten = bigsub.forget("store", label=["José", "Zoë"])
    assert sorted(forgotten.stores.values()) == [6, 10, 16]
    for model in ("pca", "kpca", "icdca"):
        assert bigsub.info(model).n_samples == 20 + 2 * (model == "pca")
    held = (content for path, content in file_contents(".").items() if len(path.parts) > 1)
    assert not any(b"Jos" in content or b"Zo" + "ë".encode() in content for content in held)


def test_a_split_does_not_take_its_source_for_a_split(written_in):
    assert list(map(os.path.basename, bigsub.forget("train", label="ann").stores)) == ["train"]


def test_their_sources_are_known_in_todays_spelling(written_in):
    assert bigsub.ingest("photos.zip", "store").added == 0
    assert {"José", "Zoë"} < set(bigsub.open_store("store").labels)
    bigsub.verify("store")


def test_a_model_of_an_array_goes_on(written_in):
    rows = np.load("rows.npy")
    np.save("rows.npy", rows := np.vstack([rows, rows[:30, ::-1] ** 0.5]))
    np.save("who.npy", labels := np.arange(78) % 3)
    assert bigsub.fit(bigsub.Data("rows.npy", labels="who.npy"), "table").rows_read == 30
    ours, batch = bigsub.load("table"), bigsub.Fisherfaces().fit(rows, labels)
    assert_allclose(np.abs(ours.transform(rows)), np.abs(batch.transform(rows)), atol=1e-5)
