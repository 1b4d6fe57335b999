"""Eigenfaces: bigsub beside scikit-learn, dask-ml, torch-incremental-pca and fbpca."""

from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pipelines.benchmarks import pca_peers as peers
from pipelines.benchmarks.exact import ExactPca
from pipelines.benchmarks.harness import (
    ROOT,
    Measured,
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
#: About bigsub's own excess error on a few thousand faces.
FBPCA_ERROR = 4e-4


def run(options: Options) -> None:
    faces, scratch, k = options.faces, options.scratch, options.k
    array = np.load(faces, mmap_mode="r")
    n, few, many = (min(len(array), rows) for rows in (np.inf, STREAMING_ROWS, IN_MEMORY_ROWS))
    exact = cache(lambda count: ExactPca(array[:count], k))
    contenders, rows, outputs, roots = {}, {}, {}, {}
    versions = {"`bigsub fit`": ROOT, "The baseline's `fit`": options.baseline}
    for version, root in versions.items():
        if root:
            bigsub("ingest", faces, store := scratch / f"store{len(outputs)}", root=root)
            for kind, data in (("a store", store), ("the `.npy`", faces)):
                name = f"{version} on {kind}"
                rows[name], outputs[name], roots[name] = n, scratch / f"model{len(outputs)}", root
                contenders[name] = partial(_cached_fit, Path(data), outputs[name], k, root)

    def add_peer(name: str, function: object, count: int, *more: object) -> None:
        rows[name], outputs[name] = count, scratch / f"components{len(outputs)}.npy"
        contenders[name] = partial(peer, function, faces, count, k, outputs[name], *more)

    def best_batch(function: object) -> int:
        sizes, out = sorted({max(size, k) for size in (128, 256, 512, 1024)}), scratch / "trial.npy"
        return min(sizes, key=lambda size: peer(function, faces, few, k, out, size).seconds)

    def best_fbpca() -> tuple[int, int]:
        """The settings with the least arithmetic that are accurate enough, or else the last."""
        tries = [(n_iter, int(k * more)) for n_iter in (1, 2, 3, 4) for more in (1.25, 1.5, 2, 3)]
        for settings in sorted(tries, key=lambda pair: (pair[0] + 1) * pair[1]):
            peer(peers.fbpca_batch, faces, many, k, out := scratch / "trial.npy", *settings)
            if exact(many).excess_error(np.load(out)) <= FBPCA_ERROR:
                break
        return settings

    size = best_batch(peers.sklearn_incremental)
    add_peer(f"scikit-learn `IncrementalPCA`, batch {size}", peers.sklearn_incremental, few, size)
    add_peer("scikit-learn randomized `PCA`", peers.sklearn_batch, many, "randomized")
    if _is_installed("dask-ml"):
        add_peer("dask-ml randomized `PCA`", peers.dask_batch, many)
        size = best_batch(peers.dask_incremental)
        add_peer(f"dask-ml `IncrementalPCA`, batch {size}", peers.dask_incremental, few, size)
    if _is_installed("torch-incremental-pca"):
        size = best_batch(peers.torch_incremental)
        add_peer(f"torch-incremental-pca, batch {size}", peers.torch_incremental, few, size)
    if _is_installed("fbpca"):
        n_iter, width = best_fbpca()
        add_peer(f"fbpca, n_iter={n_iter}, l={width}", peers.fbpca_batch, many, n_iter, width)
    measured, floor = in_turn(contenders, options.repeats), matrix_rate() / (4 * k * array[0].size)

    def error(name: str) -> str:
        if rows[name] > MOST_SCORED_ROWS and not options.score_all:
            return ""
        path = outputs[name]
        if name in roots:
            # Each version reads its own model, whose format may differ.
            bigsub("export", path, path := path.with_suffix(".npz"), root=roots[name])
        components = np.load(path)["components"] if name in roots else np.load(path)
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


def _cached_fit(data: Path, model: Path, k: int, root: Path) -> Measured:
    """Peers have their data in memory, and a large one may have pushed these files out of it."""
    for file in filter(Path.is_file, [data, *data.rglob("*")]):
        with file.open("rb") as stream:
            while stream.read(1 << 22):
                pass
    return fresh_fit(data, model, "-k", k, root=root)


def _is_installed(package: str) -> bool:
    if not (found := find_spec(package.replace("-", "_"))):
        print(f"{package} is not installed, and is left out. `make bench-install` adds it.\n")
    return bool(found)
