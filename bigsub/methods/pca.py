"""Eigenfaces."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from bigsub.methods.checks import check_choice
from bigsub.methods.folding import EXACT_WIDTH, Folding, check_folding, components_carried
from bigsub.methods.projection import Linear
from bigsub.subspace.axes import completed, principal_axes
from bigsub.subspace.certificate import ErrorBound
from bigsub.subspace.eigenspace import Center, Eigenspace, Recipe


@dataclass(frozen=True)
class PcaSettings:
    can_be_refined: ClassVar[bool] = True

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
        return Folding(Recipe(keep, self.center, self.half_life), self.block_size)


@dataclass(frozen=True)
class Eigenfaces(Linear):
    variances: np.ndarray
    total_variance: float
    bound: ErrorBound
    whiten: bool

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.variances))

    def apply(self, block: np.ndarray) -> np.ndarray:
        features = super().apply(block)
        if self.whiten:
            features /= self._spreads()
        return features

    def arrays(self) -> dict[str, Any]:
        components = self.components / self._spreads()[:, None] if self.whiten else self.components
        return {"mean": self.mean, "components": components, "explained_variance": self.variances}

    def summary(self) -> dict[str, Any]:
        return spectrum_summary(self.variances, self.total_variance, self.bound)

    def _spreads(self) -> np.ndarray:
        """A component of no variance whitens to zero."""
        return np.where(self.variances > 0, np.sqrt(self.variances), np.inf)


def eigenfaces(space: Eigenspace, settings: PcaSettings) -> Eigenfaces:
    axes = principal_axes(space, settings.n_components)
    axes = completed(axes, min(settings.n_components, space.count, len(space.mean)))
    # Pixels are projected in float32, whether or not there were enough of them to be summed.
    is_summed = space.scatter is not None and len(space.mean) > EXACT_WIDTH
    dtype = np.dtype(np.float32) if is_summed else space.basis.dtype
    angles = np.minimum(axes.bound.angles + np.finfo(dtype).eps, np.pi / 2)
    return Eigenfaces(
        components=axes.components.astype(dtype, copy=False),
        mean=space.mean,
        variances=axes.variances,
        total_variance=float(space.column_scatter.sum()) / space.degrees_of_freedom,
        bound=replace(axes.bound, angles=angles),
        whiten=settings.whiten,
    )


def spectrum_summary(variances: np.ndarray, total: float, bound: ErrorBound) -> dict[str, Any]:
    if not variances.any():
        return {"n_components": len(variances)}
    return {
        "n_components": len(variances),
        "explained_variance_ratio": float(variances.sum() / total),
        "first_variance": float(variances[0]),
        "last_variance": float(variances[variances > 0][-1]),
        "error_bound": {
            "variance": float(bound.variance),
            "rounding": float(bound.rounding),
            "reconstruction": float(bound.reconstruction),
            "first_angle": float(bound.angles[0]),
            "missed": float(bound.missed),
        },
    }
