import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from bigsub.recognition.search import NOBODY, ClassMeans, Points, nearest_people


@pytest.fixture
def gallery():
    rng = np.random.default_rng(0)
    people = np.r_[np.arange(12), rng.integers(0, 11, 88)]
    return Points(rng.normal(size=(100, 5)) + 2, people, np.arange(100, dtype=np.uint64))


def blocks(points):
    return [points[start : start + 17] for start in range(0, len(points), 17)]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_people_are_ranked_by_their_nearest_other_image(gallery, metric):
    found = nearest_people(gallery[:30], blocks(gallery), 4, metric)
    distances = cdist(gallery.features[:30], gallery.features, metric)
    distances[np.arange(30), np.arange(30)] = np.inf
    by_person = np.stack([distances[:, gallery.people == p].min(axis=1) for p in range(12)], axis=1)
    assert_array_equal(found.people, by_person.argsort(axis=1)[:, :4])
    assert_allclose(found.distances, np.sort(by_person, axis=1)[:, :4])
    assert_allclose(np.take_along_axis(distances, found.rows, 1), found.distances)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_mean_leaves_out_the_probe_itself(gallery, metric):
    found = ClassMeans.of(blocks(gallery), 12).nearest(gallery[:30], 3, metric)
    for probe in range(30):
        others = gallery[np.arange(100) != probe]
        people = np.unique(others.people)
        means = [others.features[others.people == person].mean(axis=0) for person in people]
        distances = cdist(gallery.features[[probe]], means, metric)[0]
        assert_array_equal(found.people[probe], people[distances.argsort()[:3]])
        assert_allclose(found.distances[probe], np.sort(distances)[:3])


def test_a_person_known_only_by_the_probe_is_not_named(gallery):
    found = nearest_people(gallery[11:12], blocks(gallery), 12, "euclidean")
    assert 11 not in found.people
    assert found.people[0, -1] == NOBODY


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e5, 1), (0, 1e25), (0, 1e-25)])
def test_rounding_in_float32_never_rules_out_the_nearest(offset, scale):
    rng = np.random.default_rng(0)
    known, probes = (offset + scale * rng.normal(size=(n, 6)) for n in (5000, 1100))
    gallery = Points(known, np.arange(5000), np.arange(5000, dtype=np.uint64))
    found = nearest_people(
        Points(probes, np.zeros(1100), np.full(1100, 1 << 60)), [gallery], 2, "euclidean"
    )
    assert_array_equal(found.rows, cdist(probes, known).argsort(axis=1)[:, :2])


@pytest.mark.parametrize("seed", range(12))
def test_any_gallery_gives_the_answer_of_a_full_search(seed):
    rng = np.random.default_rng(seed)
    n_people, top = rng.choice([3, 40, 700]), rng.choice([1, 3])
    people = np.sort(rng.integers(0, n_people, 1500))
    people = rng.permutation(people) if seed % 2 else people
    # Whole numbers give many ties, which go to the earlier row.
    known = np.rint(3 * rng.normal(size=(n_people, 4))[people] + rng.normal(size=(1500, 4)))
    gallery = Points(known, people, np.arange(1500, dtype=np.uint64) + 2)
    found = nearest_people(gallery[::7], [gallery[:900], gallery[900:]], top, "euclidean")
    distances = cdist(known[::7], known)
    distances[np.arange(215), np.arange(0, 1500, 7)] = np.inf
    for rows, order in zip(found.rows, distances.argsort(axis=1, kind="stable"), strict=True):
        firsts = np.sort(np.unique(people[order], return_index=True)[1])
        assert_array_equal(rows, order[firsts[:top]])
