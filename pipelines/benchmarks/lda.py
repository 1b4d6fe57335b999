"""Discriminants beside scikit-learn's LDA, which runs only on sets that it can hold."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from bigsub import ICDCA, Fisherfaces
from pipelines.benchmarks.harness import (
    Options,
    bigsub,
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
MOST_ROWS_FOR_ONE_MORE = 2000


def sklearn_lda(path: str, labels: str) -> dict[str, Any]:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    rows, classes = load(path), np.load(labels)
    with stopwatch() as result:
        LinearDiscriminantAnalysis().fit(rows, classes)
    return result


def run(options: Options) -> None:
    store, model = options.scratch / "store", options.scratch / "model"
    n = bigsub("ingest", options.faces, store, "--labels", options.labels).result["n_images"]
    contenders = {
        f"`bigsub fit --method {method}`": partial(fresh_fit, store, model, "--method", method)
        for method in ("icdca", "fisher")
    }
    if n <= MOST_BATCH_ROWS:
        contenders["scikit-learn's LDA"] = partial(peer, sklearn_lda, options.faces, options.labels)
    measured = in_turn(contenders, options.repeats)
    print_table(
        [f"{n:,} images", "Seconds", "Peak memory"],
        [[name, f"{m.seconds:.1f}", gigabytes(m)] for name, m in measured.items()],
    )
    for kind in (ICDCA, Fisherfaces) if n <= MOST_ROWS_FOR_ONE_MORE else ():
        rows, labels = np.load(options.faces), np.load(options.labels)
        old = kind().fit(rows[:-1], labels[:-1])
        seconds = seconds_of(
            lambda o=old, r=rows, y=labels: copy(o).partial_fit(r[-1:], y[-1:]).components_, 9
        )
        lead = measured["scikit-learn's LDA"].seconds / seconds
        print(f"{kind.__name__}: one more image takes {seconds:.3f} s, {lead:.1f}× a refit.")
