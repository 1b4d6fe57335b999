import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import bigsub
from tests.support.data import faces, file_contents, pixels, write_images


@pytest.fixture
def images():
    images, labels = faces()
    write_images("in", images, labels)
    return images


def stored(path="store"):
    return bigsub.open_store(path).images.compute()


def test_the_same_source_again_adds_nothing(cli, images):
    Path("in/notes.txt").write_text("about these")
    first = cli.json("ingest", "in", "store")
    assert (first["added"], first["skipped"], first["passed_over"]) == (48, 0, 1)
    before = file_contents("store")
    shutil.copytree("in", "copy")
    shutil.make_archive("zipped", "zip", "in")
    for source in ("in", "copy", "zipped.zip"):
        again = cli.json("ingest", source, "store")
        assert (again["added"], again["skipped"], again["n_images"]) == (0, 48, 48)
    assert file_contents("store") == before


def test_a_reused_name_is_a_new_image(cli, images):
    cli("ingest", "in", "store")
    status = Path("in/p0/0000.png").stat()
    Image.fromarray(255 - images[0]).save("in/p0/0000.png")
    os.utime("in/p0/0000.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cli.json("ingest", "in", "store")["added"] == 1


def test_worker_processes_give_the_same_store(cli, images, small_steps, monkeypatch):
    monkeypatch.setattr("bigsub.ingestion.attempt.FEW_SMALL_FILES", 0)
    cli("ingest", "in", "store", "--workers", 2)
    assert_array_equal(stored(), images)


def test_two_sizes_are_refused_with_a_file_of_each(cli, images):
    Image.new("L", (30, 40)).save("in/p5/small.png")
    message = cli.error("ingest", "in", "store")
    for part in ("p5/small.png is 40x30", "p0/0000.png is 64x56", "--size", "--exclude"):
        assert part in message
    assert cli.json("ingest", "in", "store", "--exclude", "small*")["added"] == 48
    assert cli.json("ingest", "in", "resized", "--size", "32x28")["image_shape"] == [32, 28]


def test_an_unreadable_image_commits_nothing(cli, images, small_steps):
    cli("ingest", "in/p0", "store")
    Path("in/p5/zz.png").write_bytes(b"broken")
    assert "p5/zz.png" in cli.error("ingest", "in", "store")
    assert cli.json("info", "store")["version"] == 1
    assert len(list(Path("store/parts").iterdir())) == 1
    result = cli.json("ingest", "in", "store", "--skip-bad")
    assert [bad["name"] for bad in result["bad"]] == ["p5/zz.png"]


def test_a_stores_preprocessing_holds_for_later_images(cli, images):
    cli("ingest", "in/p0", "store", "--size", "32x28", "--equalize")
    cli("ingest", "in/p1", "store")
    cli("ingest", "in/p1", "alone", "--size", "32x28", "--equalize")
    assert_array_equal(stored()[8:], stored("alone"))
    assert abs(np.median(stored()[8]) - 127) < 10
    assert "32x28" in cli.error("ingest", "in/p2", "store", "--size", "16x14")


def test_one_folder_points_to_filename_labels_which_then_apply(cli, images):
    Path("flat").mkdir()
    for number, name in enumerate(["José_01", "José_02", "007_1", "983993829563581248_1"]):
        Image.fromarray(images[number]).save(f"flat/{name}.png")
    assert "--labels filename" in cli("ingest", "flat", "store").err
    assert "3 people" in cli("ingest", "flat", "store", "--labels", "filename").out
    assert set(bigsub.open_store("store").labels) == {"José", "007", "983993829563581248"}


def test_an_array_with_a_label_file_and_then_more_rows(cli):
    rows = pixels(30)
    np.save("x.npy", rows[:20])
    np.save("y.npy", np.arange(20.0) % 3)
    assert cli.json("ingest", "x.npy", "store", "--labels", "y.npy")["n_labels"] == 3
    np.save("x.npy", rows)
    assert cli.json("ingest", "x.npy", "store")["added"] == 10
    assert_array_equal(stored(), rows)
    assert bigsub.open_store("store").labels[:3].tolist() == ["0", "1", "2"]


def test_floats_are_converted_or_refused_never_mixed(cli, images):
    cli("ingest", "in", "store")
    np.save("unit.npy", (255 - images) / 255)
    cli("ingest", "unit.npy", "store")
    assert_array_equal(stored()[48:], 255 - images)
    np.save("other.npy", images - 128.0)
    assert "scale" in cli.error("ingest", "other.npy", "store")


def test_nan_in_an_array_is_named_by_row(cli):
    rows = pixels(9).astype("f4")
    rows[7, 1, 1] = np.nan
    np.save("x.npy", rows)
    assert "x.npy:7" in cli.error("ingest", "x.npy", "store")


def test_identical_pictures_are_reported(cli, images):
    Image.fromarray(images[0]).save("in/p1/again.bmp")
    assert "p1/again.bmp is the same as p0/0000.png" in cli("ingest", "in", "store").err


def test_mistaken_arguments_harm_nothing(cli, images):
    cli("ingest", "in", "store")
    before = file_contents("in")
    assert "not a bigsub store" in cli.error("ingest", "store", "in")
    assert "no nowhere" in cli.error("ingest", "nowhere", "new")
    Path("empty").mkdir()
    assert "Nothing to ingest" in cli.error("ingest", "empty", "new")
    assert file_contents("in") == before
    assert not Path("new").exists()


def test_split_is_by_person_repeatable_and_complete(cli, images):
    cli("ingest", "in", "store")
    assert cli.json("split", "store", "a", "b", "--per-label", 3) == {"n_train": 18, "n_test": 30}
    cli("split", "store", "c", "d", "--fraction", 0.375)
    a, b, c = map(bigsub.open_store, "abc")
    assert a.names.tolist() == c.names.tolist()
    assert np.unique(a.labels, return_counts=True)[1].tolist() == [3] * 6
    order = np.argsort(np.r_[a.names, b.names])
    assert_array_equal(np.concatenate([stored("a"), stored("b")])[order], images)
    assert "other images" in cli.error("split", "store", "a", "b", "--per-label", 3, "--seed", 1)


def test_orl(cli, real):
    result = cli.json("ingest", real / "orl", "store")
    assert (result["n_images"], result["n_labels"], result["image_shape"]) == (400, 40, [112, 92])
    assert stored().sum(dtype=int) == 464_221_104


def test_lfw_from_its_zip(cli, real, lfw):
    result = cli.json("ingest", real / "lfwcrop_grey.zip", "store", "--labels", "filename")
    assert (result["n_images"], result["n_labels"]) == (13_233, 5_749)
    assert_array_equal(stored(), lfw[0])
    assert bigsub.open_store("store").labels.tolist() == lfw[1].tolist()
