"""Fit synthetic data on S3 and a cluster while processes are killed and requests broken.

    python -m pipelines.faults --faults 200 --seed 0

It fails unless every model equals its undisturbed twin, and every acknowledged commit is there.
All servers are its own, on loopback. It needs the dev extra.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import numpy as np

import bigsub
from bigsub.storage.locations import place
from pipelines.sandbox.processes import Processes, kill
from pipelines.sandbox.s3 import BUCKET, FAULTS, S3Server, s3_server

ROWS, SHAPE, PEOPLE = 17_000, (24, 24), 300
#: Small blocks make each fit long enough to be hit between its checkpoints.
WAYS = {
    "fold": {"method": "pca", "block_size": 16},
    "icdca": {"method": "icdca", "block_size": 16},
    "stream": {"method": "pca", "schedule": "stream"},
    "exact": {"method": "kpca"},
    "landmarks": {"method": "kpca", "landmarks": 300, "block_size": 16},
    "fisher": {"method": "fisher", "block_size": 16},
}
VICTIMS = {"worker": 3, "coordinator": 2, "scheduler": 1, "storage": 4}
MEAN_SECONDS_APART = 2.0
MOST_CALM_ATTEMPTS = 3


def synthetic_store(scratch: Path, rng: np.random.Generator) -> str:
    people, width = rng.integers(0, PEOPLE, ROWS), np.prod(SHAPE)
    spread = (
        rng.normal(size=(ROWS, 80)) * 0.95 ** np.arange(80)
        + rng.normal(size=(PEOPLE, 80))[people] / 4
    )
    pixels = (128 + 8 * spread @ rng.normal(size=(80, width))).clip(0, 255).astype(np.uint8)
    np.savez(scratch / "synthetic.npz", images=pixels.reshape(-1, *SHAPE), labels=people)
    bigsub.ingest(scratch / "synthetic.npz", store := f"s3://{BUCKET}/faults/store")
    return store


def disturbed_fit(
    command: list[str], cluster: Processes, s3: S3Server, rng: random.Random, most: int
) -> Counter[str]:
    """Run the command until it succeeds. Returns the faults that it met, `most` at most."""
    faults, calm_attempts = Counter[str](), 0
    while True:
        fit = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        calm_attempts += faults.total() >= most
        try:
            while faults.total() < most:
                try:
                    fit.wait(rng.expovariate(1 / MEAN_SECONDS_APART))
                    break
                except subprocess.TimeoutExpired:
                    faults[strike(fit, cluster, s3, rng)] += 1
            said = fit.communicate(timeout=300)[1]
        finally:
            kill(fit)
        if fit.returncode == 0:
            return faults
        if "Traceback" in said or calm_attempts > MOST_CALM_ATTEMPTS:
            raise AssertionError(f"The fit ended with {fit.returncode}:\n{said}")


def strike(fit: subprocess.Popen, cluster: Processes, s3: S3Server, rng: random.Random) -> str:
    [victim] = rng.choices(list(VICTIMS), list(VICTIMS.values()))
    if victim == "worker":
        cluster.replace_worker(rng.randrange(len(cluster.workers)))
    elif victim == "coordinator":
        fit.kill()
    elif victim == "scheduler":
        cluster.replace_scheduler()
    else:
        s3.faults.append((rng.choice(FAULTS), rng.choice(["", "PUT", "/commits/"])))
    return victim


def main(count: int, seed: int, most_a_fit: int = 16) -> Counter[str]:
    rng, faults, twins = random.Random(seed), Counter[str](), {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        s3_server() as s3,
        patch.dict(os.environ, s3.environment),
        Processes(2) as cluster,
    ):
        store = synthetic_store(Path(scratch), np.random.default_rng(seed))
        probes = bigsub.open_store(store).rows.sampled(16).read()
        for number, (way, settings) in enumerate(itertools.cycle(WAYS.items())):
            if faults.total() >= count:
                break
            if way not in twins:
                bigsub.fit(store, f"{scratch}/{way}", n_components=10, **settings)
                twins[way] = bigsub.load(f"{scratch}/{way}").transform(probes)
            model = f"s3://{BUCKET}/faults/model{number}"
            command = [sys.executable, "-m", "bigsub", "fit", store, model, "-k", "10"]
            command += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
            command += ["--scheduler", cluster.address]
            met = disturbed_fit(command, cluster, s3, rng, min(most_a_fit, count - faults.total()))
            faults += met
            bigsub.verify(model)
            np.testing.assert_array_equal(bigsub.load(model).transform(probes), twins[way])
            print(f"{way}: equal after {dict(met)}", flush=True)
        for path, content in s3.commits.items():
            if place(f"s3:/{path}").read() != content:
                raise AssertionError(f"{path} was overwritten")
        print(f"{faults.total()} faults, {dict(faults)}; {s3.n_broken} requests were broken.")
        print(f"All {number} models equal their twins. All {len(s3.commits)} commits are intact.")
    return faults


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    main(options.faults, options.seed)
