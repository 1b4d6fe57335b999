"""Workers that dask-jobqueue starts as Slurm jobs, and stops again."""

from __future__ import annotations

import logging
import operator
import re
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bigsub.errors import ClusterError, InputError, check_count
from bigsub.storage.access import PRIVATE, make_folder

if TYPE_CHECKING:
    from bigsub.execution.cluster import DaskPool

MOST_MARGIN_SECONDS = 120


@dataclass(frozen=True)
class Slurm:
    """The [cluster] table of a job file. `cores` and `memory` are those of one Slurm job."""

    jobs: int
    cores: int
    memory: str
    walltime: str = "01:00:00"
    queue: str | None = None
    account: str | None = None
    #: The network interface over which the nodes reach each other.
    interface: str | None = None
    #: Further #SBATCH options, and shell lines that set up a worker's environment.
    directives: list[str] = field(default_factory=list)
    prologue: list[str] = field(default_factory=list)
    #: For the workers' logs and the run's keys. Every node must see it.
    folder: str = "slurm-logs"

    def __post_init__(self) -> None:
        check_count("jobs", self.jobs)
        check_count("cores", self.cores)

    def start(self, wait: float, resources: ExitStack) -> DaskPool:
        """Every connection needs a certificate that is made for this run alone."""
        try:
            from dask_jobqueue import SLURMCluster
        except ImportError:
            raise InputError(
                "[cluster] needs dask-jobqueue. Install bigsub's slurm extra."
            ) from None
        from distributed import Client

        from bigsub.execution.cluster import LOOPBACK_HTTP, DaskPool, quietly

        make_folder(Path(self.folder), PRIVATE)
        resources.enter_context(quietly())
        cluster = SLURMCluster(
            cores=self.cores,
            memory=self.memory,
            processes=1,
            walltime=self.walltime,
            queue=self.queue,
            account=self.account,
            interface=self.interface,
            job_name="bigsub-worker",
            job_extra_directives=self.directives,
            job_script_prologue=self.prologue,
            log_directory=self.folder,
            security=True,
            shared_temp_directory=self.folder,
            scheduler_options={"dashboard_address": LOOPBACK_HTTP, "dashboard": False},
            worker_extra_args=[
                "--no-dashboard",
                "--dashboard-address",
                LOOPBACK_HTTP,
                *self._lifetime(),
            ],
            # Workers wait for no scheduler that was killed.
            death_timeout=60,
            silence_logs=logging.CRITICAL,
        )
        resources.enter_context(cluster)
        # dask-jobqueue only logs a job that Slurm refuses.
        trial = _slurm("sbatch", "--test-only", script=cluster.job_script())
        if trial.returncode:
            cause = " ".join(trial.stderr.split())
            raise ClusterError(f"Slurm refuses the workers' jobs: {cause}. Check [cluster].")
        cluster.scale(jobs=self.jobs)
        # This replaces a job whose worker has come and gone, but none that failed to start one.
        cluster.adapt(minimum_jobs=self.jobs, maximum_jobs=self.jobs)

        def queued() -> bool:
            jobs = ",".join(str(job.job_id) for job in list(cluster.workers.values()))
            waiting = _slurm(
                "squeue", "--noheader", "--states=PENDING,CONFIGURING", f"--jobs={jobs}"
            )
            return bool(waiting.stdout.strip())

        client = resources.enter_context(Client(cluster, set_as_default=False))
        return DaskPool(client, wait, queued, f"Their logs are in {self.folder}.")

    def _lifetime(self) -> list[str]:
        """Workers hand over their results and leave, at different times, before Slurm ends them."""
        if not (seconds := walltime_seconds(self.walltime)):
            return []
        margin = min(seconds / 10, MOST_MARGIN_SECONDS)
        return [f"--lifetime={seconds - 3 * margin:.0f}s", f"--lifetime-stagger={margin:.0f}s"]


def walltime_seconds(text: str) -> int:
    """In any of Slurm's forms. 0 is no limit."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", text.strip())):
        return 0
    numbers = list(map(int, found[2].split(":")))
    units = (3600, 60, 1) if found[1] or len(numbers) == 3 else (60, 1)
    return 86400 * int(found[1] or 0) + sum(map(operator.mul, numbers, units))


def _slurm(*command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=script, capture_output=True, text=True, check=False)
