"""`bigsub report`: a model as one self-contained page."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.opening import Data
from bigsub.errors import InputError, check_count
from bigsub.execution.compute import Compute
from bigsub.execution.runner import Runner
from bigsub.messages import Progress, silent
from bigsub.methods.comparison import angles_between
from bigsub.methods.features import project
from bigsub.methods.projection import Linear
from bigsub.methods.published import Published
from bigsub.methods.registry import method_named
from bigsub.output import sections
from bigsub.output.files import check_output, replacing
from bigsub.output.page import Section, render
from bigsub.recognition.matching import Matcher
from bigsub.recognition.scoring import Scores, score
from bigsub.storage.ids import IdSet
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.text import UNLABELLED

MOST_FACES = 100
GREY_DOTS = 1500
DOTS_A_COLOUR = 60
TOP_RANK = 20
#: What a run has not recorded of a version is measured, for so many of the last.
MEASURED_VERSIONS = 10


@dataclass(frozen=True)
class Reported:
    out: str
    version: int
    n_photographs: int


def report(
    model: Location,
    out: Location,
    *,
    test: Location | Data | None = None,
    faces: int = 8,
    version: int | None = None,
    overwrite: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Reported:
    """Write a self-contained web page about a model.

    It shows the components, their variances, reconstructions, a scatter plot of the features, and
    the changes between versions.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    out : str or path-like
        The .html file to write.
    test : str, path-like or Data, default=None
        Labelled images that the model was not fitted on. They add the accuracy and the worst
        mistakes to the page.
    faces : int, default=8
        The largest number of mistakes to show as photographs, from 0 to 100. It also limits the
        reconstructions, of which there are at most 6. With 0, the page has no photographs.
    version : int, default=None
        The version of the model. By default, it is the published one.
    overwrite : bool, default=False
        Whether to replace `out` if it exists.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Reported
        Its fields are `out`, `version` and `n_photographs` (the number embedded in the page).

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> _ = bigsub.fit("store", "model", n_components=10)
    >>> bigsub.report("model", "report.html", faces=0)
    Reported(out='report.html', version=1, n_photographs=0)
    """
    check_count("faces", faces, least=0, most=MOST_FACES)
    path, opened = check_output(out, (".html", ".htm"), overwrite), Model(model)
    published = Published.of(opened, version).shown()
    if not published.projection.rank:
        raise InputError(f"{model} has no components, so there is nothing to show.")
    tested = None if test is None else published.rows_of(published.open_data(test))
    training = _training(published, needed=tested is not None)
    with (compute or Compute()).runner(
        *filter(None, [training, tested]), places=[model], progress=progress
    ) as runner:
        made = _Sections(published, training, tested, faces, runner)
        parts = [*made.of_model(), *made.of_test(), made.of_versions(opened)]
    title = f"{opened.folder.name}, version {published.version.number}"
    with replacing(path) as draft:
        draft.write_text(render(title, made.facts, parts), "utf-8")
    return Reported(str(out), published.version.number, sum(part.n_photographs for part in parts))


def _training(published: Published, *, needed: bool) -> Dataset | None:
    try:
        return published.gallery_data(None).rows
    except InputError:
        if needed:
            raise
        return None


class _Sections:
    def __init__(
        self,
        published: Published,
        training: Dataset | None,
        test: Dataset | None,
        faces: int,
        runner: Runner,
    ) -> None:
        self.published, self.training, self.test = published, training, test
        self.runner, self.scree = runner, published.projection.scree()
        self.has_shape = len(published.format.shape) > 1
        self.faces = faces * self.has_shape
        snapshot, summary = published.version.snapshot, published.version.summary
        self.facts = {
            "Method": method_named(snapshot.method).title,
            "Images": f"{snapshot.n_samples:,} of {snapshot.format.size}",
            "Components": f"{summary['n_components']:,}",
        } | (self.scree.totals if self.scree else {})

    def of_model(self) -> list[Section]:
        model, stored = self.published.projection, self.published.format
        parts = [sections.spectrum(self.scree, model.rank)] if self.scree else []
        if isinstance(model, Linear) and self.has_shape:
            parts.insert(0, sections.components(model, stored.shape))
        if self.training:
            parts.append(self._scatter(self.training))
        rows = self.test or self.training
        if isinstance(model, Linear) and model.variance_shares is not None and self.faces and rows:
            examples = rows.sampled(min(self.faces, 6)).read()
            parts.append(
                sections.reconstructions(model, examples, stored, held_out=bool(self.test))
            )
        return parts

    def of_test(self) -> list[Section]:
        if not self.test or not self.training:
            return []
        scores = self._scores(self.published, self.test, TOP_RANK)
        if scores.accuracy is None or len(set(self.training.labels())) < 2:
            raise InputError("The test images must show some of the model's people, two at least.")
        self.facts["Accuracy"] = f"{scores.accuracy:.1%}"
        strangers, seen = int(scores.strangers.sum()), int(scores.in_gallery.sum())
        asides = f" {strangers:,} of other people are not scored." * bool(strangers)
        asides += f" {seen:,} are not held out." * bool(seen)
        wrong, nearest = np.flatnonzero(scores.scored & ~scores.right), scores.matches
        worst = []
        for probe in wrong[np.argsort(nearest.distances[wrong, 0])][: self.faces or 8].tolist():
            pair = _row(self.test, probe), _row(self.training, int(nearest.rows[probe, 0]))
            pixels = [row.read()[0] for row in pair] if self.faces else []
            told = pair[0].names()[0], scores.labels[probe], pair[1].labels()[0]
            worst.append(sections.Mistake(*told, nearest.distances[probe, 0], pixels))
        curve = sections.ranks(scores.rank_accuracy(), int(scores.scored.sum()), asides)
        return [curve, sections.mistakes(worst, self.published.format)]

    def of_versions(self, model: Model) -> Section:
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
            count = version.snapshot.n_samples
            steps.append(sections.Step(version.number, version.time, count, accuracy, angle))
        return sections.versions(steps)

    def _scatter(self, training: Dataset) -> Section:
        labels, rng = training.labels(), np.random.default_rng(0)
        people, n_people = sections.coloured_people(labels), len(set(labels) - {UNLABELLED})
        self.facts["Labels"] = f"{n_people:,}"
        groups = [np.flatnonzero(labels == label)[:DOTS_A_COLOUR] for label in people]
        chosen = np.unique(np.concatenate([*groups, rng.permutation(len(labels))[:GREY_DOTS]]))
        rows = training.select(IdSet.of(training.ids.array()[chosen]))
        runs = project(self.published.projection, rows, self.runner)
        return sections.scatter(
            np.concatenate([r.values for r in runs]), labels[chosen], people, n_people
        )

    def _scores(self, published: Published, test: Dataset, top: int) -> Scores:
        # By nearest image, so that a mistake has one to show.
        matcher = Matcher(
            "neighbor", Matcher.chosen(None, None, published.version.threshold).metric
        )
        return score(published, test, matcher, self.runner, top)


def _row(data: Dataset, position: int) -> Dataset:
    return data.select(data.ids.at(IdSet.span(position, position + 1)))
