"""Stores and models as each released format wrote them. These archives must never be remade."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from tests.support.data import store_of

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


def test_a_saved_estimator_of_format_1(expected):
    model = bigsub.load("saved").partial_fit(None, must_link=[(0, 39)])
    assert model.predict(expected["images"]).dtype.kind == "i"
