"""Eigenfaces."""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from bigsub.dataset import Dataset
from bigsub.methods.checks import check_choice
from bigsub.methods.folding import EXACT_WIDTH, Folding, check_folding, components_carried
from bigsub.methods.projection import Linear
from bigsub.subspace.axes import principal_axes
from bigsub.subspace.certificate import ErrorBound
from bigsub.subspace.eigenspace import Center, Eigenspace, Recipe
from bigsub.subspace.scatter import sum_blocks

#: A sweep costs about as much as a scatter of this many columns, and 4 for each component carried.
SWEEP_OVERHEAD = 200
MOST_SUMMED_COLUMNS = 2048
#: Fewer rows a column would not repay the decomposition of a scatter.
LEAST_SUMMED_ROWS_A_COLUMN = 4
SUMMED_ROWS = 4096


class PixelFolding(Folding):
    """Many small 8-bit images are summarised by their exact scatter."""

    def sums(self, data: Dataset) -> bool:
        width = data.format.n_features
        small = width <= min(4 * self.recipe.keep + SWEEP_OVERHEAD, MOST_SUMMED_COLUMNS)
        many = len(data) >= max(LEAST_SUMMED_ROWS_A_COLUMN * width, SUMMED_ROWS)
        return small and many and self.is_free and data.format.dtype == "uint8"

    def absorb_run(self, space: Eigenspace, block_rows: int, run: Dataset) -> Eigenspace:
        if self.sums(run) or (space.scatter is not None and run.format.dtype == "uint8"):
            return sum_blocks(space, run.blocks(SUMMED_ROWS), self.recipe)
        return super().absorb_run(space, block_rows, run)

    def summary_bytes(self, data: Dataset, rank: int) -> int:
        if self.sums(data):
            return 8 * data.format.n_features * (data.format.n_features + 8)
        return super().summary_bytes(data, rank)

    def task_bytes(self, data: Dataset, rank: int, block_rows: int) -> int:
        if self.sums(data):
            reading = data.slab_bytes + 10 * SUMMED_ROWS * data.format.n_features
            return 4 * self.summary_bytes(data, rank) + reading
        return super().task_bytes(data, rank, block_rows)


@dataclass(frozen=True)
class PcaSettings:
    n_components: int = 100
    center: Center = "running"
    spare: int | None = None
    block_size: int | None = None
    half_life: float | None = None
    whiten: bool = False
    schedule: Literal["fold", "stream"] = "fold"

    def __post_init__(self) -> None:
        check_folding(self)
        check_choice("center", self.center, get_args(Center))
        check_choice("schedule", self.schedule, ("fold", "stream"))

    def folding(self, width: int) -> Folding:
        keep = components_carried(self.n_components, self.spare, width)
        return PixelFolding(Recipe(keep, self.center, self.half_life), self.block_size)


@dataclass(frozen=True)
class Eigenfaces(Linear):
    variances: np.ndarray
    total_variance: float
    bound: ErrorBound
    whiten: bool

    def apply(self, block: np.ndarray) -> np.ndarray:
        features = super().apply(block)
        if self.whiten:
            features /= np.sqrt(self.variances)
        return features

    def arrays(self) -> dict[str, Any]:
        components = (
            self.components / np.sqrt(self.variances)[:, None] if self.whiten else self.components
        )
        return {"mean": self.mean, "components": components, "explained_variance": self.variances}

    def summary(self) -> dict[str, Any]:
        return spectrum_summary(self.variances, self.total_variance, self.bound)


def eigenfaces(space: Eigenspace, settings: PcaSettings) -> Eigenfaces:
    axes = principal_axes(space, settings.n_components)
    # Pixels are projected in float32, whether or not there were enough of them to be summed.
    is_summed = space.scatter is not None and len(space.mean) > EXACT_WIDTH
    return Eigenfaces(
        components=axes.components.astype(
            np.float32 if is_summed else space.basis.dtype, copy=False
        ),
        mean=space.mean,
        variances=axes.variances,
        total_variance=float(space.column_scatter.sum()) / space.degrees_of_freedom,
        bound=axes.bound,
        whiten=settings.whiten,
    )


def spectrum_summary(variances: np.ndarray, total: float, bound: ErrorBound) -> dict[str, Any]:
    if not len(variances):
        return {"n_components": 0}
    return {
        "n_components": len(variances),
        "explained_variance_ratio": float(variances.sum() / total),
        "first_variance": float(variances[0]),
        "last_variance": float(variances[-1]),
        "error_bound": {
            "variance": float(bound.variance),
            "rounding": float(bound.rounding),
            "reconstruction": float(bound.reconstruction),
            "first_angle": float(bound.angles[0]),
            "missed": float(bound.missed),
        },
    }
