"""The cores, the memory and the open files that this process may use."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


@cache
def cores() -> int:
    from loky import cpu_count

    return cpu_count()


@cache
def memory() -> int:
    """In bytes: the machine's, or less in a container or a Slurm job."""
    import psutil

    limits = [psutil.virtual_memory().total, *_cgroup_limits(), _slurm_limit()]
    return min(filter(None, limits))


def allow_open_files() -> None:
    """Raise the limit as far as a process may. It usually starts at 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS calls it unlimited, and then refuses that.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _cgroup_limits() -> Iterator[int]:
    """A limit on any group above this process's own binds it too."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers:
            root, names = CGROUP_ROOT, ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            root, names = CGROUP_ROOT / "memory", ["memory.limit_in_bytes"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for file in (root / folder / name for folder in (own, *own.parents) for name in names):
            # It may be absent, or say "max".
            with suppress(OSError, ValueError):
                yield int(file.read_text())


def _slurm_limit() -> int:
    """Slurm can enforce it without a cgroup. 0 is no limit."""
    per_node, per_core, job_cores = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (per_node or per_core * (job_cores or cores())) << 20
