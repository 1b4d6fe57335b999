"""Fisherfaces and ICDCA: their settings, and the model that follows from the scatters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from bigsub.methods.checks import check_count
from bigsub.methods.folding import Folding, check_folding, components_carried
from bigsub.methods.projection import Linear
from bigsub.subspace.discriminants import fisher, ratio_of, trace_ratio
from bigsub.subspace.eigenspace import Eigenspace, Recipe

MOST_DEFAULT_COMPONENTS = 100
LEAST_WITHIN_RANK = 200


@dataclass(frozen=True)
class IcdcaSettings:
    takes_links: ClassVar[bool] = True

    #: None is one fewer than there are sets, and at most 100.
    n_components: int | None = None
    spare: int | None = None
    block_size: int | None = None
    half_life: float | None = None

    def __post_init__(self) -> None:
        check_folding(self)

    @property
    def rank(self) -> int:
        """How many directions of either scatter the result rests on."""
        return self.n_components or MOST_DEFAULT_COMPONENTS

    def within_folding(self, width: int) -> Folding:
        keep = components_carried(self.rank, self.spare, width)
        if self.spare is None:
            keep = min(max(keep, self._least_within_rank), width)
        return Folding(Recipe(keep, "none"), self.block_size)

    def between_folding(self, width: int) -> Folding:
        return Folding(Recipe(min(max(3 * self.rank, 256, self.spare or 0), width), "none"))

    def least_shift(self, within: Eigenspace) -> float:
        """Just past the cut Sw is nearly its last eigenvalue, and the ratio seeks out any gap."""
        is_cut = (
            within.dropped
            and len(within.basis) >= self.within_folding(len(within.mean)).recipe.keep
        )
        return float(within.eigenvalues[-1]) if is_cut else 0.0

    def solve(
        self, between: np.ndarray, within: np.ndarray, n_sets: int, n_rows: int, start: float
    ) -> tuple[np.ndarray, float]:
        """The components, in the coordinates of the scatters, and their trace ratio."""
        k = self.n_components or min(n_sets - 1, MOST_DEFAULT_COMPONENTS)
        return trace_ratio(between, within, k, start)

    @property
    def _least_within_rank(self) -> int:
        return LEAST_WITHIN_RANK


@dataclass(frozen=True)
class FisherSettings(IcdcaSettings):
    takes_links: ClassVar[bool] = False

    #: None is 100, or `n_components` if that is more.
    n_pca: int | None = None

    def __post_init__(self) -> None:
        check_folding(self)
        check_count("n_pca", self.n_pca)

    @property
    def rank(self) -> int:
        return self.n_pca or max(self.n_components or 0, MOST_DEFAULT_COMPONENTS)

    def least_shift(self, within: Eigenspace) -> float:
        return 0.0

    def solve(
        self, between: np.ndarray, within: np.ndarray, n_sets: int, n_rows: int, start: float
    ) -> tuple[np.ndarray, float]:
        # In more than n − c dimensions, Sw is singular.
        n_pca = min(self.rank, max(n_rows - n_sets, n_sets - 1))
        rows = fisher(between, within, n_pca, min(self.n_components or n_sets, n_sets - 1))
        return rows * np.sqrt(n_rows), ratio_of(rows, between, within)

    @property
    def _least_within_rank(self) -> int:
        # LDA divides by Sw, so it must be known well beyond the principal components.
        return 3 * self.rank


@dataclass(frozen=True)
class Discriminants(Linear):
    trace_ratio: float
    #: The same ratio for each component alone.
    separations: np.ndarray
    #: What was added to the diagonal of Sw.
    shift: float
    #: For each set: its mean's features, a label or none, and the id of its first row.
    centres: np.ndarray
    labels: np.ndarray
    first_rows: np.ndarray
    #: The rows that belong to a set.
    n_used: int

    def orthonormal(self) -> np.ndarray:
        return np.linalg.qr(self.components.T.astype(np.float64))[0].T

    def flipped(self, signs: np.ndarray) -> Self:
        return replace(super().flipped(signs), centres=self.centres * signs.astype(np.int8))

    def arrays(self) -> dict[str, Any]:
        return super().arrays() | {"class_means": self.centres, "labels": self.labels}

    def summary(self) -> dict[str, Any]:
        counts = {"n_sets": len(self.centres), "n_used": self.n_used}
        return super().summary() | counts | {"trace_ratio": self.trace_ratio, "shift": self.shift}
