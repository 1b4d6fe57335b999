"""Exact nearest-neighbour search, one block of the gallery at a time.

A float32 product rules out nearly all of a block, with a margin for its rounding. What is left is
ranked in float64.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bigsub.linalg.stack import grouped
from bigsub.linalg.update import EPS32

Metric = Literal["euclidean", "cosine"]
#: Stands for a person or a row where there is none.
NOBODY = -1
#: For a probe that may match any image. A person's mean has the digest 0.
NO_DIGEST = 1
#: The most distances held at once.
TILE_ENTRIES = 1 << 21
PROBE_ROWS = 1024
FIRST_TILE_ROWS = 256


@dataclass(frozen=True)
class Points:
    """Features, with each row's person (a number) and the digest of its pixels."""

    features: np.ndarray
    people: np.ndarray
    digests: np.ndarray
    _screens: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice | np.ndarray) -> Points:
        return Points(self.features[rows], self.people[rows], self.digests[rows])

    def screen(self, metric: Metric) -> np.ndarray:
        """The features and half their squared length, as columns of float32."""
        if metric not in self._screens:
            rows = self.features if metric == "euclidean" else prepared(self.features, metric)
            with np.errstate(over="ignore"):
                self._screens[metric] = np.vstack([rows.T, np.vecdot(rows, rows) / 2], dtype="f4")
        return self._screens[metric]


@dataclass(frozen=True)
class Matches:
    """For each probe, the nearest distinct people in order: all arrays are (probes, top)."""

    distances: np.ndarray
    people: np.ndarray
    #: Each person's nearest gallery row.
    rows: np.ndarray

    @classmethod
    def none(cls, *shape: int) -> Matches:
        return cls(np.full(shape, np.inf), np.full(shape, NOBODY), np.full(shape, NOBODY))

    @classmethod
    def joining(cls, parts: Iterable[Matches]) -> Matches:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __getitem__(self, at: Any) -> Matches:
        return Matches(self.distances[at], self.people[at], self.rows[at])

    def __setitem__(self, at: Any, other: Matches) -> None:
        self.distances[at], self.people[at], self.rows[at] = vars(other).values()

    def bettered_by(self, other: Matches) -> Matches:
        """As many of the nearest people of both. In `other`, a person may occur repeatedly."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        both, best = Matches(*map(np.hstack, pairs)), Matches.none(*self.people.shape)
        for rank in range(best.people.shape[1]):
            best[:, rank] = both[np.arange(len(both.people)), both.distances.argmin(axis=1)]
            both.distances[both.people == best.people[:, rank, None]] = np.inf
        best[~(best.distances < np.inf)] = Matches.none()
        return best


def nearest_people(probes: Points, gallery: Iterable[Points], top: int, metric: Metric) -> Matches:
    """Rank people by their nearest image, leaving out images identical to the probe."""
    best, offset = Matches.none(len(probes), top), 0
    groups = [slice(start, start + PROBE_ROWS) for start in range(0, len(probes), PROBE_ROWS)]
    searches = [_Search(probes[group], best[group], metric) for group in groups]
    for block in gallery:
        for search in searches:
            search.look_at(block, offset)
        offset += len(block)
    return best


class _Search:
    def __init__(self, probes: Points, best: Matches, metric: Metric) -> None:
        self.digests, self.best, self.metric = probes.digests, best, metric
        self.features = prepared(probes.features, metric)
        self.half_squares = np.vecdot(self.features, self.features) / 2
        with np.errstate(over="ignore"):
            self.screen = np.column_stack([-self.features, np.ones(len(probes))]).astype("f4")

    def look_at(self, block: Points, offset: int) -> None:
        for tile in _growing_tiles(len(block), offset, TILE_ENTRIES // len(self.features)):
            # Comparisons are written so that whatever overflowed goes on to float64.
            with np.errstate(over="ignore", invalid="ignore"):
                probes, rows = self._candidates(block[tile], block.screen(self.metric)[:, tile])
            step = TILE_ENTRIES // self.features.shape[1] + 1
            for some in (slice(start, start + step) for start in range(0, len(rows), step)):
                self._rank(probes[some], block, tile.start + rows[some], offset)

    def _candidates(self, tile: Points, known: np.ndarray) -> tuple[np.ndarray, ...]:
        """The pairs of a probe and a row that may change `best`, in order."""
        worst, top = self.best.distances[:, -1], self.best.people.shape[1]
        reach = worst**2 / 2 if self.metric == "euclidean" else worst
        sizes = self.half_squares + known[-1].max()
        margins = np.where(sizes < 1e37, 2 * EPS32 * (len(known) + 4) * sizes + 1e-30, np.inf)
        limits = (reach - self.half_squares + margins).astype("f4")[:, None]
        scores, rows = self.screen @ known, np.arange(len(tile))
        is_far = scores > limits
        if is_far.size - np.count_nonzero(is_far) > max(4 * top * len(scores), is_far.size // 256):
            # Of each person, only the nearest images can matter, and only for the nearest people.
            rows = np.argsort(tile.people, kind="stable")
            scores, slack = scores.take(rows, axis=1), 2 * margins.astype("f4")[:, None]
            if len(copies := np.flatnonzero(np.isin(tile.digests[rows], self.digests))):
                probes, same = np.nonzero(self.digests[:, None] == tile.digests[rows[copies]])
                scores[probes, copies[same]] = np.inf
            _, starts, counts = np.unique(tile.people[rows], return_index=True, return_counts=True)
            lows = np.minimum.reduceat(scores, starts, axis=1) + slack
            if len(starts) > top:
                limits = np.minimum(limits, np.partition(lows, top - 1)[:, top - 1, None])
            is_far = scores > np.repeat(np.minimum(lows, limits), counts, axis=1)
        probes, places = np.divmod(np.flatnonzero(~is_far), len(rows))
        return np.divmod(np.sort(probes * len(rows) + rows[places]), len(rows))

    def _rank(self, probes: np.ndarray, block: Points, rows: np.ndarray, offset: int) -> None:
        gaps = self.features[probes] - prepared(block.features[rows], self.metric)
        is_copy = self.digests[probes] == block.digests[rows]
        exact = np.where(is_copy, np.inf, distances(gaps, self.metric))
        touched, starts, which = np.unique(probes, return_index=True, return_inverse=True)
        places = np.arange(len(probes)) - starts[which]
        new = Matches.none(len(touched), places.max() + 1)
        new[which, places] = Matches(exact, block.people[rows], rows + offset)
        self.best[touched] = self.best[touched].bettered_by(new)


@dataclass(frozen=True)
class ClassMeans:
    """Each person's mean, and all that is needed to leave an image out of it."""

    means: Points
    counts: np.ndarray
    people: np.ndarray
    digests: np.ndarray

    @classmethod
    def of(cls, gallery: Iterable[Points], n_people: int) -> ClassMeans:
        sums, people, digests = np.empty(0), [], []
        for block in gallery:
            sums = sums if len(sums) else np.zeros((n_people, block.features.shape[1]))
            seen, which = np.unique(block.people, return_inverse=True)
            sums[seen] += grouped(block.features, which, np.ones(len(block)), len(seen))
            people.append(block.people)
            digests.append(block.digests)
        counts, numbers = np.bincount(np.concatenate(people)), np.arange(n_people)
        means = Points(sums / counts[:, None], numbers, np.zeros(n_people, np.uint64))
        return cls(means, counts, np.concatenate(people), np.concatenate(digests))

    def nearest(self, probes: Points, top: int, metric: Metric) -> Matches:
        """Rank people by their mean, from which images identical to the probe are left out."""
        holders: dict[int, list[int]] = {}
        for row in np.flatnonzero(np.isin(self.digests, probes.digests)).tolist():
            holders.setdefault(int(self.digests[row]), []).append(int(self.people[row]))
        spare = max((len(set(people)) for people in holders.values()), default=0)
        unseen = Points(probes.features, probes.people, np.full(len(probes), NO_DIGEST, np.uint64))
        found = nearest_people(unseen, [self.means], top + spare, metric)
        for probe, digest in enumerate(probes.digests.tolist()):
            if digest in holders:
                self._leave_out(
                    probes.features[probe], holders[digest], found[probe : probe + 1], metric
                )
        rows = np.full((len(probes), top), NOBODY)
        return Matches(found.distances[:, :top], found.people[:, :top], rows)

    def _leave_out(
        self, probe: np.ndarray, holders: list[int], found: Matches, metric: Metric
    ) -> None:
        ranked = dict(zip(found.people[0].tolist(), found.distances[0].tolist(), strict=True))
        for person in set(holders):
            count, times = self.counts[person], holders.count(person)
            rest = (count * self.means.features[person] - times * probe) / max(count - times, 1)
            gap = distances(np.subtract(*prepared(np.stack([rest, probe]), metric)), metric)
            ranked[person] = float(gap) if count > times else np.inf
        order = sorted((gap, person) for person, gap in ranked.items() if gap < np.inf)
        order = [*order, *[(np.inf, NOBODY)] * found.people.size][: found.people.size]
        found.distances[0], found.people[0] = zip(*order, strict=True)


def prepared(features: np.ndarray, metric: Metric) -> np.ndarray:
    """Features between which the Euclidean distance ranks as `metric` does."""
    features = np.asarray(features, np.float64)
    if metric == "euclidean":
        return features
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return features / np.where(lengths > 0, lengths, 1)


def distances(differences: np.ndarray, metric: Metric) -> np.ndarray:
    """From differences of `prepared` features."""
    squares = np.vecdot(differences, differences)
    return np.sqrt(squares) if metric == "euclidean" else squares / 2


def _growing_tiles(rows: int, before: int, most: int) -> Iterator[slice]:
    """Little can be ruled out at first, so a tile is no longer than all that came before it."""
    start = 0
    while start < rows:
        stop = start + min(max(before + start, FIRST_TILE_ROWS), max(most, 1))
        yield slice(start, stop)
        start = stop
