"""What an estimate of a scatter leaves out, and what follows for its eigenvalues and eigenvectors.

docs/certificate.md has the argument for each bound.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.update import EPS64, ROUNDING_UNITS

#: The chance that one bound from random numbers is wrong.
DRAW_RISK = 1e-11
#: Such a bound fails for data made from the same numbers, so this is no seed that people choose.
_ENTROPY = 0x9C4E_71D3_0B58_A6F2_E317_5DB9_48C0_2F6A


def draws(*purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(_ENTROPY, spawn_key=purpose))


@dataclass(frozen=True)
class Leftover:
    """The true scatter is the estimate plus E, with 0 ⪯ E ⪯ most · I, but for rounding."""

    most: float
    #: Rounding can have moved the scatter by the first, and its rows by the second, in norm.
    rounding: float
    blur: float = 0.0
    #: If there is an `exposure`, then also E ⪯ even · I + outside · Q for some projection Q.
    even: float = 0.0
    outside: float = 0.0
    #: U Q Uᵀ, where U has all of the estimate's eigenvectors as rows.
    exposure: np.ndarray | None = None

    def tops(self, values: np.ndarray) -> np.ndarray:
        """The most that each eigenvalue can be, without rounding. `values` ends with one 0."""
        if self.exposure is None or not values[0]:
            return values + self.most
        # Q keeps the span of U and of as many further directions to itself.
        shares, mixes = lapack.eigh(self.exposure)
        link = mixes * np.sqrt((shares := shares.clip(0, 1)) * (1 - shares))
        matrix = self.outside * np.block([[self.exposure, link], [link.T, np.diag(1 - shares)]])
        matrix[np.diag_indices(len(shares))] += values[:-1]
        tops = np.maximum(lapack.eigenvalues(matrix)[: len(values)], self.outside)
        tops += self.even + ROUNDING_UNITS * EPS64 * tops[0]
        return tops.clip(values, values + self.most)

    def slack(self, values: np.ndarray) -> np.ndarray:
        """How far rounding can have moved eigenvalues of these sizes."""
        return self.rounding + self.blur * (2 * np.sqrt(values + self.rounding) + self.blur)

    def sines(
        self, values: np.ndarray, tops: np.ndarray, k: int, *, of_estimate: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on the angles of `k` components, and of the subspaces that end with each.

        Unless they are the eigenvectors `of_estimate`, it is only known that the true scatter has
        the form diag(values) on their span.
        """
        these, nexts, slack = slice(k), slice(1, k + 1), self.slack(tops)
        lows, highs = (values - slack)[these].clip(0), (tops + slack)[nexts]
        moved = self.rounding + 2**0.5 * self.blur * (np.sqrt(lows) + np.sqrt(highs))
        noise = _ratio(moved, lows - highs)
        lost = np.cumsum((tops - values)[these])
        spans = noise + np.sqrt(_ratio(lost, values[these] - tops[nexts]))
        singles = np.ones(k)
        if of_estimate:
            half = self.most / 2 + slack[0]
            plain = _ratio(half, values[these] - values[nexts] - half)
            spans, singles = np.minimum(spans, plain), np.maximum(plain, _before(plain))
            if self.exposure is not None and k:
                shielded = self._shielded(values, tops, k) + np.maximum(noise, _before(noise))
                singles = np.minimum(singles, shielded)
        singles = np.minimum(singles, np.hypot(spans, _before(spans)))
        return singles, np.minimum(spans, np.sqrt(np.cumsum(singles**2))).clip(max=1)

    def _shielded(self, values: np.ndarray, tops: np.ndarray, k: int) -> np.ndarray:
        """A true eigenvector x with eigenvalue λ is (λ − estimate)⁻¹ E x, but for its own part."""
        assert self.exposure is not None
        shares = np.append(np.diag(self.exposure).clip(ROUNDING_UNITS * EPS64), 1)
        gaps = np.maximum(values - tops[:k, None], values[:k, None] - values) / values[0]
        np.fill_diagonal(gaps, np.inf)
        weights, order = 1 / gaps.clip(EPS64), np.argsort(gaps, axis=1)
        taken = np.diff(np.cumsum(shares[order], axis=1).clip(max=1), prepend=0)
        even, outside = self.even / values[0], self.outside / values[0]

        def weighed(by: np.ndarray) -> np.ndarray:
            """At least the norm of W^½ E W^½, for the diagonal W in each row."""
            by = np.take_along_axis(by, order, 1)
            return even * by[:, 0] + outside * np.vecdot(by, taken)

        own = even + outside * shares[:k]
        sines = _ratio(np.sqrt(weighed(weights**2) * own), 1 - weighed(weights))
        return np.where(gaps.min(axis=1) > EPS64, sines, 1)


def least_chi_squared(degrees: int) -> float:
    """A chi-squared variable is below this with a chance of at most DRAW_RISK.

    By Chernoff, it is below z · degrees with a chance of at most (z e^(1 − z))^(degrees / 2).
    """
    share = 0.0
    for _ in range(50):
        share = float(np.exp(share - 1) * DRAW_RISK ** (2 / degrees))
    return share * degrees


def _ratio(part: np.ndarray | float, whole: np.ndarray) -> np.ndarray:
    """At most 1, which says nothing of a sine."""
    return np.divide(part, whole, out=np.ones(len(whole)), where=whole > part)


def _before(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0.0], values])[:-1]
