"""Experiment 3 of Zhao, Yuen and Kwok, with the kernel as they print it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import euclidean_distances

from bigsub import IncrementalKernelPCA
from pipelines.experiments.data import Labelled, shuffled_ranks
from pipelines.experiments.linear import flat
from pipelines.experiments.protocol import Contender, Results, follow, top_eigenpairs

K = 50
#: The largest angle of the light, in degrees, in each of the four subsets.
SUBSETS = 12.5, 25.5, 51, 77.5


class BatchKpca(BaseEstimator):
    def __init__(self, gamma: float, center: bool) -> None:
        self.gamma, self.center = gamma, center

    def kernel(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * euclidean_distances(left, right))

    def fit(self, X: np.ndarray, y: object = None) -> "BatchKpca":
        self.rows_, self.gram_ = X, self.kernel(X, X)
        self.means_ = self.gram_.mean(axis=0) * self.center
        centred = self.gram_ - self.means_ - self.means_[:, None] + self.means_.mean()
        self.eigenvalues_, self.eigenvectors_ = top_eigenpairs(centred, K)
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        values = self.gram_ if X is self.rows_ else self.kernel(X, self.rows_)
        return (values - self.means_) @ self.eigenvectors_ / np.sqrt(self.eigenvalues_)


def frontal(folder: Path) -> tuple[Labelled, np.ndarray]:
    """Ten people, and each image's subset."""
    with np.load(folder / "yaleb/frontal_57x47.npz") as file:
        data = Labelled("Yale B, frontal", file["images"], file["labels"], file["names"])
        cosines = np.cos(np.radians(file["azimuth"] + 0.0)) * np.cos(
            np.radians(file["elevation"] + 0.0)
        )
    subsets = np.searchsorted(SUBSETS, np.degrees(np.arccos(cosines)))
    chosen = (subsets < 4) & np.isin(data.labels, np.unique(data.labels)[:10])
    return data[chosen], subsets[chosen]


def fixed_pose(data: Labelled, subsets: np.ndarray, seed: int) -> Results:
    """Two images of each person and subset at first, then one more at a time, up to six."""
    ranks = shuffled_ranks(
        np.char.add(data.labels, subsets.astype(str)), np.random.default_rng(seed)
    )
    return _experiment(data, ranks, [2, 3, 4, 5, 6])


def mixed_poses(data: Labelled, seed: int, counts: Sequence[int] = (72, 108, 144, 180)) -> Results:
    """As many images of each person as the paper's first four steps. These have no pose labels."""
    return _experiment(data, shuffled_ranks(data.labels, np.random.default_rng(seed)), counts)


def _experiment(data: Labelled, ranks: np.ndarray, counts: Sequence[int]) -> Results:
    data, name = flat(data), f"Experiment 3, {data.title}"
    steps = [
        np.flatnonzero((a <= ranks) & (ranks < b))
        for a, b in zip([0, *counts], counts, strict=False)
    ]
    shared = {"kernel": "exponential", "landmarks": None, "batch_size": len(steps[0])}
    gamma = IncrementalKernelPCA(1, **shared).fit(data.rows[steps[0]]).gamma_
    contenders = {
        "batch, uncentred": Contender(BatchKpca(gamma, center=False), "refit"),
        "paper's settings": Contender(
            IncrementalKernelPCA(K, gamma=gamma, spare=0, center="none", **shared)
        ),
        "batch, centred": Contender(BatchKpca(gamma, center=True), "refit"),
        "our defaults": Contender(IncrementalKernelPCA(K, gamma=gamma, **shared)),
    }
    errors, angles, before = defaultdict(dict), defaultdict(dict), []

    def compare(seen: Labelled) -> None:
        n, (uncentred, papers, centred, ours) = (
            len(seen.rows),
            (c.model for c in contenders.values()),
        )
        if before:
            for key, model, batch in (("paper's", papers, uncentred), ("ours", ours, centred)):
                signs = np.sign(np.vecdot(model.eigenvectors_.T, batch.eigenvectors_.T))
                gaps = np.linalg.norm(model.eigenvectors_ * signs - batch.eigenvectors_, axis=0)
                errors[f"{key}: ‖V − W‖"][n], errors[f"{key}: ‖v1 − w1‖"][n] = (
                    np.linalg.norm(gaps),
                    gaps[0],
                )
                # The certificate speaks of the component in feature space.
                angles[f"{key}: true angle"][n] = _angle_in_feature_space(model, batch)
                angles[f"{key}: certificate"][n] = np.degrees(model.error_bound_.angles[0])
            errors["paper's: ‖K − K̂‖"][n], angles["paper's: Theorem 2"][n] = _theorem_2(
                uncentred.gram_, before.pop()
            )
        before.append((papers.eigenvectors_ * papers.eigenvalues_) @ papers.eigenvectors_.T)

    accuracy, cost = follow(
        data, steps, [ranks >= n for n in counts], contenders, after_step=compare
    )
    return {
        f"{name}: accuracy in %": accuracy,
        f"{name}: errors": dict(errors),
        f"{name}: the first component's angle in degrees": dict(angles),
        f"{name}: milliseconds a step": cost,
    }


def _angle_in_feature_space(model: IncrementalKernelPCA, batch: BatchKpca) -> float:
    ours = model.eigenvectors_[:, 0] / np.sqrt(model.eigenvalues_[0])
    theirs = batch.eigenvectors_[:, 0] / np.sqrt(batch.eigenvalues_[0])
    gap = ours * np.sign(ours @ theirs) - theirs
    return float(np.degrees(2 * np.arcsin(np.sqrt(gap @ batch.gram_ @ gap) / 2)))


def _theorem_2(gram: np.ndarray, old_summary: np.ndarray) -> tuple[float, float]:
    """ε = ‖K − K̂‖, and the theorem's bound on the first eigenvector's angle, less its O(ε²)."""
    old, approximate = len(old_summary), gram.copy()
    approximate[:old, :old] = old_summary
    left_out = gram[:old, :old] - old_summary
    epsilon, (values, vectors) = (
        float(top_eigenpairs(left_out, 1)[0][0]),
        np.linalg.eigh(approximate),
    )
    coupling = vectors[:old, :-1].T @ (left_out @ vectors[:old, -1])
    bound = 2 * np.abs(coupling / (values[-1] - values[:-1])).sum() + epsilon
    return epsilon, float(np.degrees(2 * np.arcsin(min(bound / 2, 0.5**0.5))))
