"""Eigenfaces: bigsub beside scikit-learn and dask-ml."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from bigsub import load
from pipelines.benchmarks import pca_peers as peers
from pipelines.benchmarks.exact import ExactPca
from pipelines.benchmarks.harness import (
    Measured,
    bigsub,
    fresh_fit,
    gigabytes,
    median,
    peer,
    print_table,
)

#: A streaming peer's rate is steady, so it is taken on this many rows.
STREAMING_ROWS = 8192
IN_MEMORY_ROWS = 65536


def run(faces: Path, scratch: Path, k: int, repeats: int) -> None:
    array, out = np.load(faces, mmap_mode="r"), scratch / "components.npy"
    n = len(array)
    few, many = min(n, STREAMING_ROWS), min(n, IN_MEMORY_ROWS)
    entries: list[tuple[str, int, Measured, np.ndarray]] = []

    def add_peer(name: str, function: Callable[..., Any], rows: int, *options: object) -> None:
        measured = median(lambda: peer(function, faces, rows, k, out, *options), repeats)
        entries.append((name, rows, measured, np.load(out)))

    def best_batch(function: Callable[..., Any]) -> int:
        sizes = sorted({max(size, k) for size in (128, 256, 512, 1024)})
        return min(sizes, key=lambda size: peer(function, faces, few // 2, k, out, size).seconds)

    bigsub("ingest", faces, scratch / "store")
    for name, data in (("a store", scratch / "store"), ("the `.npy`", faces)):
        measured = median(lambda data=data: fresh_fit(data, scratch / "model", "-k", k), repeats)
        entries.append(
            (f"`bigsub fit` on {name}", n, measured, load(scratch / "model").components_)
        )
    size = best_batch(peers.sklearn_incremental)
    add_peer(f"scikit-learn `IncrementalPCA`, batch {size}", peers.sklearn_incremental, few, size)
    add_peer("scikit-learn randomized `PCA`", peers.sklearn_batch, many, "randomized")
    if find_spec("dask_ml"):
        add_peer("dask-ml randomized `PCA`", peers.dask_batch, many)
        size = best_batch(peers.dask_incremental)
        add_peer(f"dask-ml `IncrementalPCA`, batch {size}", peers.dask_incremental, few, size)
    else:
        print("dask-ml is not installed, and is left out. `make bench-install` adds it.\n")

    exact = cache(lambda rows: ExactPca(array[:rows], k))
    ours = n / entries[0][2].seconds
    print_table(
        [
            "",
            "Images",
            "Seconds",
            "Images a second",
            "bigsub's lead",
            "Peak memory",
            "Excess error",
        ],
        [
            [
                name,
                f"{rows:,}",
                f"{measured.seconds:.1f}",
                f"{rows / measured.seconds:,.0f}",
                f"{ours * measured.seconds / rows:.1f}×",
                gigabytes(measured),
                f"{exact(rows).excess_error(components):.1e}",
            ]
            for name, rows, measured, components in entries
        ],
    )
