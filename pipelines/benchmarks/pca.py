"""Eigenfaces: bigsub beside scikit-learn and dask-ml."""

from functools import cache, partial
from importlib.util import find_spec

import numpy as np

from bigsub import load
from pipelines.benchmarks import pca_peers as peers
from pipelines.benchmarks.exact import ExactPca
from pipelines.benchmarks.harness import (
    Options,
    bigsub,
    fresh_fit,
    gigabytes,
    in_turn,
    matrix_rate,
    peer,
    print_table,
)

#: A peer's rate is steady, so it is taken on this many rows.
STREAMING_ROWS = 8192
IN_MEMORY_ROWS = 65536
#: Past this, the exact answer takes longer than all the rest, and is left out unless asked for.
MOST_SCORED_ROWS = 70_000


def run(options: Options) -> None:
    faces, scratch, k = options.faces, options.scratch, options.k
    array = np.load(faces, mmap_mode="r")
    n, few, many = (min(len(array), rows) for rows in (np.inf, STREAMING_ROWS, IN_MEMORY_ROWS))
    bigsub("ingest", faces, scratch / "store")
    contenders, rows, outputs = {}, {}, {}
    for name, data in (("a store", scratch / "store"), ("the `.npy`", faces)):
        name = f"`bigsub fit` on {name}"
        rows[name], outputs[name] = n, scratch / f"model{len(outputs)}"
        contenders[name] = partial(fresh_fit, data, outputs[name], "-k", k)

    def add_peer(name: str, function: object, count: int, *more: object) -> None:
        rows[name], outputs[name] = count, scratch / f"components{len(outputs)}.npy"
        contenders[name] = partial(peer, function, faces, count, k, outputs[name], *more)

    def best_batch(function: object) -> int:
        sizes, out = sorted({max(size, k) for size in (128, 256, 512, 1024)}), scratch / "trial.npy"
        return min(sizes, key=lambda size: peer(function, faces, few // 4, k, out, size).seconds)

    size = best_batch(peers.sklearn_incremental)
    add_peer(f"scikit-learn `IncrementalPCA`, batch {size}", peers.sklearn_incremental, few, size)
    add_peer("scikit-learn randomized `PCA`", peers.sklearn_batch, many, "randomized")
    if find_spec("dask_ml"):
        add_peer("dask-ml randomized `PCA`", peers.dask_batch, many)
        size = best_batch(peers.dask_incremental)
        add_peer(f"dask-ml `IncrementalPCA`, batch {size}", peers.dask_incremental, few, size)
    else:
        print("dask-ml is not installed, and is left out. `make bench-install` adds it.\n")
    measured, floor = in_turn(contenders, options.repeats), matrix_rate() / (4 * k * array[0].size)
    exact = cache(lambda count: ExactPca(array[:count], k))

    def error(name: str) -> str:
        if rows[name] > MOST_SCORED_ROWS and not options.score_all:
            return ""
        path = outputs[name]
        components = load(path).components_ if path.is_dir() else np.load(path)
        return f"{exact(rows[name]).excess_error(components):.1e}"

    rates = {name: rows[name] / measured[name].seconds for name in contenders}
    ours = next(iter(rates.values()))
    print_table(
        ["", "Images", "Images a second", "bigsub's lead", "Peak memory", "Excess error"],
        [
            [
                name,
                f"{rows[name]:,}",
                f"{rate:,.0f}",
                f"{ours / rate:.1f}×",
                gigabytes(measured[name]),
                error(name),
            ]
            for name, rate in rates.items()
        ],
    )
    print(f"At 4·k·d operations, {floor:,.0f} images a second: bigsub has {ours / floor:.0%}.")
