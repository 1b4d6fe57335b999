"""How labelled images fare against a gallery."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.opening import Opened
from bigsub.execution.runner import Runner
from bigsub.methods.features import Features, project_then
from bigsub.methods.projection import Projection
from bigsub.methods.published import Published
from bigsub.recognition.gallery import Gallery, with_gallery
from bigsub.recognition.matching import Matcher, Searcher
from bigsub.recognition.search import NOBODY, Matches
from bigsub.storage.text import UNLABELLED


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
        return _share(self.right[self.scored])

    def rates_within(self, threshold: float) -> tuple[float | None, float | None]:
        """The shares of known people's images that are named rightly, and of strangers' named."""
        within = self.matches.distances[:, 0] <= threshold
        identified, accepted = (self.right & within)[self.scored], within[self.strangers]
        return _share(identified), _share(accepted)

    def rank_accuracy(self) -> list[float]:
        hits = self.matches.people[self.scored] == self.truth[self.scored, None]
        return hits.cumsum(axis=1).mean(axis=0).tolist()


def _share(mask: np.ndarray) -> float | None:
    return float(mask.mean()) if len(mask) else None


def score(
    published: Published,
    data: Dataset,
    matcher: Matcher,
    runner: Runner,
    top: int = 1,
    held: Opened | None = None,
) -> Scores:
    """How the labelled images of `data` fare against those `held`, or else the training images."""
    use = partial(score_against, published.projection, data, matcher, runner, top)
    return with_gallery(published, held or published.gallery_data(None), runner, use)


def score_against(
    projection: Projection,
    data: Dataset,
    matcher: Matcher,
    runner: Runner,
    top: int,
    gallery: Gallery,
) -> Scores:
    """Each task projects a run of the images, and goes through the gallery for them."""
    searcher = Searcher(matcher, gallery.unread(), len(gallery.labels))
    cost = len(gallery.people) * projection.n_components
    runs = list(
        project_then(partial(_match, searcher, top), cost, projection, data, runner, "evaluate")
    )
    digests, labels = np.concatenate([digests for _, digests in runs]), data.labels()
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
