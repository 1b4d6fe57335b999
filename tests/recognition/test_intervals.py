"""Intervals on simulated data, whose true accuracy is known."""

import numpy as np
import pytest
from scipy.stats import binomtest, norm

import bigsub
from bigsub.recognition.intervals import Marks

TRIALS = 1000


def chances(rng, accuracy, likeness, people):
    """Each person's own. `likeness` is the correlation between the marks of two of their images."""
    strength = 1 / max(likeness, 1e-6) - 1
    return rng.beta(accuracy * strength, (1 - accuracy) * strength, people)


@pytest.mark.parametrize("accuracy", [0.5, 0.8, 0.97])
@pytest.mark.parametrize("likeness", [0, 0.1, 0.6])
@pytest.mark.parametrize(("people", "each"), [(5, 20), (40, 5), (200, 3), (60, None)])
def test_they_cover_the_true_accuracy(accuracy, likeness, people, each):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        # With no number given, a few people have most of the images.
        counts = each or np.ceil(rng.pareto(1.2, people)).clip(1, 300).astype(int)
        whose = np.repeat(np.arange(people), counts)
        right = rng.random(len(whose)) < chances(rng, accuracy, likeness, people)[whose]
        low, high = Marks.of(right, whose).interval()
        covered += low <= accuracy <= high
    assert covered >= 0.93 * TRIALS


def test_independent_images_get_about_the_exact_binomial_interval():
    right = np.arange(2000) % 5 > 0
    exact = binomtest(1600, 2000).proportion_ci()
    for people in (np.arange(2000), np.arange(2000) % 2):
        assert Marks.of(right, people).interval() == pytest.approx(exact, abs=2e-4)
    low, high = Marks.of(right, np.arange(2000) % 50).interval()
    assert high - low > 5 * (exact.high - exact.low)


def test_the_difference_is_covered_over_repeated_splits():
    rng, whose, covered = np.random.default_rng(0), np.repeat(np.arange(40), 10), 0
    for _ in range(TRIALS):
        own, others = chances(rng, 0.8, 0.2, 40)[whose], chances(rng, 0.75, 0.2, 40)[whose]
        gaps = (rng.random(400) < own) * 1.0 - (rng.random(400) < others)
        tested = np.where(rng.random((10, 400)) < 0.5, gaps, np.nan)
        low, high = Marks(tested, whose).interval_of_difference()
        covered += low <= 0.05 <= high
    assert covered >= 0.93 * TRIALS


@pytest.mark.parametrize("how", [{"per_label": 60, "repeats": 3}, {"folds": 4}])
def test_those_of_compare_cover_the_accuracy_of_two_gaussians(how):
    """By the nearest mean, which with so many rows is all but the best rule."""
    rng, labels, covered = np.random.default_rng(0), np.arange(240) % 2, 0
    for _ in range(100):
        np.savez(
            "x.npz", images=rng.normal(size=(240, 2)) + [2, 0] * labels[:, None], labels=labels
        )
        [found] = bigsub.compare("x.npz", method="pca", classifier="mean", **how).results
        covered += found.interval[0] <= norm.cdf(1) <= found.interval[1]
    assert covered >= 93
