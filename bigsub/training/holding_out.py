"""An accuracy and a threshold for a model that has learnt from every image that there is.

Trial models are fitted without a fifth of the people, who play strangers, and without a fifth of
the images of the others, which are then to be named.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.splits import Splitter
from bigsub.errors import TooLittleError
from bigsub.execution.runner import Runner
from bigsub.messages import note
from bigsub.methods.published import Published
from bigsub.methods.registry import method_of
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
#: With fewer, the trial models are too unlike the real one.
LEAST_STRANGERS = 12
MOST_PAIRED = 400
#: Rounding must not make a stranger of an image that is in the gallery.
LEAST_DISTANCE = 1e-9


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
class _Scores:
    people: np.ndarray
    right: np.ndarray
    #: The distances to the nearest person, of known people and of strangers.
    known: np.ndarray
    strangers: np.ndarray
    #: Between held-out images of different people.
    pairs: np.ndarray
    #: For each trial, the share of all images that its gallery had.
    shares: np.ndarray


def hold_out(
    model: Published,
    data: Dataset,
    runner: Runner,
    rate: float,
    classifier: str = "neighbor",
    metric: str | None = None,
) -> HeldOut:
    """`data` is what the model has learnt from, and `rate` the share of strangers to let in."""
    matcher = Matcher.named(classifier, metric or model.version.metric)
    with runner.quietly():
        trials = _trials(model, data, runner)
        scores = [_scored(matcher, known, held, len(known) / len(data)) for known, held in trials]
    if (found := _judged(scores, matcher, rate, model.version.number)).threshold is None:
        note(
            "There is no threshold, so strangers will get a name. Measuring one takes "
            f"{LEAST_STRANGERS} images of three people or more."
        )
    return found


def _trials(model: Published, data: Dataset, runner: Runner) -> Iterator[tuple[Points, Points]]:
    """The features of each trial's training images and held-out ones, on the model's own scale."""
    splitter, rng = Splitter.of(data), np.random.default_rng(0)
    # A copy may be filed under another person, as the photo of a couple is.
    people, is_labelled = splitter.people, (data.labels() != UNLABELLED) & splitter.is_original
    turns = rng.permutation(people.max() + 1)[people] % FOLDS
    folds, method = splitter.folds(FOLDS, 0), method_of(model.version.snapshot)
    final = points_of(model.projection, data, people, runner).features
    for fold in range(min(math.ceil(FOLDS * ENOUGH_IMAGES / len(data)), FOLDS)):
        strangers = is_labelled & (turns == fold)
        if len(np.unique(people[is_labelled & ~strangers])) < 2:
            strangers[:] = False
        probes = is_labelled & ~strangers & (folds == fold) & (splitter.counts[people] > 1)
        training = splitter.is_original & ~probes & ~strangers
        held = rng.permutation(np.flatnonzero(~training & is_labelled))[: 2 * ENOUGH_IMAGES]
        if len(np.unique(people[training & is_labelled])) < 2 or not len(held):
            continue
        try:
            trial = trial_model(method, data.where(training), runner)
        except TooLittleError:
            continue
        points = points_of(trial, data, people, runner)
        if own := float(points.features[training].var(axis=0).sum()):
            scale = math.sqrt(final[training].var(axis=0).sum() / own)
            points = replace(points, features=scale * points.features)
            yield points[training], points[held]


def _scored(matcher: Matcher, gallery: Points, held: Points, share: float) -> _Scores:
    nearest, is_known = matcher.nearest(held, gallery), np.isin(held.people, gallery.people)
    right, gaps = nearest.people[:, 0] == held.people, nearest.distances[:, 0]
    features, people = prepared(held.features[:MOST_PAIRED], matcher.metric), held.people
    others = (features[:n][people[:n] != people[n]] - features[n] for n in range(len(features)))
    pairs = np.concatenate([distances(apart, matcher.metric) for apart in others])
    known = people[is_known], right[is_known], gaps[is_known]
    return _Scores(*known, gaps[~is_known], pairs, np.array([share]))


def _judged(trials: list[_Scores], matcher: Matcher, rate: float, version: int) -> HeldOut:
    if not trials:
        return HeldOut(np.empty(0, int), np.empty(0, bool), None)
    columns = ([getattr(trial, field.name) for trial in trials] for field in fields(_Scores))
    if len((found := _Scores(*map(np.concatenate, columns))).strangers) < LEAST_STRANGERS:
        return HeldOut(found.people, found.right, None)
    # The real gallery is larger, and so has more chances of being near a stranger.
    share = float(found.shares.mean())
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
    return max(false_accept_threshold(strangers, rate), LEAST_DISTANCE), rate
