"""The settings of Fisherfaces and ICDCA, and what each makes of the scatters."""

from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from bigsub.errors import check_choice, check_count
from bigsub.linalg.eigenspace import Eigenspace, Recipe
from bigsub.methods.discriminant.solvers import fisher, ratio_of, separations, trace_ratio
from bigsub.methods.method import check_shared_settings
from bigsub.methods.pca.summarizer import Summarizer, components_carried

MOST_DEFAULT_COMPONENTS = 100
LEAST_WITHIN_RANK = 200
#: A table's spectrum need not fall off as that of pictures does.
LEAST_TABLE_RANK = 1024
#: The trace ratio can be raised by directions in which nothing varies, as in a blank background. It
#: has been if its usual component reaches less than this share of it. On faces that is about half.
LEAST_SEPARATION = 0.2

Units = Literal["auto", "shared", "own"]


@dataclass(frozen=True)
class IcdcaSettings:
    #: None is one fewer than there are sets, and at most 100.
    n_components: int | None = None
    spare: int | None = None
    block_size: int | None = None
    half_life: float | None = None
    #: Whether the columns share a unit, as pixels do and the papers assume, or each has its own.
    units: Units = field(default="auto", kw_only=True)

    def __post_init__(self) -> None:
        check_shared_settings(self)
        check_choice("units", self.units, get_args(Units))

    @property
    def rank(self) -> int:
        """How many directions of either scatter the result rests on."""
        return self.n_components or MOST_DEFAULT_COMPONENTS

    def within_summarizer(self, width: int, *, is_table: bool = False) -> Summarizer:
        keep = components_carried(self.rank, self.spare, width)
        if self.spare is None:
            keep = min(max(keep, self._least_within_rank, LEAST_TABLE_RANK * is_table), width)
        return Summarizer(Recipe(keep, "none"), self.block_size)

    def between_summarizer(self, width: int) -> Summarizer:
        return Summarizer(Recipe(min(max(3 * self.rank, 256, self.spare or 0), width), "none"))

    def whitens(self, *, is_table: bool, has_links: bool) -> bool:
        """Whether it is solved as LDA is. The paper's form does better with links on pictures."""
        return is_table or (self.units == "auto" and not has_links)

    def least_shift(
        self, within: Eigenspace, n_sets: int, *, is_table: bool, has_links: bool
    ) -> float:
        """Just past the cut Sw is nearly its last eigenvalue, and the ratio seeks out any gap.

        Few pictures underrate the weaker half of their Sw, so that is raised to about the median.
        The more sets there are to choose directions among, the more of that choice is luck.
        """
        values, keep = within.eigenvalues, self.within_summarizer(len(within.mean)).recipe.keep
        last = float(values[-1]) if within.dropped and len(within.basis) >= keep else 0.0
        if not self.whitens(is_table=is_table, has_links=has_links) or not len(values):
            return last
        middle = float(values[min((within.count if last else len(values)) // 2, len(values) - 1)])
        return (last if is_table else middle) * float(np.clip(np.cbrt(n_sets / 100), 0.5, 3))

    def solve(
        self, between: np.ndarray, within: np.ndarray, n_sets: int, n_rows: int, start: float
    ) -> tuple[np.ndarray, float]:
        """The components, in the coordinates of the scatters, and their trace ratio."""
        rows, ratio = trace_ratio(between, within, self.count(n_sets), start)
        telling = np.sort(separations(rows, between, within))[::-1][: n_sets - 1]
        if self.units == "auto" and np.median(telling) < LEAST_SEPARATION * ratio:
            return self.solve_whitened(between, within, n_sets, n_rows)
        return rows, ratio

    def solve_whitened(
        self, between: np.ndarray, within: np.ndarray, n_sets: int, n_rows: int
    ) -> tuple[np.ndarray, float]:
        """The same where Sw is the identity, which no choice of units can change."""
        return _lda(between, within, len(within), self.count(n_sets), n_rows)

    def count(self, n_sets: int) -> int:
        """How many components are wanted."""
        return self.n_components or min(n_sets - 1, MOST_DEFAULT_COMPONENTS)

    @property
    def _least_within_rank(self) -> int:
        return LEAST_WITHIN_RANK


@dataclass(frozen=True)
class FisherSettings(IcdcaSettings):
    #: For pictures, None is 100, or `n_components` if that is more. For a table it is all.
    n_pca: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("n_pca", self.n_pca)

    @property
    def rank(self) -> int:
        return self.n_pca or max(self.n_components or 0, MOST_DEFAULT_COMPONENTS)

    def whitens(self, *, is_table: bool, has_links: bool) -> bool:
        return is_table

    def least_shift(
        self, within: Eigenspace, n_sets: int, *, is_table: bool, has_links: bool
    ) -> float:
        return 0.0

    def solve(
        self, between: np.ndarray, within: np.ndarray, n_sets: int, n_rows: int, start: float
    ) -> tuple[np.ndarray, float]:
        # In more than n − c dimensions, Sw is singular.
        n_pca = min(self.rank, max(n_rows - n_sets, n_sets - 1))
        return _lda(between, within, n_pca, self.count(n_sets), n_rows)

    def solve_whitened(
        self, between: np.ndarray, within: np.ndarray, n_sets: int, n_rows: int
    ) -> tuple[np.ndarray, float]:
        # A table's leading principal components need not be those that tell its classes apart.
        return _lda(between, within, self.n_pca or len(within), self.count(n_sets), n_rows)

    def count(self, n_sets: int) -> int:
        return min(self.n_components or self.rank, self.rank, n_sets - 1)

    @property
    def _least_within_rank(self) -> int:
        # LDA divides by Sw, so it must be known well beyond the principal components.
        return 3 * self.rank


def _lda(
    between: np.ndarray, within: np.ndarray, n_pca: int, k: int, n_rows: int
) -> tuple[np.ndarray, float]:
    rows = fisher(between, within, n_pca, k)
    return rows * np.sqrt(n_rows), ratio_of(rows, between, within)
