"""The experiment of Allahyar and Yazdi."""

from dataclasses import replace

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bigsub import ICDCA
from pipelines.experiments.data import Labelled, shuffled_ranks
from pipelines.experiments.incremental_lda import (
    BatchGsvdLda,
    GsvdLda,
    SequentialLda,
    SpanningSetLda,
)
from pipelines.experiments.protocol import Contender, Results, follow, nearest_neighbor

TEST_SHARE = 0.3
TIMED_ROWS = 3


def experiment(data: Labelled, k: int, seed: int) -> Results:
    """Three tenths of each class are held out. Of the rest, 40% come first and then 20% a step."""
    rng, name = np.random.default_rng(seed), f"{data.title}, {k} features"
    data = replace(data, rows=data.rows.reshape(len(data.rows), -1).astype(float))
    classes, which, sizes = np.unique(data.labels, return_inverse=True, return_counts=True)
    test = shuffled_ranks(data.labels, rng) < TEST_SHARE * sizes[which]
    order = rng.permutation(np.flatnonzero(~test))
    steps = np.split(order, (np.array([0.4, 0.6, 0.8]) * len(order)).astype(int))
    n, d = data.rows.shape
    span = np.eye(d) if d < n else np.linalg.qr(data.rows.T)[0].T
    lda = LinearDiscriminantAnalysis(n_components=min(k, len(classes) - 1) if d < n else None)
    contenders = {
        "batch LDA": Contender(lda, "refit"),
        "sequential LDA": Contender(SequentialLda(k, span)),
        "batch GSVD-LDA": Contender(BatchGsvdLda(k), "refit"),
        "Kim's": Contender(SpanningSetLda(k)),
        "GSVD-ILDA": Contender(GsvdLda(k)),
        "ICDCA, paper's form": Contender(ICDCA(k, spare=0, units="shared")),
        "ICDCA, our defaults": Contender(ICDCA(k)),
    }
    # The last rows come one at a time, for the time that one takes.
    steps[-1:] = np.split(steps[-1], range(len(steps[-1]) - TIMED_ROWS, len(steps[-1])))
    accuracy, cost = follow(data, steps, [test] * len(steps), contenders, nearest_neighbor)
    singles = range(len(order) - TIMED_ROWS + 1, len(order) + 1)
    return {
        f"{name}: accuracy in %": {
            key: {n: row[n] for n in row if n + 1 not in singles} for key, row in accuracy.items()
        },
        f"{name}: milliseconds for one more row": {
            key: {n: row[n] for n in singles} for key, row in cost.items()
        },
    }
