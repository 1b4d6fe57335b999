"""The peers' side of the survey. A job may be a whole process, so it imports only what it uses."""

import os
import pickle
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

SOLVERS = "covariance_eigh", "randomized", "arpack", "full"


def floats(rows: Any) -> Any:
    """scikit-learn would widen narrower types to float64, which is slower."""
    rows = rows.reshape(len(rows), -1) if rows.ndim > 2 else rows
    return rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float32)


def learn(peer: str, X: Any, y: Any, settings: dict[str, Any]) -> Any:
    """`settings` are those of bigsub's estimator."""
    rows, k = floats(X), settings["n_components"]
    family, _, solver = peer.partition(", ")
    if "LDA" in family:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        lda = LinearDiscriminantAnalysis(solver=solver or "svd")
        if family == "LDA":
            return lda.fit(rows, y)
    from sklearn.decomposition import PCA, IncrementalPCA, KernelPCA

    if family == "PCA and LDA":
        pca = PCA(settings["n_pca"], random_state=0)
        return pca, lda.fit(pca.fit_transform(rows), y)
    if family == "Nystroem and PCA":
        from sklearn.kernel_approximation import Nystroem

        mapping = Nystroem(gamma=settings["gamma"], n_components=settings["landmarks"])
        return mapping, PCA(k, random_state=0).fit(mapping.fit_transform(rows))
    if family == "KernelPCA":
        return KernelPCA(k, kernel="rbf", gamma=settings["gamma"], eigen_solver=solver).fit(rows)
    if family == "IncrementalPCA":
        return IncrementalPCA(k, batch_size=max(256, k)).fit(rows)
    # A converted copy is the peer's own to overwrite.
    return PCA(k, svd_solver=peer, copy=rows.dtype == X.dtype, random_state=0).fit(rows)


def save(model: Any, path: str | Path) -> None:
    with Path(path).open("wb") as file:
        pickle.dump(model, file, pickle.HIGHEST_PROTOCOL)


def load(path: str | Path) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)


def fit(peer: str, data: str, labels: str, settings: dict[str, Any], out: str) -> None:
    save(learn(peer, np.load(data), np.load(labels), settings), out)


def catch_up(model: str, data: str, start: int, out: str) -> None:
    save(load(model).partial_fit(floats(np.load(data, mmap_mode="r")[start:])), out)


def transform(model: str, data: str, out: str) -> None:
    np.save(out, load(model).transform(floats(np.load(data))))


def nearest(recognizer: tuple[Any, Any, np.ndarray], probes: np.ndarray, top: int) -> np.ndarray:
    pca, search, labels = recognizer
    return labels[search.kneighbors(pca.transform(floats(probes)), top)[1]]


def decode(folder: str) -> np.ndarray:
    from PIL import Image

    return np.stack([np.asarray(Image.open(path)) for path in sorted(Path(folder).rglob("*.png"))])


def gather(folder: str, out: str) -> None:
    np.save(out, decode(folder))


def identify(recognizer: str, folder: str) -> None:
    nearest(load(recognizer), decode(folder), 1)


def evaluate(recognizer: str, data: str, labels: str) -> float:
    right = nearest(load(recognizer), np.load(data), 10) == np.load(labels)[:, None]
    return float(right.any(axis=1).mean())


def copy(data: str, folder: str) -> None:
    """It waits for the disk, as a commit does. A new file spares it the freeing of the last."""
    with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
        shutil.copyfile(data, file.name)
        os.fsync(file.fileno())
