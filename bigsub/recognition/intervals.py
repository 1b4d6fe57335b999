"""95% intervals for an accuracy, as it would be on other people and other images of the same kind.

Images of one person tend to be right or wrong together, so people are the units of the sample.
"""

from dataclasses import dataclass

import numpy as np

LEVEL = 0.95
#: Fewer labels are taken for all the classes that there are, as a table's are.
LEAST_PEOPLE = 5
#: With no mistake to judge by, a person's images are worth so many independent ones.
CAUTIOUS_WORTH = 1.5


@dataclass(frozen=True)
class Marks:
    """A value for each image in each of some splits, such as 1 for right and 0 for wrong."""

    #: (splits, images), with NaN where an image was not scored.
    values: np.ndarray
    #: Each image's person, as a number.
    people: np.ndarray

    @classmethod
    def of(cls, right: np.ndarray, people: np.ndarray) -> "Marks":
        return cls(right[None].astype(np.float32), people)

    @property
    def mean(self) -> float:
        """Of the splits' own means."""
        return float(self.by_split().mean())

    def interval(self) -> tuple[float, float]:
        """For a share. It is Clopper and Pearson's, for as many independent images as these are
        worth (Korn and Graubard 1998).
        """
        from scipy.special import betaincinv, ndtri

        share, (variance, units, t) = self.mean, self._spread()
        images, tail = int(np.isfinite(self.values).any(axis=0).sum()), (1 - LEVEL) / 2
        # Few mistakes say little of how they cluster: one may stand for all of a person's images.
        caution = 1 / (2 * CAUTIOUS_WORTH * units * (units + 1))
        worth = (share * (1 - share) + 1 / (2 * units + 2)) / (variance + caution)
        worth = min(worth, images) * (ndtri(1 - tail) / t) ** 2
        right, wrong = share * worth, (1 - share) * worth
        low = betaincinv(right, wrong + 1, tail) if right else 0.0
        return float(low), float(betaincinv(right + 1, wrong, 1 - tail) if wrong else 1.0)

    def interval_of_difference(self) -> tuple[float, float]:
        """For values that are differences of two shares, on the same images."""
        variance, _, t = self._spread()
        reach = t * variance**0.5
        return max(self.mean - reach, -1.0), min(self.mean + reach, 1.0)

    def by_split(self) -> np.ndarray:
        return np.asarray(np.nanmean(self.values, axis=1, dtype=np.float64))

    def _spread(self) -> tuple[float, float, float]:
        """The variance of the mean, the number of units, and Student's t for so many."""
        from scipy.special import stdtrit

        counts = np.isfinite(self.values).sum(axis=0)
        gaps = np.nan_to_num(self.values - self.mean).sum(axis=0, dtype=np.float64)[counts > 0]
        people, which = np.unique(self.people[counts > 0], return_inverse=True)
        sizes = counts[counts > 0]
        if len(people) >= LEAST_PEOPLE:
            gaps, sizes = np.bincount(which, gaps), np.bincount(which, sizes)
        # By the jackknife. A few people with most of the images count as a few (Kish 1965).
        moves, splits = gaps / (sizes.sum() - sizes).clip(1), self.by_split()
        variance = float(moves @ moves) * (len(sizes) - 1) / len(sizes)
        units = float(sizes.sum() ** 2 / (sizes @ sizes))
        # More splits of the same images average out only the luck of the split.
        variance += float(splits.var(ddof=1)) / len(splits) if len(splits) > 1 else 0.0
        return variance, units, float(stdtrit(max(units - 1, 1), (1 + LEVEL) / 2))
