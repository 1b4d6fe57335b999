"""Comparing features with a gallery."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, cast, get_args

import numpy as np

from bigsub.errors import InputError, check_choice
from bigsub.methods.published import Published
from bigsub.recognition.search import (
    NO_DIGEST,
    NOBODY,
    ClassMeans,
    Matches,
    Metric,
    Points,
    nearest_people,
)
from bigsub.storage.versions import Threshold

Classifier = Literal["neighbor", "mean"]


@dataclass(frozen=True)
class Matcher:
    classifier: Classifier = "neighbor"
    metric: Metric = "euclidean"

    def __post_init__(self) -> None:
        check_choice("classifier", self.classifier, get_args(Classifier))
        check_choice("metric", self.metric, get_args(Metric))

    @classmethod
    def of(
        cls, model: Published, classifier: str | None = None, metric: str | None = None
    ) -> Matcher:
        """What the user did not choose is as it was for the model's threshold, or else suits it."""
        kept = model.version.threshold
        usual = cls.kept(kept) if kept else cls.named("neighbor", model.version.metric)
        return cls.named(classifier or usual.classifier, metric or usual.metric)

    @classmethod
    def kept(cls, threshold: Threshold) -> Matcher:
        return cls.named(threshold.classifier, threshold.metric)

    @classmethod
    def named(cls, classifier: str, metric: str) -> Matcher:
        return cls(cast(Classifier, classifier), cast(Metric, metric))

    def nearest(self, probes: Points, gallery: Points) -> Matches:
        """For each probe, the nearest person of a gallery in memory, by the gallery's numbers."""
        known, people = np.unique(gallery.people, return_inverse=True)
        searcher = Searcher(self, [Points(gallery.features, people, gallery.digests)], len(known))
        found = searcher.match(probes.features, 1, probes.digests)
        return replace(found, people=np.where(found.people == NOBODY, NOBODY, known[found.people]))

    def threshold(self, given: float | None, kept: Threshold | None) -> float | None:
        if given is not None:
            if not given >= 0:
                raise InputError(f"`threshold` must be a distance from 0 up, not {given}.")
            if self.metric == "cosine" and 2 < given < np.inf:
                raise InputError(
                    f"Cosine distances are at most 2, so `threshold={given:g}` would accept "
                    "everyone. Measure it again, or give `metric='euclidean'`."
                )
            return given if given < np.inf else None
        if kept and (kept.classifier, kept.metric) != (self.classifier, self.metric):
            raise InputError(
                f"The model's threshold holds for `classifier={kept.classifier!r}` and "
                f"`metric={kept.metric!r}`. Otherwise give `threshold` too: inf accepts everyone."
            )
        return kept.distance if kept else None


@dataclass(frozen=True)
class Searcher:
    matcher: Matcher
    #: Blocks that can be gone through again and again.
    gallery: Iterable[Points]
    n_people: int

    def match(self, features: np.ndarray, top: int, digests: np.ndarray | None = None) -> Matches:
        """Given the probes' `digests`, none is matched with its own pixels."""
        digests = np.full(len(features), NO_DIGEST, np.uint64) if digests is None else digests
        probes = Points(features, np.full(len(features), NOBODY), digests)
        top, metric = min(top, self.n_people), self.matcher.metric
        if self.matcher.classifier == "mean":
            return self._class_means.nearest(probes, top, metric)
        return nearest_people(probes, self.gallery, top, metric)

    @cached_property
    def _class_means(self) -> ClassMeans:
        return ClassMeans.of(self.gallery, self.n_people)
