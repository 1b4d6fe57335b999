"""Checking a cluster's workers, and setting them up, before they are given work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from bigsub import __version__
from bigsub.errors import ClusterError
from bigsub.execution.budget import BASELINE_BYTES, RESULT_SHARE, Needs
from bigsub.messages import show_bytes

if TYPE_CHECKING:
    from distributed import Client


def check_workers(client: Client, workers: Sequence[str], places: Sequence[str]) -> None:
    answers = client.run(_question(), places, workers=list(workers), on_error="ignore")
    hosts = {f"The worker at {address}": answer for address, answer in answers.items()}
    # It unpickles every task.
    hosts["The scheduler"] = client.run_on_scheduler(_question(), ())
    for host, (version, unseen) in hosts.items():
        if version != __version__:
            raise ClusterError(mismatch(host, version))
        if unseen:
            raise ClusterError(
                f"{host} cannot see {unseen}. Put it on a file system that all machines mount at "
                "that path, or in an object store for which each has credentials."
            )


def mismatch(host: str, version: str | None, wanted: str = __version__) -> str:
    has = f"bigsub {version}" if version else "no bigsub"
    return f"{host} has {has}, and this is bigsub {wanted}. Install the same on every machine."


def tasks_at_once(address: str, worker: dict[str, Any], needs: Needs) -> int:
    if not (limit := worker["memory_limit"]):
        return worker["nthreads"]
    if limit < BASELINE_BYTES + needs.task:
        raise ClusterError(
            f"A task needs about {show_bytes(BASELINE_BYTES + needs.task)} of memory, and the "
            f"worker at {address} has {show_bytes(limit)}. Set `memory` to that, or give the "
            "workers more."
        )
    return min(worker["nthreads"], (limit - BASELINE_BYTES) // max(needs.task, 1))


def results_at_once(worker: dict[str, Any], needs: Needs) -> int:
    """How many results it could hold beside its tasks, in half of the memory that they leave."""
    spare = (worker["memory_limit"] or 0) - BASELINE_BYTES - worker["nthreads"] * needs.task
    return max(spare, 0) // 2 // max(needs.task // RESULT_SHARE, 1)


def _question() -> Callable[[Sequence[str]], tuple[str | None, str | None]]:
    """A nested function is pickled by value, so it reaches a worker that has no bigsub."""

    def ask(places: Sequence[str]) -> tuple[str | None, str | None]:
        try:
            import bigsub
        except ImportError:
            return None, None
        for name in places:
            try:
                from bigsub.storage.locations import place

                seen = place(name).exists()
            except Exception:
                seen = False
            if not seen:
                return getattr(bigsub, "__version__", None), name
        return getattr(bigsub, "__version__", None), None

    ask.__annotations__ = {}
    ask.__module__ = "__main__"
    return ask
