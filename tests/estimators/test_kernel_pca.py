import pickle
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.decomposition import KernelPCA
from sklearn.utils.estimator_checks import check_estimator

import bigsub
from bigsub import IncrementalKernelPCA, IncrementalPCA
from bigsub.methods.kpca.kernels import KERNEL_NAMES, Kernel
from tests.support import oracles
from tests.support.data import decaying, pixels, read_yale_b, split_by_person


def fed(model, rows, block):
    for start in range(0, len(rows), block):
        model.partial_fit(rows[start : start + block])
    return model


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"landmarks": 30, "n_components": 3}])
def test_check_estimator(options):
    check_estimator(IncrementalKernelPCA(**options))


@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine", "linear"])
@pytest.mark.parametrize("block", [1, 17, 90])
def test_matches_scikit_learn_when_nothing_is_cut(kernel, block):
    rows, new = np.split(decaying(110, 15) + np.linspace(0, 1, 110)[:, None], [90])
    ours = fed(IncrementalKernelPCA(6, kernel=kernel, gamma=0.05), rows, block)
    theirs = KernelPCA(6, kernel=kernel, gamma=0.05, eigen_solver="dense").fit(rows)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-8)
    assert_allclose(ours.eigenvectors_, theirs.eigenvectors_, atol=1e-8)
    assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-8)


def test_the_exponential_kernel_and_functions_of_rows_or_matrices_agree():
    rows = decaying(40, 6)
    expected = KernelPCA(4, kernel="precomputed").fit_transform(np.exp(-cdist(rows, rows) / 2))
    for options in (
        {"kernel": "exponential", "gamma": 0.5},
        {"kernel": lambda a, b: np.exp(-cdist(a, b) / 2)},
        {"kernel": lambda a, b: np.exp(-np.linalg.norm(a - b) / 2)},
    ):
        model = fed(IncrementalKernelPCA(4, **options), rows, 15)
        assert_allclose(model.transform(rows), expected, atol=1e-8)
    with pytest.raises(ValueError, match="cannot be saved"):
        model.save("model")


@pytest.mark.parametrize(
    "options", [{}, {"center": "fixed"}, {"center": "none"}, {"half_life": 40}]
)
def test_the_linear_kernel_reproduces_incremental_pca(options):
    rows, shared = decaying(120, 300), {"spare": 3, "batch_size": 12, **options}
    kernel = IncrementalKernelPCA(5, kernel="linear", **shared).fit(rows)
    linear = IncrementalPCA(5, **shared).fit(rows)
    assert_allclose(kernel.eigenvalues_, linear.singular_values_**2, rtol=1e-8)
    assert_allclose(np.abs(kernel.transform(rows)), np.abs(linear.transform(rows)), atol=1e-7)


def test_equals_algorithm_3_as_printed():
    rows, k, block = decaying(60, 10), 6, 12
    gram = np.exp(-0.1 * cdist(rows, rows, "sqeuclidean"))
    model = IncrementalKernelPCA(k, gamma=0.1, center="none", spare=0).fit(rows[:block])
    values, vectors = np.linalg.eigh(gram[:block, :block])
    values, vectors = np.sqrt(values[::-1][:k]), vectors[:, ::-1][:, :k]
    # The paper goes on from the rank-k approximation: `mix` makes it from the images.
    mix = np.eye(block)
    for old in range(block, 60, block):
        new = slice(old, old + block)
        sigmas = mix @ gram[:old, :old] @ mix.T, mix @ gram[:old, new], gram[new, new]
        values, vectors = oracles.printed_update(values, vectors, *sigmas, k)
        coefficients = np.hstack([vectors[:old].T @ mix, vectors[old:].T])
        mix = vectors @ coefficients
        assert_allclose(model.partial_fit(rows[new]).eigenvalues_, values**2, rtol=1e-9)
    assert_allclose(
        np.abs(model.transform(rows)), np.abs(gram @ coefficients.T / values), atol=1e-8
    )


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    block=st.integers(5, 80),
    kernel=st.sampled_from(["rbf", "poly", "cosine"]),
    landmarks=st.sampled_from([None, 12]),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_the_certificate_holds(seed, block, kernel, landmarks, dtype):
    rows = (decaying(80, 8, seed) + np.linspace(0, 2, 80)[:, None]).astype(dtype)
    model = fed(IncrementalKernelPCA(3, kernel=kernel, landmarks=landmarks, spare=2), rows, block)
    batch = KernelPCA(kernel=kernel, gamma=model.gamma_).fit(rows.astype("f8"))
    true, bound = batch.eigenvalues_[:3], model.error_bound_
    assert np.all(true >= model.eigenvalues_ - bound.rounding)
    assert np.all(true <= model.eigenvalues_ + bound.variance)
    held = np.sum(model.transform(rows).astype("f8") ** 2)
    assert batch.eigenvalues_.sum() - held <= bound.reconstruction
    assert (bound.missed > 0) == bool(landmarks)


def test_the_default_gamma_suits_any_scale_and_stays():
    rows = pixels(200)
    bright, dim = (IncrementalKernelPCA(5).fit(rows * scale) for scale in (1.0, 1 / 255))
    assert_allclose(bright.eigenvalues_, dim.eigenvalues_)
    assert bright.eigenvalues_[0] > 2
    gamma = bright.gamma_
    assert bright.partial_fit(rows // 2).gamma_ == gamma


def test_a_kernel_that_is_not_positive_is_explained():
    for landmarks in (None, 10):
        model = IncrementalKernelPCA(3, kernel=lambda a, b: cdist(a, b), landmarks=landmarks)
        with pytest.raises(ValueError, match="not positive semidefinite"):
            model.fit(decaying(30, 5))
    assert IncrementalKernelPCA().fit(np.repeat(decaying(3, 5), 9, axis=0)).n_components_ == 2


def test_a_saved_model_goes_on_and_owns_its_rows():
    rows, buffer = pixels(150), np.empty((2, 20, 18), "u1")
    model = IncrementalKernelPCA(5, gamma=1e-6)
    for start in range(0, 100, 2):
        buffer[:] = rows[start : start + 2]
        model.partial_fit(buffer)
    model.save("model")
    expected = IncrementalKernelPCA(5, gamma=1e-6).fit(rows).transform(rows)
    for copy in (bigsub.load("model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.transform(rows), model.transform(rows))
        assert_allclose(copy.partial_fit(rows[100:]).transform(rows), expected, atol=1e-8)


def test_an_exact_model_says_when_its_images_are_gone(cli):
    np.save("x.npy", pixels(50))
    cli("ingest", "x.npy", "store")
    cli("fit", "store", "model", "--method", "kpca", "-k", 4)
    shutil.rmtree("store")
    assert "needs its training images" in cli.error("transform", "model", "x.npy", "out.npy")
    with pytest.raises(ValueError, match="needs its training images"):
        bigsub.load("model").transform(pixels(2))


def test_recognition_on_yale_b_is_that_of_batch_kernel_pca(real):
    images, labels = read_yale_b(real)
    train = split_by_person(labels, 20, seed=0)
    ours = fed(IncrementalKernelPCA(100), images[train], 76)
    theirs = KernelPCA(100, kernel="rbf", gamma=ours.gamma_).fit(oracles.flat(images[train]))
    scores = [oracles.held_out_accuracy(model, images, labels, train) for model in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=0.01)


@pytest.mark.parametrize("kind", KERNEL_NAMES)
@pytest.mark.parametrize("width", [50, 32768])
def test_bytes_give_the_kernel_of_their_floats(kind, width):
    rows = np.random.default_rng(0).integers(256, size=(70, width), dtype=np.uint8)
    rows[0], rows[1] = 0, 255
    kernel = Kernel(kind, gamma=1e-4 / width)
    assert_allclose(kernel.gram(rows), kernel.gram(rows.astype(float)), rtol=1e-9)
