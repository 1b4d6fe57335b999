import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import check_estimator

import bigsub
from bigsub import CCIPCA
from tests.support import oracles
from tests.support.data import decaying


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(CCIPCA())


def test_it_tends_to_batch_pca_whatever_the_blocks():
    rows = decaying(6000, 20, rate=0.6)
    CCIPCA(4).fit(rows[:777]).save("model")
    model, (values, vectors) = bigsub.load("model").partial_fit(rows[777:]), oracles.batch_pca(rows)
    assert_array_equal(model.components_, CCIPCA(4).fit(rows).components_)
    assert oracles.angles(model.components_, vectors[:4]).max() < 0.1
    assert_allclose(model.explained_variance_, values[:4] / 6000, rtol=0.1)


def test_a_step_is_the_published_one():
    rows, model = decaying(51, 8), CCIPCA(2, amnesic=3)
    before = model.fit(rows[:50]).components_ * model.explained_variance_[:, None]
    residual, expected = rows[50] - rows.mean(axis=0), []
    for vector in before:
        vector = 47 / 51 * vector + 4 / 51 * residual * (residual @ vector) / np.linalg.norm(vector)
        residual = residual - (residual @ vector) * vector / (vector @ vector)
        expected.append(vector / np.linalg.norm(vector))
    assert (
        oracles.angles(model.partial_fit(rows[50:]).components_, np.array(expected)).max() < 1e-12
    )


def test_amnesia_forgets_the_past():
    rows = np.random.default_rng(0).normal(size=(1000, 2)) * np.repeat(
        [[3, 1], [1, 3]], [700, 300], 0
    )
    assert [np.abs(CCIPCA(1, amnesic=a).fit(rows).components_).argmax() for a in (0, 20)] == [0, 1]
