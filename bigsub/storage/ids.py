"""The ids of stored objects, and sets of row ids, in which millions of rows take a few bytes."""

from __future__ import annotations

import bisect
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Annotated

import msgspec
import numpy as np

#: An opaque name. Checked on reading, so that a manifest can never point outside its folder.
Id = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]


@dataclass(frozen=True)
class IdSet:
    """Ascending, disjoint, half-open ranges. Build one with `span`, `of` or the operators."""

    ranges: tuple[tuple[int, int], ...] = ()

    @classmethod
    def span(cls, start: int, stop: int) -> IdSet:
        return cls.joining([(start, stop)])

    @classmethod
    def joining(cls, ranges: Iterable[tuple[int, int]]) -> IdSet:
        joined: list[tuple[int, int]] = []
        for start, stop in sorted(ranges):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(joined[-1][1], int(stop)))
            elif start < stop:
                joined.append((int(start), int(stop)))
        return cls(tuple(joined))

    @classmethod
    def of(cls, ids: np.ndarray) -> IdSet:
        ids = np.unique(ids)
        if not len(ids):
            return cls()
        breaks = np.flatnonzero(np.diff(ids) > 1)
        starts, lasts = ids[np.r_[0, breaks + 1]], ids[np.r_[breaks, -1]]
        return cls(tuple(zip(starts.tolist(), (lasts + 1).tolist(), strict=True)))

    @classmethod
    def union(cls, sets: Iterable[IdSet]) -> IdSet:
        return cls.joining(pair for ids in sets for pair in ids.ranges)

    @property
    def start(self) -> int:
        return self.ranges[0][0] if self.ranges else 0

    @property
    def stop(self) -> int:
        return self.ranges[-1][1] if self.ranges else 0

    def __len__(self) -> int:
        return sum(stop - start for start, stop in self.ranges)

    def __or__(self, other: IdSet) -> IdSet:
        return IdSet.union([self, other])

    def __and__(self, other: IdSet) -> IdSet:
        mine = bisect.bisect_right(self.ranges, other.start, key=itemgetter(1))
        theirs = bisect.bisect_right(other.ranges, self.start, key=itemgetter(1))
        shared = []
        while mine < len(self.ranges) and theirs < len(other.ranges):
            (a, b), (c, d) = self.ranges[mine], other.ranges[theirs]
            if max(a, c) < min(b, d):
                shared.append((max(a, c), min(b, d)))
            mine, theirs = (mine + 1, theirs) if b < d else (mine, theirs + 1)
        return IdSet(tuple(shared))

    def __sub__(self, other: IdSet) -> IdSet:
        edges = [0, *(edge for pair in other.ranges for edge in pair), max(self.stop, other.stop)]
        return self & IdSet.joining(zip(edges[::2], edges[1::2], strict=True))

    def array(self) -> np.ndarray:
        starts, stops = np.array(self.ranges, np.int64).reshape(-1, 2).T
        lengths = stops - starts
        return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)

    def positions(self, subset: IdSet) -> IdSet:
        """Where the members of `subset` stand among these ids, counted from 0."""
        if not subset:
            return subset
        starts, stops = np.array(self.ranges).T
        before = np.cumsum(stops - starts) - (stops - starts)
        first, stop = np.array(subset.ranges).T
        home = np.searchsorted(starts, first, side="right") - 1
        shift = before[home] - starts[home]
        return IdSet.joining(zip((first + shift).tolist(), (stop + shift).tolist(), strict=True))

    def pieces(self, size: int) -> Iterator[IdSet]:
        """Consecutive subsets of `size` ids; the last may be shorter."""
        piece: list[tuple[int, int]] = []
        room = size
        for start, stop in self.ranges:
            while start < stop:
                taken = min(room, stop - start)
                piece.append((start, start + taken))
                start, room = start + taken, room - taken
                if not room:
                    yield IdSet(tuple(piece))
                    piece, room = [], size
        if piece:
            yield IdSet(tuple(piece))

    def first(self, count: int) -> IdSet:
        return next(self.pieces(count), IdSet()) if count else IdSet()

    def at(self, positions: IdSet) -> IdSet:
        """The inverse of `positions`."""
        found, before, wanted = [], 0, list(reversed(positions.ranges))
        for start, stop in self.ranges:
            after = before + stop - start
            while wanted and wanted[-1][0] < after:
                first, last = wanted.pop()
                found.append((first - before + start, min(last, after) - before + start))
                if last > after:
                    wanted.append((after, last))
            before = after
        return IdSet.joining(found)

    def shifted(self, step: int) -> IdSet:
        return IdSet(tuple((start + step, stop + step) for start, stop in self.ranges))


def is_id(name: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{32}", name))


def new_id() -> str:
    return secrets.token_hex(16)
