"""A method that is only a class and a registration gets all that the others have."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bigsub
from bigsub.methods.registry import METHODS
from tests.methods import toy
from tests.support import faults
from tests.support.data import store_of

RNG = np.random.default_rng(0)
PEOPLE = np.arange(160) % 8
# Only the first 20 pixels tell people apart.
CENTRES = np.pad(RNG.integers(0, 200, (8, 20)), ((0, 0), (0, 44)))
IMAGES = (CENTRES[PEOPLE] + RNG.integers(0, 30, (160, 64))).astype(np.uint8).reshape(-1, 8, 8)


@pytest.fixture(autouse=True)
def registered():
    store_of("store", IMAGES, PEOPLE)
    toy.install()
    yield
    del METHODS["loudest"]


def assert_is_batch_answer(model, images):
    rows = images.reshape(len(images), -1).astype(float)
    expected = (rows - rows.mean(axis=0))[:, np.argsort(-rows.var(axis=0))[:12]]
    assert_allclose(np.abs(bigsub.load(model).transform(images)), np.abs(expected), atol=1e-9)


def test_it_is_planned_fitted_evaluated_and_shown(cli):
    command = "fit", "store", "model", "--method", "loudest", "-k", 12
    assert cli.json(*command, "--dry-run")["tasks"] == 10
    cli(*command)
    assert_is_batch_answer("model", IMAGES)
    assert cli.json("evaluate", "model", "store")["accuracy"] == 1
    assert "run_rows=16" in cli("info", "model").out
    assert "--spare does not apply to --method loudest" in cli.error(*command, "--spare", 3)
    cli("report", "model", "page.html", "--test", "store")
    assert "Loudest columns" in Path("page.html").read_text()


def test_it_is_killed_and_resumes():
    settings, reads = {"method": "loudest", "n_components": 12, "run_rows": 8}, []
    for kill_at in (40, 120, 200):
        paths = Path("store").absolute(), Path(f"model{kill_at}").absolute()
        assert faults.was_killed("fit", *paths, kill_at=kill_at, setup=toy.install, **settings)
        reads.append(bigsub.fit(*paths, **settings).rows_read)
        assert_is_batch_answer(paths[1], IMAGES)
    assert 160 > reads[0] > reads[1] > reads[2] > 0


def test_it_runs_as_a_job_and_forgets():
    fit = 'method = "loudest"\nk = 12\nrun_rows = 50'
    Path("job.toml").write_text(f'store = "store"\nmodel = "model"\n[fit]\n{fit}')
    assert bigsub.run("job.toml").status == "published"
    assert bigsub.forget("job.toml", label="3").removed == 20
    assert_is_batch_answer("model", IMAGES[PEOPLE != 3])
    assert [entry["n_samples"] for entry in bigsub.info("model").history] == [140]


def test_a_loaded_one_goes_on_learning():
    bigsub.fit(bigsub.Data("store", rows=":100"), "model", method="loudest", n_components=12)
    bigsub.load("model").partial_fit(IMAGES[100:]).save("later")
    assert_is_batch_answer("later", IMAGES)


def test_no_other_package_names_a_method():
    root, quoted = Path(bigsub.__file__).parent, re.compile(f"""["']({"|".join(METHODS)})["']""")
    for path in root.rglob("*.py"):
        if path.relative_to(root).parts[0] not in ("methods", "estimators"):
            code = re.sub(r'""".*?"""', "", path.read_text(), flags=re.DOTALL)
            assert not quoted.search(code), path
