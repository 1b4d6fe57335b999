"""Rows that are many enough for the exact scatter or a sweep, in the types that users bring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bigsub import IncrementalPCA
from bigsub.linalg.probe import Probe


def true_variances(rows, k):
    columns = rows.T.astype(np.float64, order="C")
    columns -= columns.mean(axis=1, keepdims=True)
    # On few columns, a matrix product would round more than the model may. `sum` adds in pairs.
    few = len(columns) <= 5
    scatter = (columns[:, None] * columns).sum(axis=2) if few else columns @ columns.T
    return np.linalg.eigvalsh(scatter)[::-1][:k] / (len(rows) - 1)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("width", [1, 2, 5, 16, 17, 40, 129, 300])
@pytest.mark.parametrize("values", [(0.1, 0.7), (0.99, 1.99, 4.99), (False, True)])
def test_a_few_repeated_values_stay_within_the_certificate(values, width, order):
    rng = np.random.default_rng(width)
    rows = rng.choice(values, (max(400_000 // width, 9000), width))
    rows = np.asarray(rows, bool if rows.dtype == bool else np.float32, order)
    model = IncrementalPCA(k := min(width, 5)).fit(rows)
    errors = np.abs(model.explained_variance_ - true_variances(rows, k))
    assert errors.max() <= model.error_bound_.rounding
    assert_allclose(model.mean_, rows.mean(axis=0, dtype=np.float64), rtol=1e-6)


@pytest.mark.parametrize("offset", [1e3, 1e7])
def test_an_origin_far_from_the_rows_swamps_no_component(offset):
    rows = np.random.default_rng(0).normal(size=(9000, 20)) * np.linspace(3, 1, 20) + offset
    found = IncrementalPCA(10, center="none").fit(rows).singular_values_
    assert_allclose(found, np.linalg.svd(rows, compute_uv=False)[:10], rtol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_components_have_the_precision_of_the_rows(dtype):
    rows = np.random.default_rng(0).standard_normal((4096, 300), dtype)
    assert IncrementalPCA(3).fit(rows).components_.dtype == dtype


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
def test_the_sums_of_squares_of_white_pixels_do_not_wrap_around(dtype):
    white, nothing = np.iinfo(dtype).max, np.empty(0)
    probe = Probe((32, 16), 16, nothing, nothing, nothing, 0, 0)
    assert probe.square_sums(np.full((1, 512), white, dtype)).tolist() == [[256 * white] * 2]
