import csv
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid

import bigsub
from tests.support.data import faces, write_images

IMAGES, LABELS = faces(12, 8)
TRAIN = np.arange(96) % 8 < 3


@pytest.fixture
def model():
    bigsub.ingest(write_images("train-files", IMAGES[TRAIN], LABELS[TRAIN]), "train")
    bigsub.ingest(write_images("test-files", IMAGES[~TRAIN], LABELS[~TRAIN]), "test")
    bigsub.fit("train", "model", n_components=10)
    return bigsub.load("model")


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ([], KNeighborsClassifier(1)),
        (["--metric", "cosine"], KNeighborsClassifier(1, metric="cosine")),
        (["--classifier", "mean"], NearestCentroid()),
    ],
)
def test_accuracy_agrees_with_scikit_learn(cli, model, options, peer):
    features = model.transform(IMAGES)
    expected = peer.fit(features[TRAIN], LABELS[TRAIN]).score(features[~TRAIN], LABELS[~TRAIN])
    result = cli.json("evaluate", "model", "test", *options)
    assert 0.3 < expected < 1
    assert (result["accuracy"], result["n_images"]) == (pytest.approx(expected), 60)


def test_training_images_are_not_scored_against_themselves(cli, model):
    distances = cdist(*[model.transform(IMAGES[TRAIN])] * 2) + np.diag([np.inf] * 36)
    expected = np.mean(LABELS[TRAIN][distances.argmin(axis=1)] == LABELS[TRAIN])
    assert cli.json("evaluate", "model", "train")["accuracy"] == pytest.approx(expected)
    assert "not a held-out accuracy" in cli("evaluate", "model", "train").out


def test_one_label_is_refused(cli, model):
    cli("ingest", "test-files/p0", "one")
    assert "only one label" in cli.error("evaluate", "model", "one")
    assert "only one label" in cli.error("evaluate", "model", "test", "--gallery", "one")


def test_people_outside_the_gallery_are_counted_apart(cli, model):
    cli("ingest", "train-files/p0", "train-files/p1", "two")
    result = cli.json("evaluate", "model", "test", "--gallery", "two")
    assert (result["n_images"], result["n_unenrolled"]) == (10, 50)


def test_identify_names_distinct_people_in_order(cli, model):
    [result] = cli.json("identify", "model", "test-files/p0/0000.png", "--top", 3)["results"]
    distances = cdist(model.transform(IMAGES[3:4]), model.transform(IMAGES[TRAIN]))[0]
    nearest = distances.reshape(12, 3).min(axis=1)
    assert [m["label"] for m in result["matches"]] == [f"p{p}" for p in nearest.argsort()[:3]]
    assert_allclose([m["distance"] for m in result["matches"]], np.sort(nearest)[:3], rtol=1e-4)
    assert result["matches"][0]["name"].endswith(f"{distances.argmin():04d}.png")


def test_a_probe_gets_the_stores_preprocessing(cli):
    write_images("in", IMAGES, LABELS)
    cli("ingest", "in", "store", "--size", "20x24", "--equalize", "--exclude", "0005.png")
    cli("ingest", "in/p0/0005.png", "probe", "--size", "20x24", "--equalize")
    cli("fit", "store", "model", "-k", 10)
    model = bigsub.load("model")
    features = [model.transform(bigsub.open_store(name)) for name in ("probe", "store")]
    [match] = cli.json("identify", "model", "in/p0/0005.png")["results"][0]["matches"]
    assert match["distance"] == pytest.approx(cdist(*features).min(), rel=1e-4)

    cli("ingest", "in/p0/0005.png", "raw")
    cli("transform", "model", "raw", "features.npy")
    assert_allclose(np.load("features.npy"), features[0], atol=0.01)


def test_the_gallery_is_projected_once_a_version_and_pinned_to_it(cli, model):
    assert cli.json("evaluate", "model", "test")["n_in_gallery"] == 0
    cli("ingest", "test-files", "train")
    first = bigsub.open_store("train").rows.parts[0]
    Path(f"train/parts/{first.id}").rename("away")
    assert cli.json("evaluate", "model", "test")["n_in_gallery"] == 0
    Path("away").rename(f"train/parts/{first.id}")
    cli("fit", "train", "model")
    assert cli.json("evaluate", "model", "test")["n_in_gallery"] == 60
    assert cli.json("evaluate", "model", "test", "--version", 1)["n_in_gallery"] == 0


def test_a_damaged_gallery_is_made_again(cli, model):
    before = cli.json("evaluate", "model", "test")
    next(Path("model/galleries").glob("*/*/*/features/c/0/0")).write_bytes(b"x" * 99)
    assert cli.json("evaluate", "model", "test") == before


def test_a_model_follows_its_store(cli, model):
    Path("moved").mkdir()
    for name in ("model", "train"):
        shutil.move(name, "moved")
    assert cli.json("evaluate", "moved/model", "test")["n_images"] == 60
    shutil.move("moved/train", "elsewhere")
    assert "no longer there" in cli.error("evaluate", "moved/model", "test")
    assert cli.json("fit", "elsewhere", "moved/model")["version"] == 1
    assert cli.json("evaluate", "moved/model", "test")["n_images"] == 60


def test_an_array_in_place_with_its_labels(cli):
    order = np.argsort(~TRAIN, kind="stable")
    with h5py.File("x.h5", "w") as file:
        file["faces"], file["who"] = IMAGES[order] / 255, LABELS[order].astype("S")
        file["age"] = np.zeros(96)
    assert "--labels" in cli.error("fit", "x.h5", "model")
    cli("fit", "x.h5", "model", "-k", 10, "--labels", "who", "--rows", ":36")
    features = bigsub.load("model").transform(IMAGES / 255)
    peer = KNeighborsClassifier(1).fit(features[TRAIN], LABELS[TRAIN])
    accuracy = cli.json("evaluate", "model", "x.h5", "--rows", "36:")["accuracy"]
    assert accuracy == pytest.approx(peer.score(features[~TRAIN], LABELS[~TRAIN]))
    Image.fromarray(IMAGES[3]).save("probe.png")
    [match] = cli.json("identify", "model", "probe.png")["results"][0]["matches"]
    assert match["distance"] == pytest.approx(peer.kneighbors(features[3:4])[0].item())


def test_transform_writes_every_format(cli, model):
    test = bigsub.open_store("test")
    for out in ("f.npy", "f.h5", "f.zarr", "f.csv"):
        cli("transform", "model", "test", out)
    expected = (test.images.compute().reshape(60, -1) - model.mean_) @ model.components_.T
    with h5py.File("f.h5") as file, Path("f.csv").open() as text:
        group, (_, *rows) = zarr.open_group("f.zarr"), csv.reader(text)
        in_csv = np.array([row[2:] for row in rows], float)
        for features in (np.load("f.npy"), file["features"], group["features"], in_csv):
            assert_allclose(features[:], expected, atol=0.01)
        for labels in (file["labels"].asstr()[:], group["labels"][:], [row[1] for row in rows]):
            assert list(labels) == list(test.labels)
    assert "--overwrite" in cli.error("transform", "model", "train", "f.zarr")
    cli("transform", "model", "train", "f.zarr", "--overwrite")
    assert zarr.open_group("f.zarr")["names"].shape == (36,)


def test_labels_stay_text_in_a_spreadsheet_and_a_terminal(cli):
    write_images("in", IMAGES[:4], ["=1+1", "=1+1", "a\x1b[2Jb", "a\x1b[2Jb"])
    cli("ingest", "in", "store")
    cli("fit", "store", "model")
    cli("transform", "model", "store", "f.csv")
    assert '"\'=1+1"' in Path("f.csv").read_text()
    printed = cli("identify", "model", "in/=1+1/0000.png", "--top", 2).out
    assert "a\\x1b[2Jb" in printed
