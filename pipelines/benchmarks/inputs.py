"""Inputs of any shape: synthetic tables, and the faces at another size."""

import math

import numpy as np
import scipy.sparse
from PIL import Image

BLOCK_ROWS = 16_384


def embeddings(n: int, d: int, dtype: str, rng: np.random.Generator) -> np.ndarray:
    """Synthetic. Variance i is 1/i, along random axes, and the mean is as long as the spread."""
    spread = np.arange(1, d + 1)[:, None] ** -0.5
    axes = (spread * np.linalg.qr(rng.normal(size=(d, d)))[0]).astype(np.float32)
    mean, rows = rng.normal(size=d) * np.sqrt(np.mean(spread**2)), np.empty((n, d), dtype)
    for block in np.array_split(rows, math.ceil(n / BLOCK_ROWS)):
        block[:] = rng.standard_normal(block.shape, np.float32) @ axes + mean
    return rows


def pictures(faces: np.ndarray, n: int, size: tuple[int, int]) -> np.ndarray:
    """Past the end of the faces, they repeat."""
    if size == faces.shape[1:]:
        return np.asarray(faces[np.arange(n) % len(faces)])
    out = np.empty((n, *size), np.uint8)
    for row, face in enumerate(faces[:n]):
        out[row :: len(faces)] = Image.fromarray(face).resize(size[::-1], Image.Resampling.BILINEAR)
    return out


def documents(n: int, d: int, rng: np.random.Generator) -> scipy.sparse.csr_matrix:
    """Synthetic word counts, damped by a logarithm: 100 words a row, by Zipf's law."""
    odds = 1 / rng.permutation(np.arange(1, d + 1))
    places = np.arange(n).repeat(100), rng.choice(d, 100 * n, p=odds / odds.sum())
    return scipy.sparse.csr_matrix((np.ones(100 * n, np.float32), places), (n, d)).log1p()


def classes(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Synthetic labels that can be learnt: the random axis along which a row lies farthest."""
    flat = rows.reshape(len(rows), -1)
    along = flat @ rng.standard_normal((flat.shape[1], count), np.float32)
    return ((along - along.mean(axis=0)) / along.std(axis=0)).argmax(axis=1)


def laid_out(rows: np.ndarray, order: str) -> np.ndarray:
    if order == "every other row":
        return rows.repeat(2, axis=0)[::2]
    if order == "every other column":
        return rows.repeat(2, axis=-1)[..., ::2]
    return np.asarray(rows, order=order[0])
