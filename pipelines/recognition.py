"""What each method achieves with default settings, on faces of two kinds and on tables.

python -m pipelines.recognition DATA
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from bigsub import ICDCA, Fisherfaces, IncrementalKernelPCA, IncrementalPCA, Reading
from bigsub.recognition.measures import fold_accuracy
from bigsub.recognition.pairs import read_pairs
from bigsub.recognition.search import distances, prepared
from bigsub.storage.locations import place
from pipelines.benchmarks.harness import print_table
from pipelines.experiments.data import Labelled, read, shuffled_ranks
from pipelines.experiments.protocol import nearest_neighbor

METHODS = {
    "`pca`": IncrementalPCA(100),
    "`IncrementalPCA(whiten=True)`": IncrementalPCA(100, whiten=True),
    "`kpca`": IncrementalKernelPCA(100, landmarks=2048),
    "`fisher`": Fisherfaces(),
    "`icdca`": ICDCA(),
}


def identification(model: object, data: Labelled, each: int, splits: int) -> str:
    accuracies = []
    for seed in range(splits):
        train = shuffled_ranks(data.labels, np.random.default_rng(seed)) < each
        features = clone(model).fit(data.rows[train], data.labels[train]).transform(data.rows)
        named = nearest_neighbor(features[train], data.labels[train], features[~train])
        accuracies.append(np.mean(named == data.labels[~train]))
    return f"{np.mean(accuracies):.1%}"


def verification(model: object, lfw: Labelled, archive: Path, folds: int = 10) -> list[str]:
    """For each fold, a model that has seen none of its people, and the other folds' threshold."""
    pairs, accuracies = read_pairs(place(archive), lfw.names), {"euclidean": [], "cosine": []}
    for held_out in (pairs.folds == fold for fold in np.unique(pairs.folds)[:folds]):
        train = ~np.isin(lfw.labels, lfw.labels[pairs.rows[held_out]])
        features = clone(model).fit(lfw.rows[train], lfw.labels[train]).transform(lfw.rows)
        for metric, found in accuracies.items():
            one, other = prepared(features, metric)[pairs.rows.T]
            found.append(100 * fold_accuracy(distances(one - other, metric), pairs.same, held_out))
    return [
        f"{np.mean(a):.1f} ± {np.std(a) / np.sqrt(max(folds - 1, 1)):.1f}%"
        for a in accuracies.values()
    ]


def tables() -> None:
    models = {"`fisher`": Fisherfaces(), "`icdca`": ICDCA(), "LDA": LinearDiscriminantAnalysis()}
    names, lines = ["digits", "wine", "breast_cancer", "iris"], []
    for name in names:
        rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        louder = rows * np.where(np.arange(rows.shape[1]) == 2, 1e6, 1)
        splits = StratifiedShuffleSplit(20, test_size=0.3, random_state=0)
        scores = (
            cross_val_score(make_pipeline(model, KNeighborsClassifier(1)), given, labels, cv=splits)
            for model in models.values()
            for given in (rows, louder)
        )
        lines.append([name, *(f"{score.mean():.1%}" for score in scores)])
    print_table(
        ["", *(name + more for name in models for more in ("", ", a column by 1e6"))], lines
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets; see docs/papers.md")
    logging.getLogger("bigsub").setLevel(logging.ERROR)
    folder = parser.parse_args().data
    orl, yale = read("ORL", folder / "orl"), read("Yale B", folder / "yaleb/frontal_57x47.npz")
    lfw = read("LFWcrop", archive := folder / "lfwcrop_grey.zip", Reading(labels="filename"))
    print_table(
        ["", "ORL", "Yale B", "LFWcrop, euclidean", "LFWcrop, cosine"],
        [
            [
                name,
                identification(model, orl, 5, 20),
                identification(model, yale, 20, 5),
                *verification(model, lfw, archive),
            ]
            for name, model in METHODS.items()
        ],
    )
    tables()


if __name__ == "__main__":
    main()
