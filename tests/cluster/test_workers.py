import errno
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import bigsub
from bigsub.execution.budget import Needs
from bigsub.storage.local import Local
from pipelines.sandbox.processes import Processes, environment, kill
from tests.support.data import pixels, store_of

RECIPES = Path(__file__).parents[2] / "cluster"
ROWS = pixels(600)
FIT = "fit", "x.npy", "model", "-k", 4, "--spare", 4


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    np.save("x.npy", ROWS)


def test_each_unfit_cluster_gives_one_clear_error(cli, small_steps):
    def shadowing(source):
        Path(folder := f"shadow{len(source)}").mkdir()
        Path(folder, "bigsub.py").write_text(source)
        return {"PYTHONPATH": str(Path(folder).absolute())}

    with Processes(0) as cluster:
        fit = *FIT, "--scheduler", cluster.address
        assert "no worker for 0.5 s" in cli.error(*fit, "--wait", 0.5)
        for options, extra, problem in [
            ((), shadowing("raise ImportError"), "has no bigsub"),
            ((), shadowing("__version__ = '0.0.1'"), "has bigsub 0.0.1"),
            (("--memory-limit", "201MiB"), {}, "A task needs about 2"),
        ]:
            cluster.workers.append(worker := cluster.start_worker(*options, **extra))
            message = cli.error(*fit)
            assert problem in message
            assert message.count("\n") == 1
            kill(worker)
    assert "cannot be reached" in cli.error(*fit, "--wait", 0.5)


def test_a_path_that_workers_cannot_see(cli, s3, small_steps, monkeypatch):
    store_of("s3://faces/store", ROWS[:40], np.arange(40))
    with monkeypatch.context() as keyless:
        keyless.delenv("AWS_ACCESS_KEY_ID")
        cluster = Processes(1)
    with cluster:
        message = cli.error("fit", "s3://faces/store", "model", "--scheduler", cluster.address)
    assert "cannot see s3://faces/store" in message


def blas_threads(_):
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_workers_may_come_and_go_and_do_not_oversubscribe(small_steps):
    bigsub.fit("x.npy", "calm", n_components=4, spare=4)
    with Processes(1, {"OPENBLAS_NUM_THREADS": "2"}) as cluster:
        compute = bigsub.Compute(scheduler=cluster.address)

        def replace(stage, done, total):
            if done and cluster.workers[0] is first:
                cluster.replace_worker(0)

        first = cluster.workers[0]
        bigsub.fit("x.npy", "model", n_components=4, spare=4, compute=compute, progress=replace)
        assert cluster.workers[0] is not first
        with compute.runner() as runner, Client(cluster.address) as client:
            task = type(blas_threads)(blas_threads.__code__, {"threadpool_info": threadpool_info})
            assert list(runner.map("count", task, range(2), Needs(0, 0))) == [{1}, {1}]
            assert list(client.run(task, None).values()) == [{2}]
    assert_array_equal(bigsub.load("model").components_, bigsub.load("calm").components_)


def test_a_passing_disk_error_is_retried(monkeypatch):
    store_of("store", ROWS, np.arange(600))
    failures, read = [OSError(errno.ESTALE, "Stale file handle")], Local.read

    def flaky(file):
        if "/images/" in str(file) and failures:
            raise failures.pop()
        return read(file)

    monkeypatch.setattr(Local, "read", flaky)
    assert bigsub.fit("store", "model", n_components=3).n_samples == 600
    assert not failures


def test_sigterm_checkpoints_and_has_a_status_of_its_own():
    np.save("x.npy", pixels(9000))
    options = "--schedule", "stream", "--block-size", "2", "-k", "20"
    fit = subprocess.Popen(
        [sys.executable, "-m", "bigsub", "fit", "x.npy", "model", *options],
        stderr=subprocess.PIPE,
        text=True,
    )
    while not Path("model/commits").exists() and fit.poll() is None:
        time.sleep(0.02)
    fit.send_signal(signal.SIGTERM)
    assert "Run this again" in fit.communicate(timeout=60)[1]
    assert fit.returncode == 75
    held = bigsub.info("model").checkpoint_samples
    assert 0 < held < 9000
    assert bigsub.fit("x.npy", "model").rows_read == 9000 - held


@pytest.mark.parametrize(
    "way", ["pca", "pca --schedule stream", "kpca", "kpca --landmarks 60", "icdca"]
)
def test_a_dry_run_counts_the_tasks_and_writes_nothing(cli, small_steps, monkeypatch, way):
    store_of("store", ROWS, np.arange(600) % 30)
    command = "fit", "store", "model", *FIT[3:], "--method", *way.split()
    plan = cli.json(*command, "--dry-run")
    assert "Worker memory" in cli(*command, "--dry-run").out
    assert not Path("model").exists()
    tasks = []
    monkeypatch.setattr(
        "bigsub.execution.pools.persistently", lambda f, item: tasks.append(1) or f(item)
    )
    cli(*command)
    assert plan["tasks"] == pytest.approx(len(tasks), rel=0.2)
    assert plan["bytes_to_read"] >= ROWS.nbytes


def test_tls_serves_a_fit_and_refuses_a_client_without_the_key(cli):
    for folder in ("keys", "other-keys"):
        subprocess.run([RECIPES / "certificates.sh", folder], check=True, capture_output=True)
    launcher = [str(RECIPES / "with-tls.sh"), "keys"]
    with Processes(1, launcher=launcher, scheme="tls") as cluster:
        command = ["bigsub", *map(str, FIT), "--scheduler", cluster.address]
        subprocess.run([*launcher, *command], check=True, env=environment())
        shutil.move("model", "fitted")
        trusting = {"DASK_DISTRIBUTED__COMM__TLS__CA_FILE": "keys/tls.crt"}
        for prefix, extra in (([], trusting), ([launcher[0], "other-keys"], {})):
            refused = subprocess.run(
                [*prefix, *command, "--wait", "2"],
                env=environment(extra),
                capture_output=True,
                text=True,
            )
            assert (refused.returncode, refused.stderr.count("\n")) == (1, 1), refused.stderr
            assert "cannot be reached" in refused.stderr
        plain = cluster.address.replace("tls:", "tcp:")
        assert "cannot be reached" in cli.error(*FIT, "--scheduler", plain, "--wait", 1)
    assert bigsub.load("fitted").n_samples_seen_ == 600
