"""`bigsub evaluate`."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from bigsub.dataset import UNLABELLED
from bigsub.engine.compute import Compute
from bigsub.engine.data import Data
from bigsub.engine.job import Job
from bigsub.engine.project import project
from bigsub.errors import InputError
from bigsub.places import Location
from bigsub.progress import Progress, silent
from bigsub.storage.gallery import Gallery
from bigsub.subspace.search import NOBODY, Metric
from bigsub.workflows.matching import Classifier, Matcher
from bigsub.workflows.published import Published


@dataclass(frozen=True)
class Evaluated:
    accuracy: float
    #: The images scored: those of whose person the gallery holds some other image.
    n_images: int
    n_correct: int
    n_unenrolled: int
    n_unlabelled: int
    #: Test images that the gallery holds too. None of them is matched with itself.
    n_in_gallery: int
    version: int


def evaluate(
    model: Location,
    data: Location | Data,
    *,
    gallery: Location | Data | None = None,
    classifier: Classifier = "neighbor",
    metric: Metric = "euclidean",
    version: int | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Evaluated:
    """The share of the labelled images of `data` whose nearest person is the right one."""
    matcher, published = Matcher(classifier, metric), Published.open(model, version)
    opened = published.open_data(data)
    rows = published.rows_of(opened)
    labels = rows.labels()
    _check_labels(labels, opened.path)
    with (compute or Compute()).runner() as runner:
        known = published.gallery(gallery, runner, progress)
        _check_labels(known.labels, "The gallery")
        nearest, probe_digests = [], []
        job = Job(rows, runner, progress=progress)
        for run in project(published.projection, job, stage="evaluate", digests=True):
            nearest.append(matcher.match(run.values, run.digests, known, 1).people[:, 0])
            probe_digests.append(run.digests)
    digests = np.concatenate(probe_digests)
    truth = enrolled_people(labels, digests, known)
    scored = truth != NOBODY
    if not scored.any():
        raise InputError(
            f"The gallery holds no other image of anyone in {opened.path}, such as "
            f"{max(labels)}. Check that both were labelled the same way."
        )
    correct, unlabelled = (
        int(np.sum(scored & (np.concatenate(nearest) == truth))),
        labels == UNLABELLED,
    )
    return Evaluated(
        accuracy=correct / int(scored.sum()),
        n_images=int(scored.sum()),
        n_correct=correct,
        n_unenrolled=int(np.sum(~scored & ~unlabelled)),
        n_unlabelled=int(unlabelled.sum()),
        n_in_gallery=int(np.isin(digests, known.digests).sum()),
        version=published.version.number,
    )


def enrolled_people(labels: np.ndarray, digests: np.ndarray, gallery: Gallery) -> np.ndarray:
    """Each probe's person, or NOBODY if the gallery holds no image of them but the probe itself."""
    numbers = {label: person for person, label in enumerate(gallery.labels) if label != UNLABELLED}
    people = np.array([numbers.get(label, NOBODY) for label in labels])
    shared = np.isin(gallery.digests, digests)
    copies = Counter(zip(gallery.people[shared], gallery.digests[shared], strict=True))
    own = np.array([copies[pair] for pair in zip(people, digests, strict=True)])
    return np.where(np.bincount(gallery.people)[people] > own, people, NOBODY)


def _check_labels(labels: np.ndarray, where: str) -> None:
    named = labels[labels != UNLABELLED]
    if not len(named):
        raise InputError(f"{where} has no labels, so no answer can be checked. Give --labels.")
    if (named == named[0]).all():
        raise InputError(
            f"{where} has only one label, {named[0]}, so an accuracy would mean nothing. If the "
            "person is in the file name, ingest the images again with --labels filename."
        )
