"""A short form of each experiment. The docs have the means of 50 repetitions."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bigsub import IncrementalPCA, Reading
from pipelines import icdca_paper, recognition, svdu_paper
from pipelines.experiments import constrained, kernel, linear, output
from pipelines.experiments.data import read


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


def test_verification_on_people_never_seen(real):
    lfw = read("LFWcrop", real / "lfwcrop_grey.zip", Reading(labels="filename"))
    scores = recognition.verification(IncrementalPCA(20), lfw, real / "lfwcrop_grey.zip", folds=1)
    assert all(55 < float(score.split()[0]) < 75 for score in scores)
