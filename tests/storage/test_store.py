from pathlib import Path

import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import bigsub
from bigsub.errors import DamagedError
from tests.support import faults
from tests.support.data import faces, store_of, write_images


@pytest.fixture
def images():
    images, labels = faces()
    bigsub.ingest(write_images("in", images, labels), "store")
    return images


def test_a_store_gives_back_images_labels_and_names(images):
    store = bigsub.open_store("store")
    assert len(store) == 48
    assert_array_equal(store.images.compute(), images)
    assert (store.labels[9], store.names[9]) == ("p1", "p1/0009.png")


def test_plain_zarr_reads_a_part(images):
    part = zarr.open_group(next(Path("store/parts").iterdir()), mode="r")
    assert_array_equal(part["images"][:], images)
    assert part["labels"][:].tolist()[-1] == "p5"


def test_parts_of_two_types_are_joined_in_the_wider():
    narrow = np.arange(12, dtype=np.uint8).reshape(4, 3)
    for rows in (narrow, narrow + np.float32(300.5)):
        store_of("store", rows, list("aabb"))
    bigsub.clean("store")
    assert bigsub.info("store").n_parts == 1
    assert_array_equal(bigsub.open_store("store").images, np.vstack([narrow, narrow + 300.5]))


def test_an_open_store_and_old_versions_do_not_change(images):
    before = bigsub.open_store("store")
    bigsub.ingest(write_images("more", *faces(seed=1)), "store")
    assert len(bigsub.open_store("store")) == 96
    assert_array_equal(before.images.compute(), images)
    assert len(bigsub.open_store("store", version=1)) == 48


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("harm", [flip_a_bit, Path.unlink])
def test_harm_to_any_file_of_a_part_is_named(images, harm):
    [part] = Path("store/parts").iterdir()
    for path in [path for path in part.rglob("*") if path.is_file()]:
        content = path.read_bytes()
        harm(path)
        with pytest.raises(DamagedError, match=part.name):
            bigsub.verify("store")
        if "images" in path.parts:
            with pytest.raises(DamagedError, match=part.name):
                bigsub.fit("store", "model")
        path.write_bytes(content)
    assert bigsub.verify("store").n_groups == 1


def test_ingest_killed_at_any_point_ends_as_an_unbroken_one(small_steps, monkeypatch):
    images, labels = faces(8, 8)
    write_images("first", images[:8], labels[:8])
    write_images("second", images[8:], labels[8:], start=8)
    decoded, decode = [], bigsub.ingestion.image_files.decode
    monkeypatch.setattr(
        "bigsub.ingestion.image_files.decode", lambda *a: decoded.append(1) or decode(*a)
    )
    redone = []
    for kill_at in range(1, 1000, 7):
        store = f"store{kill_at}"
        bigsub.ingest("first", store)
        if not faults.was_killed("ingest", "second", store, kill_at=kill_at):
            break
        assert len(bigsub.open_store(store)) in (8, 64)
        bigsub.verify(store)
        decoded.clear()
        bigsub.ingest("second", store)
        redone.append(len(decoded))
        ended = bigsub.open_store(store)
        assert_array_equal(ended.images.compute(), images)
        assert_array_equal(ended.ids, np.arange(64))
        assert ended.version == 2
    assert redone == sorted(redone, reverse=True)
    assert {56, 40, 24, 8} <= set(redone)


def test_racing_ingests_lose_and_duplicate_nothing():
    images, labels = faces(10, 8)
    for writer in range(4):
        rows = slice(16 * writer, 16 * writer + 32)
        write_images(f"in{writer}", images[rows], labels[rows], start=rows.start)
    racers = [faults.start("ingest", f"in{writer}", "store") for writer in range(4)]
    assert [faults.finish(racer) for racer in racers] == [0] * 4
    store = bigsub.open_store("store")
    assert_array_equal(store.images.compute()[np.argsort(store.names)], images)
    assert bigsub.verify("store").n_groups == len(list(Path("store/parts").iterdir()))
