import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from tests.support.data import faces, pixels, store_of, write_images

ROWS, LABELS = pixels(900), np.arange(900) // 10
SMALL = "-k", 5, "--spare", 10


@pytest.fixture
def sites(cli, small_steps):
    for number, site in enumerate("abc"):
        store_of(site, ROWS[number * 300 :][:300], LABELS[number * 300 :][:300])
        cli("fit", site, f"{site}-model", *SMALL)


def assert_certified(model, rows):
    model, rows = bigsub.load(model), rows.reshape(len(rows), -1).astype(float)
    errors = np.linalg.eigvalsh(np.cov(rows.T))[::-1][:5] - model.explained_variance_
    assert model.n_samples_seen_ == len(rows)
    assert_allclose(model.mean_, rows.mean(axis=0))
    assert (-model.error_bound_.rounding <= errors).all()
    assert (errors <= model.error_bound_.variance).all()
    assert (errors < 0.02 * model.explained_variance_).all()


def test_models_merge_without_their_images(cli, sites):
    for site in "abc":
        shutil.rmtree(site)
    merged = cli("merge", "a-model", "b-model", "c-model", "all")
    assert "900 images of 3 models" in merged.out
    assert "`bigsub forget` there will not know" in merged.err
    assert_certified("all", ROWS)
    assert cli.json("merge", "a-model", "b-model", "few", "-k", 2)["n_components"] == 2
    assert "at most 5" in cli.error("merge", "a-model", "b-model", "many", "-k", 6)


def test_what_cannot_be_merged_is_refused(cli, sites):
    shutil.copytree("a-model", "copy")
    cli("fit", "a", "again", "-k", 3)
    cli("fit", "b", "kernel", "--method", "kpca", *SMALL)
    np.save("x.npy", ROWS[300:600])
    cli("ingest", "x.npy", "equalised", "--equalize")
    cli("fit", "equalised", "equalised-model", *SMALL)
    bigsub.IncrementalPCA(5).fit(ROWS[300:] / 255).save("fractions")
    bigsub.IncrementalPCA(5).fit(ROWS[300:].swapaxes(1, 2)).save("turned")
    cli("split", "a", "half", "rest", "--fraction", 0.5)
    cli("fit", "half", "half-model", *SMALL)
    bigsub.IncrementalPCA(5, spare=300).fit(ROWS[:300]).save("unpinned")
    bigsub.IncrementalPCA(5, spare=300).fit(ROWS[:300][::-1]).save("reversed")
    assert "count twice" in cli.error("merge", "unpinned", "reversed", "out")
    assert "own data" in cli.error("merge", "a-model", "b-model", "a-model", "--overwrite")
    for other, problem in {
        "half-model": "count twice",
        "copy": "count twice",
        "again": "count twice",
        "kernel": "Only pca",
        "equalised-model": "only one is equalised",
        "fractions": "different scales",
        "turned": "their sizes",
    }.items():
        assert problem in cli.error("merge", "a-model", other, "out")
    assert "is a model already" in cli.error("merge", "a-model", "b-model", "c-model")
    assert "two models or more" in cli.error("merge", "a-model", "out")
    assert not Path("out").exists()
    with pytest.raises(ValueError, match="only one is equalised"):
        bigsub.load("a-model").merge(bigsub.load("equalised-model"))


@pytest.mark.parametrize("start", ["merged", "partial_fit"])
def test_it_goes_on_with_new_data_and_forgets_only_there(cli, sites, start):
    if start == "merged":
        cli("merge", "a-model", "b-model", "model")
        assert "count twice" in cli.error("fit", "a", "model")
    else:
        pca = bigsub.IncrementalPCA(5, spare=10)
        pca.partial_fit(ROWS[:300]).partial_fit(ROWS[300:600]).save("model")
    np.save("all.npy", ROWS)
    assert "count twice" in cli.error("fit", "all.npy", "model")
    before = bigsub.load("model").components_
    assert cli.json("fit", "c", "model", "--rows", ":200")["n_samples"] == 800
    assert cli.json("fit", "c", "model")["rows_read"] == 100
    assert_certified("model", ROWS)
    assert "came from other data" in cli.error("fit", "c", "model", "--refine", 1)
    # Python must hand on what it inherited, too.
    bigsub.load("model").save("copy")
    cli("forget", "c", "--label", 70, "--yes")
    for model in ("model", "copy"):
        assert_certified(model, ROWS[LABELS != 70])
    cli("forget", "c", "--ingest", 1, "--yes")
    assert_array_equal(bigsub.load("model").components_, before)


def test_a_merged_model_is_not_used_once_a_site_has_forgotten(cli, sites):
    cli("merge", "a-model", "b-model", "model")
    cli("fit", "c", "model")
    assert "make it again" in cli.error("forget", "a", "--label", 3, "--yes")
    assert "since forgotten" in cli.error("fit", "c", "model")
    cli("merge", "a-model", "b-model", "model", "--overwrite")
    assert [version["version"] for version in bigsub.info("model").history] == [3]
    assert_certified("model", ROWS[:600][LABELS[:600] != 3])


def test_a_job_goes_on_from_a_saved_model(cli):
    images, labels = faces(8, 6)
    bigsub.IncrementalPCA(5).fit(images[:24]).save("model")
    Path("job.toml").write_text('sources = "in"\nstore = "s"\nmodel = "model"\nsettle_seconds = 0')
    for stop in (36, 48):
        write_images("in", images[stop - 12 : stop], labels[stop - 12 : stop], start=stop)
        assert cli.json("run", "job.toml")["n_samples"] == stop


@pytest.mark.parametrize("settings", [{}, {"center": "none"}, {"half_life": 100}])
def test_rows_are_recognised_whatever_the_centre_and_weights(cli, settings):
    tables = np.random.default_rng(0).normal(size=(2, 300, 8))
    tables = (tables - tables.mean(axis=1, keepdims=True)) / tables.std(axis=1, keepdims=True)
    for name, table in zip("ab", tables, strict=True):
        bigsub.IncrementalPCA(3, **settings).fit(table).save(name)
        np.save(name, table)
    assert cli.json("merge", "a", "b", "both")["n_samples"] == 600
    assert "count twice" in cli.error("fit", "a.npy", "a")
    assert cli.json("fit", "b.npy", "a")["n_samples"] == 600


def test_columns_in_another_order_are_refused(cli):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=list("abc"))
    parts = {"one": frame[:30], "two": frame[30:60], "turned": frame[60:][list("cba")]}
    models = {name: bigsub.IncrementalPCA(2).fit(part) for name, part in parts.items()}
    for name, model in models.items():
        model.save(name)
    assert "another order" in cli.error("merge", "one", "turned", "out")
    with pytest.raises(ValueError, match="another order"):
        models["one"].merge(models["turned"])
    cli("merge", "one", "two", "both")
    assert bigsub.load("both").feature_names_in_.tolist() == list("abc")
