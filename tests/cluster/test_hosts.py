"""The documented TLS recipe on several hosts, with a link that is cut and another that is slow."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bigsub
from pipelines.sandbox.network import Network
from pipelines.sandbox.processes import kill
from pipelines.sandbox.s3 import s3_environment
from tests.support.data import pixels

ROOT = Path(__file__).parents[2]
WORKERS = "sound", "slow", "cut"
S3_PORT = 9000
SETTINGS = s3_environment(S3_PORT) | {
    "PYTHONPATH": str(ROOT),
    # By default it takes 30 s to give up on a silent host. Dask allows no less than this.
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "4s",
}
SERVE = """import sys, signal, pipelines.sandbox.s3 as s3
with s3.s3_server(sys.argv[1], int(sys.argv[2])): signal.pause()"""
UPLOAD = """import pathlib, bigsub.storage.locations as l
l.place("s3://faces/x.npy").upload(pathlib.Path("x.npy"))"""
AWAIT = "import sys, distributed; distributed.Client(sys.argv[1], timeout=60).wait_for_workers(3)"


@pytest.fixture
def network(tmp_path):
    if os.geteuid() or not all(map(shutil.which, ("ip", "tc", "socat"))):
        pytest.skip("it takes root, and Debian's iproute2 and socat")
    with Network(tmp_path, ["s3", "scheduler", "coordinator", *WORKERS], SETTINGS) as network:
        network.connect()
        yield network


def finish(network, process):
    out = process.communicate(timeout=200)[0]
    assert process.returncode == 0, (network.root / "coordinator/log").read_text()
    return out


def test_three_hosts_give_the_model_of_one_machine(network):
    subprocess.run([ROOT / "cluster/certificates.sh", "keys"], check=True, capture_output=True)
    s3, tls = network.addresses["s3"], (ROOT / "cluster/with-tls.sh", "keys")
    scheduler = f"tls://{network.addresses['scheduler']}:8786"
    network.start("s3", sys.executable, "-c", SERVE, s3, S3_PORT)
    for host in ("scheduler", "coordinator", *WORKERS):
        shutil.copytree("keys", network.root / host / "keys")
        # Every client's endpoint is its own loopback, from which this leads over the bridge.
        listening = f"TCP-LISTEN:{S3_PORT},bind=127.0.0.1,fork,backlog=64"
        network.start(host, "socat", listening, f"TCP:{s3}:{S3_PORT},retry=100,interval=0.3")
    network.start("scheduler", *tls, "scheduler", "--host", network.addresses["scheduler"])

    def start_worker(host):
        return network.start(host, *tls, "worker", scheduler, "--nthreads", 1, "--no-nanny")

    def coordinator(*command):
        return network.start("coordinator", *tls, *command, stdout=subprocess.PIPE)

    def disturbed(*command):
        """The link is cut as soon as the worker behind it is reading images."""
        worker = start_worker("cut")
        finish(network, coordinator(sys.executable, "-c", AWAIT, scheduler))
        before = {host: network.received_bytes(host) for host in WORKERS}
        process = coordinator("bigsub", *command, "--scheduler", scheduler, "--json")
        while network.received_bytes("cut") < before["cut"] + 2e6:
            assert process.poll() is None, finish(network, process)
            time.sleep(0.005)
        network.plug("cut", plugged=False)
        result = json.loads(finish(network, process))
        assert all(network.received_bytes(host) > before[host] + 2e6 for host in WORKERS)
        kill(worker)
        network.plug("cut", plugged=True)
        return result

    for host in ("sound", "slow"):
        start_worker(host)
    network.slow_down("slow", "100mbit")
    np.save("coordinator/x.npy", pixels(16_384, (32, 32)).repeat(2, axis=1).repeat(2, axis=2))
    finish(network, coordinator(sys.executable, "-c", UPLOAD))
    store, model = "s3://faces/store", "s3://faces/model"
    assert disturbed("ingest", "s3://faces/x.npy", store)["added"] == 16_384
    assert disturbed("fit", store, model, "-k", 20)["n_samples"] == 16_384
    disturbed("transform", model, store, "features.npy")
    finish(network, coordinator("bigsub", "export", model, "model.npz"))

    bigsub.ingest("coordinator/x.npy", "store")
    bigsub.fit("store", "model", n_components=20)
    bigsub.transform("model", "store", "features.npy")
    exported = np.load("coordinator/model.npz")["components"]
    assert_array_equal(exported, bigsub.load("model").components_)
    assert_array_equal(np.load("coordinator/features.npy"), np.load("features.npy"))
