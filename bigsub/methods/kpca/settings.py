"""The settings of kernel PCA."""

import math
import sys
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from bigsub.errors import InputError, check_choice, check_count, check_positive
from bigsub.linalg.eigenspace import Center, Recipe
from bigsub.methods.kpca.kernels import KERNEL_NAMES
from bigsub.methods.kpca.landmarks import Landmarks, LandmarkSummarizer
from bigsub.methods.method import check_shared_settings
from bigsub.methods.pca.summarizer import EXACT_WIDTH, ample_spare, usual_spare

LANDMARKS = 2048
MOST_LANDMARKS = 16384
#: With landmarks="auto", the exact form serves up to these rows, and these operations.
MOST_EXACT_ROWS = 30_000
MOST_EXACT_WORK = 4e12


@dataclass(frozen=True)
class KernelSettings:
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
    tolerance: float | None = None

    def __post_init__(self) -> None:
        check_shared_settings(self)
        check_choice("center", self.center, get_args(Center))
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, KERNEL_NAMES)
        check_positive("gamma", self.gamma)
        check_count("degree", self.degree)
        if isinstance(self.landmarks, str):
            check_choice("landmarks", self.landmarks, ("auto", "none"), " or a number")
        else:
            check_count("landmarks", self.landmarks, most=MOST_LANDMARKS)
        if self.schedule is not None:
            check_choice("schedule", self.schedule, ("fold", "stream"))
            if self.landmarks != "auto" and (self.landmarks == "none") != (
                self.schedule == "stream"
            ):
                raise InputError(
                    "Exact kernel PCA uses the stream schedule, and landmarks use fold."
                )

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

    def recipe(self, dimension: int, passes: int = 0) -> Recipe:
        """For a feature space of which `dimension` directions can be in use."""
        k, spare = self.n_components, self.spare
        if k is None or (spare is None and dimension <= EXACT_WIDTH):
            return Recipe(sys.maxsize, self.center, self.half_life)
        if spare is None:
            spare = ample_spare(k) if passes or self.tolerance else usual_spare(k)
        return Recipe(k + spare, self.center, self.half_life)

    def summarizer(self, landmarks: Landmarks, passes: int = 0) -> LandmarkSummarizer:
        recipe = self.recipe(len(landmarks), passes)
        recipe = replace(recipe, keep=min(recipe.keep, len(landmarks)))
        return LandmarkSummarizer(recipe, self.block_size, landmarks=landmarks)
