"""What bigsub assumes of the machine and its libraries."""

import fcntl
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.support.data import pixels, store_of

GIB = 1 << 30

OVERLAPPING_CALLS = """
    import threading
    import sklearn.cluster, threadpoolctl
    from bigsub.execution.budget import Needs
    import bigsub

    if {per_thread}:
        # OpenMP keeps a limit for each thread, as an OpenBLAS that is built on it does.
        threadpoolctl.OpenMPController.user_api = "blas"
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas")
    assert {per_thread} == any(l.internal_api == "openmp" for l in libraries.lib_controllers)

    def threads(_=None):
        return {{library.num_threads for library in libraries.lib_controllers}}

    def later():
        with bigsub.Compute(workers=2).runner() as runner:
            seen.extend([threads(), *runner.map('count', threads, range(4), Needs(0, 0))])
            has_begun.set()
            may_end.wait()

    seen, has_begun, may_end = [], threading.Event(), threading.Event()
    assert threads() == {{2}}, threads()
    with bigsub.Compute().runner():
        (other := threading.Thread(target=later, daemon=True)).start()
        has_begun.wait(60)
    may_end.set()
    other.join()
    assert seen == [{{1}}] * 5, seen
    assert threads() == {{2}}, threads()
"""


def python(program, **environment):
    command = [sys.executable, "-c", textwrap.dedent(program)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("per_thread", [False, True])
def test_overlapping_calls_limit_every_task_and_then_give_the_threads_back(per_thread):
    program = OVERLAPPING_CALLS.format(per_thread=per_thread)
    python(program, OPENBLAS_NUM_THREADS="2", OMP_NUM_THREADS="2")


def test_untested_kernel_families_are_turned_off():
    program = """
        import numkong
        usable = dict.fromkeys(["serial", "neonsdot", "sme", "sme2", "sapphireamx"], True)
        numkong.get_capabilities, numkong.disable_capability = usable.copy, usable.pop
        import bigsub.linalg.{}
        print(*usable)
    """
    for module in ("integers", "fixed_point"):
        assert python(program.format(module)).split() == ["serial", "neonsdot"]


@pytest.mark.parametrize(
    "given",
    [{"SLURM_MEM_PER_NODE": "2048"}, {"SLURM_MEM_PER_CPU": "512", "SLURM_CPUS_ON_NODE": "4"}],
)
def test_the_memory_budget_is_within_a_slurm_jobs(given):
    assert int(python("import bigsub; print(bigsub.Compute().budget.total)", **given)) == 1.5 * GIB


@pytest.mark.parametrize(
    ("own", "limits", "expected"),
    [
        ("0::/job/step", {"job/memory.max": GIB, "job/step/memory.max": "max"}, GIB),
        ("0::/", {"memory.max": 2 * GIB, "memory.high": GIB}, GIB),
        ("5:cpu:/a\n4:memory:/docker/a", {"memory/memory.limit_in_bytes": GIB}, GIB),
        ("0::/job", {"other/memory.max": GIB}, psutil.virtual_memory().total),
    ],
)
def test_the_memory_budget_is_within_the_cgroups(monkeypatch, own, limits, expected):
    from bigsub.execution import machine

    for name, text in {"own": own, **limits}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("own"))
    monkeypatch.setattr(machine, "CGROUP_ROOT", Path())
    assert machine.memory.__wrapped__() == expected


def test_on_macos_the_drive_is_flushed_before_a_commit_and_after_it(monkeypatch):
    events, link = [], os.link
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", "flush", raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: events.append(command))
    monkeypatch.setattr(os, "fsync", lambda _: events.append("sync"))
    monkeypatch.setattr(os, "link", lambda *names: events.append("commit") or link(*names))
    store_of("store", pixels(3), list("abc"))
    assert events[events.index("commit") - 1] == events[-1] == "flush"


def test_a_local_fit_outlasts_a_sleep():
    np.save("x.npy", pixels(600))
    program = """
        import os, subprocess, pytest, bigsub
        from tests.support.faults import SMALL_STEPS

        for target, value in SMALL_STEPS.items():
            pytest.MonkeyPatch().setattr(target, value)
        sleeps = [f"kill -STOP {os.getpid()}; sleep 7; kill -CONT {os.getpid()}"]

        def sleep_once(stage, done, total):
            if done and sleeps:
                subprocess.run(sleeps.pop(), shell=True)

        options = {"compute": bigsub.Compute(workers=2), "progress": sleep_once}
        print(bigsub.fit("x.npy", "model", n_components=4, spare=4, **options).n_samples)
    """
    # Dask takes a worker for dead after ten missed heartbeats, or after this time if it is longer.
    patience = {"DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "1s"}
    assert python(program, PYTHONPATH=str(Path(__file__).parents[2]), **patience) == "600\n"
