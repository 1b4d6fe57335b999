"""`bigsub identify`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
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
from bigsub.recognition.probes import Probe, as_probes, probe_blocks
from bigsub.recognition.search import NOBODY
from bigsub.storage.model import Model
from bigsub.storage.place import Location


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
    #: Whether it reconstructs so badly that it is probably no aligned face.
    not_a_face: bool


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
        version, projection = self.published.version, self.published.projection
        threshold = self.searcher.matcher.threshold(threshold, version.threshold)
        if not probes:
            return Identified([], version.number, threshold)
        blocks = (
            (projection.apply(block), self.face_space.doubts(block))
            for block in probe_blocks(probes, self.published.format)
        )
        features, doubts = map(np.concatenate, zip(*blocks, strict=True))
        found = self.searcher.match(features, top)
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

        results = [Identity(p.name, matches(n), bool(doubts[n])) for n, p in enumerate(probes)]
        return Identified(results, version.number, threshold)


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
    """The `top` nearest people within `threshold` for each image."""
    published = Published.of(opened := Model(model), version)
    if threshold is None:
        opened.note_lost_threshold(published.version)
    matcher = Matcher.chosen(classifier, metric, published.version.threshold)
    probes, held = as_probes(images, published.format, align), published.gallery_data(gallery)

    def answer(known: Gallery) -> Identified:
        searcher = Searcher(matcher, known, len(known.labels))
        identifier = Identifier(published, searcher, known.labels, known.names, known.face_space)
        return identifier.identify(probes, top, threshold)

    with (compute or Compute()).runner(held.rows, progress=progress) as runner:
        return with_gallery(published, held, runner, answer)
