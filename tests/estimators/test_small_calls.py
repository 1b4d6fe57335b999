"""Small batches wait to be learnt together, and few rows are transformed without a plan."""

import pickle
from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import bigsub
from bigsub import ICDCA, Fisherfaces, IncrementalPCA
from bigsub.errors import InputError
from bigsub.estimators.fitted import FittedState

RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=300)
ROWS = RNG.normal(size=(300, 12)) * np.arange(1, 13) + 3 * RNG.normal(size=(3, 12))[LABELS]


@pytest.mark.parametrize("kind", [IncrementalPCA, Fisherfaces, ICDCA])
@pytest.mark.parametrize("most", [6, 1024])
def test_a_reused_buffer_gives_the_batch_answer(kind, most, monkeypatch):
    monkeypatch.setattr("bigsub.estimators.fitted.MOST_WAITING_BATCHES", most)
    model, rows, labels = kind(2).fit(ROWS[:60], LABELS[:60]), np.empty((3, 12)), np.empty(3, int)
    for start in range(60, 300, 3):
        rows[:], labels[:] = ROWS[start : start + 3], LABELS[start : start + 3]
        assert model.partial_fit(rows, labels).n_samples_seen_ == start + 3
        assert len(model._given().waiting) <= most
    assert model._given().waiting
    assert_allclose(model.transform(ROWS), kind(2).fit_transform(ROWS, LABELS), atol=1e-7)


def test_waiting_rows_are_saved_pickled_merged_and_not_shared():
    def waiting():
        return IncrementalPCA(3).fit(ROWS[:100]).partial_fit(ROWS[100:200])

    waiting().save("model")
    copy(original := waiting()).partial_fit(ROWS[200:] * 9)
    merged = IncrementalPCA(3).fit(ROWS[200:]).merge(waiting())
    others = bigsub.load("model"), pickle.loads(pickle.dumps(waiting())), original
    for model in (merged, *(other.partial_fit(ROWS[200:]) for other in others)):
        assert_allclose(model.explained_variance_, PCA(3).fit(ROWS).explained_variance_)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
def test_a_bad_batch_fails_in_its_own_call_and_loses_nothing(bad):
    model, batch = IncrementalPCA(3).fit(ROWS[:100]).partial_fit(ROWS[100:]), ROWS[:5].copy()
    batch[2, 1] = bad
    with pytest.raises(InputError, match=r"Row 2|too large"):
        model.partial_fit(batch)
    assert_allclose(model.explained_variance_, PCA(3).fit(ROWS).explained_variance_)


def test_a_link_can_name_a_row_that_waits():
    model = ICDCA(2).fit(ROWS[:100], LABELS[:100]).partial_fit(ROWS[100:102], [None, None])
    model.partial_fit(None, must_link=[(100, 0), (101, 1)])
    expected = ICDCA(2).fit(ROWS[:102], [*LABELS[:100], *LABELS[:2]])
    assert_allclose(model.components_, expected.components_, atol=1e-8)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", ">f4", "i2"])
@pytest.mark.parametrize("offset", [0, 200])
def test_few_rows_get_the_features_that_many_do(dtype, offset):
    rows = (np.tile(np.abs(ROWS), (160, 1)) + offset).astype(dtype)
    model = IncrementalPCA(3, whiten=True).fit(rows[:300])
    expected = (rows - model.mean_) @ model.components_.T / np.sqrt(model.explained_variance_)
    found = [model.transform(rows[:count]) for count in (1, 4000, len(rows))]
    for features in found:
        assert_allclose(features, expected[: len(features)], atol=1e-6 if "f4" in dtype else 1e-9)
        assert features.dtype.name == ("float32" if "f4" in dtype else "float64")


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("count", [5, 48_000])
def test_transform_names_a_bad_row_even_in_a_column_of_no_weight(bad, count):
    rows = np.tile(ROWS, (160, 1))[:count] * (np.arange(12) > 0)
    model = IncrementalPCA(2).fit(rows[:300])
    model.components_[:, 0], rows[-2, 0] = 0, bad
    with pytest.raises(InputError, match=f"Row {count - 2}"):
        model.transform(rows)


def test_a_read_does_not_undo_a_batch_that_another_thread_adds(monkeypatch):
    model, caught_up = IncrementalPCA(3).fit(ROWS[:100]), FittedState.caught_up

    def overtaken(fitted):
        monkeypatch.undo()
        model.partial_fit(ROWS[200:])
        return caught_up(fitted)

    model.partial_fit(ROWS[100:200])
    monkeypatch.setattr(FittedState, "caught_up", overtaken)
    model.transform(ROWS[:1])
    assert_allclose(model.explained_variance_, PCA(3).fit(ROWS).explained_variance_)
