"""Fixed cases, each with the lead that bigsub aims for."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import PCA

import bigsub
from pipelines.benchmarks import cases, harness, inputs, jobs
from pipelines.benchmarks.cases import Case, describe, solved
from pipelines.benchmarks.harness import Options
from pipelines.experiments.constrained import SequentialLda
from pipelines.experiments.data import read

SECONDS = 2.5
#: The work, the lead to reach, and a function that describes the input and makes the case.
Target = tuple[str, float | None, Callable[[], tuple[str, Case]]]


def run(options: Options) -> None:
    table = []
    for work, target, make in _targets(options):
        if cases.is_wanted(options, work):
            row = cases.race(work, *make(), SECONDS * options.scale)
            verdict = [f"{target}×", "yes" if row.lead >= target else "NO"] if target else ["", ""]
            table.append([*row.cells, *verdict])
    cases.print_rows(table, "Target", "Met")


def _targets(options: Options) -> Iterator[Target]:
    source, k = np.load(options.faces, mmap_mode="r"), options.k

    def scaled(n: int) -> int:
        return max(int(n * options.scale), min(n, 4 * k))

    def synthetic(n: int, d: int, dtype: str = "float32") -> Callable[[], np.ndarray]:
        return lambda: inputs.embeddings(scaled(n), d, dtype, np.random.default_rng(0))

    def faces(n: int) -> Callable[[], np.ndarray]:
        return lambda: inputs.pictures(source, scaled(n), source.shape[1:]).astype(np.float32)

    def documents() -> Any:
        return inputs.documents(scaled(50_000), scaled(100_000), np.random.default_rng(0))

    def fit(make: Callable[[], Any], k: int, *solvers: str) -> tuple[str, Case]:
        case = cases.pca_fit(rows := make(), k, solvers or jobs.SOLVERS)
        return describe(rows, f"k={k}"), replace(case, shows_memory=make is documents)

    def unconverted(make: Callable[[], Any]) -> tuple[str, Case]:
        """Given float16, scikit-learn works in float64. Elsewhere it gets a float32 copy."""
        case, peer = cases.pca_fit(rows := make(), k), PCA(k, svd_solver="covariance_eigh")
        peers = {"covariance_eigh, given float16": partial(peer.fit, rows)}
        return describe(rows, f"k={k}"), replace(case, peers=peers)

    def transform(make: Callable[[], Any], count: int | None = None) -> tuple[str, Case]:
        rows = make()
        case = cases.pca_transform(rows[: 4 * k], some := rows[:count], k)
        return describe(some, f"k={k}"), replace(case, shows_memory=make is documents)

    def stream(uses: bool) -> tuple[str, Case]:
        rows, batch = synthetic(10_240, 768)(), max(256, k)
        return describe(rows, f"k={k}", f"{batch} a call"), cases.pca_stream(
            rows, k, batch, uses=uses
        )

    @lru_cache(1)
    def small_images() -> np.ndarray:
        return inputs.pictures(source, scaled(262_144), (32, 32))

    def eight_bits(as_command: bool) -> tuple[str, Case]:
        """The peer is given its float32 copy for nothing."""
        rows, path, model = small_images(), options.scratch / "small.npy", options.scratch / "model"
        case = cases.pca_fit(jobs.floats(rows), k, ["covariance_eigh"])
        if not as_command:
            ours = replace(case, ours=lambda: solved(bigsub.IncrementalPCA(k).fit(rows)))
            return describe(rows, f"k={k}"), ours
        np.save(path, rows)
        return describe(rows, f"k={k}"), replace(
            case,
            ours=partial(harness.fresh_fit, path, model, "-k", k),
            interface="command, against `fit` alone",
            components=lambda r: (r if hasattr(r, "fit") else bigsub.load(model)).components_,
        )

    # The exact solvers take several times as long, so this is the harder peer.
    yield "fit, faces", 6, partial(fit, faces(32_768), k, "randomized")
    for dtype, target in (("float32", 1.1), ("float16", 2)):
        for d in (300, 768, 1500):
            case = partial(fit, synthetic(100_000, d, dtype), k, "covariance_eigh")
            yield f"fit, synthetic {dtype} embeddings", target, case
    for d in (300, 768, 1500):
        case = partial(unconverted, synthetic(100_000, d, "float16"))
        yield "fit, synthetic float16 embeddings", 2, case
    for dtype in ("float32", "float64"):
        for n, d in ((4_000_000, 20), (2_000_000, 100)):
            case = partial(fit, synthetic(n, d, dtype), 10, "covariance_eigh")
            yield "fit, synthetic narrow rows", 1.3, case
    yield "fit, small table (iris)", 1, partial(fit, lambda: load_iris().data, 2)
    yield "fit, synthetic small table", 1, partial(fit, synthetic(1000, 30, "float64"), 10)
    yield "fit, synthetic sparse rows", 1, partial(fit, documents, k, "arpack")
    yield "transform, synthetic sparse rows", 1, partial(transform, documents)
    yield "partial_fit, synthetic embeddings", 15, partial(stream, False)
    yield "partial_fit and transform in turn, synthetic embeddings", None, partial(stream, True)
    yield "transform, synthetic embeddings", 1, partial(transform, synthetic(100_000, 768))
    yield "transform, faces", 1, partial(transform, faces(16_384))
    yield (
        "transform, one row of synthetic embeddings",
        2,
        partial(transform, synthetic(4 * k, 768), 1),
    )
    yield "transform, one row of faces", 2, partial(transform, faces(4 * k), 1)
    for as_command in (True, False):
        yield "fit, 8-bit images", 2, partial(eight_bits, as_command)
    orl = Path(os.environ.get("BIGSUB_DATA", ""), "orl")
    if orl.is_dir():
        for kind in (bigsub.ICDCA, bigsub.Fisherfaces):
            yield f"{kind.__name__}, one more ORL image", 20, partial(_one_more, kind, orl)
    else:
        print("BIGSUB_DATA does not name a folder with `orl` in it, so ORL is left out.")
    yield "ICDCA on wine, solved after each row", 1, partial(_row_by_row, True)
    yield "ICDCA on wine, solved at the end", 1, partial(_row_by_row, False)


def _one_more(kind: type, orl: Path) -> tuple[str, Case]:
    data = read("ORL", orl)
    refit = partial(jobs.learn, "LDA", jobs.floats(data.rows), data.labels, {"n_components": None})
    case = cases.one_more(kind(), data.rows, data.labels, 1, {"LDA, a refit": refit})
    return describe(data.rows), case


def _row_by_row(solves_each: bool) -> tuple[str, Case]:
    """Both start from 40% of the rows. `SequentialLda` solves in every call."""
    rows, labels = load_wine(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(rows))
    steps = [(rows[step], labels[step]) for step in np.split(order, range(71, len(rows)))]

    def ours() -> None:
        model = bigsub.ICDCA(2)
        for step in steps:
            model.partial_fit(*step)
            if solves_each:
                solved(model)
        solved(model)

    def theirs() -> None:
        model = SequentialLda(2, np.eye(rows.shape[1]))
        for step in steps:
            model.partial_fit(*step)

    return describe(rows, f"{len(steps)} calls"), Case(ours, {"SequentialLda": theirs})
