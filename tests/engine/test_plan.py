import tracemalloc

import numpy as np
import pytest

import bigsub
from bigsub.engine.budget import BASELINE_BYTES, Budget
from bigsub.engine.plan import fold_needs, plan_fastest, plan_fold
from bigsub.methods.pca import PcaSettings
from bigsub.methods.summing import Summing
from bigsub.sources.arrays import ArrayData


def imagined(n, shape):
    return ArrayData.of(np.broadcast_to(np.uint8(0), (n, *shape)))


def test_less_memory_means_smaller_blocks():
    data = imagined(100_000, (1024, 1024))
    folding = PcaSettings(20).folding(1024 * 1024)
    blocks = [
        plan_fold(folding, data, 0, Budget(int(gb * 1e9))).block_rows for gb in (16, 2.8, 2.5)
    ]
    assert blocks[0] > blocks[1] > blocks[2]


@pytest.mark.parametrize(("n", "shape"), [(1500, (112, 92)), (60, (1024, 1024))])
def test_a_fit_stays_within_the_memory_it_planned(n, shape):
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (n, *shape), np.uint8))
    data, folding = imagined(n, shape), PcaSettings(8, spare=4).folding(np.prod(shape))
    planned = Budget(0).least(fold_needs(folding, data, 0, 16))
    tracemalloc.start()
    bigsub.fit("x.npy", "model", n_components=8, spare=4, compute=bigsub.Compute(memory=planned))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < planned - BASELINE_BYTES


def test_summing_a_scatter_stays_within_the_memory_it_planned():
    np.save("x.npy", np.random.default_rng(0).integers(0, 256, (40_000, 32, 32), np.uint8))
    data, folding = imagined(40_000, (32, 32)), PcaSettings(300).folding(1024)
    planned = Budget(0).least(fold_needs(Summing(folding.recipe), data, 0, 16))
    assert plan_fastest(folding, data, 0, Budget(planned), summing=False).summed
    tracemalloc.start()
    bigsub.fit("x.npy", "model", n_components=300, compute=bigsub.Compute(memory=planned))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < planned - BASELINE_BYTES


def test_a_scatter_that_does_not_fit_is_not_summed():
    data, folding = imagined(9000, (45, 45)), PcaSettings(280).folding(45 * 45)
    plans = [plan_fastest(folding, data, 0, Budget(mb << 20), summing=False) for mb in (1000, 350)]
    assert [plan.summed for plan in plans] == [True, False]
    assert Budget(350 << 20).fits(fold_needs(folding, data, 0, plans[1].block_rows))
