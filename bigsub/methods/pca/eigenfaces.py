"""A finished PCA model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigsub.linalg.axes import completed, principal_axes
from bigsub.linalg.certificate import ErrorBound
from bigsub.linalg.completion import likeliest
from bigsub.linalg.eigenspace import Eigenspace, is_narrow
from bigsub.messages import percent
from bigsub.methods.pca.summarizer import EXACT_WIDTH
from bigsub.methods.projection import Linear, Scree

#: Where some variances are far less certain than this, the others are counted.
CLOSE = 0.1
#: Rows are completed as if noise had at least this share of the first variance.
LEAST_NOISE = 1e-5


@dataclass(frozen=True)
class Eigenfaces(Linear):
    variances: np.ndarray
    total_variance: float
    bound: ErrorBound
    whiten: bool
    #: If the columns are standardised, what divides each. `components` is divided by it already.
    scale: np.ndarray | None = None
    #: If it completes rows, the largest variance that its components leave out.
    noise: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bound", self.bound.upgraded(self.variances, self.total_variance))

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.variances))

    @property
    def variance_shares(self) -> np.ndarray:
        return self.variances / (self.total_variance or 1)

    @property
    def is_near_origin(self) -> bool:
        most = min(64 * self.variances.sum(), 1e5 * self.variances.min(initial=np.inf))
        mean = self.mean if self.scale is None else self.mean / self.scale
        return bool(mean @ mean <= most)

    def scree(self) -> Scree:
        held = {"Variance held": f"{self.variance_shares.sum():.1%}"}
        return Scree(
            "variance", self.variances, held, self.bound, certified(self.summary(), "variance")
        )

    def orthonormal(self) -> np.ndarray:
        """In the standardised units, if there are any."""
        if self.scale is None:
            return self.components
        return self.components * self.scale.astype(self.components.dtype)

    def patterns(self) -> np.ndarray:
        return self.components if self.scale is None else self.orthonormal() * self.scale

    def errors(self, block: np.ndarray) -> np.ndarray:
        if self.scale is None:
            return super().errors(block)
        return Linear(self.orthonormal(), 0 * self.mean).errors((block - self.mean) / self.scale)

    def truncated(self, k: int) -> Self:
        components, variances = self.components[:k], self.variances[:k]
        noise = None if self.noise is None else float(self.variances[k:].max(initial=self.noise))
        bound = self.bound.truncated(k)
        return replace(self, components=components, variances=variances, bound=bound, noise=noise)

    @property
    def imputes(self) -> bool:
        return self.noise is not None

    def imputed(self, block: Any) -> Any:
        """With its likeliest value in the place of each NaN."""
        if not self.imputes:
            return block
        if not isinstance(block, np.ndarray):
            return self.imputed(block.toarray()) if np.isnan(block.data).any() else block
        if block.dtype.kind != "f" or not (gappy := (gaps := np.isnan(block)).any(axis=1)).any():
            return block
        dtype, unit = np.float32 if is_narrow(block.dtype) else np.float64, self.variances[0] or 1
        usual = (self.total_variance - self.variances.sum()) / max(len(self.mean) - self.rank, 1)
        # What is left out of images is smooth. Taken for white noise, it would be overfitted.
        noise, gaps = max(self.noise or 0, usual, LEAST_NOISE * unit), gaps[gappy]
        ridge = noise / (self.variances - usual).clip(noise / 1000)
        # At this scale, no square overflows.
        scale = np.sqrt(unit) * (1 if self.scale is None else self.scale)
        mean, scale, axes = (np.asarray(a, dtype) for a in (self.mean, scale, self.orthonormal()))
        block = block.astype(dtype)
        with np.errstate(invalid="ignore"):
            rows = np.where(gaps, 0, (block[gappy] - mean) / scale)
            guess = likeliest(rows, ~gaps, axes, ridge.astype(dtype)) @ axes * scale + mean
        block[gappy] = np.where(gaps, guess, block[gappy])
        return block

    def apply(self, block: np.ndarray) -> np.ndarray:
        features = super().apply(self.imputed(block))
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
    axes = completed(axes, min(k, max(space.count, round(space.weight)), len(space.mean)))
    # Pixels are projected in float32, even if they were summed or refined in float64.
    is_long = len(space.mean) > EXACT_WIDTH and bool(space.scatter is not None or space.shield)
    dtype = np.dtype(np.float32) if narrow and is_long else space.basis.dtype
    return Eigenfaces(
        components=axes.components.astype(dtype, copy=False),
        mean=space.mean,
        variances=axes.variances,
        total_variance=float(space.column_scatter.sum()) / space.degrees_of_freedom,
        bound=axes.bound.turned(float(np.finfo(dtype).eps)),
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
            "first_relative": _finite(bound.relative[0]),
            "relative": _finite(bound.worst),
            "n_close": int(np.logical_and.accumulate(bound.relative <= CLOSE).sum()),
            "excess": _finite(bound.excess),
            "failure_chance": bound.failure_chance,
        },
    }


def _finite(value: float) -> float | None:
    return float(value) if value < math.inf else None


def describe_spectrum(summary: dict[str, Any], quantity: str) -> Iterator[str]:
    if summary.get("error_bound"):
        yield f"The components hold {summary['explained_variance_ratio']:.1%} of the variance."
        yield certified(summary, quantity)


def certified(summary: dict[str, Any], quantity: str) -> str:
    bound, k = summary["error_bound"], summary["n_components"]
    # Format 1 has one amount for all.
    first = bound.get("first_relative", bound["variance"] / summary["first_variance"])
    worst = bound.get("relative", bound["variance"] / summary["last_variance"])
    if worst is not None and (worst <= CLOSE or k == 1):
        claim = f"every {quantity} is within {percent(worst)} of that of exact batch PCA"
    elif first is None:
        claim = "nothing, because of rounding"
    else:
        claims = [f"the first {quantity} is within {percent(first)} of that of exact batch PCA"]
        claims += [
            f"the first {n} are within {CLOSE:.0%}" for n in [bound.get("n_close", 0)] if n > 1
        ]
        claims += [f"all are within {percent(worst)}"] if worst else []
        claim = ", ".join(claims[:-1]) + ", and " * (len(claims) > 1) + claims[-1]
    chance = bound.get("failure_chance")
    return f"Certified{f', but for a chance of {chance:.0e}' if chance else ''}: {claim}."
