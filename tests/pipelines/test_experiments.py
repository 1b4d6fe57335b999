"""A short form of each experiment. The docs have the means of 50 repetitions."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bigsub import Reading
from pipelines import icdca_paper, recognition, svdu_paper
from pipelines.experiments import constrained, kernel, linear, output
from pipelines.experiments.data import read
from pipelines.experiments.incremental_lda import GsvdLda, SequentialLda, SpanningSetLda
from pipelines.experiments.shrunk_lda import shrunk_lda
from tests.support.data import classes, decaying


def means(results, words):
    [table] = (table for title, table in results.items() if words in title)
    return {name: np.mean(list(row.values())) for name, row in table.items()}


def test_experiment_1_and_its_files(real):
    results = output.averaged([partial(linear.experiment_1, svdu_paper.first_set(real, None))], 2)
    for words in ("%, 30", "%, 50", "Fisherfaces"):
        accuracy = means(results, words)
        batch = next(iter(accuracy.values()))
        assert batch > 75
        assert accuracy["our defaults"] == pytest.approx(batch, abs=1)
        assert accuracy["paper's settings"] == pytest.approx(batch, abs=2)
    output.write(results, Path("out"), "# Short")
    assert json.loads(Path("out/results.json").read_text()).keys() == results.keys()
    assert (
        Path("out/results.md").read_text().count("![](")
        == len(list(Path("out").glob("*.png")))
        == 4
    )
    assert np.asarray(Image.open(next(Path("out").glob("*.png")))).std() > 10


def test_experiment_2_takes_the_users_own_set(real):
    [data] = svdu_paper.second_sets(real, ar=real / "orl")
    assert data.rows.shape == (400, 30, 25)
    results = linear.experiment_2(data, seed=0)
    accuracy, correlation = means(results, "%, 50"), means(results, "batch PCA, 50")
    assert accuracy["our defaults"] == pytest.approx(accuracy["batch PCA"], abs=1)
    assert correlation["our defaults"] > correlation["paper's settings"] > correlation["CCIPCA"]


def test_experiment_3(real):
    poses = read("poses", real / "yaleb/poses_30x20.npz")
    for results in (
        kernel.fixed_pose(*kernel.frontal(real), seed=0),
        kernel.mixed_poses(poses, 0, (30, 45, 60)),
    ):
        accuracy, angles = means(results, "accuracy"), means(results, "angle")
        assert accuracy["our defaults"] == pytest.approx(accuracy["batch, centred"], abs=1)
        assert accuracy["paper's settings"] == pytest.approx(accuracy["batch, uncentred"], abs=1.5)
        assert angles["ours: true angle"] < angles["ours: certificate"]
        assert (
            angles["paper's: true angle"]
            < angles["paper's: certificate"]
            < angles["paper's: Theorem 2"]
        )


def test_the_second_papers_experiment(real):
    for data, k in icdca_paper.data_sets(real):
        runs = [
            means(constrained.experiment(data, k, seed), "accuracy")
            for seed in range(5 if k == 2 else 1)
        ]
        accuracy = {name: np.mean([run[name] for run in runs]) for name in runs[0]}
        assert accuracy["ICDCA, our defaults"] > accuracy["batch LDA"] - 3, data.title
        assert accuracy["sequential LDA"] > accuracy["batch LDA"] - 3, data.title
        for name in ("Kim's", "GSVD-ILDA"):
            assert accuracy[name] > accuracy["batch GSVD-LDA"] - 3, (data.title, name)


def test_verification_on_people_never_seen(real):
    archive = real / "lfwcrop_grey.zip"
    lfw = recognition.ingested(archive, Reading(labels="filename", features="lbp"), Path.cwd())
    _, cosine = recognition.verification("icdca", lfw, archive, folds=1)
    assert 75 < float(cosine.split()[0]) < 90


def generalised_svd_lda(rows, labels, k):
    """Howland and Park's batch form, from the SVD of both scatters' factors stacked."""
    counts = np.bincount(labels)
    means = np.array([rows[labels == label].mean(axis=0) for label in range(len(counts))])
    apart = np.sqrt(counts)[:, None] * (means - rows.mean(axis=0))
    left, values, right = np.linalg.svd(np.vstack([apart, rows - means[labels]]), False)
    rank = np.sum(values > 1e-9 * values[0])
    turns = np.linalg.svd(left[: len(counts), :rank])[2][:k]
    return turns / values[:rank] @ right[:rank]


@pytest.mark.parametrize("kind", [GsvdLda, SpanningSetLda])
@pytest.mark.parametrize(("n", "d", "k"), [(200, 12, 3), (40, 90, 5)])
@pytest.mark.parametrize("step", [1, 7])
def test_the_incremental_baselines_are_their_batch_form_if_nothing_is_cut(kind, n, d, k, step):
    rows, labels = classes(n, d, 6)
    # One class is first seen in the last rows.
    rows, labels = (column[np.argsort(labels == 0, kind="stable")] for column in (rows, labels))
    model = kind(k)
    for some in np.split(np.arange(n), range(10, n, step)):
        model.partial_fit(rows[some], labels[some])
    expected = (rows - rows.mean(axis=0)) @ generalised_svd_lda(rows, labels, k).T
    assert_allclose(pdist(model.transform(rows)), pdist(expected), atol=1e-6)


@pytest.mark.parametrize("kind", [GsvdLda, SpanningSetLda])
def test_with_a_cut_they_stay_near_lda_in_the_principal_components(kind):
    rows, labels = classes(300, 60, 6)
    rows += 3 * decaying(300, 60, 1, rate=0.6)
    model, batch = kind(5, rank=30), PCA(30).fit_transform(rows)
    for some in np.split(np.arange(300), 6):
        model.partial_fit(rows[some], labels[some])
    expected = pdist(batch @ generalised_svd_lda(batch, labels, 5).T)
    assert np.corrcoef(pdist(model.transform(rows)), expected)[0, 1] > 0.98


@pytest.mark.parametrize("step", [1, 7])
def test_sequential_lda_is_batch_lda(step):
    rows, labels = classes(200, 12, 6)
    model, batch = SequentialLda(3, np.eye(12)), LinearDiscriminantAnalysis(n_components=3)
    for some in np.split(np.arange(200), range(30, 200, step)):
        model.partial_fit(rows[some], labels[some])
    found, expected = pdist(model.transform(rows)), pdist(batch.fit_transform(rows, labels))
    assert_allclose(found / found.mean(), expected / expected.mean(), atol=1e-6)


@pytest.mark.parametrize("d", [8, 150])
def test_the_quick_shrinkage_predicts_as_scikit_learn_does(d):
    rows, labels = classes(400, d, 7)
    rows = rows + np.random.default_rng(1).normal(size=rows.shape) * np.linspace(0.5, 4, d)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(rows[:61], labels[:61])
    assert 0.2 < lda.score(rows[61:], labels[61:]) < 0.99
    assert (shrunk_lda(rows[:61], labels[:61], rows[61:]) == lda.predict(rows[61:])).all()


def test_icdca_on_pixels_reaches_its_figures_and_beats_shrinkage(real):
    for name, least in {"ORL": 97, "Yale B": 94}.items():
        file, reading, each = recognition.SETS[name]
        store = recognition.ingested(real / file, reading, Path.cwd())
        ours, _, by_mean, theirs = recognition.beside_shrinkage(store, each)
        assert float(ours[:-1]) >= least
        assert float(by_mean[:-1]) >= float(theirs[:-1])
