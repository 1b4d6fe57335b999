"""Feeding models step by step, and scoring them at each step."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, TransformerMixin, clone

from pipelines.experiments.data import Labelled

#: For each table, for each of its rows, a value for each column.
Results = dict[str, dict[str, dict[int, float]]]
#: The first paper's own settings.
PAPERS = {"spare": 0, "center": "fixed"}


class BatchPca(TransformerMixin, BaseEstimator):
    """Through the n x n Gram matrix, as the first paper's batch method is."""

    def __init__(self, k: int, center: bool = True) -> None:
        self.k, self.center = k, center

    def fit(self, X: np.ndarray, y: object = None) -> "BatchPca":
        self.mean_ = X.mean(axis=0) * self.center
        rows, k = X - self.mean_, min(self.k, len(X) - 1)
        values, vectors = top_eigenpairs(rows @ rows.T, k)
        self.components_ = (vectors / np.sqrt(values)).T @ rows
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean_) @ self.components_.T


def top_eigenpairs(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - k, len(matrix) - 1))
    return values[::-1], vectors[:, ::-1]


@dataclass
class Contender:
    """`way` is "blocks", "rows" (one at a time), "refit" or "frozen" (after the first step)."""

    model: Any
    way: str = "blocks"
    #: A batch method that is fitted on the model's features, at each step.
    then: Any = None

    def take(self, new: Labelled, seen: Labelled) -> None:
        is_first = len(new.rows) == len(seen.rows)
        if self.way == "refit" or (is_first and self.way == "frozen"):
            self.model = clone(self.model).fit(seen.rows, seen.labels)
        elif self.way != "frozen":
            parts = len(new.rows) if self.way == "rows" and not is_first else 1
            for rows in np.array_split(np.arange(len(new.rows)), parts):
                self.model.partial_fit(new.rows[rows], new.labels[rows])
        # A step includes the new projection, which bigsub works out only when it is used.
        self.model.transform(new.rows[:1])

    def features(self, seen: Labelled, test: Labelled) -> list[np.ndarray]:
        features = [self.model.transform(part.rows) for part in (seen, test)]
        if self.then is None:
            return features
        return list(map(clone(self.then).fit(features[0], seen.labels).transform, features))


def nearest_mean(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The first paper's minimum distance classifier."""
    people = np.unique(labels)
    return people[cdist(test, [train[labels == one].mean(axis=0) for one in people]).argmin(axis=1)]


def nearest_neighbor(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    return labels[cdist(test, train).argmin(axis=1)]


def follow(
    data: Labelled,
    steps: Sequence[np.ndarray],
    tests: Sequence[np.ndarray],
    contenders: dict[str, Contender],
    classify: Callable[..., np.ndarray] = nearest_mean,
    after_step: Callable[[Labelled], None] = lambda seen: None,
) -> tuple[dict[str, dict[int, float]], dict[str, dict[int, float]]]:
    """Each contender's accuracy in percent, and its milliseconds, by the number of rows seen."""
    accuracy, cost = ({name: {} for name in contenders} for _ in range(2))
    for number, (step, test) in enumerate(zip(steps, tests, strict=True), 1):
        new, seen, test = data[step], data[np.concatenate(steps[:number])], data[test]
        for name, contender in contenders.items():
            started = time.perf_counter()
            contender.take(new, seen)
            cost[name][len(seen.rows)] = 1000 * (time.perf_counter() - started)
            known, probes = contender.features(seen, test)
            right = classify(known, seen.labels, probes) == test.labels
            accuracy[name][len(seen.rows)] = 100 * float(right.mean())
        after_step(seen)
    return accuracy, cost
