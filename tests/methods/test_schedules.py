import shutil
import threading

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from bigsub.methods.kpca.kernels import Anchors
from tests.support import faults
from tests.support.data import pixels

ROWS = pixels(500)
WAYS = {
    "fold": {},
    "stream": {"schedule": "stream"},
    "exact": {"method": "kpca"},
    "landmarks": {"method": "kpca", "landmarks": 60},
}
SMALL = {"n_components": 4, "spare": 4}


def features(model):
    return bigsub.load(model).transform(ROWS[:20])


@pytest.mark.parametrize(
    "options", [{}, {"center": "fixed"}, {"center": "none"}, {"half_life": 90}]
)
def test_the_stream_schedule_is_the_papers_block_sequence(small_steps, options):
    rows = ROWS / 255
    np.save("x.npy", rows)
    bigsub.fit("x.npy", "model", schedule="stream", block_size=20, **SMALL, **options)
    streamed, in_order = bigsub.load("model"), bigsub.IncrementalPCA(**SMALL, **options)
    for block in np.split(rows, 25):
        in_order.partial_fit(block)
    for name in ("components_", "explained_variance_", "mean_", "var_"):
        assert_allclose(getattr(streamed, name), getattr(in_order, name), atol=1e-10)
    assert streamed.error_bound_.variance == pytest.approx(in_order.error_bound_.variance)


@pytest.mark.parametrize("way", ["stream", "exact", "landmarks"])
def test_a_killed_coordinator_changes_nothing(small_steps, way):
    np.save("x.npy", ROWS)
    bigsub.fit("x.npy", "unbroken", **SMALL, **WAYS[way])
    redone = []
    for kill_at in (30, 110, 190):
        shutil.rmtree("model", ignore_errors=True)
        assert faults.was_killed("fit", "x.npy", "model", **SMALL, **WAYS[way], kill_at=kill_at)
        redone.append(bigsub.fit("x.npy", "model", **SMALL, **WAYS[way]).rows_read)
        assert_array_equal(features("model"), features("unbroken"))
    assert redone[-1] < redone[0]


def test_a_killed_worker_changes_nothing(small_steps, tmp_path):
    np.save("x.npy", ROWS)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        compute = bigsub.Compute(scheduler=cluster.scheduler_address)
        for way, settings in WAYS.items():
            killed = threading.Event()

            def kill_one(stage, done, total, killed=killed):
                if done and not killed.is_set():
                    cluster.workers[0].process.process._process.kill()
                    killed.set()

            cluster.wait_for_workers(2)
            bigsub.fit("x.npy", way, **SMALL, **settings, compute=compute, progress=kill_one)
            bigsub.fit("x.npy", f"{way}-calm", **SMALL, **settings)
            assert killed.is_set()
            assert_array_equal(features(way), features(f"{way}-calm"))


def test_no_one_holds_a_kernel_block_against_all_old_images(small_steps, monkeypatch):
    np.save("x.npy", ROWS)
    shapes, matrix = [], Anchors.matrix
    monkeypatch.setattr("bigsub.methods.kpca.kernel_faces.TILE_VALUES", 360 * 50)
    monkeypatch.setattr(Anchors, "matrix", lambda a, r: shapes.append(len(r)) or matrix(a, r))
    bigsub.fit("x.npy", "model", method="kpca", **SMALL)
    assert max(shapes) == 50


def test_a_kernel_model_is_rebuilt_when_it_must_be(cli, monkeypatch):
    monkeypatch.setattr("bigsub.methods.kpca.settings.MOST_EXACT_ROWS", 200)
    monkeypatch.setattr("bigsub.methods.kpca.settings.LANDMARKS", 60)

    def night(name, rows):
        np.save(name, rows)
        cli("ingest", name, "store")
        return cli("fit", "store", "model", "--method", "kpca", "-k", 4)

    assert "is exact" in night("a.npy", ROWS[:150]).out
    assert "Read 30 images" in night("b.npy", ROWS[150:180]).out
    outgrown = night("c.npy", ROWS[180:450])
    assert "outgrows" in outgrown.err
    assert "on 60 landmarks" in outgrown.out
    assert "Read 50 images" in night("d.npy", ROWS[450:]).out
    assert "no longer cover" in night("e.npy", pixels(200, seed=5)).err
    assert "Nothing is new" in cli("fit", "store", "model").out
