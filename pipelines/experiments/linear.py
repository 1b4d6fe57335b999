"""Experiments 1 and 2 of Zhao, Yuen and Kwok."""

from dataclasses import replace

import numpy as np
import pywt
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bigsub import CCIPCA, Fisherfaces, IncrementalPCA
from pipelines.experiments.data import Labelled, shuffled_ranks
from pipelines.experiments.protocol import PAPERS, BatchPca, Contender, Results, follow


def flat(data: Labelled) -> Labelled:
    return replace(data, rows=data.rows.reshape(len(data.rows), -1) / 255)


def experiment_1(data: Labelled, seed: int) -> Results:
    """Half of the people at first, then the rest in six steps; four images of each."""
    rng, data, name = np.random.default_rng(seed), flat(data), f"Experiment 1, {data.title}"
    people, trains = rng.permutation(np.unique(data.labels)), shuffled_ranks(data.labels, rng) < 4
    groups = [people[: len(people) // 2], *np.array_split(people[len(people) // 2 :], 6)]
    steps = [np.flatnonzero(trains & np.isin(data.labels, group)) for group in groups]
    tests = [~trains & np.isin(data.labels, np.concatenate(groups[: n + 1])) for n in range(7)]

    results = {}
    for k in (30, 50):
        contenders = {
            "batch PCA": Contender(BatchPca(k), "refit"),
            "batch PCA, uncentred": Contender(BatchPca(k, center=False), "refit"),
            "paper's settings": Contender(IncrementalPCA(k, **PAPERS)),
            "our defaults": Contender(IncrementalPCA(k)),
        }
        if k == 30:
            # Without a batch size, single rows would be held back and learnt together.
            singly = IncrementalPCA(k, batch_size=len(steps[0]), **PAPERS)
            contenders["paper's, one at a time"] = Contender(singly, "rows")
            contenders["frozen"] = Contender(BatchPca(k), "frozen")
        accuracy, cost = follow(data, steps, tests, contenders)
        results[f"{name}: accuracy in %, {k} components"] = accuracy
        if k == 30:
            results[f"{name}: milliseconds a step, 30 components"] = cost

    # The paper takes 100 components from 108 degrees of freedom within classes.
    n_pca, lda = 100 * (len(steps[0]) - len(groups[0])) // 108, LinearDiscriminantAnalysis()
    contenders = {
        "batch PCA and LDA": Contender(BatchPca(n_pca), "refit", lda),
        "paper's settings": Contender(IncrementalPCA(n_pca, **PAPERS), then=lda),
        "our defaults": Contender(Fisherfaces(n_pca=n_pca)),
    }
    return results | {
        f"{name}: accuracy in %, Fisherfaces": follow(data, steps, tests, contenders)[0]
    }


def halved_twice(data: Labelled) -> Labelled:
    """Two steps of the Daubechies-2 wavelet take 112x92 to the paper's 30x25."""
    return replace(data, rows=pywt.wavedec2(data.rows.astype(float), "db2", level=2)[0])


def experiment_2(data: Labelled, seed: int) -> Results:
    """Two images of each person at first, then one more at a time, up to six of their eight."""
    rng, data, name = np.random.default_rng(seed), flat(data), f"Experiment 2, {data.title}"
    ranks = shuffled_ranks(data.labels, rng)
    # CCIPCA depends on the order of the rows.
    steps = [rng.permutation(np.flatnonzero(np.isin(ranks, new))) for new in ((0, 1), 2, 3, 4, 5)]
    tests = [(ranks > last) & (ranks < 8) for last in range(1, 6)]
    results = {}
    for k in (50, 100):
        contenders = {
            "batch PCA": Contender(BatchPca(k), "refit"),
            "paper's settings": Contender(IncrementalPCA(k, **PAPERS)),
            "our defaults": Contender(IncrementalPCA(k)),
            "CCIPCA": Contender(CCIPCA(k)),
        }
        results[f"{name}: accuracy in %, {k} components"] = follow(data, steps, tests, contenders)[
            0
        ]
        batch = contenders.pop("batch PCA").model.components_
        results[f"{name}: correlation with batch PCA, {k} components"] = {
            key: dict(enumerate(np.abs(np.vecdot(contender.model.components_, batch)), 1))
            for key, contender in contenders.items()
        }
    return results
