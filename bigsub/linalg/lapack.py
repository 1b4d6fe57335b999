"""LAPACK calls that try another driver when one fails to converge.

NumPy goes first because it releases the interpreter lock and spares the import of SciPy.
"""

import numpy as np


def eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues in descending order, and eigenvectors as columns."""
    try:
        values, vectors = np.linalg.eigh(matrix)
    except np.linalg.LinAlgError:
        import scipy.linalg

        values, vectors = scipy.linalg.eigh(matrix, driver="ev")
    return values[::-1].copy(), vectors[:, ::-1].copy()


def right_singular(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What `eigh(matrix.T @ matrix)` gives, without squaring the condition number."""
    try:
        _, values, vectors = np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        import scipy.linalg

        _, values, vectors = scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return values**2, vectors.T


def triangle(matrix: np.ndarray) -> np.ndarray:
    """R of the QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def eigenvalues(matrix: np.ndarray) -> np.ndarray:
    """In descending order."""
    try:
        return np.linalg.eigvalsh(matrix)[::-1]
    except np.linalg.LinAlgError:
        return eigh(matrix)[0]
