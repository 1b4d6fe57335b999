"""The batch answer, against which every contender's components are scored."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg.blas import get_blas_funcs
from scipy.sparse.linalg import eigsh

BLOCK_ROWS = 4096


class ExactPca:
    def __init__(self, faces: np.ndarray, k: int) -> None:
        self.rows = faces.reshape(len(faces), -1)
        self.mean = self.rows.mean(axis=0, dtype=np.float64)
        self.total = sum(float(np.square(block).sum()) for block in self._blocks())
        self.eigenvalues = eigsh(self._inner_products(), k, return_eigenvectors=False)[::-1]

    def excess_error(self, components: np.ndarray) -> float:
        """The squared reconstruction error of `components` over that of batch PCA, minus 1."""
        basis = np.linalg.qr(components.T.astype(np.float64))[0]
        held = sum(float(np.square(block @ basis).sum()) for block in self._blocks())
        best = self.eigenvalues[: len(components)].sum()
        return (best - held) / (self.total - best)

    def _blocks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self.rows), BLOCK_ROWS):
            yield self.rows[start : start + BLOCK_ROWS] - self.mean

    def _inner_products(self) -> np.ndarray:
        n, d = self.rows.shape
        if n < d:
            centred = self.rows - self.mean
            return centred @ centred.T
        upper = np.zeros((d, d), order="F")
        add_scatter = get_blas_funcs("syrk", (upper,))
        for block in self._blocks():
            upper = add_scatter(1.0, block.T, 1.0, upper, overwrite_c=True)
        return upper + np.triu(upper, 1).T
