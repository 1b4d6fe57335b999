"""Filling in the missing values of rows from a subspace, as probabilistic PCA would."""

import numpy as np

MOST_STEPS = 200
#: A row is done when its residual has fallen to this share of the first.
CLOSE = 1e-3


def likeliest(
    rows: np.ndarray, known: np.ndarray, axes: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """For each row x, the c that minimises ‖known · (x − c axes)‖² + Σ ridge c².

    `axes` is orthonormal, and `rows` is 0 where it is not known. Each row has a system of its own,
    so conjugate gradients solve all of them at once, in products with the shared `axes`.
    """
    residual = rows @ axes.T
    diagonal = known.astype(rows.dtype) @ (axes * axes).T + ridge
    found, direction = np.zeros_like(residual), residual / diagonal
    size = np.vecdot(residual, direction)
    enough, going = CLOSE**2 * size, np.arange(len(rows))
    for _ in range(MOST_STEPS):
        if not (stays := size > enough[going]).all():
            going, residual, direction, size = (
                a[stays] for a in (going, residual, direction, size)
            )
            known, diagonal = known[stays], diagonal[stays]
        if not len(going):
            break
        rebuilt = direction @ axes
        rebuilt *= known
        image = rebuilt @ axes.T + ridge * direction
        step = (size / np.vecdot(direction, image))[:, None]
        found[going] += step * direction
        residual -= step * image
        before, size = size, np.vecdot(residual, eased := residual / diagonal)
        direction = eased + (size / before)[:, None] * direction
    return found
