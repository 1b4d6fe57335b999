"""A finished model of Fisherfaces or ICDCA."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigsub.methods.projection import Linear, Scree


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
    #: Each column's unit, in which `shift` is given. None where they all have the unit 1.
    scale: np.ndarray | None = None
    #: Whether the rows are pictures, and bigsub was left to choose how to treat them.
    prefers_angles: bool = False

    @property
    def suits_cosine(self) -> bool:
        return self.prefers_angles

    def orthonormal(self) -> np.ndarray:
        return np.linalg.qr(self.components[: self.rank].T.astype(np.float64))[0].T

    def scree(self) -> Scree:
        ratio = {"Trace ratio": f"{self.trace_ratio:.4g}"}
        # Any further components separate nothing.
        telling = self.separations[: len(self.centres) - 1]
        return Scree("between-to-within scatter ratio", telling.clip(1e-6), ratio)

    def truncated(self, k: int) -> Self:
        fewer = super().truncated(k)
        return replace(fewer, separations=self.separations[:k], centres=self.centres[:, :k])

    def flipped(self, signs: np.ndarray) -> Self:
        return replace(super().flipped(signs), centres=self.centres * signs.astype(np.int8))

    def arrays(self) -> dict[str, Any]:
        return super().arrays() | {"class_means": self.centres, "labels": self.labels}

    def summary(self) -> dict[str, Any]:
        counts = {"n_sets": len(self.centres), "n_used": self.n_used}
        return super().summary() | counts | {"trace_ratio": self.trace_ratio, "shift": self.shift}
