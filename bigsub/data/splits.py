"""Dividing labelled rows at random. Copies of an image always stay together."""

from dataclasses import dataclass

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.store import StoreRows
from bigsub.storage.image_format import pixel_digests
from bigsub.storage.text import numbered


@dataclass(frozen=True)
class Splitter:
    #: Each row's person, as a number; and the first row with the same pixels.
    people: np.ndarray
    originals: np.ndarray

    @classmethod
    def of(cls, data: Dataset) -> "Splitter":
        is_stored = isinstance(data, StoreRows)
        digests = data.column("digests") if is_stored else map(pixel_digests, data.slabs())  # type: ignore[attr-defined]
        _, first, which = np.unique(
            np.concatenate([np.empty(0, np.uint64), *digests]), True, return_inverse=True
        )
        return cls(numbered(data.labels())[1], first[which])

    @property
    def counts(self) -> np.ndarray:
        """Of each person's different images."""
        return np.bincount(self.people[self.is_original], minlength=self.people.max() + 1)

    def training(self, per_label: int | None, fraction: float | None, seed: int) -> np.ndarray:
        """A mask of so many of each person's images, or of that share and one at least."""
        if fraction is None:
            quota = np.full(len(self.counts), per_label)
        else:
            # Rounding the running total, not each share, keeps the overall fraction right.
            quota = np.diff(np.rint(np.cumsum(self.counts) * fraction), prepend=0).clip(1)
        return self._ranks(np.random.default_rng(seed)) < quota[self.people[self.originals]]

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Each row's fold. A person's images are dealt out in turn."""
        starts = np.cumsum(self.counts) - self.counts
        ranks = self._ranks(np.random.default_rng(seed))
        return (starts[self.people[self.originals]] + ranks) % count

    @property
    def is_original(self) -> np.ndarray:
        return self.originals == np.arange(len(self.originals))

    def _ranks(self, rng: np.random.Generator) -> np.ndarray:
        """Each image's place among its person's, in a random order."""
        rows, counts = np.flatnonzero(self.is_original), self.counts
        order = rows[np.lexsort((rng.random(len(rows)), self.people[rows]))]
        ranks = np.empty(len(self.people), int)
        ranks[order] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
        return ranks[self.originals]
