"""A fixed map into a kernel's feature space, through landmarks (the Nyström method)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.linalg import lapack
from bigsub.linalg.eigenspace import Eigenspace
from bigsub.linalg.gram import not_positive
from bigsub.linalg.probe import norms
from bigsub.linalg.sweep import Summary
from bigsub.methods.kpca.kernels import Anchors, Kernel
from bigsub.methods.pca.summarizer import (
    Summarizer,
)
from bigsub.methods.plan import Runs
from bigsub.storage.image_format import ImageFormat

#: Landmarks for a radial kernel lie in a subspace of this many dimensions. On faces that loses a
#: twentieth of a percent of the variance, and makes comparing an image with them 7 times cheaper.
DIRECTIONS = 256
PANEL_ROWS = 512
#: What the landmarks miss is bounded in tiles of so many rows. Larger ones would slow the fit.
TILE_ROWS = 48


@dataclass(frozen=True)
class Landmarks:
    anchors: Anchors
    #: Lower triangular, with whitening (K + ridge) whiteningᵀ = I for the landmarks' own K.
    whitening: np.ndarray
    #: The rounding error of a feature vector, relative to its length.
    grain: float

    def __len__(self) -> int:
        return len(self.whitening)

    @property
    def nbytes(self) -> int:
        return self.anchors.nbytes + self.whitening.nbytes

    def features(self, rows: np.ndarray) -> np.ndarray:
        """Each row's projection onto the landmarks' span in feature space."""
        values = self.anchors.matrix(rows)
        features = np.empty_like(values)
        for start in range(0, len(self), PANEL_ROWS):
            stop = start + PANEL_ROWS
            np.matmul(
                values[:, :stop], self.whitening[start:stop, :stop].T, features[:, start:stop]
            )
        return features


def choose_landmarks(kernel: Kernel, sample: np.ndarray, count: int) -> Landmarks:
    """The centres after one k-means step from evenly spaced rows of `sample`."""
    chosen = np.linspace(0, len(sample) - 1, min(count, len(sample))).astype(int)
    seeds = kernel.against(sample[chosen])
    directions = None
    if kernel.single and min(seeds.points.shape) >= 4 * DIRECTIONS:
        directions = _leading_directions(seeds.points)
    centres = seeds.points if directions is None else seeds.points @ directions.T

    sums, counts = np.zeros_like(centres), np.zeros(len(centres), centres.dtype)
    half_squares = np.vecdot(centres, centres) / 2
    for start in range(0, len(sample), PANEL_ROWS):
        rows = kernel.moved(sample[start : start + PANEL_ROWS], seeds.origin)
        rows = rows if directions is None else rows @ directions.T
        for row, nearest in zip(
            rows, (rows @ centres.T - half_squares).argmax(axis=1), strict=True
        ):
            sums[nearest] += row
            counts[nearest] += 1
    centres = sums[counts > 0] / counts[counts > 0, None]
    return _whitened(
        Anchors(kernel, seeds.origin, centres, np.vecdot(centres, centres), directions)
    )


def _leading_directions(points: np.ndarray) -> np.ndarray:
    """Orthonormal rows near the top right singular vectors, by one subspace iteration."""
    start = points[:: len(points) // DIRECTIONS][:DIRECTIONS]
    rows = np.linalg.qr(points @ start.T)[0].T @ points
    return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)


def _whitened(anchors: Anchors) -> Landmarks:
    import scipy.linalg

    gram, kernel = anchors.gram().astype(np.float64), anchors.kernel
    scale = float(np.abs(np.diag(gram)).max()) or 1.0
    # The ridge keeps rounding from being magnified, and only ever shortens the features.
    ridge = np.sqrt(len(gram)) * kernel.grain * scale
    try:
        factor = np.linalg.cholesky(gram + ridge * np.eye(len(gram)))
    except np.linalg.LinAlgError:
        values = lapack.eigenvalues(gram)
        raise not_positive(float(values[-1]), float(values[0])) from None
    whitening = scipy.linalg.lapack.dtrtri(factor, lower=True)[0]
    grain = float(np.finfo(kernel.dtype).eps * np.sqrt(scale) * np.linalg.norm(whitening))
    return Landmarks(anchors, np.ascontiguousarray(whitening, kernel.dtype), grain)


@dataclass(frozen=True, kw_only=True)
class LandmarkSummarizer(Summarizer):
    landmarks: Landmarks
    takes_pixels = False

    def shape(self, stored: ImageFormat) -> tuple[int, ...]:
        return (len(self.landmarks),)

    def rows(self, block: np.ndarray) -> np.ndarray:
        return self.landmarks.features(block)

    def missed_norm(self, block: np.ndarray, rows: np.ndarray, tile_rows: int) -> float:
        """K − F Fᵀ is positive semidefinite, so its diagonal tiles' norms add up to a bound."""
        kernel = self.landmarks.anchors.kernel
        if self.recipe.center == "fixed":
            # A fixed mean has a part outside the landmarks too, which this would not count.
            return math.inf
        weights = self.recipe.decay(np.arange(len(block))[::-1])
        tiles = kernel.tiles(block, height := min(tile_rows, len(block)))
        roots, rows = (
            np.pad(some, [(0, -len(block) % height), (0, 0)]).reshape(len(tiles), height, -1)
            for some in (np.sqrt(weights)[:, None], rows)
        )
        tiles *= (scale := (roots * roots.mT).astype(tiles.dtype))
        rounding = (kernel.grain + 2 * self.landmarks.grain) * float(np.einsum("tii->", tiles))
        return float(norms(tiles - scale * (rows @ rows.mT)).sum()) + rounding

    def summarize(self, space: Eigenspace, runs: Runs, run: Dataset) -> Summary:
        kernel, missed = self.landmarks.anchors.kernel, np.zeros(2)

        def blocks() -> Iterator[np.ndarray]:
            nonlocal missed
            for block in run.blocks(runs.block_rows):
                features, weights = self.rows(block), self.recipe.decay(np.arange(len(block))[::-1])
                whole = float(weights @ kernel.diagonal(block))
                outside = whole - float(weights @ np.vecdot(features, features))
                if outside < -100 * self.landmarks.grain * abs(whole):
                    raise not_positive(outside, whole)
                more = max(outside, 0.0), self.missed_norm(block, features, TILE_ROWS)
                missed = missed * float(self.recipe.decay(len(block))) + more
                yield features

        summary = self.summarize_rows(space, runs, blocks())
        return summary.missing(*missed.tolist())

    def task_bytes(self, data: Dataset, rank: int, runs: Runs) -> int:
        mapping = 8 * runs.block_rows * (data.format.n_features + 2 * len(self.landmarks))
        return super().task_bytes(data, rank, runs) + mapping + 2 * self.landmarks.nbytes
