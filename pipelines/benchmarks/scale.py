"""How a fit scales with images and workers, and `transform`."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import dask
import numpy as np
from distributed import Client
from threadpoolctl import threadpool_limits

from bigsub import open_store
from pipelines.benchmarks.harness import (
    Measured,
    Options,
    bigsub,
    fresh_fit,
    gigabytes,
    in_turn,
    matrix_rate,
    print_table,
    seconds_of,
)
from pipelines.sandbox.processes import Processes

SIZES = 100_000, 1_000_000


def run(options: Options) -> None:
    faces, scratch, k = np.load(options.faces, mmap_mode="r"), options.scratch, options.k
    # The rate does not depend on whether faces repeat.
    many = np.lib.format.open_memmap(
        scratch / "many.npy", "w+", faces.dtype, (SIZES[-1], *faces.shape[1:])
    )
    for start in range(0, len(many), len(faces)):
        many[start : start + len(faces)] = faces[: len(many) - start]
    many.flush()
    fit = partial(fresh_fit, scratch / "many.npy", scratch / "model", "-k", k, "--rows")
    cases = [(SIZES[0], ())] + [(SIZES[-1], ("--workers", n)) for n in (1, 2)]
    named = {" ".join([f"{n:,} images", *map(str, more)]): (n, more) for n, more in cases}
    rows = {name: n for name, (n, _) in named.items()}
    fits = {name: partial(fit, f":{n}", *more) for name, (n, more) in named.items()}
    for n in (1, 2):
        name = f"{SIZES[-1]:,} images, worker processes: {n}"
        rows[name], fits[name] = SIZES[-1], partial(_on_processes, n, partial(fit, f":{SIZES[-1]}"))
    measured = in_turn(fits, options.repeats)
    del many
    (scratch / "many.npy").unlink()

    bigsub("ingest", options.faces, store := scratch / "store")
    fit = partial(fresh_fit, store, scratch / "model", "-k", k, "--workers")
    by_workers = {f"{len(faces):,} images --workers {n}": partial(fit, n) for n in (1, 2)}
    products = {f"cores{n}": partial(_products, n) for n in (1, 2)}
    measured |= in_turn(by_workers | products, options.repeats)
    one, two = (measured.pop(name).seconds for name in products)
    print_table(
        ["", "Images a second", "Peak memory"],
        [
            [
                name,
                f"{rows.get(name, len(faces)) / m.seconds:,.0f}",
                gigabytes(m) if m.peak_bytes else "",
            ]
            for name, m in measured.items()
        ],
    )
    print(f"Bare matrix products are {one / two:.2f} times as fast on two cores as on one.")
    _transform(options)
    usage = partial(subprocess.run, [sys.executable, "-m", "bigsub", "--help"], capture_output=True)
    print(f"`bigsub --help`: {seconds_of(usage, 5):.2f} s.")


def _on_processes(workers: int, fit: Callable[..., Measured]) -> Measured:
    """On a running cluster, set up as by Dask's nanny. Its memory is not seen."""
    settings = dask.config.get("distributed.nanny.pre-spawn-environ")
    with Processes(workers, {name: str(value) for name, value in settings.items()}) as cluster:
        with Client(cluster.address) as client:
            client.wait_for_workers(workers)
        return replace(fit("--scheduler", cluster.address), peak_bytes=0)


def _products(cores: int) -> Measured:
    """As the time of one operation."""
    with threadpool_limits(cores):
        return Measured(1 / matrix_rate(), 0, None)


def _transform(options: Options) -> None:
    store, out = options.scratch / "store", options.scratch / "features.npy"
    rows = open_store(store).rows
    command = partial(bigsub, "transform", options.scratch / "model", store, out, "--overwrite")
    contenders = {"transform": command, "products": partial(_products, os.cpu_count())}
    whole, operation = (m.seconds for m in in_turn(contenders, 2 * options.repeats + 1).values())
    rate, products = len(rows) / whole, 1 / (2 * options.k * rows.format.n_features * operation)
    reading = len(rows) / seconds_of(lambda: sum(map(len, rows.slabs())))
    print(
        f"`transform`: {rate:,.0f} images a second, {rate / min(reading, products):.0%} "
        f"of the lower of the matrix rate ({products:,.0f}) and one reader's ({reading:,.0f})."
    )
