"""How labelled images fare against a gallery."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigsub.dataset import UNLABELLED
from bigsub.engine.job import Job
from bigsub.engine.project import Features, project_then
from bigsub.methods.projection import Projection
from bigsub.storage.gallery import Gallery
from bigsub.subspace.search import NOBODY, Matches
from bigsub.workflows.matching import Matcher, Searcher


@dataclass(frozen=True)
class Scores:
    labels: np.ndarray
    matches: Matches
    #: Each probe's person, or NOBODY if the gallery holds no image of them but the probe itself.
    truth: np.ndarray
    in_gallery: np.ndarray

    @property
    def scored(self) -> np.ndarray:
        return self.truth != NOBODY

    @property
    def strangers(self) -> np.ndarray:
        return ~self.scored & (self.labels != UNLABELLED)

    @property
    def right(self) -> np.ndarray:
        return self.scored & (self.matches.people[:, 0] == self.truth)

    @property
    def accuracy(self) -> float | None:
        return float(self.right.sum() / self.scored.sum()) if self.scored.any() else None

    def rank_accuracy(self) -> list[float]:
        hits = self.matches.people[self.scored] == self.truth[self.scored, None]
        return hits.cumsum(axis=1).mean(axis=0).tolist()


def score(projection: Projection, job: Job, gallery: Gallery, matcher: Matcher, top: int) -> Scores:
    """Each task projects a run of the job's images, and goes through the gallery for them."""
    searcher = Searcher(matcher, gallery.unread(), len(gallery.labels))
    cost = len(gallery.people) * projection.n_components
    runs = list(project_then(partial(_match, searcher, top), cost, projection, job, "evaluate"))
    digests, labels = np.concatenate([digests for _, digests in runs]), job.data.labels()
    matches = Matches.joining(matches for matches, _ in runs)
    return Scores(
        labels, matches, _enrolled(labels, digests, gallery), np.isin(digests, gallery.digests)
    )


def _match(searcher: Searcher, top: int, run: Features) -> tuple[Matches, np.ndarray]:
    return searcher.match(run.values, top, run.digests), run.digests


def _enrolled(labels: np.ndarray, digests: np.ndarray, gallery: Gallery) -> np.ndarray:
    numbers = {label: person for person, label in enumerate(gallery.labels) if label != UNLABELLED}
    people = np.array([numbers.get(label, NOBODY) for label in labels])
    shared = np.isin(gallery.digests, digests)
    copies = Counter(zip(gallery.people[shared], gallery.digests[shared], strict=True))
    own = np.array([copies[pair] for pair in zip(people, digests, strict=True)])
    return np.where(np.bincount(gallery.people)[people] > own, people, NOBODY)
