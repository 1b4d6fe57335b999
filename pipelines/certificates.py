"""Hold the certificate against exact float64 answers, on seeded synthetic cases.

    python -m pipelines.certificates --cases 2000

It fails at the first bound that is violated, and names the seed.
"""

import argparse
import logging
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np
import scipy.sparse
from scipy.linalg import subspace_angles
from sklearn.metrics.pairwise import rbf_kernel

import bigsub

#: So that a few hundred rows take every path, in several tasks.
SMALL_STEPS = {
    "bigsub.linalg.sweep.SHIELD_WORK": 0,
    "bigsub.methods.pca.sizing.BLOCK_ROWS": 48,
    "bigsub.methods.pca.sizing.ONE_BLOCK_ROWS": 48,
    "bigsub.methods.pca.sizing.LEAST_RUN_ROWS": 64,
    "bigsub.methods.pca.sizing.LEAST_RUN_VALUES": 1,
    "bigsub.methods.pca.sizing.LEAST_SEGMENT_VALUES": 1,
    "bigsub.methods.pca.sizing.SUMMARY_SHARE": 2,
    "bigsub.methods.pca.sizing.SWEPT_RUN_ROWS": 128,
    "bigsub.methods.kpca.exact.BLOCK_ROWS": 32,
    "bigsub.methods.kpca.exact.ONE_BLOCK_ROWS": 32,
    "bigsub.methods.kpca.refinement.RUN_ROWS": 100,
}
SPECTRA: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "flat": lambda i: np.ones(len(i)),
    "clustered": lambda i: 0.5 ** (i // 4).clip(max=6),
    "steep": lambda i: 0.6**i,
    "like faces": lambda i: (i + 1) ** -0.8,
    "low rank": lambda i: (i < 7) / (i + 1),
}
ORDERS = "plain", "sorted", "drifting", "a rare direction", "repeated", "far from zero"
PATHS = "update", "sweep", "scatter", "stream", "sparse", "partial_fit", "merge", "removal"
PATHS += "going on", "exact kernel", "landmarks"
#: The error of the exact answer itself, as a share of the total variance and in radians.
ORACLE_ERROR, ORACLE_ANGLE = 1e-13, 1e-7


@dataclass
class Case:
    path: str
    rows: np.ndarray
    settings: dict[str, Any]

    @classmethod
    def drawn(cls, seed: int) -> "Case":
        rng, path = np.random.default_rng(seed), PATHS[seed % len(PATHS)]
        n, d = int(rng.integers(300, 700)), int(rng.choice([24, 100, 288]))
        d = 288 if path in ("sweep", "sparse") else 24 if path == "scatter" else d
        n, settings = 4200 if path == "scatter" else n, {"n_components": int(rng.integers(1, 13))}
        if path != "scatter" and rng.random() < 0.8:
            settings["spare"] = int(rng.integers(0, 25))
        if path not in ("sweep", "scatter", "sparse") and rng.random() < 0.25:
            settings["half_life"] = float(rng.choice([20, 300]))
        if rng.random() < 0.15:
            settings["center"] = "none"
        if path not in ("going on", "merge", "partial_fit") or rng.random() < 0.3:
            wish = rng.choice(
                [{}, {"refine": 1}, {"refine": 2}, {"tolerance": 1e-2}, {"tolerance": 1e-5}]
            )
            settings |= wish
        return cls(path, _rows(n, d, path, rng), settings)


def _rows(n: int, d: int, path: str, rng: np.random.Generator) -> np.ndarray:
    axes = np.linalg.qr(rng.normal(size=(d, d)))[0]
    rows = rng.normal(size=(n, d)) * rng.choice(list(SPECTRA.values()))(np.arange(d)) @ axes
    match rng.choice(ORDERS):
        case "sorted":
            rows = rows[np.argsort(rows @ axes[0])]
        case "drifting":
            rows += np.linspace(0, 5, n)[:, None] * axes[-1]
        case "a rare direction":
            rows[rng.integers(n)] += rng.choice([3, 30]) * axes[-1]
        case "repeated":
            rows = rows[rng.integers(0, rng.choice([3, 40]), n)]
        case "far from zero":
            rows += 100
    if path == "sparse":
        rows *= rng.random(rows.shape) < 0.05
    if (dtype := rng.choice(["u1", "f4", "f8"][path == "sparse" :])) == "u1":
        return np.interp(rows, [rows.min(), rows.max()], [0, 255]).astype(dtype)
    return (rows * rng.choice([1e-6, 1, 1e6])).astype(dtype)


def fitted(case: Case) -> tuple[Any, np.ndarray]:
    """The model, and the rows that it stands for."""
    rows, settings, half = case.rows, case.settings, len(case.rows) // 2
    pca = bigsub.IncrementalPCA(**settings)
    match case.path:
        case "update" | "scatter":
            return pca.fit(rows), rows
        case "sweep":
            with patch("bigsub.methods.pca.summarizer.LEAST_SWEEP_ROWS", 256):
                return pca.fit(rows), rows
        case "sparse":
            return pca.fit(scipy.sparse.csr_array(rows)), rows
        case "partial_fit":
            for batch in np.array_split(rows, 3):
                pca.partial_fit(batch).transform(batch)
            return pca, rows
        case "merge":
            return pca.fit(rows[:half]).merge(
                bigsub.IncrementalPCA(**settings).fit(rows[half:])
            ), rows
        case "exact kernel" | "landmarks":
            landmarks = 80 if case.path == "landmarks" else None
            return bigsub.IncrementalKernelPCA(landmarks=landmarks, **settings).fit(rows), rows
        case "going on":
            pca.fit(rows[:half]).save("model")
            np.save("rows.npy", rows)
            bigsub.fit(bigsub.Data("rows.npy", rows=f"{half}:"), "model")
        case "stream":
            np.save("rows.npy", rows)
            bigsub.fit("rows.npy", "model", schedule="stream", **settings)
        case "removal":
            np.savez("rows.npz", images=rows, labels=(labels := np.arange(len(rows)) // 20))
            bigsub.ingest("rows.npz", "store")
            bigsub.fit("store", "model", **settings)
            bigsub.forget("store", label="9")
            rows = rows[labels != 9]
    return bigsub.load("model"), rows


def check(model: Any, rows: np.ndarray) -> None:
    """Raises AssertionError unless every part of the model's certificate holds for these rows."""
    rows, bound = rows.reshape(len(rows), -1).astype(np.float64), model.error_bound_
    weights = np.exp2(-np.arange(len(rows))[::-1] / (model.half_life or np.inf))
    if is_kernel := isinstance(model, bigsub.IncrementalKernelPCA):
        values, vectors = np.linalg.eigh(rbf_kernel(rows - rows.mean(axis=0), gamma=model.gamma_))
        points, reported = vectors * np.sqrt(values.clip(0)), model.eigenvalues_
    else:
        points, reported = rows, model.explained_variance_
        weights /= weights.sum() - weights @ weights / weights.sum()
    centred = points - np.average(points, 0, weights) * (model.center == "running")
    _, true, axes = np.linalg.svd(centred := centred * np.sqrt(weights)[:, None], False)
    true, k, rank = true**2, len(reported), np.count_nonzero(reported)
    slack = ORACLE_ERROR * true.sum()
    assert np.all(bound.variances[:, 0] - slack <= true[:k]), "a variance is below its interval"
    assert np.all(true[:k] <= bound.variances[:, 1] + slack), "a variance is above its interval"
    errors = true[:k] - reported
    assert np.all((-bound.rounding - slack <= errors) & (errors <= bound.variance + slack)), "sizes"
    assert np.all(np.abs(errors[:rank]) <= (bound.relative * true[:k])[:rank] + slack), "relative"
    assert bound.worst <= (model.tolerance or np.inf), "tolerance"
    assert bound.failure_chance <= 1e-9, "chance"
    if not rank or (is_kernel and model.n_landmarks_):
        return
    own = model._projection().coefficients[:rank] @ points if is_kernel else model.components_
    own = own.astype(np.float64) / np.linalg.norm(own.astype(np.float64), axis=1, keepdims=True)
    for j in range(rank):
        if true[j] - true[j + 1] > 1e-7 * true[0] < np.append(np.inf, true)[j] - true[j]:
            angle = subspace_angles(own[j : j + 1].T, axes[j : j + 1].T)[0]
            assert angle <= bound.angles[j] + ORACLE_ANGLE, "angle"
            angle = subspace_angles(own[: j + 1].T, axes[: j + 1].T)[0]
            assert angle <= bound.subspace_angle(j + 1) + ORACLE_ANGLE, "subspace angle"
    span = np.linalg.qr(own.T)[0]
    lost, least = np.square(centred - centred @ span @ span.T).sum(), true[k:].sum()
    assert lost <= bound.reconstruction + slack, "reconstruction"
    assert bound.excess == np.inf or lost - least <= bound.excess * least + slack, "excess"


def try_case(seed: int) -> str:
    case = Case.drawn(seed)
    with ExitStack() as undo, warnings.catch_warnings(action="ignore", category=UserWarning):
        undo.enter_context(chdir(undo.enter_context(tempfile.TemporaryDirectory())))
        for target, value in SMALL_STEPS.items():
            undo.enter_context(patch(target, value))
        try:
            check(*fitted(case))
        except bigsub.BigsubError as error:
            if "could be certified" not in str(error):
                raise
            return f"{case.path}, tolerance refused"
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {case.path}, {case.settings}: {error}") from None
    return case.path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first case")
    options = parser.parse_args()
    logging.getLogger("bigsub").setLevel(logging.ERROR)
    found = Counter(map(try_case, range(options.seed, options.seed + options.cases)))
    print(*(f"{path}: {count}" for path, count in sorted(found.items())), sep="\n")
    print(f"No bound was violated in {found.total():,} cases.")
