import tracemalloc

import numpy as np
import pytest

import bigsub
from bigsub.data.arrays.array_data import ArrayData
from bigsub.execution.budget import BASELINE_BYTES, Budget
from bigsub.methods.pca.method import Pca
from bigsub.methods.pca.sizing import cut_fastest, cut_runs, fold_needs
from bigsub.methods.plan import Runs
from tests.support.data import pixels


def imagined(n, shape):
    return ArrayData.of(np.broadcast_to(np.uint8(0), (n, *shape)))


def test_less_memory_means_smaller_blocks():
    data = imagined(100_000, (1024, 1024))
    summarizer = Pca(20).summarizer(1024 * 1024)
    blocks = [
        cut_runs(summarizer, data, 0, Budget(int(gb * 1e9))).block_rows for gb in (16, 2.8, 2.5)
    ]
    assert blocks[0] > blocks[1] > blocks[2]


@pytest.mark.parametrize(("n", "shape"), [(1500, (112, 92)), (60, (1024, 1024))])
def test_a_fit_stays_within_the_memory_it_planned(n, shape):
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (n, *shape), np.uint8))
    data, summarizer = imagined(n, shape), Pca(8, spare=4).summarizer(np.prod(shape))
    planned = Budget(0).least(fold_needs(summarizer, data, 0, Runs(data.ids, n, 16)))
    tracemalloc.start()
    bigsub.fit("x.npy", "model", n_components=8, spare=4, compute=bigsub.Compute(memory=planned))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < planned - BASELINE_BYTES


def test_summing_a_scatter_stays_within_the_memory_it_planned():
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (40_000, 32, 32), np.uint8))
    data, summarizer = imagined(40_000, (32, 32)), Pca(300).summarizer(1024)
    planned = Budget(0).least(fold_needs(summarizer, data, 0, Runs(data.ids, 1, 4096, summed=True)))
    assert cut_fastest(summarizer, data, 0, Budget(planned), summing=False).summed
    tracemalloc.start()
    bigsub.fit("x.npy", "model", n_components=300, compute=bigsub.Compute(memory=planned))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < planned - BASELINE_BYTES


def test_a_scatter_that_does_not_fit_is_not_summed():
    data, summarizer = imagined(9000, (45, 45)), Pca(280).summarizer(45 * 45)
    plans = [
        cut_fastest(summarizer, data, 0, Budget(mb << 20), summing=False) for mb in (1000, 350)
    ]
    assert [plan.summed for plan in plans] == [True, False]
    assert Budget(350 << 20).fits(fold_needs(summarizer, data, 0, plans[1]))


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_sweep_stays_within_the_memory_it_planned(dtype):
    faces = np.repeat(np.repeat(pixels(9000, (32, 24)), 3, axis=1), 3, axis=2).astype(dtype)
    np.save("x.npy", faces)
    plan = bigsub.fit("x.npy", "model", n_components=60, dry_run=True)
    planned = plan.worker_bytes + plan.coordinator_bytes - BASELINE_BYTES
    tracemalloc.start()
    bigsub.fit("x.npy", "model", n_components=60, compute=bigsub.Compute(memory=planned))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < planned - BASELINE_BYTES
