"""The batch answer, against which every contender's components are scored."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg.blas import ssyrk
from scipy.sparse import issparse
from scipy.sparse.linalg import aslinearoperator, eigsh

BLOCK_VALUES = 1 << 25
ITERATIONS = 8
MOST_FLOAT64_WIDTH = 2048


class ExactPca:
    """The top eigenvalues of the whole scatter matrix, to about one part in a million."""

    def __init__(self, faces: np.ndarray, k: int) -> None:
        self.rows = faces.reshape(len(faces), -1)
        self.mean = self.rows.mean(axis=0, dtype=np.float64)
        self.total = sum(_squares(block) for block in self._blocks(self.rows, self.mean))
        products = self._inner_products()
        size = len(products), min(2 * k + 100, len(products))
        span = np.random.default_rng(0).normal(size=size).astype(np.float32)
        for _ in range(ITERATIONS):
            span = np.linalg.qr(products @ span)[0]
        span = np.linalg.qr(span.astype(np.float64))[0]
        image = np.vstack([strip @ span for strip in np.array_split(products, 16)])
        self.eigenvalues = np.linalg.eigvalsh(span.T @ image)[::-1][:k]

    def excess_error(self, components: np.ndarray) -> float:
        """The squared reconstruction error of `components` over that of batch PCA, minus 1."""
        held = self._held(np.linalg.qr(components.T.astype(np.float64))[0])
        best = self.eigenvalues[: len(components)].sum()
        return (best - held) / (self.total - best)

    def shown_error(self, components: np.ndarray) -> str:
        """The less variance the components leave, the larger the least error that can be told."""
        least = 1e-7 * self.total / (self.total - self.eigenvalues[: len(components)].sum())
        error = self.excess_error(components)
        return f"{error:.0e}" if error > least else f"< {least:.0e}"

    def _held(self, basis: np.ndarray) -> float:
        basis = basis.astype(np.float32)
        return sum(_squares(block @ basis) for block in self._blocks(self.rows, self.mean))

    def _inner_products(self) -> np.ndarray:
        n, d = self.rows.shape
        upper = np.zeros((min(n, d),) * 2, np.float32, order="F")
        oriented = (self.rows, self.mean) if n >= d else (self.rows.T, self.mean[:, None])
        for block in self._blocks(*oriented):
            upper = ssyrk(1.0, block.T, 1.0, upper, overwrite_c=True)
        return upper + np.triu(upper, 1).T

    @staticmethod
    def _blocks(rows: np.ndarray, mean: np.ndarray) -> Iterator[np.ndarray]:
        step, means = BLOCK_VALUES // rows.shape[1], np.broadcast_to(mean.astype("f4"), rows.shape)
        for start in range(0, len(rows), step):
            yield np.subtract(
                rows[start : start + step], means[start : start + step], dtype="f4", order="C"
            )


class ScatterPca(ExactPca):
    """The same in float64, for rows that are narrow or sparse."""

    def __init__(self, rows: Any, k: int) -> None:
        n = rows.shape[0]
        if issparse(rows):
            rows = rows.astype(np.float64)
            mean = np.asarray(rows.mean(axis=0))
            whole, centre = aslinearoperator(rows), aslinearoperator(mean)
            self.scatter = whole.T @ whole - n * (centre.T @ centre)
            self.total = rows.power(2).sum() - n * np.sum(mean**2)
            self.eigenvalues = np.sort(eigsh(self.scatter, k, return_eigenvectors=False))[::-1]
            return
        mean, step = rows.mean(axis=0, dtype=np.float64).ravel(), BLOCK_VALUES // rows[0].size
        blocks = (rows[at : at + step].reshape(-1, len(mean)) - mean for at in range(0, n, step))
        self.scatter = sum(block.T @ block for block in blocks)
        self.total = np.trace(self.scatter)
        self.eigenvalues = np.linalg.eigvalsh(self.scatter)[::-1][:k]

    def _held(self, basis: np.ndarray) -> float:
        return float(np.sum(basis * (self.scatter @ basis)))


def exact_pca(rows: Any, k: int) -> ExactPca:
    is_cheap = issparse(rows) or rows[0].size <= MOST_FLOAT64_WIDTH
    return (ScatterPca if is_cheap else ExactPca)(rows, k)


def _squares(block: np.ndarray) -> float:
    return float(np.einsum("ij,ij->i", block, block, dtype=np.float64).sum())
