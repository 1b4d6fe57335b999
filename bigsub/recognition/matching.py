"""Comparing features with a gallery."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from bigsub.errors import InputError, check_choice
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
    def chosen(cls, classifier: str | None, metric: str | None, kept: Threshold | None) -> Matcher:
        """What the user did not choose is as it was when the model's threshold was measured."""
        usual = kept or cls()
        return cls(classifier or usual.classifier, metric or usual.metric)  # type: ignore[arg-type]

    def threshold(self, given: float | None, kept: Threshold | None) -> float | None:
        if given is not None:
            if not given >= 0:
                raise InputError(f"`threshold` must be a distance from 0 up, not {given}.")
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
