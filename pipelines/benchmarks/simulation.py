"""A simulated fit of 100 million faces: hundreds of real Dask workers, whose tasks only sleep.

The plan, the scheduler and the checkpoints are real, and so are the summaries that are
stored. A task reads nothing. It sleeps for as long as its rows were measured to take.

The workers share this machine's cores, which cannot move and add all their sums in time. So the
fit is timed twice: with those steps done for real, and with them slept through too.
"""

import asyncio
import logging
import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any
from unittest.mock import patch

import dask
import numpy as np
import psutil
from distributed import Client, Worker

import bigsub
from bigsub.data.dataset import Dataset
from bigsub.data.opening import OpenStore
from bigsub.data.views import View
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.cluster import LOOPBACK_HTTP, quietly
from bigsub.linalg.eigenspace import Eigenspace
from bigsub.linalg.sweep import Summary
from bigsub.methods.pca.method import Pca
from bigsub.methods.pca.sizing import cut_fastest
from bigsub.methods.pca.summarizer import Summarizer
from bigsub.methods.plan import Runs
from bigsub.storage.ids import IdSet
from bigsub.storage.locations import place
from bigsub.storage.model import Objects
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer
from pipelines.benchmarks.harness import Options, print_table, seconds_of, stopwatch
from pipelines.sandbox.processes import Processes

IMAGES, WORKERS = 100_000_000, (256, 1000)
NETWORK_BYTES_A_SECOND = 10e9 / 8
#: So many workers could not each watch their process on a few cores.
RESTFUL = {
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.worker.memory.monitor-interval": "1h",
    **{f"distributed.worker.memory.{limit}": False for limit in ("target", "spill", "pause")},
}


@dataclass(frozen=True)
class Imagined(View):
    """Any number of images like those of `inner`."""

    def select(self, ids: IdSet) -> "Imagined":
        return replace(self, ids=ids)


@dataclass(frozen=True, kw_only=True)
class Replay(Summarizer):
    objects: Objects
    #: A stored summary of some real images, and what each of them took.
    recorded: str
    row_seconds: float
    #: What it takes to fetch a summary from another worker and add it, if that is only replayed.
    merge_seconds: float = 0.0

    def probe(self, data: Any) -> Any:
        return super().probe(data.inner)

    def summarize(self, space: Eigenspace, runs: Runs, run: Dataset) -> Summary:
        time.sleep(len(run) * self.row_seconds)
        sums = replace(_recorded(self.objects.folder, self.recorded).sums, count=len(run))
        if self.merge_seconds and run.ids.start // runs.run_rows % runs.joined:
            return Summary(Eigenspace.empty(0), replace(sums, cross=None, gram=None))
        return Summary(space, sums)

    def merged(self, earlier: Summary, later: Summary) -> Summary:
        if not (self.merge_seconds and earlier.sums):
            return super().merged(earlier, later)
        time.sleep(self.merge_seconds)
        return replace(earlier, sums=replace(earlier.sums, count=earlier.count + later.count))


@cache
def _recorded(folder: Any, name: str) -> Summary:
    return Objects(folder).read(name, Summary)


def run(options: Options) -> None:
    bigsub.ingest(options.faces, options.scratch / "store")
    store, table = bigsub.open_store(options.scratch / "store"), []
    replay = _measured(store.rows, options)

    images = Imagined(store.rows, store.rows.format, IdSet.span(0, int(IMAGES * options.scale)))
    for count in (max(int(count * options.scale), 2) for count in WORKERS):
        with _workers(count) as client:
            for how in (replay, replace(replay, merge_seconds=0.0)):
                fits = [
                    _fit(OpenStore(store, images), how, client, options)
                    for _ in range(options.repeats)
                ]
                seconds, tasks, *cpu = sorted(fits)[len(fits) // 2]
                shares = len(images) * replay.row_seconds / count / seconds, *cpu
                cells = f"{count:,}", "replayed" if how.merge_seconds else "real", f"{tasks:,}"
                table.append([*cells, f"{seconds:.1f}", *(f"{share:.0%}" for share in shares)])
    print(f"A task sleeps {1e6 * replay.row_seconds:.1f} µs for each of {len(images):,} images.")
    headings = "Workers", "Merges", "Tasks", "Seconds", "Workers busy"
    print_table([*headings, "CPU: coordinator", "Scheduler", "Whole machine"], table)


def _measured(rows: Dataset, options: Options) -> Replay:
    summarizer = Pca(options.k).summarizer(rows.format.n_features)
    some, empty = rows.select(rows.ids.first(32_768)), Eigenspace.empty(rows.format.n_features)
    with one_blas_thread():
        runs = cut_fastest(summarizer, rows, 0, bigsub.Compute().budget)
        summary = summarizer.summarize(empty, runs, some)
        seconds = seconds_of(lambda: summarizer.summarize(empty, runs, some), 3)
        adding = seconds_of(lambda: summarizer.merged(summary, summary), 9)
    return Replay(
        **vars(summarizer),
        objects=(objects := Objects(place(options.scratch / "recorded"))),
        recorded=objects.write(summary),
        row_seconds=seconds / len(some),
        merge_seconds=adding + summary.sums.cross.nbytes / NETWORK_BYTES_A_SECOND,
    )


def _fit(data: OpenStore, replay: Replay, client: Client, options: Options) -> tuple[float, ...]:
    """Its seconds and tasks, and the shares of a core or of all cores that were used."""

    def used() -> np.ndarray:
        machine, scheduler = (
            psutil.cpu_times(),
            client.run_on_scheduler(lambda: time.process_time()),
        )
        busy = (sum(machine) - machine.idle - machine.iowait) / os.cpu_count()
        return np.array([time.process_time(), scheduler, busy])

    place(model := options.scratch / "model").delete()
    trainer = Trainer(data, model, FitRequest(settings={"n_components": options.k}))
    with (
        patch.object(Pca, "summarizer", return_value=replay),
        bigsub.Compute(scheduler=client).runner() as runner,
    ):
        tasks, before = trainer.plan(runner).tasks, used()
        with stopwatch() as fit:
            trainer.train(runner)
    return fit["seconds"], tasks, *(used() - before) / fit["seconds"]


@contextmanager
def _workers(count: int) -> Iterator[Client]:
    """A few processes hold them all."""
    hosts, spawning = min(os.cpu_count(), count), multiprocessing.get_context("spawn")
    with (
        Processes(0) as cluster,
        Client(cluster.address, set_as_default=False) as client,
        ExitStack() as ending,
    ):
        for host in range(hosts):
            share = len(range(host, count, hosts))
            (process := spawning.Process(target=_host, args=(cluster.address, share))).start()
            ending.callback(process.kill)
        client.wait_for_workers(count, timeout=600)
        yield client


def _host(scheduler: str, count: int) -> None:
    async def serve() -> None:
        private = {"host": "127.0.0.1", "dashboard_address": LOOPBACK_HTTP, "dashboard": False}
        async with AsyncExitStack() as workers:
            for _ in range(count):
                worker = Worker(scheduler, nthreads=1, memory_limit="2GB", **private)
                await workers.enter_async_context(worker)
            await worker.finished()

    logging.disable(logging.CRITICAL)
    with quietly(), dask.config.set(RESTFUL):
        asyncio.run(serve())
