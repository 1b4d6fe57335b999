"""What a finished model does: turn images into features."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bigsub.subspace.eigenspace import is_narrow
from bigsub.subspace.stack import Rows, Stack


class Projection(Protocol):
    @property
    def n_components(self) -> int: ...

    @property
    def nbytes(self) -> int:
        """About the memory that it takes to apply."""

    def apply(self, block: np.ndarray) -> np.ndarray:
        """The features of (rows, n_features) pixels."""

    def summary(self) -> dict[str, Any]:
        """Figures for `fit` and `info` to print: "n_components", and any others."""


@dataclass(frozen=True)
class Linear:
    """The features `(x - mean) @ components.T`."""

    components: np.ndarray
    mean: np.ndarray

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def nbytes(self) -> int:
        return self.components.nbytes

    def apply(self, block: np.ndarray) -> np.ndarray:
        dtype = self.components.dtype if is_narrow(block.dtype) else np.float64
        features = np.zeros((len(block), self.n_components), dtype)
        for columns, panel in Stack([Rows(block, self.mean)], dtype).panels():
            features += panel @ self.components[:, columns].T
        return features
