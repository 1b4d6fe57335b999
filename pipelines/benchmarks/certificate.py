"""How tight the certificate is, and what it costs, against exact float64 PCA."""

from functools import partial

import numpy as np
import scipy.linalg

from bigsub import load
from pipelines.benchmarks.harness import Options, fresh_fit, gigabytes, in_turn, peer, print_table
from pipelines.benchmarks.pca_peers import sklearn_batch

WISHES = "", "--refine 1", "--tolerance 1e-2", "--tolerance 1e-3", "--tolerance 1e-5"
SHOWN = 1, 10, 50, 100


def exact(rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The first variances and components."""
    rows = rows.reshape(len(rows), -1)
    mean, width = rows.mean(axis=0, dtype=np.float64), rows.shape[1]
    if len(rows) < width:
        _, values, vectors = np.linalg.svd(rows - mean, full_matrices=False)
        return values[:k] ** 2 / (len(rows) - 1), vectors[:k]
    scatter = np.zeros((width, width), order="F")
    for block in np.array_split(rows, len(rows) // 4096 + 1):
        scatter = scipy.linalg.blas.dsyrk(1, (block - mean).T, 1, scatter, lower=1, overwrite_c=1)
    values, vectors = scipy.linalg.eigh(scatter, subset_by_index=(width - k, width - 1))
    return values[::-1] / (len(rows) - 1), vectors.T[::-1]


def run(options: Options) -> None:
    k, table, out = options.k, [], options.scratch / "peer.npy"
    models = {wish: options.scratch / f"model{number}" for number, wish in enumerate(WISHES)}
    fits = {
        wish: partial(fresh_fit, options.faces, model, "-k", k, *wish.split())
        for wish, model in models.items()
    }
    fits["peer"] = partial(peer, sklearn_batch, options.faces, None, k, out, "randomized")
    measured = in_turn(fits, options.repeats)
    true, axes = exact(rows := np.load(options.faces, mmap_mode="r"), k)
    shown = [number for number in SHOWN if number <= k]
    for wish, folder in models.items():
        bound, fit = (model := load(folder)).error_bound_, measured[wish]
        lows, highs = bound.variances.T
        signs = np.sign(np.vecdot(model.components_, axes))[:, None]
        angles = 2 * np.arcsin(np.linalg.norm(model.components_ - signs * axes, axis=1) / 2)
        holds = np.all((lows <= true) & (true <= highs) & (angles <= bound.angles))
        widths = np.maximum.accumulate((highs - lows) / true)
        table.append(
            [
                f"`{wish}`" if wish else "Default",
                fit.result["rows_read"] // len(rows),
                f"{fit.seconds:.1f} s",
                gigabytes(fit),
                *(f"{widths[number - 1]:.0e}" for number in shown),
                f"{np.abs(model.explained_variance_ / true - 1).max():.0e}",
                np.sum(bound.angles < 0.1),
                f"{bound.excess:.0e}",
                "yes" if holds else "NO",
            ]
        )
    widths = (f"Widest of {number}" for number in shown)
    headings = "", "Passes", "Time", "Memory", *widths, "True error", "Angles under 0.1", "Excess"
    print_table([*headings, "Holds"], table)
    print(f"scikit-learn's randomized PCA takes {measured['peer'].seconds:.1f} s.")
