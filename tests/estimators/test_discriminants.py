import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigvalsh
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bigsub
from bigsub import ICDCA, Fisherfaces
from tests.support import oracles
from tests.support.data import classes, read_table, read_yale_b, split_by_person


def fed(model, rows, labels, block, seed=0):
    order = np.random.default_rng(seed).permutation(len(rows))
    for start in range(0, len(rows), block):
        model.partial_fit(rows[order[start : start + block]], labels[order[start : start + block]])
    return model


def assert_is_batch(model, rows, sets, weights=None):
    within, between = oracles.scatters(rows, sets, weights)
    size = np.trace(within + between)
    assert_allclose(model.get_scatters(), [within, between], atol=1e-10 * size)
    shifted, k = within + model.shift_ * np.diag(model.scale_**2), model.n_components_
    if model.units == "shared":
        expected, metric = oracles.bisected_trace_ratio(between, shifted, k), np.eye(len(within))
    else:
        expected, metric = eigvalsh(between, shifted)[-k:].mean(), shifted / len(rows)
    assert model.trace_ratio_ == pytest.approx(expected, rel=1e-6)
    assert_allclose(model.components_ @ metric @ model.components_.T, np.eye(k), atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [ICDCA, Fisherfaces])
def test_check_estimator(kind):
    check_estimator(kind())


@settings(max_examples=60)
@given(
    steps=st.lists(st.sampled_from(["add", "unlabelled", "remove", "move", "link"]), max_size=12),
    d=st.sampled_from([3, 9, 70]),
    seed=st.integers(0, 999),
    units=st.sampled_from(["auto", "shared"]),
)
def test_any_history_gives_the_batch_answer(steps, d, seed, units):
    rng = np.random.default_rng(seed)
    # Rows 0 and 1 stay as they are, so that there are always two sets.
    rows, labels = rng.normal(size=(6, d)) + 5, np.array([100, 101, 0, 0, 1, 2])
    sets, present, model = labels.copy(), np.ones(6, bool), ICDCA(units=units)
    model.partial_fit(rows, labels)
    for step in steps:
        count, editable = rng.integers(1, 6), np.flatnonzero(present & (labels >= 0))[2:]
        chosen = rng.permutation(editable)[:count]
        if step in ("add", "unlabelled"):
            new = rng.normal(size=(count, d)) + 5
            named = rng.integers(0, 6, count) if step == "add" else np.full(count, -1)
            model.partial_fit(new, named)
            joined = [sets[labels == n][0] if n >= 0 and n in labels else n for n in named]
            rows, labels, sets = np.vstack([rows, new]), np.r_[labels, named], np.r_[sets, joined]
            present = np.r_[present, np.ones(count, bool)]
        elif step == "remove" and len(chosen):
            model.remove(rows[chosen], labels[chosen])
            present[chosen] = False
        elif step == "move" and len(chosen):
            model.move(rows[chosen], moved := rng.normal(size=(len(chosen), d)), labels[chosen])
            rows[chosen] = moved
        elif step == "link":
            pair = rng.choice(np.arange(2, len(rows)), 2, replace=False)
            model.partial_fit(None, must_link=[pair])
            sets[pair] = np.where(sets[pair] < 0, 1000 + pair, sets[pair])
            sets[sets == sets[pair[1]]] = sets[pair[0]]
    assert_is_batch(model, rows[present & (sets >= 0)], sets[present & (sets >= 0)])


def test_many_shelves_and_long_rows_give_the_batch_answer(small_steps):
    rows, labels = classes(220, 300, 40)
    labels[:100] = 0
    assert_is_batch(fed(ICDCA(), rows, labels, 150), rows, labels)


def test_a_half_life_weighs_each_row_by_its_age():
    (rows, labels), model = classes(90, 6, 4), ICDCA(half_life=25)
    for part in np.split(np.arange(90), [1, 40, 47]):
        model.partial_fit(rows[part], labels[part])
    assert_is_batch(model, rows, labels, 2 ** (-np.arange(90)[::-1] / 25))
    with pytest.raises(ValueError, match="half_life"):
        model.remove(rows[:1], labels[:1])


def test_a_half_life_follows_classes_that_drift():
    rng, labels = np.random.default_rng(0), np.arange(3000) % 2
    turn, rows = np.linspace(0, np.pi / 2, 3000), rng.normal(size=(3000, 8))
    rows[:, :2] += 4 * labels[:, None] * np.column_stack([np.cos(2 * turn), np.sin(2 * turn)])
    models = (ICDCA(half_life=h).fit(rows[:2800], labels[:2800]) for h in (150, None))
    fading, plain = (model.score(rows[2800:], labels[2800:]) for model in models)
    assert fading > 0.95 > 0.75 > plain


def test_fisherfaces_is_pca_then_lda():
    rows, labels = classes(200, 40, 6)
    ours = fed(Fisherfaces(n_pca=15, units="shared"), rows, labels, 7)
    theirs = make_pipeline(PCA(15), LinearDiscriminantAnalysis()).fit(rows, labels)
    # Versions of scikit-learn differ in whether the variance within classes is over n or n − c.
    features, expected = (np.abs(model.transform(rows)) for model in (ours, theirs))
    assert_allclose(features * expected.sum() / features.sum(), expected, atol=1e-7)
    assert_allclose(oracles.scatters(ours.transform(rows), labels)[0] / 200, np.eye(5), atol=1e-7)
    assert ours.score(rows, labels) == 1


@pytest.mark.parametrize("kind", [ICDCA, Fisherfaces])
def test_awkward_classes(kind):
    assert_array_equal(kind().fit([[0], [1], [1]], [0, 1, 1]).predict([[0.1], [0.8]]), [0, 1])
    rows, labels = classes(30, 5, 2)
    rows[:, 2] = 7.3
    model = kind().partial_fit(rows, labels).partial_fit(rows[:1] + 9, [5])
    assert model.n_components_ == 2
    assert_array_equal(model.predict(rows[:1] + 9), [5])
    assert np.isfinite(model.transform(rows)).all()
    with pytest.raises(ValueError, match="has 1 class"):
        model.fit(rows, np.zeros(30))
    assert model.n_samples_seen_ == 31


@pytest.mark.parametrize(
    "names", [["José", "007", "7"], [983993829563581248, 983993829563581249, 0]]
)
def test_labels_come_back_unchanged(names):
    rows, labels = classes(30, 20, 3)
    ICDCA().fit(rows, given := [names[label] for label in labels]).save("model")
    assert bigsub.load("model").predict(rows).tolist() == given


@pytest.mark.parametrize("kind", [ICDCA, Fisherfaces])
def test_columns_whose_scales_differ_by_1e8(kind):
    labels = np.arange(60) % 3
    rows = np.random.default_rng(0).normal(size=(60, 8)) + 4 * np.eye(8)[labels]
    rows[:, 3] *= 1e8
    assert kind().fit(rows, labels).score(rows, labels) > 0.95


def test_minus_one_is_a_class_only_beside_one():
    rows, labels = classes(20, 3, 2)
    model = (
        ICDCA().partial_fit(rows[labels == 1], [1] * 10).partial_fit(rows[labels == 0], [-1] * 10)
    )
    assert model.classes_.tolist() == [-1, 1]
    assert model.remove(rows[labels == 1]).classes_.tolist() == [-1]
    assert ICDCA().fit(rows, np.r_[labels[1:], -1]).classes_.tolist() == [0, 1]


def test_a_contradiction_shows_its_chain_and_changes_nothing():
    rows, _ = classes(6, 4, 2)
    model = ICDCA().fit(rows, ["a", "a", None, None, "b", "b"], cannot_link=[(0, 3)])
    before = model.components_
    with pytest.raises(ValueError, match="row 0 - the label a - row 1 - row 2 - row 3"):
        model.partial_fit(rows, must_link=[(1, 2), (2, 3)])
    assert model.n_samples_seen_ == 6
    assert model.components_ is before
    with pytest.raises(ValueError, match="names row 6"):
        model.partial_fit(None, must_link=[(1, 6)])
    with pytest.raises(ValueError, match="not among the rows of class a"):
        model.remove(rows[4:5], ["a"])


def test_a_link_can_reach_a_row_from_before_the_model_was_saved():
    rows, labels = classes(40, 30, 4)
    ICDCA().fit(rows, np.where(np.arange(40) < 30, labels, -1)).save("model")
    links = [(row, np.argmax(labels == labels[row])) for row in range(30, 40)]
    assert_is_batch(bigsub.load("model").partial_fit(None, must_link=links), rows, labels)


def test_cannot_links_pick_the_direction_that_they_part():
    """Sets differ most in the first column, but the classes differ in the second."""
    rng, labels = np.random.default_rng(0), np.arange(400) // 2 % 2
    centres = np.column_stack([np.repeat(rng.normal(0, 1.4, 100), 4), 2 * labels])
    rows, must = centres + rng.normal(0, 0.2, (400, 2)), np.arange(400).reshape(-1, 2)
    models = (ICDCA(1).fit(rows, must_link=must, cannot_link=c) for c in (None, 2 * must[:100]))
    train = np.arange(400) < 200
    plain, parted = (oracles.held_out_accuracy(model, rows, labels, train) for model in models)
    assert parted > 0.9 > 0.75 > plain


def mean_accuracy(make, images, labels, per_person, splits):
    masks = (split_by_person(labels, per_person, seed) for seed in range(splits))
    rows = images.reshape(len(images), -1)
    return np.mean(
        [oracles.held_out_accuracy(make(rows[t], labels[t]), rows, labels, t) for t in masks]
    )


def test_accuracy_on_orl(orl):
    assert mean_accuracy(ICDCA().fit, *orl, 5, splits=20) >= 0.95


def test_accuracy_on_yale_b_in_small_blocks_is_the_batch_one(real):
    def accuracy(make):
        return mean_accuracy(make, *read_yale_b(real), 20, splits=2)

    assert (at_once := accuracy(ICDCA().fit)) >= 0.9
    assert accuracy(lambda X, y: fed(ICDCA(), X, y, 20)) == pytest.approx(at_once, abs=0.01)
    batch = accuracy(make_pipeline(PCA(100, svd_solver="full"), LinearDiscriminantAnalysis()).fit)
    assert accuracy(lambda X, y: fed(Fisherfaces(), X, y, 20)) == pytest.approx(batch, abs=0.01)


@pytest.mark.parametrize(
    ("name", "each", "splits"),
    [("iris", 25, 20), ("pima", 150, 5), ("breast", 150, 5), ("coil", 20, 1)],
)
def test_accuracy_on_tables_is_scikit_learns(real, name, each, splits):
    models = ICDCA(), LinearDiscriminantAnalysis()
    ours, theirs = (mean_accuracy(m.fit, *read_table(real, name), each, splits) for m in models)
    assert ours >= theirs - 0.01


def test_accuracy_rises_with_must_links_and_survives_cannot_links(real):
    images, labels = read_yale_b(real)
    train = split_by_person(labels, 20, seed=0)
    pairs = np.random.default_rng(0).integers(0, train.sum(), (60_000, 2))
    same = np.equal(*labels[train][pairs.T])

    def accuracy(must, cannot=0):
        links = {"must_link": pairs[same][:must], "cannot_link": pairs[~same][:cannot]}
        return oracles.held_out_accuracy(ICDCA().fit(images[train], **links), images, labels, train)

    assert 0.8 < accuracy(100) < (most := accuracy(1000)) - 0.02
    assert accuracy(1000, cannot=1000) > most - 0.01
