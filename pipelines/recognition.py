"""What each method achieves with default settings, on faces and on tables.

python -m pipelines.recognition DATA
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bigsub
from bigsub import Reading
from bigsub.data.splits import Splitter
from bigsub.execution.compute import Compute
from bigsub.recognition.measures import judged
from bigsub.recognition.pairs import read_pairs
from bigsub.recognition.search import distances, prepared
from bigsub.storage.locations import place
from bigsub.training.request import FitRequest
from bigsub.training.trials import points_of, trial_model
from pipelines.benchmarks.harness import print_table
from pipelines.experiments.data import read
from pipelines.experiments.protocol import nearest_neighbor
from pipelines.experiments.shrunk_lda import shrunk_lda

METHODS = "pca", "pca:whiten", "kpca:landmarks=2048", "fisher", "icdca"
SPLITS = 10
#: Wider rows would take scikit-learn's own shrinkage minutes for each fit.
MOST_COLUMNS = 1024
#: For each set: its file, how to read it, and the training images of each class.
SETS = {
    "ORL": ("orl", Reading(), 5),
    "Yale B": ("yaleb/frontal_57x47.npz", Reading(), 20),
    "Yale B, mixed poses": ("yaleb/poses_30x20.npz", Reading(), 20),
    "ORL at 32x32": ("formats/ORL_32x32.mat", Reading(), 5),
    "ORL at 64x64": ("formats/olivetti_faces.npz", Reading(), 5),
    "Yale at 64x64": ("formats/Yale_64x64.mat", Reading(), 5),
    "Faces and others, 19x19": ("formats/faces.hdf5", Reading(labels="isface"), 500),
    "LFW's photos, detected, at 56x56": ("lfw_photos.zip", Reading(size=56, include=["known"]), 7),
    "COIL-20": ("COIL20.mat", Reading(), 10),
    "Iris": ("uci/bezdekIris.data", Reading(), 25),
    "Pima": ("uci/pima-indians-diabetes.data.csv", Reading(), 150),
    "Breast-W": ("uci/breast-cancer-wisconsin.data", Reading(drop=[1], skip_bad=True), 150),
}


def ingested(source: Path, reading: Reading, scratch: Path) -> Path:
    if source.name == "lfw_photos.zip":
        reading = replace(reading, detector=source.parent / "models/yunet_n_dynamic.onnx")
    bigsub.ingest(source, store := Path(tempfile.mkdtemp(dir=scratch)), reading)
    return store


def identification(store: Path, each: int, methods: tuple[str, ...], **how: str) -> list[str]:
    found = bigsub.compare(store, method=methods, per_label=each, repeats=SPLITS, **how)
    return [f"{one.accuracy:.1%}" for one in found.results]


def verification(method: str, store: Path, archive: Path, folds: int = 10) -> list[str]:
    """For each fold, a model that has seen none of its people, and the other folds' threshold."""
    rows, accuracies = bigsub.open_store(store).rows, {"euclidean": [], "cosine": []}
    pairs, labels = read_pairs(place(archive), rows.names()), rows.labels().astype(str)
    for held_out in (pairs.folds == fold for fold in np.unique(pairs.folds)[:folds]):
        train = rows.where(~np.isin(labels, labels[pairs.rows[held_out]]))
        with Compute().runner() as runner:
            model = trial_model(FitRequest.parsed(method).resolved(None), train, runner)
            features = points_of(model, rows, labels, runner).features
        for metric, found in accuracies.items():
            one, other = prepared(features, metric)[pairs.rows.T]
            found.append(100 * judged(distances(one - other, metric), pairs.same, held_out).mean())
    return [
        f"{np.mean(a):.1f} ± {np.std(a) / np.sqrt(max(folds - 1, 1)):.1f}%"
        for a in accuracies.values()
    ]


def beside_shrinkage(store: Path, each: int) -> list[str]:
    """On the same splits: by the nearest neighbour, and then by the nearest mean."""
    data = bigsub.open_store(store).rows
    rows, labels, scores = data.read().astype(float), data.labels().astype(str), []
    for train in (Splitter.of(data).training(each, None, seed) for seed in range(SPLITS)):
        named = [shrunk_lda(rows[train], labels[train], rows[~train])]
        if rows.shape[1] <= MOST_COLUMNS:
            lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")
            features = lda.fit(rows[train], labels[train]).transform(rows)
            named.append(nearest_neighbor(features[train], labels[train], features[~train]))
        scores.append(np.mean(named == labels[~train], axis=1))
    predicted, nearest = [*(f"{score:.1%}" for score in np.mean(scores, axis=0)), ""][:2]
    ours = [identification(store, each, ("icdca",), classifier=c)[0] for c in ("neighbor", "mean")]
    return [ours[0], nearest, ours[1], predicted]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets; see docs/papers.md")
    logging.getLogger("bigsub").setLevel(logging.ERROR)
    folder = parser.parse_args().data
    archive, lines = folder / "lfwcrop_grey.zip", []
    with tempfile.TemporaryDirectory() as scratch:
        for features, methods in {"pixels": METHODS, "lbp": ("pca", "fisher", "icdca")}.items():
            orl, yale = (
                identification(
                    ingested(folder / file, replace(how, features=features), scratch), each, methods
                )
                for file, how, each in (SETS["ORL"], SETS["Yale B"])
            )
            lfw = ingested(archive, Reading(labels="filename", features=features), scratch)
            for method, *scores in zip(methods, orl, yale, strict=True):
                lines.append(
                    [features, f"`{method}`", *scores, *verification(method, lfw, archive)]
                )
        print_table(["", "", "ORL", "Yale B", "LFWcrop, euclidean", "LFWcrop, cosine"], lines)
        stores = {
            name: (ingested(folder / file, how, scratch), each)
            for name, (file, how, each) in SETS.items()
        }
        many = read("", archive, Reading(labels="filename")).of_people(100, least_images=20)
        bigsub.ingest(many.rows, frequent := Path(scratch, "frequent"), labels=many.labels)
        stores["LFWcrop, people with 20 images"] = frequent, 10
        print_table(
            ["", "ICDCA, neighbour", "LDA, neighbour", "ICDCA, mean", "LDA's `predict`"],
            [[name, *beside_shrinkage(*entry)] for name, entry in stores.items()],
        )


if __name__ == "__main__":
    main()
