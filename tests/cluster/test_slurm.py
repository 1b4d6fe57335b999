"""Against a Slurm of the tests' own, on one node and on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bigsub
from bigsub.execution.budget import Needs
from bigsub.execution.slurm import Slurm, walltime_seconds
from pipelines.sandbox.processes import environment, free_port
from tests.support.data import faces, pixels, write_images

ROOT = Path(__file__).parents[2]
CONFIGURATION = """
ClusterName=bigsub
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def say(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, [log.read_text() for log in Path().rglob("*.out")]
        time.sleep(0.1)


@pytest.fixture(scope="module")
def slurm():
    programs = [shutil.which(name, path="/usr/sbin") for name in ("munged", "slurmctld", "slurmd")]
    if not all(programs) or os.geteuid():
        pytest.skip("it takes root, and Debian's munge, slurmctld, slurmd and slurm-client")
    with tempfile.TemporaryDirectory() as folder:
        host, key = socket.gethostname().partition(".")[0], Path(folder, "munge.key")
        key.write_bytes(os.urandom(64))
        key.chmod(0o600)
        ports = free_port(), free_port()
        Path(folder, "slurm.conf").write_text(
            CONFIGURATION.format(host=host, ports=ports, folder=folder)
        )
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        munge = [programs[0], "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        with patch.dict(os.environ, environment({"SLURM_CONF": f"{folder}/slurm.conf"})):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            daemons = [subprocess.Popen(munge, **quiet)]
            try:
                until(Path(folder, "munge.socket").exists)
                daemons += [subprocess.Popen([program, "-D"], **quiet) for program in programs[1:]]
                until(lambda: say("sinfo", "--noheader", "--format=%t") == "idle", 60)
                yield
                say("scancel", "--partition=main")
                until(lambda: not say("squeue", "--noheader"))
            finally:
                for daemon in reversed(daemons):
                    daemon.terminate()
                    daemon.wait(30)


def test_the_batch_file_finishes_a_fit_that_is_stopped_and_requeued(slurm):
    np.save("x.npy", pixels(24_000))
    options = "--schedule", "stream", "--block-size", "2", "-k", "20"
    recipe = ROOT / "cluster/fit.sbatch"
    job = say(
        "sbatch", "--parsable", "--export=ALL,INTERFACE=lo", recipe, "x.npy", "model", *options
    )

    def state():
        return say("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}")

    # Once as the time limit would do it, and once as an administrator or preemption would.
    held = 0
    for stop in (("scancel", "--batch", "--signal=USR1", job), ("scontrol", "requeue", job)):
        commits = len(list(Path("model/commits").glob("*.json")))
        until(lambda before=commits: len(list(Path("model/commits").glob("*.json"))) > before)
        say(*stop)
        until(lambda: state() == "PENDING")
        assert held < (held := bigsub.info("model").checkpoint_samples) < 24_000
    until(lambda: state() == "COMPLETED")
    assert f"Read {24_000 - held:,} images" in Path(f"slurm-{job}.out").read_text()
    bigsub.fit("x.npy", "calm", schedule="stream", block_size=2, n_components=20)
    assert_array_equal(bigsub.load("model").components_, bigsub.load("calm").components_)
    assert not list(Path().glob(".bigsub-job-*"))


def test_a_job_file_starts_and_stops_its_workers_and_waits_for_the_queue(cli, slurm):
    write_images("photos", *faces(6, 5))
    more = 'interface = "lo"\ndirectives = ["--begin=now+12"]\n[compute]\nwait = 10\n'
    Path("job.toml").write_text((ROOT / "pipelines/jobs/cluster.toml").read_text() + more)
    assert cli.json("run", "job.toml")["n_samples"] == 30
    assert "tls://127.0.0.1" in "".join(log.read_text() for log in Path("slurm-logs").glob("*.err"))
    until(lambda: not say("squeue", "--noheader"), 60)
    Path("job.toml").write_text(Path("job.toml").read_text().replace("# queue", "queue"))
    write_images("photos", *faces(6, 5, seed=1), start=100)
    assert "invalid partition" in cli.error("run", "job.toml").lower()


def test_a_worker_leaves_before_its_wall_time_and_is_replaced(slurm):
    def job_of_worker(_):
        time.sleep(0.2)
        return os.environ["SLURM_JOB_ID"]

    # Slurm rounds this up to a minute, but the worker goes by the seconds.
    compute, jobs = bigsub.Compute(slurm=Slurm(1, 1, "1GB", "0:08", interface="lo")), []
    with compute.runner() as runner:
        for job in runner.map("wait", job_of_worker, range(2000), Needs(0, 0)):
            jobs.append(job)
            if job != jobs[0]:
                break
        assert jobs[-1] != jobs[0]
        assert say("squeue", "-h", "--states=all", "--format=%T", "-j", jobs[0]) == "COMPLETED"
    until(lambda: not say("squeue", "--noheader"), 60)


def test_wall_times_are_read_as_slurm_reads_them():
    texts = "30", "30:15", "2:30:15", "1-2", "1-2:30", "1-2:30:15", "UNLIMITED"
    seconds = [1800, 1815, 9015, 93600, 95400, 95415, 0]
    assert list(map(walltime_seconds, texts)) == seconds
