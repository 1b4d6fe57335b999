"""The settings of kernel PCA, and what a task computes on landmarks."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np

from bigsub.dataset import Dataset, ImageFormat
from bigsub.errors import InputError
from bigsub.methods.checks import check_choice, check_count, check_positive
from bigsub.methods.folding import EXACT_WIDTH, Folding, check_folding, usual_spare
from bigsub.subspace.eigenspace import Center, Eigenspace, Recipe
from bigsub.subspace.gram import not_positive
from bigsub.subspace.kernels import KERNEL_NAMES
from bigsub.subspace.landmarks import Landmarks

LANDMARKS = 2048
MOST_LANDMARKS = 16384
#: With landmarks="auto", the exact form serves up to these rows, and these operations.
MOST_EXACT_ROWS = 30_000
MOST_EXACT_WORK = 4e12


@dataclass(frozen=True)
class KpcaSettings:
    #: None keeps every component that there is.
    n_components: int | None = 100
    kernel: Any = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    landmarks: int | Literal["auto", "none"] = "auto"
    schedule: Literal["fold", "stream"] | None = None
    center: Center = "running"
    spare: int | None = None
    block_size: int | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        check_folding(self)
        check_choice("center", self.center, get_args(Center))
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, KERNEL_NAMES)
        check_positive("gamma", self.gamma)
        check_count("degree", self.degree)
        if self.landmarks not in ("auto", "none"):
            check_count("landmarks, if not auto or none,", self.landmarks, most=MOST_LANDMARKS)
        if self.schedule is not None:
            check_choice("schedule", self.schedule, ("fold", "stream"))
            if self.landmarks != "auto" and (self.landmarks == "none") != (
                self.schedule == "stream"
            ):
                raise InputError(
                    "Exact kernel PCA uses the stream schedule, and landmarks use fold."
                )

    @property
    def can_be_refined(self) -> bool:
        return self.landmarks != "none" and self.schedule != "stream"

    def landmark_count(self, width: int) -> int:
        if isinstance(self.landmarks, str):
            return min(LANDMARKS, max((1 << 27) // width, 64))
        return self.landmarks

    def is_exact(self, n: int, width: int) -> bool:
        if self.landmarks == "none" or self.schedule == "stream":
            return True
        if self.schedule == "fold":
            return False
        # With no more images than landmarks, the exact form is the cheaper one too.
        affordable = min(MOST_EXACT_ROWS, math.sqrt(MOST_EXACT_WORK / width))
        return n <= max(self.landmark_count(width), affordable * (self.landmarks == "auto"))

    def recipe(self, dimension: int) -> Recipe:
        """For a feature space of which `dimension` directions can be in use."""
        k, spare = self.n_components, self.spare
        if k is None or (spare is None and dimension <= EXACT_WIDTH):
            return Recipe(sys.maxsize, self.center, self.half_life)
        spare = usual_spare(k) if spare is None else spare
        return Recipe(k + spare, self.center, self.half_life)

    def folding(self, landmarks: Landmarks) -> LandmarkFolding:
        recipe = self.recipe(len(landmarks))
        recipe = replace(recipe, keep=min(recipe.keep, len(landmarks)))
        return LandmarkFolding(recipe, self.block_size, landmarks=landmarks)


@dataclass(frozen=True, kw_only=True)
class LandmarkFolding(Folding):
    landmarks: Landmarks
    takes_pixels = False

    def shape(self, stored: ImageFormat) -> tuple[int, ...]:
        return (len(self.landmarks),)

    def rows(self, block: np.ndarray) -> np.ndarray:
        return self.landmarks.features(block)

    def absorb_run(self, space: Eigenspace, block_rows: int, run: Dataset) -> Eigenspace:
        kernel, missed = self.landmarks.anchors.kernel, 0.0

        def blocks() -> Iterator[np.ndarray]:
            nonlocal missed
            for block in run.blocks(block_rows):
                features, weights = self.rows(block), self.recipe.decay(np.arange(len(block))[::-1])
                whole = float(weights @ kernel.diagonal(block))
                outside = whole - float(weights @ np.vecdot(features, features))
                if outside < -100 * self.landmarks.grain * abs(whole):
                    raise not_positive(outside, whole)
                missed = missed * float(self.recipe.decay(len(block))) + max(outside, 0.0)
                yield features

        space = self.absorb_rows(space, blocks(), block_rows, run)
        return replace(space, missed=space.missed + missed)

    def task_bytes(self, data: Dataset, rank: int, block_rows: int) -> int:
        mapping = 8 * block_rows * (data.format.n_features + 2 * len(self.landmarks))
        return super().task_bytes(data, rank, block_rows) + mapping + 2 * self.landmarks.nbytes
