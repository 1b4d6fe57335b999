"""Other libraries' PCA, in float32 on every core."""

from typing import Any

import numpy as np

from pipelines.benchmarks.harness import stopwatch


def load(path: str, rows: int | None = None) -> np.ndarray:
    faces = np.load(path, mmap_mode="r")[:rows]
    return faces.reshape(len(faces), -1).astype(np.float32)


def timed_fit(estimator: Any, rows: Any, out: str) -> dict[str, Any]:
    with stopwatch() as result:
        estimator.fit(rows)
    np.save(out, np.asarray(estimator.components_))
    return result | {"out": out}


def sklearn_incremental(path: str, rows: int, k: int, out: str, batch: int) -> dict[str, Any]:
    from sklearn.decomposition import IncrementalPCA

    return timed_fit(IncrementalPCA(k, batch_size=batch, copy=False), load(path, rows), out)


def sklearn_batch(path: str, rows: int, k: int, out: str, solver: str) -> dict[str, Any]:
    from sklearn.decomposition import PCA

    return timed_fit(PCA(k, svd_solver=solver, copy=False, random_state=0), load(path, rows), out)


def dask_batch(path: str, rows: int, k: int, out: str) -> dict[str, Any]:
    import dask.array
    from dask_ml.decomposition import PCA

    lazy = dask.array.from_array(load(path, rows), chunks=(4096, -1), name=False)
    # Its default of no power iteration is far from the batch answer.
    return timed_fit(PCA(k, svd_solver="randomized", iterated_power=2, random_state=0), lazy, out)


def dask_incremental(path: str, rows: int, k: int, out: str, batch: int) -> dict[str, Any]:
    import dask.array
    from dask_ml.decomposition import IncrementalPCA

    lazy = dask.array.from_array(load(path, rows), chunks=(batch, -1), name=False)
    return timed_fit(IncrementalPCA(k, batch_size=batch, random_state=0), lazy, out)


def torch_incremental(path: str, rows: int, k: int, out: str, batch: int) -> dict[str, Any]:
    import torch
    from torch_incremental_pca import IncrementalPCA

    # Its first call starts threads and loads kernels.
    IncrementalPCA(2, batch_size=64, gram=True).fit(torch.rand(128, 512))
    model = IncrementalPCA(k, batch_size=batch, copy=False, gram=True)
    return timed_fit(model, torch.from_numpy(load(path, rows)), out)


def fbpca_batch(path: str, rows: int, k: int, out: str, n_iter: int, width: int) -> dict[str, Any]:
    import fbpca

    data = load(path, rows)
    np.random.seed(0)
    # Its random start is float64, which would make every product convert all the data.
    fbpca.set_matrix_mult(lambda a, b: a.astype("f4", copy=False) @ b.astype("f4", copy=False))
    with stopwatch() as result:
        data -= data.mean(axis=0)
        components = fbpca.pca(data, k, raw=True, n_iter=n_iter, l=width)[2]
    np.save(out, components)
    return result | {"out": out}


def intel_batch(path: str, rows: int, k: int, out: str) -> dict[str, Any]:
    from sklearnex.decomposition import PCA

    return timed_fit(PCA(k, svd_solver="covariance_eigh"), load(path, rows), out)


def faiss_batch(path: str, rows: int, k: int, out: str) -> dict[str, Any]:
    import faiss

    data = load(path, rows)
    matrix = faiss.PCAMatrix(data.shape[1], k)
    # By default it trains on a sample.
    matrix.max_points_per_d = rows
    with stopwatch() as result:
        matrix.train(data)
    np.save(out, faiss.vector_to_array(matrix.A).reshape(k, -1))
    return result | {"out": out}
