"""Discriminants do not depend on a column's unit, and do not chase quiet columns."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.ndimage import gaussian_filter1d, zoom
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import bigsub
from bigsub import ICDCA, Fisherfaces
from tests.support import oracles
from tests.support.data import faces, split_by_person, store_of


def rectified(n, d):
    """Synthetic ReLU features, of which a fifth seldom fire."""
    rng, labels = np.random.default_rng(0), np.arange(n) % 10
    latent = rng.normal(size=(10, 32))[labels] + rng.normal(size=(n, 32))
    rows = latent @ rng.normal(size=(32, d)) / 32**0.5 + 0.3 * rng.normal(size=(n, d))
    rows[:, ::5] -= 3.5
    return rows.clip(0).astype(np.float32), labels


def with_income(n, d):
    rng, labels = np.random.default_rng(0), np.arange(n) % 5
    rows = rng.normal(0, 4 / d**0.5, (5, d))[labels] + rng.normal(size=(n, d))
    rows[:, 3] = rng.lognormal(10.5, 0.6, n)
    return rows, labels


def of_all_sizes(n, d):
    rows, labels = rectified(n, d)
    return rows * 10 ** np.random.default_rng(0).uniform(-4, 4, d), labels


def with_loud_factors(n, d):
    """More of them than pictures need components."""
    rng, labels = np.random.default_rng(0), np.arange(n) % 10
    rows = rng.normal(0, 0.5, (10, d))[labels] + rng.normal(size=(n, d))
    return rows + rng.normal(size=(n, 300)) @ rng.normal(size=(300, d)), labels


def with_a_spectrum(n, d):
    rng, labels = np.random.default_rng(0), np.arange(n) % 5
    rows = 3 * gaussian_filter1d(rng.normal(size=(n, d)), 3)
    rows[:, 2] = 6 * labels + rng.normal(size=n)
    return rows, labels


TABLES = {
    "factors": lambda: with_loud_factors(4000, 500),
    "spectrum": lambda: with_a_spectrum(2000, 300),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "iris": lambda: datasets.load_iris(return_X_y=True),
    "rectified": lambda: rectified(1500, 100),
    "rectified and wide": lambda: rectified(3000, 400),
    "income": lambda: with_income(1000, 65),
    "income and wide": lambda: with_income(3000, 400),
    "all sizes": lambda: of_all_sizes(3000, 400),
}


def accuracy(model, rows, labels):
    train = np.random.default_rng(0).random(len(rows)) < 0.7
    return oracles.held_out_accuracy(model.fit(rows[train], labels[train]), rows, labels, train)


@pytest.mark.parametrize("kind", [ICDCA, Fisherfaces])
@pytest.mark.parametrize("table", TABLES)
def test_as_good_as_lda_in_any_units(kind, table):
    rows, labels = TABLES[table]()
    ours = accuracy(kind(), rows, labels)
    assert ours > accuracy(LinearDiscriminantAnalysis(), rows, labels) - 0.02
    for factor in (1e6, 1e-6):
        scaled = rows * np.where(np.arange(rows.shape[1]) == 2, factor, 1).astype(rows.dtype)
        assert accuracy(kind(), scaled, labels) == pytest.approx(ours, abs=0.009)


def test_units_are_learnt_as_rows_come_and_hold_through_a_forget(small_steps):
    rows, labels = of_all_sizes(300, 12)
    rows[:100, 1] = 0
    for part in (slice(0, 100), slice(100, 300)):
        store_of("store", rows[part], labels[part])
        bigsub.fit("store", "model", method="icdca")
    bigsub.forget("store", label="3")
    by_row = ICDCA()
    rows, labels = rows[labels != 3], labels[labels != 3]
    for row, label in zip(rows, labels, strict=True):
        by_row.partial_fit([row], [label])
    expected = np.abs(LinearDiscriminantAnalysis().fit(rows, labels).transform(rows))
    for model in (bigsub.load("model"), by_row):
        features = np.abs(model.transform(rows))
        assert_allclose(features * expected.sum() / features.sum(), expected, atol=1e-5)


def test_faces_count_as_pictures_even_as_flat_rows():
    images, labels = faces(8, 6)
    rows, plain = oracles.flat(images), ICDCA().fit(images, labels)
    assert (plain.scale_ == 1).all()
    assert ICDCA().fit(rows, labels).trace_ratio_ == pytest.approx(plain.trace_ratio_, rel=1e-6)
    rows[:, 1000] *= 1e6
    assert ICDCA().fit(rows, labels).trace_ratio_ == pytest.approx(plain.trace_ratio_, rel=0.02)


def test_faces_with_links_get_the_papers_form():
    images, labels = faces(8, 6)
    ours, plain = (
        ICDCA(units=u).fit(images, labels, must_link=[(0, 1)]) for u in ("auto", "shared")
    )
    assert_allclose(ours.components_ @ ours.components_.T, np.eye(7), atol=1e-6)
    assert ours.trace_ratio_ == pytest.approx(plain.trace_ratio_, rel=1e-6)


def test_faces_with_labels_get_lda_with_about_the_median_eigenvalue_added():
    images, labels = faces(8, 6)
    span, people = np.linalg.qr(oracles.flat(images).T)[0], np.repeat(np.arange(8), 6)
    rows = oracles.flat(images) @ span
    means = rows.reshape(8, 6, -1).mean(axis=1)
    within, between = ((x.T @ x) for x in (rows - means[people], means[people] - rows.mean(axis=0)))
    shift = 0.5 * np.linalg.eigvalsh(within)[::-1][20]
    expected = span @ scipy.linalg.eigh(between, within + shift * np.eye(48))[1][:, :-8:-1]
    found = ICDCA().fit(images, labels).components_
    assert_allclose(np.abs(found), np.sqrt(48) * np.abs(expected.T), atol=1e-5 * found.max())


def test_pictures_on_a_blank_background():
    digits, rng = datasets.load_digits(), np.random.default_rng(0)
    large = np.pad(15 * zoom(digits.images, (1, 3, 3), order=1), ((0, 0), (2, 2), (2, 2)))
    large = np.stack([np.roll(image, rng.integers(-1, 2, 2), (0, 1)) for image in large])
    rows = oracles.flat((large + rng.normal(0, 8, large.shape) * (large > 0)).clip(0, 255))
    best = accuracy(Fisherfaces(), rows, digits.target)
    assert accuracy(ICDCA(), rows, digits.target) > best - 0.02


def test_one_second_photo_does_no_harm(orl):
    images, labels = orl
    train = split_by_person(labels, 1, seed=1)
    alone = oracles.held_out_accuracy(
        ICDCA().fit(images[train], labels[train]), images, labels, train
    )
    train[np.flatnonzero(~train)[0]] = True
    model = ICDCA().fit(images[train], labels[train])
    assert oracles.held_out_accuracy(model, images, labels, train) > alone - 0.02
