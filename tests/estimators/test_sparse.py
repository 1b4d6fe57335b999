"""Sparse rows, against the dense batch answer."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from bigsub import IncrementalPCA
from bigsub.errors import InputError

K = 8


def counts(seed, dtype=np.float32, n=900, d=700):
    rng = np.random.default_rng(seed)
    odds = 1 / rng.permutation(np.arange(1, d + 1))
    places = np.arange(n).repeat(20), rng.choice(d, 20 * n, p=odds / odds.sum())
    return scipy.sparse.csr_array((np.ones(20 * n, dtype), places), (n, d))


def assert_certified(model, rows, *, rtol, center=True):
    dense = rows.toarray().astype(np.float64)
    dense -= center * dense.mean(axis=0)
    true = np.linalg.svd(dense, compute_uv=False)[:K] ** 2 / (len(dense) - 1)
    found, bound = model.explained_variance_, model.error_bound_
    assert_allclose(found, true, rtol=rtol)
    assert (true - found <= bound.variance).all() and (found - true <= bound.rounding).all()
    space = model._fitted().method.space(model._fitted().state)
    basis = space.basis.astype(np.float64)
    left = np.linalg.eigvalsh(dense.T @ dense - basis.T @ basis)
    assert -space.rounding <= left[0] and left[-1] <= space.dropped + space.rounding
    return space.dropped / left[-1]


@pytest.fixture
def never_dense(monkeypatch):
    def refuse(*_):
        raise AssertionError("The rows were made dense.")

    monkeypatch.setattr("bigsub.data.arrays.array_data.ArrayData.slabs", refuse)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.uint8, bool])
@pytest.mark.parametrize("center", ["running", "none"])
def test_fit_and_transform_equal_the_batch_answer(dtype, center, never_dense):
    rows = counts(0, dtype)
    model = IncrementalPCA(K, center=center).fit(rows)
    assert assert_certified(model, rows, rtol=1e-4, center=center == "running") < 3
    expected = (rows.toarray() - model.mean_) @ model.components_.T
    assert_allclose(model.transform(rows), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_batches_of_either_kind_merge(seed):
    rows, model = counts(seed, n=1500), IncrementalPCA(K)
    for batch in (rows[:600].tocsc(), rows[600:700].toarray(), rows[700:750], rows[750:]):
        model.partial_fit(batch)
    assert_certified(model, rows, rtol=1e-2)


@pytest.mark.parametrize("odd", ["loud column", "large constant", "low rank", "flat", "huge"])
def test_rows_that_iteration_cannot_resolve_are_still_right(odd):
    rows = counts(1).toarray()
    if odd == "loud column":
        rows[:, 3] = 1e6 * np.random.default_rng(0).normal(size=len(rows))
    elif odd == "large constant":
        rows[:, 3] = 1e7
    elif odd == "low rank":
        rows = np.tile(rows[:20], (45, 1))
    elif odd == "flat":
        rows = scipy.sparse.random(900, 700, 0.02, dtype=np.float32, random_state=0).toarray()
    else:
        rows *= 1e25
    rows = scipy.sparse.csr_array(rows)
    assert_certified(IncrementalPCA(K).fit(rows), rows, rtol=2e-2)


def test_repeated_entries_are_added_up():
    rows = counts(2)
    twice = scipy.sparse.csr_array(
        (rows.data.repeat(2) / 2, rows.indices.repeat(2), 2 * rows.indptr), rows.shape
    )
    assert_certified(IncrementalPCA(K).fit(twice), rows, rtol=1e-4)
    assert twice.nnz == 2 * rows.nnz


def test_a_nan_is_named():
    model = IncrementalPCA(K).fit(rows := counts(3))
    rows.data[rows.indptr[77]] = np.nan
    for call in (model.transform, model.partial_fit, model.fit):
        with pytest.raises(InputError, match="Row 77"):
            call(rows)


def test_a_dense_stretch_among_sparse_rows_is_transformed_too(monkeypatch):
    monkeypatch.setattr("bigsub.methods.features.SPARSE_RUN_ROWS", 50)
    monkeypatch.setattr("bigsub.methods.features.BLOCK_VALUES", 700 * 50)
    monkeypatch.setattr("bigsub.methods.features.RUN_WORK", 1)
    dense = counts(4).toarray()
    dense[:20] += 1
    model = IncrementalPCA(K, whiten=True).fit(dense)
    assert_allclose(
        model.transform(scipy.sparse.csr_array(dense)), model.transform(dense), atol=1e-4
    )


def test_a_column_with_a_large_offset_keeps_its_digits():
    dense = counts(5).toarray()
    dense[:, 3] += 1e6
    model = IncrementalPCA(K).fit(dense)
    expected = (dense - model.mean_) @ model.components_.T
    assert_allclose(model.transform(scipy.sparse.csr_array(dense)), expected, atol=1e-5)
