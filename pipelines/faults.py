"""Run commands on S3 and a cluster while processes are killed and requests broken.

    python -m pipelines.faults --faults 2000 --seed 0

It fails unless every result equals its undisturbed twin, and every acknowledged commit is there.
The data is synthetic. All servers are its own, on loopback. It needs the dev extra.
"""

import argparse
import itertools
import os
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import bigsub
from bigsub.storage.locations import place
from bigsub.storage.log import kind_of
from pipelines.sandbox.forks import Fork, ForkedProcesses
from pipelines.sandbox.processes import Processes, kill
from pipelines.sandbox.s3 import BUCKET, FAULTS, S3Server, s3_server

ROWS, SHAPE, PEOPLE = 8400, (24, 24), 150
SOURCE, STORE = f"s3://{BUCKET}/synthetic.h5", f"s3://{BUCKET}/store"
#: So that little data has many tasks, segments, parts and checkpoints.
SMALL_STEPS = {
    "bigsub.methods.pca.sizing.SWEPT_RUN_ROWS": 256,
    "bigsub.methods.pca.sizing.LEAST_RUN_ROWS": 256,
    "bigsub.methods.pca.sizing.LEAST_RUN_VALUES": 1,
    "bigsub.methods.pca.sizing.LEAST_SEGMENT_VALUES": 1 << 19,
    "bigsub.methods.pca.sizing.MERGE_SHARE": 1,
    "bigsub.methods.pca.sizing.SUMMARY_SHARE": 1,
    "bigsub.methods.discriminant.partitions.MOST_PARTITION_ROWS": 1024,
    "bigsub.ingestion.attempt.LEAST_PART_SHARE": 1 / 256,
    "bigsub.storage.pacing.LEAST_SECONDS": 0.1,
    "bigsub.storage.pacing.SHARE": 0.5,
}
FITS = {
    "sweep": "",
    "exact scatter": "--spare 80",
    "full update": "--block-size 64",
    "half-life": "--half-life 3000",
    "refining": "--refine 1",
    "tolerance": "--spare 5 --tolerance 1e-6",
    "stream": "--schedule stream",
    "exact kpca": "--method kpca",
    "refining exact kpca": "--method kpca --refine 1",
    "landmarks": "--method kpca --landmarks 300",
    "icdca": "--method icdca",
    "fisher": "--method fisher",
    "ccipca": "--method ccipca",
}
VICTIMS = {"worker": 4, "coordinator": 2, "scheduler": 1, "storage": 4}
MEAN_SECONDS_APART = 0.3
MOST_CALM_ATTEMPTS = 3


def _fit(options: str, folder: str, scheduler: str | None) -> list[str]:
    return ["fit", STORE, f"{folder}/model", "-k", "10", *options.split(), *_on(scheduler)]


def _go_on(folder: str, scheduler: str | None) -> list[str]:
    earlier = np.random.default_rng(0).integers(0, 256, (300, *SHAPE), np.uint8)
    bigsub.IncrementalPCA(10).fit(earlier).save(f"{folder}/model")
    return _fit("", folder, scheduler)


def _ingest(folder: str, scheduler: str | None) -> list[str]:
    return ["ingest", SOURCE, f"{folder}/store", *_on(scheduler)]


def _run(folder: str, scheduler: str | None) -> list[str]:
    places = f'sources = "{SOURCE}"\nstore = "{folder}/store"\nmodel = "{folder}/model"\n'
    compute = f'[compute]\nscheduler = "{scheduler}"\n' if scheduler else ""
    Path("job.toml").write_text(f"{places}settle_seconds = 0\n[fit]\nk = 10\n{compute}")
    return ["run", "job.toml"]


def _forget(folder: str, scheduler: str | None) -> list[str]:
    bigsub.ingest(SOURCE, store := f"{folder}/store")
    _calmly(["fit", store, f"{folder}/model", "-k", "10"])
    return ["forget", store, "--label", "7", "--yes", *_on(scheduler)]


#: Each prepares a folder, and returns the command that is to be disturbed.
WAYS: dict[str, Callable[[str, str | None], list[str]]] = {
    "ingest": _ingest,
    **{name: partial(_fit, options) for name, options in FITS.items()},
    "going on from a saved model": _go_on,
    "run": _run,
    "forget": _forget,
}


def _on(scheduler: str | None) -> list[str]:
    return ["--scheduler", scheduler] if scheduler else []


def _start(command: list[str]) -> Fork:
    Path("log").write_text("")
    return Fork("bigsub.cli.main:main", command, "log", SMALL_STEPS)


def _calmly(command: list[str]) -> None:
    if _start(command).wait():
        raise AssertionError(Path("log").read_text())


def write_synthetic(rng: np.random.Generator) -> np.ndarray:
    """The source and the store that all commands share. Returns a few of the images."""
    people = rng.integers(0, PEOPLE, ROWS)
    spread = rng.normal(size=(ROWS, 80)) * 0.95 ** np.arange(80)
    spread += rng.normal(size=(PEOPLE, 80))[people]
    pixels = (128 + 3 * spread @ rng.normal(size=(80, np.prod(SHAPE)))).clip(0, 255)
    np.savez("all.npz", images=(images := pixels.astype("u1").reshape(-1, *SHAPE)), labels=people)
    bigsub.ingest("all.npz", STORE)
    bigsub.export(STORE, SOURCE)
    return images[:16]


def outcome(folder: str, probes: np.ndarray) -> list[np.ndarray]:
    found = []
    if kind_of(place(path := f"{folder}/store")):
        bigsub.verify(path)
        store = bigsub.open_store(path)
        found += [store.rows.read(), store.labels, store.names, store.ids]
    if kind_of(place(path := f"{folder}/model")):
        bigsub.verify(path)
        found += [bigsub.load(path).transform(probes), len(bigsub.info(path).history)]
    return found


def disturbed(
    command: list[str], cluster: Processes, s3: S3Server, rng: random.Random, most: int
) -> Counter[str]:
    """Run the command until it succeeds. Returns the faults that it met, `most` at most."""
    faults, calm_attempts = Counter[str](), 0
    for attempt in itertools.count():
        process = _start(command)
        calm_attempts += faults.total() >= most
        try:
            while faults.total() < most:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(rng.expovariate(1 / MEAN_SECONDS_APART))
                    break
                faults[strike(process, cluster, s3, rng)] += 1
            status, said = process.wait(300), Path("log").read_text()
        finally:
            kill(process)
        # A `forget` that was killed after its last step finds nobody left to forget.
        if status == 0 or (attempt and command[0] == "forget" and "No image of" in said):
            break
        if "Traceback" in said or calm_attempts > MOST_CALM_ATTEMPTS:
            raise AssertionError(f"{command} ended with {status}:\n{said}")
    return faults


def strike(process: Fork, cluster: Processes, s3: S3Server, rng: random.Random) -> str:
    [victim] = rng.choices(list(VICTIMS), list(VICTIMS.values()))
    if victim == "worker":
        cluster.replace_worker(rng.randrange(len(cluster.workers)))
    elif victim == "coordinator":
        process.kill()
        process.wait()
    elif victim == "scheduler":
        cluster.replace_scheduler()
    else:
        s3.faults.append((rng.choice(FAULTS), rng.choice(["", "PUT", "/commits/"])))
    return victim


def main(count: int, seed: int, most_a_command: int = 16) -> Counter[str]:
    rng, faults, twins = random.Random(seed), Counter[str](), {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),
        s3_server() as s3,
        patch.dict(os.environ, s3.environment),
        ForkedProcesses(2) as cluster,
    ):
        probes = write_synthetic(np.random.default_rng(seed))
        for number, (way, prepare) in enumerate(itertools.cycle(WAYS.items())):
            if faults.total() >= count:
                break
            if way not in twins:
                _calmly(prepare(f"twin{number}", None))
                twins[way] = outcome(f"twin{number}", probes)
            command = prepare(folder := f"s3://{BUCKET}/case{number}", cluster.address)
            met = disturbed(command, cluster, s3, rng, min(most_a_command, count - faults.total()))
            # A broken request that was never sent is no fault.
            met["storage"] -= len(s3.faults)
            s3.faults.clear()
            faults += met
            np.testing.assert_equal(outcome(folder, probes), twins[way])
            for path, content in s3.commits.items():
                assert place(f"s3:/{path}").read() == content, f"{path} was overwritten"
            s3.commits.clear()
            place(folder).delete()
            print(f"{way}: equal after {dict(+met)}", flush=True)
        print(f"{faults.total()} faults, {dict(faults)}.")
        print(f"All {number} results equal their twins, and no commit was lost.")
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    main(options.faults, options.seed)
