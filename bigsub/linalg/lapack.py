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


def leading(matrix: np.ndarray, count: int | None, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """At least the first `count` of what `eigh` gives, found in `dtype` or better."""
    size = len(matrix)
    if count is None or 3 * count > size or size <= (256 if dtype is np.float32 else 1024):
        return eigh(matrix)
    import scipy.linalg

    try:
        values, vectors = scipy.linalg.eigh(
            matrix.astype(dtype).T,
            subset_by_index=(size - count, size - 1),
            overwrite_a=True,
            check_finite=False,
        )
    except np.linalg.LinAlgError:
        return eigh(matrix)
    return values[::-1].astype(np.float64), vectors[:, ::-1]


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
