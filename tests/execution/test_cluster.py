import platform
import resource
import time
from pathlib import Path

import dask.array
import h5py
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_array_equal

import bigsub
from bigsub.execution.budget import Needs
from bigsub.ingestion import append
from bigsub.methods.pca import fold
from bigsub.methods.pca.segments import Segment
from bigsub.storage.locations import place
from bigsub.storage.model import Model
from tests.support.data import faces, pixels, write_images

ROWS = pixels(600)
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def many_runs(small_steps, monkeypatch, in_scratch_folder):
    """Data that makes 8 segments of 3 runs each."""
    monkeypatch.setattr("bigsub.methods.pca.sizing.LEAST_SEGMENT_VALUES", 1 << 19)
    monkeypatch.setattr("bigsub.methods.pca.sizing.SWEPT_RUN_ROWS", 512)
    np.save("x.npy", pixels(24 * 512))


def tasks_run(cluster):
    groups = cluster.scheduler.task_prefixes.values()
    return sum(group.state_counts["memory"] for group in groups)


def test_the_users_cluster_gives_the_local_result(cli, cluster, small_steps):
    write_images("in", *faces(20, 10))
    for name, where in {"local": [], "remote": ["--scheduler", cluster.scheduler_address]}.items():
        before = tasks_run(cluster)
        cli("ingest", "in", f"{name}-store", *where)
        cli("fit", f"{name}-store", name, "-k", 4, "--spare", 4, *where)
        cli("transform", name, f"{name}-store", f"{name}.npy", *where)
        assert (tasks_run(cluster) > before) == bool(where)
    assert_array_equal(np.load("local.npy"), np.load("remote.npy"))


@pytest.mark.parametrize("sees_model", [True, False])
def test_summaries_are_stored_and_merged_by_the_workers_that_can_see_them(
    cli, cluster, many_runs, sees_model
):
    cli("fit", "x.npy", "local", "-k", 4, "--spare", 4)
    # This path leads to the folder of whichever process follows it.
    model = Path("remote").absolute() if sees_model else "/proc/self/cwd/remote"
    merged, stored = [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bigsub.storage.model.resolve", place)
        real = fold._read_merged
        patch.setattr(fold, "_read_merged", lambda *given: merged.append(1) or real(*given))
        write = Segment.of
        patch.setattr(Segment, "of", lambda *given: stored.append(1) or write(*given))
        where = "--scheduler", cluster.scheduler_address
        cli("fit", Path("x.npy").absolute(), model, "-k", 4, "--spare", 4, *where)
    assert (len(merged), len(stored)) == ((0, 0) if sees_model else (2, 8))
    assert set(place("remote/objects").list()) == Model("remote").manifest.objects()
    assert_array_equal(bigsub.load("remote").components_, bigsub.load("local").components_)


@pytest.mark.parametrize("kind", ["h5py", "zarr", "dask", "persisted"])
def test_lazy_data_uses_the_active_client(cluster, small_steps, kind):
    expected = bigsub.IncrementalPCA(4, spare=4).fit(ROWS[:300]).partial_fit(ROWS)
    with Client(cluster), h5py.File("x.h5", "w") as file:
        lazy = {
            "h5py": lambda: file.create_dataset("x", data=ROWS, chunks=(50, 7, 5)),
            "zarr": lambda: zarr.create_array(
                Path("x.zarr").absolute(), data=ROWS, chunks=(50, 7, 5)
            ),
            "dask": lambda: dask.array.from_array(ROWS, chunks=(50, 7, 5)),
            "persisted": lambda: dask.array.from_array(ROWS, chunks=(50, 20, 9)).persist(),
        }[kind]()
        before = tasks_run(cluster)
        model = bigsub.IncrementalPCA(4, spare=4).fit(ROWS[:300]).partial_fit(lazy)
        assert tasks_run(cluster) > before + 3
        assert_array_equal(model.transform(lazy), expected.transform(ROWS))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_workers_reuse_the_memory_that_they_free(cluster):
    def page_faults(arrays):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(arrays):
            np.ones(1 << 20, np.uint8)
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    with bigsub.Compute(scheduler=cluster.scheduler_address).runner() as runner:
        assert runner.call("fill", page_faults, 1000, Needs(0, 0)) < 5000


def test_every_worker_has_a_task_from_the_start():
    # Each task waits for the two others, so one that is queued behind another never ends.
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=3, threads_per_worker=1, processes=False, **LOOPBACK) as cluster,
        bigsub.Compute(scheduler=cluster.scheduler_address).runner() as runner,
    ):
        assert sorted(runner.map("meet", meet, range(3), Needs(0, 0))) == [0, 1, 2]


def meet(number):
    Path(f"arrived{number}").touch()
    deadline = time.monotonic() + 20
    while len(list(Path().glob("arrived*"))) < 3:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return number


@pytest.mark.parametrize("kind", ["client", "cluster"])
def test_a_live_client_or_cluster_is_used_and_left_open(cluster, many_runs, kind):
    with Client(cluster, set_as_default=False) as client:
        compute = bigsub.Compute(scheduler={"client": client, "cluster": cluster}[kind])
        bigsub.fit("x.npy", "remote", n_components=4, spare=4, refine=1, compute=compute)
        assert client.submit(abs, -1).result() == 1
    bigsub.fit("x.npy", "local", n_components=4, spare=4, refine=1)
    assert_array_equal(bigsub.load("remote").components_, bigsub.load("local").components_)
    names = {"bigsub-fit", "bigsub-fit-merge", "bigsub-refine", "bigsub-refine-merge"}
    assert names <= cluster.scheduler.task_prefixes.keys()


def test_what_is_no_scheduler_is_refused():
    with pytest.raises(ValueError, match="was given int"):
        bigsub.Compute(scheduler=8786)


def test_an_adaptive_cluster_starts_from_nothing_and_grows():
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **LOOPBACK) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="100ms", target_duration="1s")
        with bigsub.Compute(scheduler=cluster).runner() as runner:
            seen = set()
            for name in runner.map("nap", nap, range(1000), Needs(0, 0)):
                seen.add(name)
                if len(seen) == 2:
                    break
    assert len(seen) == 2


def nap(_):
    time.sleep(0.1)
    return get_worker().address


@pytest.mark.parametrize("sees_store", [True, False])
def test_parts_are_written_by_the_workers_that_can_see_the_store(
    cli, cluster, small_steps, monkeypatch, sees_store
):
    write_images("in", *faces(8, 10))
    cli("ingest", "in", "local")
    # This path leads to the folder of whichever process follows it.
    store = Path("remote").absolute() if sees_store else "/proc/self/cwd/remote"
    written, real = [], append.write_part
    monkeypatch.setattr("bigsub.ingestion.ingest.resolve", place)
    monkeypatch.setattr(append, "write_part", lambda *given: written.append(1) or real(*given))
    cli("ingest", Path("in").absolute(), store, "--scheduler", cluster.scheduler_address)
    assert bool(written) != sees_store
    here, there = bigsub.open_store("local"), bigsub.open_store("remote")
    assert_array_equal(there.rows.read(), here.rows.read())
    assert_array_equal(there.names, here.names)
    assert set(place("remote/parts").list()) == {part.id for part in there.rows.parts}
