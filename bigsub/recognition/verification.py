"""`bigsub evaluate `pairs``: are these two images of one person?"""

from dataclasses import dataclass

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.errors import InputError
from bigsub.execution.runner import Runner
from bigsub.methods.features import project
from bigsub.methods.published import Published
from bigsub.recognition.gallery import number_people
from bigsub.recognition.intervals import Marks
from bigsub.recognition.measures import Roc, best_threshold, false_accept_threshold, judged
from bigsub.recognition.pairs import Pairs, read_pairs
from bigsub.recognition.search import Metric, distances, prepared
from bigsub.storage.locations import place
from bigsub.storage.place import Location


@dataclass(frozen=True)
class Verification:
    #: The mean over folds, each at the threshold that is best for the others.
    accuracy: float
    #: Its 95% interval, which allows for several pairs starting with one person.
    interval: tuple[float, float]
    standard_error: float
    fold_accuracies: list[float]
    auc: float
    equal_error_rate: float
    #: The best over all pairs, or the one for the false-accept rate asked for.
    threshold: float
    true_accept_rate: float
    false_accept_rate: float
    roc: list[dict[str, float]]
    n_pairs: int
    n_images: int
    #: Images of people on whom the model was fitted. None if its data cannot be found.
    n_of_training_people: int | None
    version: int


def pair_distances(
    published: Published, data: Dataset, runner: Runner, file: Location, metric: Metric
) -> tuple[Pairs, np.ndarray]:
    pairs = read_pairs(place(file), data.names())
    if pairs.same.all() or not pairs.same.any() or len(np.unique(pairs.folds)) < 2:
        raise InputError(f"{file} needs several pairs of one person, and several of two people.")
    used, ends = np.unique(pairs.rows, return_inverse=True)
    runs = project(published.projection, data.where(used), runner, stage="evaluate")
    features = prepared(np.concatenate([run.values for run in runs]), metric)
    return pairs, distances(features[ends[:, 0]] - features[ends[:, 1]], metric)


def verify_pairs(
    published: Published,
    data: Dataset,
    runner: Runner,
    file: Location,
    metric: Metric,
    false_accept: float | None,
) -> Verification:
    pairs, gaps = pair_distances(published, data, runner, file, metric)
    same, folds, used = pairs.same, np.unique(pairs.folds), np.unique(pairs.rows)
    right, labels = np.empty(len(same), bool), data.labels()
    for held_out in (pairs.folds == fold for fold in folds):
        right[held_out] = judged(gaps, same, held_out)
    accuracies = [float(right[pairs.folds == fold].mean()) for fold in folds]
    people = number_people(labels[pairs.rows[:, 0]])[1]
    roc, threshold = Roc.of(gaps, same), best_threshold(gaps, same)
    if false_accept is not None:
        threshold = false_accept_threshold(gaps[~same], false_accept)
    return Verification(
        accuracy=float(np.mean(accuracies)),
        interval=Marks.of(right, people).interval(),
        standard_error=float(np.std(accuracies, ddof=1) / np.sqrt(len(folds))),
        fold_accuracies=accuracies,
        auc=roc.area,
        equal_error_rate=roc.equal_error_rate,
        threshold=threshold,
        true_accept_rate=float(np.mean(gaps[same] <= threshold)),
        false_accept_rate=float(np.mean(gaps[~same] <= threshold)),
        roc=roc.points(),
        n_pairs=len(same),
        n_images=len(used),
        n_of_training_people=_trained_on(published, labels[used]),
        version=published.version.number,
    )


def _trained_on(published: Published, labels: np.ndarray) -> int | None:
    try:
        people = set(published.gallery_data(None).rows.labels()) - {""}
    except InputError:
        return None
    return sum(label in people for label in labels)
