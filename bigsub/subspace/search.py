"""Exact nearest-neighbour search, one block of the gallery at a time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

Metric = Literal["euclidean", "cosine"]
#: Stands for a person or a row where there is none.
NOBODY = -1
#: The most distances held at once.
TILE_ENTRIES = 1 << 21


@dataclass(frozen=True)
class Points:
    """Features, with each row's person (a number) and the digest of its pixels."""

    features: np.ndarray
    people: np.ndarray
    digests: np.ndarray

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice | np.ndarray) -> Points:
        return Points(self.features[rows], self.people[rows], self.digests[rows])


@dataclass(frozen=True)
class Matches:
    """For each probe, the nearest distinct people in order: all arrays are (probes, top)."""

    distances: np.ndarray
    people: np.ndarray
    #: Each person's nearest gallery row.
    rows: np.ndarray


def nearest_people(probes: Points, gallery: Iterable[Points], top: int, metric: Metric) -> Matches:
    """Rank people by their nearest image, leaving out images identical to the probe."""
    shape = len(probes), top
    best = Matches(np.full(shape, np.inf), np.full(shape, NOBODY), np.full(shape, NOBODY))
    features, offset = _prepared(probes.features, metric), 0
    for block in gallery:
        known = _prepared(block.features, metric)
        squares = np.einsum("ij,ij->i", known, known)
        for tile in _tiles(len(probes), len(block)):
            scores = squares - 2 * features[tile] @ known.T
            scores[probes.digests[tile, None] == block.digests] = np.inf
            rows, found = _distinct(scores, block.people[None], top)
            # The expanded square serves to rank, but cancels too badly to be reported.
            exact = _distances(features[tile, None] - known[rows], metric)
            distances = np.hstack([best.distances[tile], np.where(found, exact, np.inf)])
            people = np.hstack([best.people[tile], block.people[rows]])
            rows = np.hstack([best.rows[tile], rows + offset])
            order, found = _distinct(distances.copy(), people, top)
            best.distances[tile] = np.where(found, np.take_along_axis(distances, order, 1), np.inf)
            best.people[tile] = np.where(found, np.take_along_axis(people, order, 1), NOBODY)
            best.rows[tile] = np.where(found, np.take_along_axis(rows, order, 1), NOBODY)
        offset += len(block)
    return best


def nearest_means(
    probes: Points, gallery: Iterable[Points], n_people: int, top: int, metric: Metric
) -> Matches:
    """Rank people by their mean, from which images identical to the probe are left out."""
    sums, counts = np.zeros((n_people, probes.features.shape[1])), np.zeros(n_people)
    copies: dict[int, list[int]] = {}
    for block in gallery:
        np.add.at(sums, block.people, block.features)
        np.add.at(counts, block.people, 1)
        for row in np.flatnonzero(np.isin(block.digests, probes.digests)).tolist():
            copies.setdefault(int(block.digests[row]), []).append(int(block.people[row]))

    means = _prepared(sums / counts[:, None], metric)
    features, squares = _prepared(probes.features, metric), np.einsum("ij,ij->i", means, means)
    shape = len(probes), top
    best = Matches(np.full(shape, np.inf), np.full(shape, NOBODY), np.full(shape, NOBODY))
    for tile in _tiles(len(probes), n_people):
        own_squares = np.einsum("ij,ij->i", features[tile], features[tile])[:, None]
        scores = np.maximum(own_squares + squares - 2 * features[tile] @ means.T, 0)
        for probe, row in enumerate(range(tile.start, tile.stop)):
            holders = copies.get(int(probes.digests[row]), [])
            for person in set(holders):
                times = holders.count(person)
                rest = (sums[person] - times * probes.features[row]) / max(
                    counts[person] - times, 1
                )
                square = np.sum((_prepared(rest[None], metric) - features[row]) ** 2)
                scores[probe, person] = square if counts[person] > times else np.inf
        people, found = _distinct(scores.copy(), np.arange(n_people)[None], top)
        lengths = np.sqrt(np.take_along_axis(scores, people, 1))[..., None]
        best.distances[tile] = np.where(found, _distances(lengths, metric), np.inf)
        best.people[tile] = np.where(found, people, NOBODY)
    return best


def _tiles(n_probes: int, n_known: int) -> Iterable[slice]:
    step = max(TILE_ENTRIES // max(n_known, 1), 1)
    return (slice(start, min(start + step, n_probes)) for start in range(0, n_probes, step))


def _prepared(features: np.ndarray, metric: Metric) -> np.ndarray:
    """Features between which the Euclidean distance ranks as `metric` does."""
    features = np.asarray(features, np.float64)
    if metric == "euclidean":
        return features
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return features / np.where(lengths > 0, lengths, 1)


def _distances(differences: np.ndarray, metric: Metric) -> np.ndarray:
    squares = np.einsum("...k,...k->...", differences, differences)
    return np.sqrt(squares) if metric == "euclidean" else squares / 2


def _distinct(scores: np.ndarray, people: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each row's `top` lowest scores, one a person, and whether each is finite.

    Overwrites `scores`.
    """
    people, probes = np.broadcast_to(people, scores.shape), np.arange(len(scores))
    columns, found = np.zeros((len(scores), top), np.int64), np.zeros((len(scores), top), bool)
    for rank in range(top):
        columns[:, rank] = lowest = scores.argmin(axis=1)
        found[:, rank] = scores[probes, lowest] < np.inf
        if rank + 1 < top:
            scores[people == people[probes, lowest][:, None]] = np.inf
    return columns, found
