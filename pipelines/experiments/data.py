"""The experiments' data sets, read through `bigsub.ingest`."""

import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import bigsub
from bigsub import Reading


@dataclass(frozen=True)
class Labelled:
    title: str
    rows: np.ndarray
    labels: np.ndarray
    names: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.title, self.rows[chosen], self.labels[chosen], self.names[chosen])

    def of_people(self, people: int, least_images: int) -> "Labelled":
        """The first so many who have enough images."""
        enough = [label for label, count in Counter(self.labels).items() if count >= least_images]
        return self[np.isin(self.labels, enough[:people])]


def read(title: str, source: Path, reading: Reading | None = None) -> Labelled:
    with tempfile.TemporaryDirectory() as scratch:
        bigsub.ingest(source, f"{scratch}/store", reading)
        store = bigsub.open_store(f"{scratch}/store")
        return Labelled(title, np.asarray(store.images), store.labels.astype(str), store.names)


def shuffled_ranks(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row's place within its group, in a random order."""
    ranks = np.empty(len(groups), int)
    for group in np.unique(groups):
        ranks[groups == group] = rng.permutation(int(np.sum(groups == group)))
    return ranks
