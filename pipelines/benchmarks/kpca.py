"""Kernel PCA. Sets small enough for scikit-learn's `KernelPCA` are fitted exactly as well."""

import time
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

import bigsub
from pipelines.benchmarks.harness import fresh_fit, gigabytes, median, peer, print_table, stopwatch
from pipelines.benchmarks.pca_peers import load

MOST_BATCH_ROWS = 20_000
STREAMING_ROWS = 16384
ADDED_ROWS = 500
LANDMARKS = 2048


def sklearn_kernel(path: str, k: int, gamma: float, solver: str) -> dict[str, Any]:
    from sklearn.decomposition import KernelPCA

    rows, model = load(path), KernelPCA(k, kernel="rbf", gamma=gamma, eigen_solver=solver)
    with stopwatch() as result:
        model.set_params(copy_X=False, random_state=0).fit(rows)
    return result | {"variance": float(model.eigenvalues_.sum(dtype=np.float64))}


def sklearn_nystroem(path: str, k: int, gamma: float, batch: int) -> dict[str, Any]:
    """Timed once its landmarks are set up, so that its rate holds for any number of rows."""
    from sklearn.decomposition import IncrementalPCA
    from sklearn.kernel_approximation import Nystroem

    rows, model = load(path, STREAMING_ROWS), IncrementalPCA(k, batch_size=batch)
    mapping = Nystroem(gamma=gamma, n_components=LANDMARKS, random_state=0).fit(rows)
    with stopwatch() as result:
        for block in np.array_split(rows, max(len(rows) // 4096, 1)):
            for part in np.array_split(mapping.transform(block), max(len(block) // batch, 1)):
                model.partial_fit(part)
    return result


def run(faces: Path, scratch: Path, k: int, repeats: int) -> None:
    array = np.load(faces, mmap_mode="r")
    n, small = len(array), len(array) <= MOST_BATCH_ROWS
    entries = []
    for name, form in [("exact", "none")] * small + [(f"{LANDMARKS:,} landmarks", LANDMARKS)]:
        options = "--method", "kpca", "-k", k, "--landmarks", form
        measured = median(lambda o=options: fresh_fit(faces, scratch / "model", *o), repeats)
        model = bigsub.load(scratch / "model")
        entries.append((f"`bigsub fit`, {name}", n, measured, model.eigenvalues_.sum()))
    for solver in ("randomized", "arpack") if small else ():
        measured = median(lambda s=solver: peer(sklearn_kernel, faces, k, model.gamma_, s), repeats)
        entries.append((f"`KernelPCA`, {solver}", n, measured, measured.result["variance"]))
    tries = [peer(sklearn_nystroem, faces, k, model.gamma_, batch) for batch in (128, 256, 512)]
    fastest = min(tries, key=lambda measured: measured.seconds)
    entries.append(("`Nystroem` and `IncrementalPCA`", min(n, STREAMING_ROWS), fastest, None))

    true, ours = entries[-2][3] if small else None, n / entries[0][2].seconds
    print_table(
        ["", "Images", "Seconds", "bigsub's lead", "Peak memory", "Variance lost"],
        [
            [
                name,
                f"{rows:,}",
                f"{measured.seconds:.1f}",
                f"{ours * measured.seconds / rows:.1f}×",
                gigabytes(measured),
                f"{1 - variance / true:.2%}" if true and variance else "",
            ]
            for name, rows, measured, variance in entries
        ],
    )
    if small:
        seconds = _adding_seconds(np.asarray(array), k, repeats)
        refit = min(measured.seconds for name, _, measured, _ in entries if "KernelPCA" in name)
        print(f"Adding {ADDED_ROWS} images: {seconds:.2f} s, {refit / seconds:.1f}× a refit.")


def _adding_seconds(faces: np.ndarray, k: int, repeats: int) -> float:
    old, times = bigsub.IncrementalKernelPCA(k, landmarks=None).fit(faces[:-ADDED_ROWS]), []
    for _ in range(repeats):
        started = time.perf_counter()
        _ = copy(old).partial_fit(faces[-ADDED_ROWS:]).eigenvalues_
        times.append(time.perf_counter() - started)
    return float(np.median(times))
