"""A finished PCA model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.linalg.axes import completed, principal_axes
from bigsub.linalg.certificate import ErrorBound
from bigsub.linalg.eigenspace import Eigenspace
from bigsub.messages import percent
from bigsub.methods.pca.summarizer import EXACT_WIDTH
from bigsub.methods.projection import Linear, Scree


@dataclass(frozen=True)
class Eigenfaces(Linear):
    variances: np.ndarray
    total_variance: float
    bound: ErrorBound
    whiten: bool

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.variances))

    @property
    def variance_shares(self) -> np.ndarray:
        return self.variances / (self.total_variance or 1)

    @property
    def is_near_origin(self) -> bool:
        most = min(64 * self.variances.sum(), 1e5 * self.variances.min(initial=np.inf))
        return bool(self.mean @ self.mean <= most)

    def scree(self) -> Scree:
        held = {"Variance held": f"{self.variance_shares.sum():.1%}"}
        return Scree("variance", self.variances, held, self.bound)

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


def eigenfaces(space: Eigenspace, k: int, *, whiten: bool, narrow: bool) -> Eigenfaces:
    """`narrow` says that float32 holds the rows exactly."""
    axes = principal_axes(space, k)
    axes = completed(axes, min(k, space.count, len(space.mean)))
    # Pixels are projected in float32, whether or not there were enough of them to be summed.
    is_summed = narrow and space.scatter is not None and len(space.mean) > EXACT_WIDTH
    dtype = np.dtype(np.float32) if is_summed else space.basis.dtype
    angles = np.minimum(axes.bound.angles + np.finfo(dtype).eps, np.pi / 2)
    return Eigenfaces(
        components=axes.components.astype(dtype, copy=False),
        mean=space.mean,
        variances=axes.variances,
        total_variance=float(space.column_scatter.sum()) / space.degrees_of_freedom,
        bound=replace(axes.bound, angles=angles),
        whiten=whiten,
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


def describe_spectrum(summary: dict[str, Any], quantity: str, batch: str = "") -> Iterator[str]:
    """`batch` says more of the batch result to which the angle refers."""
    if not (bound := summary.get("error_bound")):
        return
    yield f"The components hold {summary['explained_variance_ratio']:.1%} of the variance."
    first, last = (bound["variance"] / summary[f"{end}_variance"] for end in ("first", "last"))
    yield (
        f"Certificate: each {quantity} is at most {bound['variance']:.4g} too low "
        f"({percent(first)} of the largest, {percent(last)} of the smallest)."
    )
    if bound["missed"]:
        yield f"Of that, {bound['missed']:.4g} is what the landmarks miss, in all directions."
    if bound["first_angle"] < np.pi / 2:
        degrees = np.degrees(bound["first_angle"])
        yield f"The first component is within {degrees:.2g} degrees of the exact one{batch}."
