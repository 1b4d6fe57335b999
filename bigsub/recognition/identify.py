"""`bigsub identify`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bigsub.data.opening import Data
from bigsub.errors import check_count
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, silent
from bigsub.methods.published import Published
from bigsub.recognition.face_space import FaceSpace
from bigsub.recognition.gallery import Gallery, with_gallery
from bigsub.recognition.matching import Matcher, Searcher
from bigsub.recognition.probes import Probe, as_probes, sightings
from bigsub.recognition.search import NOBODY
from bigsub.storage.model import Model
from bigsub.storage.place import Location

BLOCK_ROWS, BLOCK_VALUES = 1024, 1 << 24


@dataclass(frozen=True)
class Match:
    label: str
    #: The person's nearest image. None when people are compared by their means.
    name: str | None
    distance: float


@dataclass(frozen=True)
class Identity:
    image: str
    #: Empty for a stranger.
    matches: list[Match]
    #: Whether no face was found; or it reconstructs so badly that it is probably no aligned face.
    not_a_face: bool
    #: The left, top, width and height of a face that was detected.
    box: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class Identified:
    results: list[Identity]
    version: int
    threshold: float | None

    def __len__(self) -> int:
        return len(self.results)

    def __iter__(self) -> Iterator[Identity]:
        return iter(self.results)

    def __getitem__(self, number: int) -> Identity:
        return self.results[number]


@dataclass(frozen=True)
class Identifier:
    """One version of a model with its gallery: all that goes into an answer."""

    published: Published
    searcher: Searcher
    #: Of each person, and of some gallery rows.
    labels: np.ndarray
    names: Callable[[np.ndarray], np.ndarray]
    face_space: FaceSpace

    def identify(self, probes: list[Probe], top: int, threshold: float | None) -> Identified:
        check_count("top", top)
        version = self.published.version
        threshold = self.searcher.matcher.threshold(threshold, version.threshold)
        stored = self.published.format
        seen = (face for probe in probes for face in sightings(probe, self.published))
        step, results = min(max(BLOCK_VALUES // stored.n_features, 1), BLOCK_ROWS), []
        while block := list(islice(seen, step)):
            rows = [face.row for face in block if face.row is not None]
            answers = iter(self._answers(np.stack(rows), top, threshold) if rows else ())
            for face in block:
                answer = ([], True) if face.row is None else next(answers)
                results.append(Identity(face.name, *answer, face.box))
        return Identified(results, version.number, threshold)

    def _answers(
        self, block: np.ndarray, top: int, threshold: float | None
    ) -> Iterable[tuple[list[Match], bool]]:
        found = self.searcher.match(self.published.projection.apply(block), top)
        rows = np.unique(found.rows[found.rows != NOBODY])
        names = dict(zip(rows.tolist(), self.names(rows), strict=True))

        def matches(probe: int) -> list[Match]:
            columns = (
                column[probe].tolist() for column in (found.people, found.rows, found.distances)
            )
            return [
                Match(self.labels[person], names.get(row), distance)
                for person, row, distance in zip(*columns, strict=True)
                if person != NOBODY and (threshold is None or distance <= threshold)
            ]

        # A detector is the better judge of what is a face.
        has_detector = self.published.format.picture.detector
        doubts = [False] * len(block) if has_detector else self.face_space.doubts(block).tolist()
        return zip(map(matches, range(len(block))), doubts, strict=True)


def identify(
    model: Location,
    images: Any,
    *,
    top: int = 1,
    threshold: float | None = None,
    gallery: Location | Data | None = None,
    classifier: str | None = None,
    metric: str | None = None,
    align: Location | None = None,
    version: int | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Identified:
    """Name the people in the gallery who are nearest to each image.

    For repeated calls, `Recognizer` is faster, because it keeps the gallery in memory.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    images : path, bytes, Pillow image or array, or a list of these
        One image or several. A path names an image file or a folder of them, and bytes are the
        content of a file. An array has shape (height, width) for one grey image, or
        (n_images, height, width) or (n_images, n_features) for several. Images get the same
        preprocessing as the model's training images. Ready descriptors are taken as they are, and
        a .npy file stands for its array.
    top : int, default=1
        The number of different people to name for each image.
    threshold : float, default=None
        The largest distance that counts as a match. By default, it is the one that `evaluate` kept
        with the version, if any. Infinity turns it off.
    gallery : str, path-like or Data, default=None
        The labelled images to compare with. By default, they are those that the model's version was
        fitted on.
    classifier : {"neighbor", "mean"}, default=None
        Compare with each gallery image, or with each person's mean. The default is the choice that
        was kept with the version's threshold, or else "neighbor".
    metric : {"euclidean", "cosine"}, default=None
        The distance between features. The default is the choice that was kept with the version's
        threshold, or else the one that suits the model.
    align : str or path-like, default=None
        A table of each image's eye and mouth positions, if the model's images were aligned.
    version : int, default=None
        The version of the model. By default, it is the published one.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Identified
        A sequence with an item for each image or, if the model detects faces, for each face.
        An item has `image` (its name), `box` (left, top, width, height), `not_a_face` and
        `matches`, which is nearest first, and empty for a stranger. Each match has a `label`, a
        `distance` and the `name` of that person's nearest image. The result also has the `version`
        and the `threshold` that were used. See docs/json.md.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> _ = bigsub.fit(bigsub.Data("store", rows=":1000"), "model", n_components=20)
    >>> result = bigsub.identify("model", digits.images[1000:1003])
    >>> [found.matches[0].label for found in result]
    ['1', '4', '0']
    """
    published = Published.of(opened := Model(model), version)
    if threshold is None:
        opened.note_lost_threshold(published.version)
    matcher = Matcher.of(published, classifier, metric)
    probes, held = as_probes(images, published.format, align), published.gallery_data(gallery)

    def answer(known: Gallery) -> Identified:
        searcher = Searcher(matcher, known, len(known.labels))
        identifier = Identifier(published, searcher, known.labels, known.names, known.face_space)
        return identifier.identify(probes, top, threshold)

    with (compute or Compute()).runner(held.rows, progress=progress) as runner:
        return with_gallery(published, held, runner, answer)
