"""`bigsub identify`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigsub.dataset import pixel_digests
from bigsub.engine.compute import Compute
from bigsub.engine.data import Data
from bigsub.methods.checks import check_count
from bigsub.notes import counted, note
from bigsub.places import Location
from bigsub.progress import Progress, silent
from bigsub.subspace.search import NOBODY, Metric
from bigsub.workflows.matching import Classifier, Matcher
from bigsub.workflows.probes import probe_files, read_probe
from bigsub.workflows.published import Published


@dataclass(frozen=True)
class Match:
    label: str
    #: The person's nearest image. None when people are compared by their means.
    name: str | None
    distance: float


@dataclass(frozen=True)
class Identity:
    image: str
    matches: list[Match]


@dataclass(frozen=True)
class Identified:
    results: list[Identity]
    version: int


def identify(
    model: Location,
    images: Location | Sequence[Location],
    *,
    top: int = 1,
    gallery: Location | Data | None = None,
    classifier: Classifier = "neighbor",
    metric: Metric = "euclidean",
    version: int | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Identified:
    """The `top` nearest people for each image file. No image is matched with itself."""
    check_count("--top", top)
    matcher, published = Matcher(classifier, metric), Published.open(model, version)
    paths = list(probe_files([images] if isinstance(images, str | os.PathLike) else images))
    features, digests = [], []
    for start in range(0, len(paths), 256):
        pixels = np.stack(
            [read_probe(path, published.format) for path in paths[start : start + 256]]
        )
        features.append(published.projection.apply(pixels))
        digests.append(pixel_digests(pixels))
    with (compute or Compute()).runner() as runner:
        known = published.gallery(gallery, runner, progress)
        found = matcher.match(np.concatenate(features), np.concatenate(digests), known, top)
        rows = np.unique(found.rows[found.rows != NOBODY])
        names = dict(zip(rows, known.names(rows), strict=True))
    if own := int(np.isin(np.concatenate(digests), known.digests).sum()):
        note(
            f"{counted(own, 'image is', 'images are')} in the gallery, and not matched with itself."
        )

    def matches(probe: int) -> list[Match]:
        ranked = zip(found.people[probe], found.rows[probe], found.distances[probe], strict=True)
        return [
            Match(known.labels[person], names.get(row), float(distance))
            for person, row, distance in ranked
            if person != NOBODY
        ]

    results = [Identity(str(path), matches(probe)) for probe, path in enumerate(paths)]
    return Identified(results, published.version.number)
