import collections

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.decomposition
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bigsub
from bigsub import IncrementalPCA
from tests.support import oracles
from tests.support.data import decaying, faces, pixels, split_by_person, write_images


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(IncrementalPCA())


@pytest.mark.parametrize("whiten", [False, True])
def test_attributes_and_signs_are_scikit_learns(whiten):
    rows = decaying(200, 12)
    ours = IncrementalPCA(5, whiten=whiten, batch_size=30).fit(rows)
    theirs = sklearn.decomposition.IncrementalPCA(5, whiten=whiten, batch_size=200).fit(rows)
    for name in [name for name in vars(theirs) if name.endswith("_") and name != "batch_size_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
    features = theirs.transform(rows)
    assert_allclose(ours.transform(rows), features, atol=1e-9)
    assert_allclose(ours.inverse_transform(features), theirs.inverse_transform(features))
    assert ours.get_params().keys() >= theirs.get_params().keys()
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


def test_covariance_and_precision_are_scikit_learns():
    rows = decaying(200, 12)
    ours, theirs = IncrementalPCA(5).fit(rows), sklearn.decomposition.PCA(5).fit(rows)
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-9)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-9)


def test_the_rank_grows_from_a_single_row():
    rows, model = decaying(30, 300), IncrementalPCA(5)
    ranks = [model.partial_fit(rows[row : row + 1]).n_components_ for row in range(30)]
    assert ranks == [1, 2, 3, 4] + [5] * 26
    assert oracles.angles(model.components_, oracles.batch_pca(rows)[1][:5]).max() < 1e-8


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("d", [10, 400])
def test_whitening_does_not_blow_up_rounding_noise(dtype, d):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(300, 3)) @ rng.normal(size=(3, d)) + 50).astype(dtype)
    with pytest.warns(UserWarning, match="only 3 components, not 8"):
        features = IncrementalPCA(8, whiten=True, batch_size=40).fit_transform(rows)
    assert_allclose(np.cov(features.T), np.diag(np.arange(8) < 3), atol=1e-3)


@pytest.mark.filterwarnings("ignore:The data has only")
@pytest.mark.parametrize(
    "make",
    [
        lambda: IncrementalPCA(100),
        lambda: IncrementalPCA(100, whiten=True),
        lambda: bigsub.IncrementalKernelPCA(100, kernel="linear"),
        lambda: bigsub.IncrementalKernelPCA(100, kernel="linear", landmarks=80),
        lambda: bigsub.CCIPCA(100),
        lambda: bigsub.ICDCA(100),
        lambda: bigsub.Fisherfaces(100),
    ],
)
def test_data_of_low_rank_gives_as_many_features_as_were_asked_for(make):
    rng, labels = np.random.default_rng(0), np.arange(400) % 120
    rows = rng.normal(size=(400, 56)) @ rng.normal(size=(56, 150))
    make().fit(rows, labels).save("model")
    model = bigsub.load("model")
    features = model.transform(rows)
    assert features.shape == (400, 100) == (400, len(model.get_feature_names_out()))
    if not isinstance(model, bigsub.CCIPCA):
        assert_allclose(features[:, 56:], 0, atol=1e-6)
    if isinstance(model, IncrementalPCA):
        assert_allclose(model.components_ @ model.components_.T, np.eye(100), atol=1e-10)
        assert not model.explained_variance_[56:].any()
        assert len(model.error_bound_.angles) == 100
        assert_allclose(model.inverse_transform(features), rows, atol=1e-8)
        assert model.whiten != model.transform(rng.normal(size=(5, 150)))[:, 56:].any()


def test_large_float32_values_with_a_small_difference():
    model = IncrementalPCA(1).fit(np.array([[10001, 10000], [10000, 10001]], np.float32))
    assert_allclose(model.components_ * np.sign(model.components_[0, 0]), [[0.5**0.5, -(0.5**0.5)]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_names_its_row_and_changes_nothing(bad):
    rows = decaying(100, 8)
    model = IncrementalPCA(3, batch_size=10).fit(rows)
    before, rows[77, 2] = model.components_.copy(), bad
    for call in (model.partial_fit, model.fit, model.transform):
        with pytest.raises(ValueError, match="Row 77 "):
            call(rows)
    assert model.n_samples_seen_ == 100
    assert_array_equal(model.components_, before)


def test_sparse_input_equals_dense():
    rows = scipy.sparse.random_array((300, 40), density=0.1, rng=0)
    sparse, dense = IncrementalPCA(4).fit(rows), IncrementalPCA(4).fit(rows.toarray())
    assert_allclose(sparse.transform(rows), dense.transform(rows.toarray()))


def test_merge_equals_one_fit():
    rows = decaying(120, 20) + np.arange(120)[:, None] / 30
    merged = IncrementalPCA(4).fit(rows[:50]).merge(IncrementalPCA(4).fit(rows[50:]))
    assert merged.n_samples_seen_ == 120
    assert_allclose(merged.components_, IncrementalPCA(4).fit(rows).components_, atol=1e-9)
    with pytest.raises(ValueError, match="center"):
        merged.merge(IncrementalPCA(4, center="none").fit(rows))


def test_a_setting_cannot_change_between_partial_fits():
    model = IncrementalPCA(3).partial_fit(decaying(20, 8)).set_params(n_components=4)
    with pytest.raises(ValueError, match="`n_components` has changed from 3 to 4"):
        model.partial_fit(decaying(20, 8))


def test_save_and_load_go_on_as_if_unbroken():
    frame = pd.DataFrame(decaying(90, 300), columns=[f"c{n}" for n in range(300)])
    model = IncrementalPCA(np.int64(4), spare=3, whiten=True).fit(frame[:50])
    model.save("model")
    loaded = bigsub.load("model")
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.transform(frame), model.transform(frame))
    assert_array_equal(
        loaded.partial_fit(frame[50:]).components_, model.partial_fit(frame[50:]).components_
    )
    with pytest.raises(ValueError, match="feature names should match"):
        loaded.transform(frame.iloc[:, ::-1])


def test_a_model_fitted_on_a_store_serves_the_commands():
    bigsub.ingest(write_images("a", *faces()), "store")
    IncrementalPCA(5).fit(bigsub.open_store("store")).save("model")
    assert bigsub.evaluate("model", "store").n_images == 48
    bigsub.ingest(write_images("b", *faces(seed=1)), "store")
    assert bigsub.fit("store", "model").rows_read == 48


def test_chunks_along_every_axis_are_not_read_many_times(small_steps):
    reads = collections.Counter()

    class Counting(zarr.storage.MemoryStore):
        async def get(self, key, *arguments, **options):
            reads[key] += 1
            return await super().get(key, *arguments, **options)

    array = zarr.create_array(Counting(), data=pixels(900), chunks=(300, 7, 5))
    reads.clear()
    assert IncrementalPCA(4, spare=4).fit(array).n_samples_seen_ == 900
    assert max(reads.values()) <= 3


def test_orl_fed_24_at_a_time_recognises_as_batch_pca_does(orl):
    images, labels = orl
    rows, gaps = oracles.flat(images), []
    for seed in range(5):
        train = split_by_person(labels, 5, seed)
        model = IncrementalPCA(50)
        for start in range(0, 200, 24):
            model.partial_fit(images[train][start : start + 24])
        batch = rows @ oracles.batch_pca(images[train])[1][:50].T
        ours, theirs = (
            oracles.nearest_neighbor_accuracy(f[train], labels[train], f[~train], labels[~train])
            for f in (model.transform(images), batch)
        )
        gaps.append(ours - theirs)
    assert abs(np.mean(gaps)) <= 0.01


def test_in_a_pipeline():
    images, labels = faces(5, 20)
    pipeline = make_pipeline(IncrementalPCA(15), KNeighborsClassifier(1))
    assert pipeline.fit(images[::2], labels[::2]).score(images[1::2], labels[1::2]) > 0.8
