"""The forms in which face sets ship, and images that are given in Python."""

import gzip
import io
import json
import resource
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import bigsub
from bigsub.ingestion.alignment import read_positions
from bigsub.recognition.pairs import read_pairs
from bigsub.storage.locations import place
from tests.support.data import pixels

IMAGES, LABELS = pixels(30, (16, 16)), np.arange(30) // 10
MAGIC = struct.pack("<I", 0xCED7230A)


def png(image):
    Image.fromarray(image).save(content := io.BytesIO(), "PNG", compress_level=0)
    return content.getvalue()


def assert_stored(images=IMAGES, labels=LABELS, store="store"):
    assert_array_equal(bigsub.open_store(store).images, images)
    assert bigsub.open_store(store).labels.tolist() == list(map(str, labels))


@pytest.mark.parametrize("has_paths", [True, False])
def test_hugging_face_parquet(cli, small_steps, has_paths):
    Path("set").mkdir()
    features = {"label": {"names": ["ann", "bo", "cy"], "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    for shard, rows in enumerate(np.split(np.arange(30), 2)):
        cells = [{"bytes": png(IMAGES[r]), "path": f"{r}.png" if has_paths else None} for r in rows]
        columns = {"image": pa.array(cells, kind), "label": LABELS[rows], "age": rows}
        pq.write_table(pa.table(columns, metadata=about), f"set/train-{shard}.parquet", 4)
    cli("ingest", "set", "store")
    assert_stored(labels=np.repeat(["ann", "bo", "cy"], 10))
    assert cli.json("ingest", "set/*.parquet", "store")["added"] == 0
    cli("ingest", "set", "ages", "--labels", "age")
    assert_stored(labels=range(30), store="ages")


def test_more_shards_than_the_usual_limit_on_open_files():
    Path("set").mkdir()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    few = len(list(Path("/proc/self/fd").iterdir())) + 20
    for row, image in enumerate(IMAGES):
        cells = [{"bytes": png(image), "path": f"{row}.png"}]
        pq.write_table(pa.table({"image": cells, "label": [LABELS[row]]}), f"set/{row}.parquet")
    resource.setrlimit(resource.RLIMIT_NOFILE, (few, hard))
    try:
        bigsub.ingest("set", "store")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert_stored()


def record(payload):
    """In pieces, wherever an aligned word is the magic number."""
    cuts = [at for at in range(0, len(payload), 4) if payload[at : at + 4] == MAGIC]
    pieces = [payload[a + 4 : b] for a, b in zip([-4, *cuts], [*cuts, None], strict=True)]
    flags = [1, *[2] * (len(pieces) - 2), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4)
        for flag, piece in zip(flags, pieces, strict=True)
    )


def test_insightface_recordio(cli):
    images = IMAGES.copy()
    # A line of a PGM starts on a word, after this header.
    images[3, 2:4, :4] = np.frombuffer(MAGIC, np.uint8)
    records = [struct.pack("<IfQQff", 2, 0, 0, 0, 31, 34)]
    for number, image in enumerate(images):
        label = struct.pack("<IfQQ", 0, LABELS[number], number, 0)
        label = struct.pack("<IfQQff", 2, 0, number, 0, LABELS[number], 1) if number % 2 else label
        records.append(label + b"P5\n16    16\n255\n" + image.tobytes())
    records += [struct.pack("<IfQQff", 2, 0, 31 + n, 0, 1 + 10 * n, 11 + 10 * n) for n in range(3)]
    Path("train.rec").write_bytes(content := b"".join(map(record, records)))
    assert content.count(MAGIC) == len(records) + 2
    cli("ingest", "train.rec", "store")
    assert_stored(images)
    Path("train.rec").write_bytes(content[:2000])
    assert "train.rec cannot be read" in cli.error("ingest", "train.rec", "other")


@pytest.mark.parametrize("name", ["fer.csv", "fer.csv.gz"])
def test_pixels_in_one_cell(cli, name):
    lines = [
        f"{n},{' '.join(map(str, i.ravel()))},Training" for n, i in zip(LABELS, IMAGES, strict=True)
    ]
    content = "\n".join(["emotion,pixels,Usage", *lines]).encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert "16x16" in cli("ingest", name, "store").err
    assert_stored()
    Path("short.csv").write_bytes(content.replace(b",Training", b" 7,Training", 1))
    assert len(message := cli.error("ingest", "short.csv", "other")) < 300
    assert "line 2" in message


def test_pages_cells_and_one_hot_labels(cli):
    tifffile.imwrite("stack.tif", IMAGES, photometric="minisblack")
    np.save("hot.npy", hot := np.eye(3)[LABELS])
    np.savez("both.npz", X=IMAGES, Y=hot)
    cells = np.fromiter(IMAGES, object, 30)
    scipy.io.savemat("cells.mat", {"faces": cells, "gnd": LABELS})
    for source in ("stack.tif --labels hot.npy", "both.npz", "cells.mat"):
        cli("ingest", *source.split(), store := source[:4])
        assert_stored(store=store)


@pytest.mark.parametrize("by_axis", [False, True])
def test_five_landmarks(by_axis):
    points = np.array([[38, 52], [74, 51], [56, 72], [42, 92], [70, 94]])
    numbers = " ".join(map(str, (points.T if by_axis else points).ravel()))
    Path("marks.txt").write_text(f"ann/1 {numbers}\nbo/1 {numbers}\n")
    found = read_positions(place("marks.txt"), np.array(["ann/1.jpg", "bo/1.jpg"], object))
    assert found.tolist() == [[[38, 52], [74, 51], [56, 93]]] * 2


def test_lfw_pairs_as_ragged_csv():
    fold = "Ann,1,2,\nBo,1,2,\nAnn,1,Bo,2\nAnn,2,Bo,1\n"
    Path("pairs.csv").write_text(f"name,imagenum1,imagenum2,\n{fold}{fold}")
    names = np.array([f"{n}/{n}_000{i}.jpg" for n in ("Ann", "Bo") for i in (1, 2)], object)
    pairs = read_pairs(place("pairs.csv"), names)
    assert pairs.rows[:4].tolist() == [[0, 1], [2, 3], [0, 3], [1, 2]]
    assert (pairs.same.tolist(), pairs.folds.tolist()) == ([1, 1, 0, 0] * 2, [0] * 4 + [1] * 4)


GIVEN = {
    "an array": lambda: (IMAGES, LABELS),
    "images": lambda: (iter(IMAGES), LABELS),
    "a list": lambda: (list(IMAGES), LABELS.tolist()),
    "pairs": lambda: (zip(IMAGES, LABELS, strict=True), None),
    "batches": lambda: (zip(np.split(IMAGES, 3), np.split(LABELS, 3), strict=True), None),
    "channels first": lambda: (iter(np.split(IMAGES[:, None], 3)), LABELS),
    "Pillow": lambda: (zip(map(Image.fromarray, IMAGES), LABELS, strict=True), None),
}


@pytest.mark.parametrize("form", GIVEN)
def test_images_that_are_given_in_python(small_steps, form):
    for added in (30, 0):
        images, labels = GIVEN[form]()
        assert bigsub.ingest(images, "store", labels=labels).added == added
    assert_stored()


def test_what_python_gives_wrongly_adds_nothing():
    for images, labels, problem in [
        (iter([IMAGES[0], IMAGES[1, :8]]), None, "Pillow images and `size`"),
        (iter(IMAGES / 255), None, "one image or a batch"),
        (IMAGES, LABELS[:5], "5 labels for 30"),
        (7, None, "not int"),
    ]:
        with pytest.raises(ValueError, match=problem):
            bigsub.ingest(images, "store", labels=labels)
    assert not Path("store").exists()
    sizes = (Image.fromarray(image[: 8 + n % 8]) for n, image in enumerate(IMAGES))
    assert bigsub.ingest(sizes, "store", bigsub.Reading(size=8)).image_shape == (8, 8)
