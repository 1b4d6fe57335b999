"""Kernel PCA. Sets small enough for scikit-learn's `KernelPCA` are fitted exactly as well."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import bigsub
from pipelines.benchmarks.harness import (
    Measured,
    Options,
    fresh_fit,
    gigabytes,
    in_turn,
    peer,
    print_table,
    seconds_of,
    stopwatch,
)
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


def run(options: Options) -> None:
    faces, k, repeats, model = options.faces, options.k, options.repeats, options.scratch / "model"
    array = np.load(faces, mmap_mode="r")
    n, small = len(array), len(array) <= MOST_BATCH_ROWS
    gamma = bigsub.IncrementalKernelPCA(1).fit(array[:: max(n // 512, 1)]).gamma_

    def ours(form: object) -> Measured:
        measured = fresh_fit(
            faces, model, "--method=kpca", "-k", k, "--gamma", gamma, "--landmarks", form
        )
        return replace(measured, result={"variance": bigsub.load(model).eigenvalues_.sum()})

    contenders = {"`bigsub fit`, exact": partial(ours, "none")} if small else {}
    contenders[f"`bigsub fit`, {LANDMARKS:,} landmarks"] = partial(ours, LANDMARKS)
    for solver in ("randomized", "arpack") if small else ():
        contenders[f"`KernelPCA`, {solver}"] = partial(
            peer, sklearn_kernel, faces, k, gamma, solver
        )
    entries = [
        (name, n, m, m.result["variance"]) for name, m in in_turn(contenders, repeats).items()
    ]
    if not small:
        tries = [peer(sklearn_nystroem, faces, k, gamma, batch) for batch in (128, 256, 512)]
        fastest = min(tries, key=lambda measured: measured.seconds)
        entries.append(("`Nystroem` and `IncrementalPCA`", STREAMING_ROWS, fastest, None))

    true, rate = entries[-1][3], n / entries[0][2].seconds
    print_table(
        ["", "Images", "Seconds", "bigsub's lead", "Peak memory", "Variance lost"],
        [
            [
                name,
                f"{rows:,}",
                f"{measured.seconds:.1f}",
                f"{rate * measured.seconds / rows:.1f}×",
                gigabytes(measured),
                f"{1 - variance / true:.2%}" if true and variance else "",
            ]
            for name, rows, measured, variance in entries
        ],
    )
    if small:
        old = bigsub.IncrementalKernelPCA(k, landmarks=None).fit(array[:-ADDED_ROWS])
        seconds = seconds_of(
            lambda: copy(old).partial_fit(array[-ADDED_ROWS:]).eigenvalues_, repeats
        )
        refit = min(measured.seconds for name, _, measured, _ in entries if "KernelPCA" in name)
        print(f"Adding {ADDED_ROWS} images: {seconds:.2f} s, {refit / seconds:.1f}× a refit.")
