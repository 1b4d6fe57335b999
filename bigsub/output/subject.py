"""A model with its training and test images, and the sections that can be made of them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.opening import Data
from bigsub.errors import InputError
from bigsub.execution.compute import Compute
from bigsub.execution.runner import Runner
from bigsub.messages import Progress
from bigsub.methods.comparison import angles_between
from bigsub.methods.features import project
from bigsub.methods.projection import Linear
from bigsub.methods.published import Published
from bigsub.output import curves, sections
from bigsub.output.faces import is_blank
from bigsub.output.page import Section
from bigsub.recognition.matching import Matcher
from bigsub.recognition.measures import Roc
from bigsub.recognition.scoring import Scores, score
from bigsub.recognition.search import prepared
from bigsub.recognition.tested import open_tested
from bigsub.recognition.verification import pair_distances
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.text import UNLABELLED

GREY_DOTS = 1500
DOTS_A_COLOUR = 60
TOP_RANK = 20
#: What a run has not recorded of a version is measured, for so many of the last.
MEASURED_VERSIONS = 10
MOST_PICTURED_ROWS, MOST_PICTURED_VALUES = 2048, 1 << 25
MOST_PAIRED_ROWS = 2000
LISTED_MISTAKES, MOST_MISTAKES_READ = 8, 300


class NothingToShowError(InputError):
    """A section that this model, or these images, cannot give."""


@dataclass
class Subject:
    published: Published
    #: None if they are not to be had.
    training: Dataset | None
    test: Dataset | None
    runner: Runner

    def components(self, count: int) -> Section:
        model, stored = self.published.projection, self.published.format
        count = min(count, model.rank)
        if isinstance(model, Linear) and len(stored.shape) > 1:
            faces = model.mean, model.components[:count], stored.shape
            return sections.components(*faces, model.variance_shares)
        rows = min(MOST_PICTURED_ROWS, max(MOST_PICTURED_VALUES // stored.n_features, 16))
        sample = self.training and self.training.sampled(rows)
        if not sample or not (pictures := model.filled(sample).pictures()):
            raise NothingToShowError(
                "The model's components are no images, and it has no training pictures to show "
                "them by."
            )
        pixels, features = pictures.read().astype(np.float32), self._features(sample)[:, :count]
        patterns = (features - features.mean(axis=0)).T @ pixels
        return sections.patterns(pixels.mean(axis=0), patterns, pictures.format.shape)

    def spectrum(self) -> Section:
        if not (scree := (model := self.published.projection).scree()):
            raise NothingToShowError("This kind of model has no spectrum.")
        return curves.spectrum(scree, model.rank)

    def reconstructions(self, count: int) -> Section:
        model, stored, rows = self.published.projection, self.published.format, self.test
        rebuilds = isinstance(model, Linear) and model.variance_shares is not None
        if not (rebuilds and len(stored.shape) > 1 and count and (rows := rows or self.training)):
            raise NothingToShowError("Reconstructions need a PCA model of pixels, and its images.")
        assert isinstance(model, Linear)
        images = model.filled(rows.sampled(count)).read()
        return sections.reconstructions(model, images, stored, bool(self.test))

    def scatter(self) -> Section:
        if not self.training:
            raise NothingToShowError("The model's training images are not to be had.")
        labels, rng = self.training.labels(), np.random.default_rng(0)
        people, n_people = sections.coloured_people(labels), len(set(labels) - {UNLABELLED})
        groups = [np.flatnonzero(labels == label)[:DOTS_A_COLOUR] for label in people]
        chosen = np.unique(np.concatenate([*groups, rng.permutation(len(labels))[:GREY_DOTS]]))
        features = self._features(self.training.where(chosen))
        return sections.scatter(features, labels[chosen], people, n_people)

    def ranks(self) -> Section:
        scores = self.scores
        strangers, seen = int(scores.strangers.sum()), int(scores.in_gallery.sum())
        asides = f" {strangers:,} of other people are not scored." * bool(strangers)
        asides += f" {seen:,} are not held out." * bool(seen)
        return curves.ranks(scores.rank_accuracy(), int(scores.scored.sum()), asides)

    def roc(self, pairs: Location | None = None) -> Section:
        """Of the listed pairs, or of those of a test image and a training image."""
        test, metric = self._tested(), Matcher.of(self.published).metric
        if pairs is not None:
            listed, gaps = pair_distances(self.published, test, self.runner, pairs, metric)
            return curves.roc(Roc.of(gaps, listed.same), len(gaps))
        assert self.training
        probes = test.sampled(MOST_PAIRED_ROWS)
        # In a large gallery, a sample would hold too few of these people.
        theirs = np.isin(self.training.labels(), list(set(probes.labels())))
        both = probes, self.training.where(theirs).sampled(MOST_PAIRED_ROWS)
        if not theirs.any():
            raise NothingToShowError("The test images show none of the model's people.")
        one, other = (prepared(self._features(rows), metric) for rows in both)
        squares = np.vecdot(one, one)[:, None] + np.vecdot(other, other) - 2 * one @ other.T
        labels, known = (rows.labels().astype(str) for rows in both)
        # A pair of copies would be a success for nothing.
        counts = (labels != UNLABELLED)[:, None] & (known != UNLABELLED)
        counts &= squares > 1e-9 * squares.mean()
        if (same := (labels[:, None] == known)[counts]).all() or not same.any():
            raise NothingToShowError("The test images must show two people at least.")
        return curves.roc(Roc.of(squares[counts], same), len(same))

    def threshold(self) -> Section:
        if not (kept := self.published.version.threshold):
            raise NothingToShowError("The model has no threshold.")
        if not self.test:
            return curves.threshold(kept, None)
        matcher = Matcher.kept(kept)
        is_alike = matcher == Matcher.of(self.published, "neighbor")
        scores = self.scores if is_alike else score(self.published, self.test, matcher, self.runner)
        return curves.threshold(kept, scores)

    def mistakes(self, faces: int) -> Section:
        scores, worst, n_blank = self.scores, list[sections.Mistake](), 0
        wrong, nearest = np.flatnonzero(scores.scored & ~scores.right), scores.matches
        assert self.test and self.training
        # One poor gallery image can cause most of them, and is shown once.
        wrong = wrong[np.argsort(nearest.distances[wrong, 0])]
        wrong = wrong[np.sort(np.unique(nearest.rows[wrong, 0], return_index=True)[1])]
        for probe in wrong[:MOST_MISTAKES_READ].tolist():
            if len(worst) == (faces or LISTED_MISTAKES):
                break
            pair = self.test.where(np.r_[probe]), self.training.where(nearest.rows[probe, :1])
            filled = map(self.published.projection.filled, pair)
            pictures = [shown for row in filled if faces and (shown := row.pictures())]
            if any(is_blank(one.read(), one.format) for one in pictures):
                n_blank += 1
                continue
            told = pair[0].names()[0], scores.labels[probe], pair[1].labels()[0]
            worst.append(sections.Mistake(*told, nearest.distances[probe, 0], pictures))
        return sections.mistakes(worst, n_blank)

    def versions(self, model: Model) -> Section:
        kept, steps = model.versions, []
        for place, version in enumerate(kept):
            accuracy, angle = version.metrics.get("accuracy"), version.metrics.get("mean_angle")
            if not version.metrics and version in kept[-MEASURED_VERSIONS:] and self.training:
                # An old version's data may be gone.
                with suppress(InputError):
                    this = Published.of(model, version.number)
                    if self.test:
                        accuracy = self._scores(this, self.test, 1).accuracy
                    if place:
                        before = Published.of(model, kept[place - 1].number).projection
                        angles = angles_between(before, this.projection, self.training)
                        angle = float(np.mean(angles)) if angles else None
            if accuracy is None and version.threshold:
                accuracy = version.threshold.accuracy
            count = version.snapshot.n_samples
            steps.append(sections.Step(version.number, version.time, count, accuracy, angle))
        return sections.versions(steps)

    @cached_property
    def scores(self) -> Scores:
        scores = self._scores(self.published, self._tested(), TOP_RANK)
        if scores.accuracy is None or not self.training or len(set(self.training.labels())) < 2:
            raise InputError("The test images must show some of the model's people, two at least.")
        return scores

    def _tested(self) -> Dataset:
        if not self.test:
            raise NothingToShowError("This needs held-out images. Give them as `test`.")
        return self.test

    def _scores(self, published: Published, test: Dataset, top: int) -> Scores:
        # By nearest image, so that a mistake has one to show.
        return score(published, test, Matcher.of(published, "neighbor"), self.runner, top)

    def _features(self, rows: Dataset) -> np.ndarray:
        runs = project(self.published.projection, rows, self.runner)
        return np.concatenate([run.values for run in runs])


@contextmanager
def open_subject(
    published: Published, test: Location | Data | None, compute: Compute | None, progress: Progress
) -> Iterator[Subject]:
    if not published.projection.rank:
        raise InputError(f"{published.folder} has no components, so there is nothing to show.")
    with ExitStack() as resources:
        compute, training, rows = compute or Compute(), None, None
        with suppress(*[InputError] * (test is None)):
            training = published.gallery_data(None).rows
        if test is not None:
            tested = resources.enter_context(open_tested(published, test, progress))
            rows, compute = tested.rows, tested.reachable_by(compute)
        data = filter(None, [training, rows])
        runner = compute.runner(*data, places=[published.folder], progress=progress)
        yield Subject(published, training, rows, resources.enter_context(runner))
