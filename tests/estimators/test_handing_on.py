"""Features and models, as the tools that come next take them."""

import dask.array as da
import numpy as np
import onnxruntime
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import bigsub
from bigsub.methods.kpca.kernels import KERNEL_NAMES
from tests.support.data import decaying

IMAGES, LABELS = load_digits().images[:400].astype(np.uint8), load_digits().target[:400]
ROWS = IMAGES.reshape(400, -1)
LINEAR = bigsub.IncrementalPCA, bigsub.Fisherfaces, bigsub.ICDCA, bigsub.CCIPCA


@pytest.mark.parametrize("kind", [*LINEAR, bigsub.IncrementalKernelPCA])
def test_a_truncated_model_is_saved_and_goes_on(kind, tmp_path):
    model = kind(6).fit(IMAGES[:300], LABELS[:300])
    model.truncated(2).save(tmp_path / "m")
    fewer = bigsub.load(tmp_path / "m")
    assert_allclose(fewer.transform(IMAGES), model.transform(IMAGES)[:, :2], atol=1e-6)
    assert fewer.partial_fit(IMAGES[300:], LABELS[300:]).transform(IMAGES).shape == (400, 2)
    assert (model.n_components_, model.n_samples_seen_) == (6, 300)
    with pytest.raises(ValueError, match="from 1 to 6"):
        model.truncated(7)


def test_a_truncated_certificate_holds():
    rows = decaying(600, 300)
    model = bigsub.IncrementalPCA(8, spare=0, batch_size=20).fit(rows).truncated(3)
    ours, best = (
        np.sum((rows - one.inverse_transform(one.transform(rows))) ** 2) / 599
        for one in (model, PCA(3, svd_solver="full").fit(rows))
    )
    assert 0 < ours / best - 1 <= model.error_bound_.excess < np.inf
    assert ours <= model.error_bound_.reconstruction < 1.5 * ours


@pytest.mark.parametrize("kind", [bigsub.IncrementalPCA, bigsub.IncrementalKernelPCA])
def test_lazy_features_read_nothing_until_asked(kind):
    model, read = kind(4).fit(IMAGES), []
    chunks = da.from_array(IMAGES, chunks=((150, 0, 250), 3, 5))
    watched = chunks.map_blocks(lambda block: read.append(1) or block, meta=IMAGES[:0])
    features = model.transform(watched, lazy=True, normalize=True)
    assert not read and features.shape == (400, 4)
    plain = model.transform(IMAGES)
    assert_allclose(features.compute(), plain / np.linalg.norm(plain, axis=1)[:, None], atol=1e-6)
    assert_allclose(model.transform(IMAGES, lazy=True).compute(), plain, atol=1e-6)
    with pytest.raises(ValueError, match="NaN"):
        model.transform(watched * np.nan, lazy=True).compute()


@pytest.mark.parametrize("landmarks", [None, 200])
def test_kernel_features_rebuild_new_rows_about_as_well_as_pca(landmarks):
    ours = bigsub.IncrementalKernelPCA(10, landmarks=landmarks).fit(ROWS[:300])
    ours, pca = (
        np.mean((one.inverse_transform(one.transform(ROWS[300:])) - ROWS[300:]) ** 2)
        for one in (ours, PCA(10).fit(ROWS[:300]))
    )
    assert ours < 1.1 * pca


def test_fewer_features_of_unit_length_as_parquet(cli):
    np.savez("x.npz", images=IMAGES, labels=LABELS)
    cli("fit", "x.npz", "m", "-k", 6, "--whiten")
    cli("transform", "m", "x.npz", "f.parquet", "-k", 3, "--normalize")
    table, plain = (
        pyarrow.parquet.read_table("f.parquet"),
        bigsub.load("m").transform(IMAGES)[:, :3],
    )
    expected = plain / np.linalg.norm(plain, axis=1)[:, None]
    assert_allclose(table["features"].to_pylist(), expected, atol=1e-6)
    assert_array_equal(table["label"].to_pylist(), LABELS.astype(str))
    assert "from 1 to 6" in cli.error("transform", "m", "x.npz", "g.npy", "-k", 7)


@pytest.mark.parametrize("rows", [IMAGES, np.float32(ROWS) + 1000, ROWS / 7])
@pytest.mark.parametrize(
    "model",
    [
        *(kind(5) for kind in LINEAR),
        bigsub.IncrementalPCA(5, whiten=True, standardize=True),
        *(bigsub.IncrementalKernelPCA(5, kernel=name, landmarks=50) for name in KERNEL_NAMES),
    ],
)
def test_onnxruntime_gives_the_same_features(model, rows, tmp_path):
    model.fit(rows, LABELS).save(tmp_path / "m")
    bigsub.export(tmp_path / "m", tmp_path / "m.onnx")
    session, expected = onnxruntime.InferenceSession(tmp_path / "m.onnx"), model.transform(rows)
    flat = rows.reshape(400, -1).astype(np.result_type(rows.dtype, np.float32))
    [found] = session.run(["features"], {"rows": flat})
    assert np.abs(found - expected).max() < 1e-4 * np.sqrt(np.mean(expected**2))


def test_an_exact_kernel_model_is_no_onnx(cli):
    bigsub.IncrementalKernelPCA(2).fit(IMAGES).save("m")
    assert "landmarks" in cli.error("export", "m", "m.onnx")
