"""`bigsub compare`, beside the same grid through scikit-learn's GridSearchCV."""

from functools import partial
from typing import Any

import numpy as np

from bigsub import open_store
from bigsub.data.splits import Splitter
from pipelines.benchmarks.harness import Options, bigsub, in_turn, peer, print_table, stopwatch

COUNTS, SPLITS, PER_LABEL = (5, 10, 20, 30, 39), 10, 5


def grid_search(store: str, jobs: int) -> dict[str, Any]:
    from sklearn.decomposition import PCA, KernelPCA
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import Pipeline

    data = open_store(store).rows
    rows, labels = data.read().astype(np.float32), data.labels().astype(str)
    masks = (Splitter.of(data).training(PER_LABEL, None, seed) for seed in range(SPLITS))
    splits = [(np.flatnonzero(mask), np.flatnonzero(~mask)) for mask in masks]
    counts = [k for k in COUNTS if k < len(set(labels))]
    kernel = KernelPCA(kernel="rbf", gamma=1 / (2 * rows.var(axis=0).sum()))
    grid = [
        {"reduce": [PCA(), kernel, LinearDiscriminantAnalysis()], "reduce__n_components": counts},
        {
            "first": [PCA(100)],
            "reduce": [LinearDiscriminantAnalysis()],
            "reduce__n_components": counts,
        },
    ]
    steps = [("first", "passthrough"), ("reduce", PCA()), ("name", KNeighborsClassifier(1))]
    search = GridSearchCV(Pipeline(steps), grid, cv=splits, n_jobs=jobs, refit=False)
    with stopwatch() as result:
        result["best"] = search.fit(rows, labels).best_score_
    return result


def run(options: Options) -> None:
    """The faces are anything that `ingest` finds labels for, such as ORL's folder."""
    bigsub("ingest", options.faces, store := options.scratch / "store")
    grid = [word for k in COUNTS for word in ("-k", k)]
    grid += ["--per-label", PER_LABEL, "--repeats", SPLITS]
    contenders = {
        "`bigsub compare`, whole command": partial(bigsub, "compare", store, *grid),
        "`GridSearchCV`, its search alone": partial(peer, grid_search, store, 1),
        "The same with `n_jobs=-1`": partial(peer, grid_search, store, -1),
    }
    measured = in_turn(contenders, options.repeats)
    ours = next(iter(measured.values())).result
    ours["best"] = max(one["accuracy"] for one in ours["results"])
    print_table(
        ["", "Time", "Best accuracy"],
        [[name, f"{m.seconds:.1f} s", f"{m.result['best']:.1%}"] for name, m in measured.items()],
    )
