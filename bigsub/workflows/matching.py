"""Comparing features with a gallery."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from bigsub.methods.checks import check_choice
from bigsub.storage.gallery import Gallery
from bigsub.subspace.search import NOBODY, Matches, Metric, Points, nearest_means, nearest_people

Classifier = Literal["neighbor", "mean"]


@dataclass(frozen=True)
class Matcher:
    classifier: Classifier = "neighbor"
    metric: Metric = "euclidean"

    def __post_init__(self) -> None:
        check_choice("--classifier", self.classifier, get_args(Classifier))
        check_choice("--metric", self.metric, get_args(Metric))

    def match(
        self, features: np.ndarray, digests: np.ndarray, gallery: Gallery, top: int
    ) -> Matches:
        probes = Points(features, np.full(len(features), NOBODY), digests)
        top = min(top, len(gallery.labels))
        if self.classifier == "mean":
            return nearest_means(probes, gallery.blocks(), len(gallery.labels), top, self.metric)
        return nearest_people(probes, gallery.blocks(), top, self.metric)
