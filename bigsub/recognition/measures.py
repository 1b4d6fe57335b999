"""The field's measures, from distances. A distance is accepted if it is at most the threshold."""

from dataclasses import dataclass

import numpy as np

from bigsub.errors import InputError

MOST_ROC_POINTS = 200


def false_accept_threshold(strangers: np.ndarray, rate: float) -> float:
    """The distance that `rate` of strangers to come will fall within, and no more of these."""
    if len(strangers) + 1 < 1 / rate:
        raise InputError(
            f"A false-accept rate of {rate:g} cannot be measured on {len(strangers)} images of "
            f"people who are not in the gallery. It takes {int(np.ceil(1 / rate)) - 1} at least."
        )
    # On average, a share i / (n + 1) of a distribution lies below its i-th of n samples.
    unbiased = np.quantile(strangers, rate, method="weibull")
    first_refused = np.sort(strangers)[int(rate * len(strangers))]
    return float(min(unbiased, np.nextafter(first_refused, -np.inf)))


@dataclass(frozen=True)
class Roc:
    thresholds: np.ndarray
    false_accepts: np.ndarray
    true_accepts: np.ndarray

    @classmethod
    def of(cls, distances: np.ndarray, same: np.ndarray) -> "Roc":
        """With thresholds halfway between the distances, and one beyond each end."""
        distinct = np.unique(distances)
        thresholds = np.r_[distinct[0] - 1, (distinct[1:] + distinct[:-1]) / 2, distinct[-1]]
        false, true = (
            np.searchsorted(np.sort(group), thresholds, "right") / max(len(group), 1)
            for group in (distances[~same], distances[same])
        )
        return cls(thresholds, np.asarray(false), np.asarray(true))

    @property
    def area(self) -> float:
        return float(np.trapezoid(self.true_accepts, self.false_accepts))

    @property
    def equal_error_rate(self) -> float:
        excess = self.false_accepts + self.true_accepts - 1
        return float(np.interp(0, excess, self.false_accepts))

    def points(self) -> list[dict[str, float]]:
        chosen = np.unique(np.linspace(0, len(self.thresholds) - 1, MOST_ROC_POINTS).astype(int))
        names = "threshold", "false_accept_rate", "true_accept_rate"
        rows = np.column_stack([self.thresholds, self.false_accepts, self.true_accepts])[chosen]
        return [dict(zip(names, row, strict=True)) for row in rows.tolist()]


def best_threshold(distances: np.ndarray, same: np.ndarray) -> float:
    roc = Roc.of(distances, same)
    right = roc.true_accepts * same.sum() - roc.false_accepts * (~same).sum()
    return float(roc.thresholds[np.argmax(right.round(6))])


def judged(distances: np.ndarray, same: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Which of the pairs `held_out` are right, at the threshold that is best for all the others."""
    threshold = best_threshold(distances[~held_out], same[~held_out])
    return (distances[held_out] <= threshold) == same[held_out]
