import numpy as np
import pytest

from pipelines.benchmarks.exact import ExactPca
from tests.support import oracles
from tests.support.data import pixels


@pytest.mark.parametrize("n", [100, 5000])
def test_the_benchmarks_excess_error_is_the_defined_one(n):
    rows = pixels(n)
    rough = oracles.batch_pca(rows[:40])[1][:6]
    assert ExactPca(rows, 6).excess_error(rough) == pytest.approx(
        oracles.excess_error(rows, rough), abs=1e-6
    )
    assert np.abs(ExactPca(rows, 6).excess_error(oracles.batch_pca(rows)[1][:6])) < 1e-6
