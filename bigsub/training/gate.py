"""Whether a new batch, and the model that it leads to, may be published."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.execution.runner import Runner
from bigsub.linalg.axes import principal_axes
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb
from bigsub.linalg.stack import reblock
from bigsub.methods.projection import Linear
from bigsub.methods.published import Published
from bigsub.recognition.scoring import Scores, score
from bigsub.recognition.search import Points, nearest_people
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import pixel_digests
from bigsub.storage.text import UNLABELLED, numbered
from bigsub.training.job_file import Gate

USUAL_MAX_DROP = 0.05
#: By default a batch may agree with its labels this much less often than held-out images do. New
#: people have fewer images to be matched with.
KNOWN_SHARE, NEW_SHARE = 0.7, 0.3
#: ... and it fails only if it falls short by more than chance would explain.
SIGNIFICANCE = 0.001
MOST_CHECKED_ROWS = 2048
MOST_CHECKED_VALUES = 1 << 25
NEW_COMPONENTS, BLOCK_ROWS = 40, 288


@dataclass(frozen=True)
class Agreement:
    """Of `checked` images, how many lie nearest to another with their label."""

    checked: int
    agreed: int

    @classmethod
    def of(cls, agrees: np.ndarray) -> Agreement:
        return cls(len(agrees), int(agrees.sum()))

    def falls_short(self, least: float, usual: float | None) -> bool:
        if self.agreed >= least * self.checked:
            return False
        from scipy.special import bdtr

        return bool(
            usual is None or bdtr(self.agreed, self.checked, min(usual, 0.95)) < SIGNIFICANCE
        )

    def beats(self, chance: float) -> bool:
        from scipy.special import bdtrc

        return bool(bdtrc(self.agreed - 1, self.checked, chance) < SIGNIFICANCE)


def check_batch(
    gate: Gate,
    published: Published,
    enrolled: set[str],
    batch: Dataset,
    usual: Callable[[], float],
    runner: Runner,
) -> tuple[Agreement, list[str]]:
    """Whether a batch's labels are believable, given the `usual` accuracy; and if not, why.

    `enrolled` are the labels of the gallery. Projecting that takes a pass over all its images, so
    it is done only if the batch has one of those people, or if the verdict depends on `usual`.
    """
    batch = batch.sampled(MOST_CHECKED_ROWS)
    labels = batch.labels()
    known, strangers = Agreement(0, 0), labels != UNLABELLED
    if not enrolled.isdisjoint(labels[strangers]):
        # Images that were enrolled since would vouch for each other.
        learnt = published.gallery_data(None, enrolled=False)
        scores = score(published, batch, gate.matcher(published), runner, held=learnt)
        known, strangers = Agreement.of(scores.right[scores.scored]), scores.strangers
    new = _among_new_people(published.projection.filled(batch), labels, strangers)
    failures = partial(_label_failures, gate, known, *new)
    # The higher the accuracy, the more is asked. So what passes at 100% passes at any.
    return known, failures(1.0) and failures(usual())


def _label_failures(
    gate: Gate, known: Agreement, new: Agreement, chance: float, usual: float
) -> list[str]:
    failures, by_default = [], gate.min_agreement is None
    least = KNOWN_SHARE * usual if gate.min_agreement is None else gate.min_agreement
    if known.falls_short(least, usual if by_default else None):
        failures.append(
            f"{known.agreed} of {known.checked} new images of known people match their labels"
        )
    if new.falls_short(least * NEW_SHARE / KNOWN_SHARE, usual / 2) and not new.beats(chance):
        failures.append(f"{new.agreed} of {new.checked} images of new people match each other")
    return failures


def check_model(gate: Gate, new: Scores, old: Scores | None) -> tuple[float | None, list[str]]:
    """The drop in accuracy on the images that both versions can score, and any failures."""
    drop, failures, accuracy = None, [], new.accuracy
    if gate.min_accuracy is not None and (accuracy or 0) < gate.min_accuracy:
        failures.append(f"the accuracy is {accuracy or 0:.1%}, below {gate.min_accuracy:.1%}")
    if old is not None and (both := old.scored & new.scored).any():
        changed = Agreement.of(new.right[both & (old.right != new.right)])
        drop = float((changed.checked - 2 * changed.agreed) / both.sum())
        most = USUAL_MAX_DROP if gate.max_drop is None else gate.max_drop
        if drop > most and (gate.max_drop is not None or changed.falls_short(0.5, 0.5)):
            failures.append(f"the accuracy drops by {drop:.1%}, more than {most:.1%}")
    return drop, failures


def _among_new_people(
    batch: Dataset, labels: np.ndarray, strangers: np.ndarray
) -> tuple[Agreement, float]:
    """Their agreement, and that of random labels.

    The published model may know too few people to tell them apart, so they get their own.
    """
    new = np.flatnonzero(strangers)[: MOST_CHECKED_VALUES // batch.format.n_features]
    people = numbered(labels[new])[1]
    company = np.bincount(people)[people] - 1
    if not company.any():
        return Agreement(0, 0), 0.0
    rows = batch.select(IdSet.of(batch.ids.array()[new]))
    pixels, add = rows.read(), partial(absorb, recipe=Recipe(2 * NEW_COMPONENTS))
    space = reduce(add, reblock([pixels], BLOCK_ROWS), Eigenspace.empty(pixels.shape[1]))
    features = Linear(principal_axes(space, NEW_COMPONENTS).components, space.mean).apply(pixels)
    points = Points(features, people, pixel_digests(pixels))
    nearest = nearest_people(points, [points], 1, "euclidean").people[:, 0]
    chance = float(company[company > 0].mean()) / (len(new) - 1)
    return Agreement.of((nearest == people)[company > 0]), chance
