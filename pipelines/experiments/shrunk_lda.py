"""What scikit-learn's LDA with `shrinkage="auto"` predicts, without its d x d matrices.

Each class's covariance is shrunk towards its diagonal. Their mean is then a diagonal plus a matrix
of low rank, which Woodbury's identity inverts. At 10,304 pixels that saves minutes for each fit.
"""

import numpy as np


def shrunk_lda(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    classes, counts = np.unique(labels, return_counts=True)
    means, rows, diagonal = [], [], 0
    for own in (train[labels == label] for label in classes):
        means.append(own.mean(axis=0))
        spreads = np.where((spreads := own.std(axis=0)) > 1e-9, spreads, 1)
        share, usual = _ledoit_wolf((own - means[-1]) / spreads)
        rows.append((own - means[-1]) * np.sqrt((1 - share) / len(train)))
        diagonal = diagonal + share * usual * spreads**2 * len(own) / len(train)
    means, rows = np.array(means), np.vstack(rows)
    scaled = rows / diagonal
    inner = np.eye(len(rows)) + scaled @ rows.T
    weights = means / diagonal - means @ scaled.T @ np.linalg.solve(inner, scaled)
    offsets = np.log(counts) - np.vecdot(weights, means) / 2
    return classes[np.argmax(test @ weights.T + offsets, axis=1)]


def _ledoit_wolf(rows: np.ndarray) -> tuple[float, float]:
    """The share by which to shrink their covariance, and its mean eigenvalue."""
    (n, d), gram = rows.shape, rows @ rows.T
    usual, squares = np.trace(gram) / (n * d), np.sum(gram**2) / n**2
    noise, distance = (np.sum(np.diag(gram) ** 2) / n - squares) / n, squares - d * usual**2
    return min(noise / distance, 1), usual
