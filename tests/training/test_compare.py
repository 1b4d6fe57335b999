import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import bigsub
from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.splits import Splitter
from bigsub.data.views import Labelled
from tests.execution.test_cluster import LOOPBACK
from tests.support import faults
from tests.support.data import classes, faces, file_contents, store_of

METHODS = ["pca", "kpca", "fisher", "icdca", "ccipca", "icdca:units=shared", "pca:whiten"]
SMALL = {"method": ["pca", "icdca"], "n_components": [2, 4], "per_label": 3, "repeats": 3}


def scores(result):
    return [(one.method, one.n_components, one.accuracies, one.interval) for one in result.results]


def test_the_accuracies_are_those_of_separate_runs(real):
    bigsub.ingest(real / "orl", "store", bigsub.Reading(size="56x46"))
    result = bigsub.compare(
        "store", method=METHODS, n_components=[30, 5, 12], per_label=5, repeats=2, seed=3
    )
    assert result.n_fits == 2 * (len(METHODS) + 2)
    assert [(one.method, one.n_components) for one in result.results] == [
        (method, k) for method in METHODS for k in (5, 12, 30)
    ]
    for repeat in range(2):
        bigsub.split("store", f"train{repeat}", f"test{repeat}", per_label=5, seed=3 + repeat)
        for number, one in enumerate(result.results):
            method, _, option = one.method.partition(":")
            settings = {"": {}, "whiten": {"whiten": True}, "units=shared": {"units": "shared"}}[
                option
            ]
            model = f"model{repeat}-{number}"
            bigsub.fit(
                f"train{repeat}", model, method=method, n_components=one.n_components, **settings
            )
            expected = bigsub.evaluate(model, f"test{repeat}").accuracy
            assert one.accuracies[repeat] == pytest.approx(expected), one
    best = max(one.accuracy for one in result.results)
    assert [one.accuracy - one.difference for one in result.results] == pytest.approx([best] * 21)


def test_a_fit_with_its_own_spare_is_not_shared(cli):
    store_of("store", *faces(6, 6))
    methods = "--method", "pca:spare=0,whiten=no", "--method", "kpca:gamma=.00001"
    grid = "-k", 2, "-k", 4, "--per-label", 3, "--repeats", 1
    assert cli.json("compare", "store", *methods, *grid)["n_fits"] == 3
    cli("compare", "store", "--method", "fisher", *grid[4:], "-k", 50, "--plot", "one.svg")
    assert ">fisher, k = 5<" in Path("one.svg").read_text()


@given(st.integers(0, 1000), st.integers(2, 5), st.integers(1, 4))
def test_copies_stay_together_and_people_are_dealt_evenly(seed, folds, per_label):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 40, 60)
    data = ArrayData.of(values[:, None])
    # A few copies have another label.
    labels = ((values + (rng.random(60) < 0.1)) % 4).astype(str).astype(object)
    splitter = Splitter.of(Labelled(data, data.format, data.ids, labels))
    dealt, training = splitter.folds(folds, seed), splitter.training(per_label, None, seed)
    for side in (dealt, training, splitter.training(None, 0.5, seed)):
        assert all(len(set(side[values == value])) == 1 for value in set(values))
    first = np.unique(values, return_index=True)[1]
    for own in (first[labels[first] == label] for label in set(labels[first])):
        assert np.ptp(np.bincount(dealt[own], minlength=folds)) <= 1
        assert training[own].sum() == min(per_label, len(own))


def test_copies_give_no_false_accuracy():
    noise = np.random.default_rng(0).normal(size=(60, 20))
    np.savez("x.npz", images=np.repeat(noise, 4, axis=0), labels=np.repeat(np.arange(60) % 6, 4))
    assert bigsub.compare("x.npz", method="pca", folds=5).results[0].accuracy < 0.4


def test_it_writes_its_files_and_nothing_else_and_ends(cli):
    store_of("store", *faces(6, 6))
    before = file_contents("store")
    words = "compare store --per-label 3 -k 3 -k 9 --repeats 2 --csv r.csv --plot r.svg"
    run = subprocess.run(
        [sys.executable, "-m", "bigsub", *words.split()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "9 (5)" in run.stdout and run.stdout.count("best") == 2
    results = cli.json(*words.split(), "--overwrite")["results"]
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert [(r["method"], float(r["accuracy"]), float(r["accuracy_low"])) for r in rows] == [
        (one["method"], one["accuracy"], one["interval"][0]) for one in results
    ]
    assert all(
        f">{name}<" in Path("r.svg").read_text() for name in ("pca", "kpca", "fisher", "icdca")
    )
    assert file_contents("store") == before and not file_contents(".cache/bigsub")
    assert "exists" in cli.error(*words.split())


@pytest.mark.parametrize("kill_at", [3, 40])
def test_it_resumes_after_a_kill(kill_at):
    store_of("store", *faces(6, 6))
    assert faults.was_killed("compare", "store", kill_at=kill_at, checkpoint="kept", **SMALL)
    resumed = bigsub.compare("store", checkpoint="kept", **SMALL)
    assert resumed.n_resumed + resumed.n_fits == 6 and (kill_at == 3 or 1 < resumed.n_resumed < 6)
    assert scores(resumed) == scores(bigsub.compare("store", **SMALL))
    assert not file_contents("kept")


def test_scores_from_before_a_relabelling_are_not_taken_over():
    store_of("store", *faces(6, 6))
    assert faults.was_killed("compare", "store", kill_at=40, checkpoint="kept", **SMALL)
    bigsub.relabel("store", "p9", label="p1")
    assert bigsub.compare("store", checkpoint="kept", **SMALL).n_resumed == 0


@pytest.mark.parametrize("is_large", [False, True])
def test_a_cluster_gives_the_same(monkeypatch, is_large):
    store_of("store", *faces(6, 6))
    expected = scores(bigsub.compare("store", **SMALL))
    if is_large:
        monkeypatch.setattr(sys.modules["bigsub.training.compare"], "MOST_TASK_VALUES", 0)
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        compute = bigsub.Compute(scheduler=cluster)
        assert scores(bigsub.compare("store", compute=compute, **SMALL)) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "either --per-label or --folds"),
        ("--folds 1", "from 2"),
        ("--per-label 9", "Train on fewer"),
        ("--folds 2 --method lda", "must be one of"),
        ("--folds 2 --method pca:kernel=poly", "does not apply"),
        ("--folds 2 --method kpca:kernal=poly", "Do you mean kernel"),
        ("--folds 2 --method pca:k=3 -k 4", "its own n_components"),
        ("--folds 2 --method pca:method=kpca", "after the colon"),
        ("--folds 2 --width 8cm", "those of a --plot"),
        ("--folds 2 --plot r.png --width 99in", "12,000 pixels"),
        ("--folds 2 -k 0", "from 1"),
        ("--folds 2 --plot r.gif", "must end in"),
    ],
)
def test_mistakes_are_named(cli, options, words):
    rows, labels = classes(18, 5, 3)
    np.savez("x.npz", images=rows, labels=labels)
    assert words in cli.error("compare", "x.npz", *options.split())
