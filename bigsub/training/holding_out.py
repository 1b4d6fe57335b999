"""An accuracy and a threshold for a model that has learnt from every image that there is.

Trial models are fitted without a fifth of the people, who play strangers, and without a fifth of
the images of the others, which are then to be named.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.splits import Splitter
from bigsub.errors import TooLittleError
from bigsub.execution.runner import Runner
from bigsub.messages import note
from bigsub.methods.method import Method
from bigsub.recognition.intervals import Marks
from bigsub.recognition.matching import Matcher
from bigsub.recognition.measures import false_accept_threshold
from bigsub.recognition.search import Points, distances, prepared
from bigsub.storage.text import UNLABELLED
from bigsub.storage.versions import Threshold
from bigsub.training.trials import points_of, trial_model

FOLDS = 5
#: More images of either kind would add little but time.
ENOUGH_IMAGES = 2000
LEAST_STRANGERS = 5
MOST_PAIRED = 400


@dataclass(frozen=True)
class HeldOut:
    #: For each image of a known person: who that is, and whether it was named rightly.
    people: np.ndarray
    right: np.ndarray
    #: None with too few people.
    threshold: Threshold | None

    @property
    def accuracy(self) -> float | None:
        return float(self.right.mean()) if len(self.right) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return Marks.of(self.right, self.people).interval() if len(self.right) else None


@dataclass(frozen=True)
class _Trial:
    people: np.ndarray
    right: np.ndarray
    #: The distances to the nearest person, of known people and of strangers.
    known: np.ndarray
    strangers: np.ndarray
    #: Between held-out images of different people.
    pairs: np.ndarray
    #: Of all images, as one number.
    gallery_share: np.ndarray


def hold_out(
    method: Method[Any], data: Dataset, matcher: Matcher, rate: float, version: int, runner: Runner
) -> HeldOut:
    """`rate` is the share of strangers to let in, unless there are too few to measure that."""
    with runner.quietly():
        trials = [vars(trial).values() for trial in _trials(method, data, matcher, runner)]
    columns = list(map(np.concatenate, zip(*trials, strict=True))) or [np.empty(0, int)] * 6
    if len((found := _Trial(*columns)).strangers) < LEAST_STRANGERS:
        note(
            "There is no threshold, so strangers will get a name. Measuring one takes "
            f"{LEAST_STRANGERS} images of three people or more."
        )
        return HeldOut(found.people, found.right, None)
    # The real gallery is larger, and so has more chances of being near a stranger.
    share = float(found.gallery_share.mean())
    distance, accepted = _strictly(found.strangers, rate * share)
    is_named = found.right & (found.known <= distance)
    threshold = Threshold(
        *(distance, matcher.classifier, matcher.metric, rate, version),
        is_held_out=True,
        accuracy=float(found.right.mean()) if len(is_named) else None,
        identification_rate=float(is_named.mean()) if len(is_named) else None,
        false_accept_rate=min(accepted / share, 1.0),
        pair_distance=_strictly(found.pairs, rate)[0] if len(found.pairs) else None,
    )
    return HeldOut(found.people, found.right, threshold)


def _strictly(strangers: np.ndarray, rate: float) -> tuple[float, float]:
    """The threshold for that rate, or else for the least that can be measured; and its rate."""
    rate = max(rate, (1 + 1e-9) / (len(strangers) + 1))
    return false_accept_threshold(strangers, rate), rate


def _trials(
    method: Method[Any], data: Dataset, matcher: Matcher, runner: Runner
) -> Iterator[_Trial]:
    splitter, rng = Splitter.of(data), np.random.default_rng(0)
    people, is_labelled = splitter.people, data.labels() != UNLABELLED
    turns = rng.permutation(people.max() + 1)[people[splitter.originals]] % FOLDS
    folds = splitter.folds(FOLDS, 0)
    for fold in range(min(math.ceil(FOLDS * ENOUGH_IMAGES / len(data)), FOLDS)):
        strangers = is_labelled & (turns == fold)
        if len(np.unique(people[is_labelled & ~strangers])) < 2:
            strangers[:] = False
        probes = is_labelled & ~strangers & (folds == fold) & (splitter.counts[people] > 1)
        training = ~(probes | strangers)[splitter.originals]
        enrolled = np.unique(people[training & is_labelled])
        held = rng.permutation(np.flatnonzero(~training & is_labelled))[: 2 * ENOUGH_IMAGES]
        if len(enrolled) < 2 or not len(held):
            continue
        try:
            model = trial_model(method, data.where(training), runner)
        except TooLittleError:
            continue
        points = points_of(model, data, people, runner)
        nearest = matcher.nearest(points[held], points[training])
        is_known, gaps = np.isin(people[held], enrolled), nearest.distances[:, 0]
        right = (nearest.people[:, 0] == people[held])[is_known]
        pairs = _between_people(points[held[:MOST_PAIRED]], matcher)
        share = training.mean(keepdims=True)
        yield _Trial(people[held][is_known], right, gaps[is_known], gaps[~is_known], pairs, share)


def _between_people(points: Points, matcher: Matcher) -> np.ndarray:
    features, people = prepared(points.features, matcher.metric), points.people
    others = (features[:n][people[:n] != people[n]] - features[n] for n in range(len(points)))
    return np.concatenate([distances(gaps, matcher.metric) for gaps in others])
