"""Descriptors in the place of pixels."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from distributed import LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from PIL import Image

import bigsub
from bigsub import Reading
from bigsub.ingestion.lbp import lbp
from tests.execution.test_cluster import LOOPBACK
from tests.support import faults
from tests.support.data import faces, write_images

LBP = Reading(features="lbp")


def plain_histograms(face, radius):
    """Pixel by pixel, from the definition."""
    slant, padded = round(radius / 2**0.5), np.pad(face, radius, "reflect").astype(int)
    circle = [(-radius, 0), (-slant, slant), (0, radius), (slant, slant)]
    circle += [(-y, -x) for y, x in circle]
    codes = [f"{code:08b}" for code in range(256)]
    uniform = [c for c in codes if sum(a != b for a, b in zip(c, c[1:] + c[0], strict=True)) <= 2]
    counts = np.zeros((10, 8, 59))
    for y, x in np.ndindex(96, 96):
        code = "".join(
            str(int(padded[radius + y + a, radius + x + b] >= face[y, x])) for a, b in circle
        )
        down, across = (
            (1 - abs((at * 2 * n // 96 + 0.5) / 2 - np.arange(n) - 0.5)).clip(0)
            for at, n in ((y, 10), (x, 8))
        )
        counts[..., uniform.index(code) if code in uniform else 58] += np.outer(down, across)
    return np.sqrt(counts / counts.sum(axis=2, keepdims=True))


def test_local_textures_are_as_defined():
    face = np.random.default_rng(0).integers(0, 6, (96, 96), np.uint8).cumsum(1, np.uint8)
    both = [plain_histograms(face, r) + plain_histograms(face[:, ::-1], r) for r in (2, 5)]
    assert np.abs(lbp(face) - 127.5 * np.array(both)[:, :, :4].ravel()).max() <= 0.501
    assert_array_equal(lbp(face), lbp(face[:, ::-1]))
    assert_array_equal(lbp(face // 2), lbp(face // 2 * 2))


def test_files_arrays_and_probes_get_the_same_descriptor(cli):
    images, labels = faces(5, 4)
    bigsub.ingest(write_images("in", images, labels), "files", LBP)
    bigsub.ingest(images, "array", LBP, labels=labels)
    rows = np.asarray(bigsub.open_store("files").images)
    assert_array_equal(rows, bigsub.open_store("array").images)
    cli("fit", "files", "model", "-k", 10)
    np.save("ready.npy", rows[6:8])
    for probe in ("in/p1/0006.png", images[6], images[6] / 255, rows[6], "ready.npy"):
        [nearest] = bigsub.identify("model", probe)[0].matches
        assert nearest.name == "p1/0006.png" and nearest.distance < 1e-6
    np.savez("faces.npz", images=images, labels=labels.astype(str))
    assert cli.json("evaluate", "model", "faces.npz") == cli.json("evaluate", "model", "array")
    bigsub.ingest(images, "pixels", labels=labels)
    assert "holds pixels of whole images" in cli.error("evaluate", "model", "pixels")


@pytest.mark.parametrize("method", ["pca", "kpca", "fisher", "icdca"])
def test_every_method_learns_draws_and_forgets(cli, method):
    images, labels = faces(6, 8)
    bigsub.ingest(images, "store", LBP, labels=labels)
    cli("split", "store", "train", "test", "--per-label", 5)
    cli("fit", "train", "model", "--method", method, "-k", 5)
    assert cli.json("evaluate", "model", "test")["accuracy"] > 0.8
    cli("draw", "model", "faces.png")
    assert np.asarray(Image.open("faces.png")).std() > 10
    cli("forget", "store", "--label", "p0", "--yes")
    cli("clean", "store")
    cli("verify", "train")
    assert cli.json("info", "model")["n_samples"] == 25
    small = bigsub.open_store("store").rows.pictures()
    expected = [Image.fromarray(image).resize((64, 64)) for image in images[8:]]
    assert np.abs(small.read() - np.reshape(expected, (40, -1)).astype(float)).mean() < 2


def test_a_killed_ingest_of_descriptors_resumes_whole():
    images, labels = faces(3, 4)
    folder = write_images("in", images, labels)
    bigsub.ingest(folder, "whole", LBP)
    assert faults.was_killed("ingest", folder, "store", LBP, kill_at=40)
    bigsub.ingest(folder, "store", LBP)
    one, other = (bigsub.open_store(name).rows for name in ("whole", "store"))
    assert_array_equal(one.read(), other.read())
    assert_array_equal(one.pictures().read(), other.pictures().read())


def write_network(path, shape=("n", 3, 112, 112), *, scales=False, seed=0):
    """A small convolutional network with random weights."""
    rng, is_last = np.random.default_rng(seed), shape[3] == 3
    weights = {
        "middle": np.float32(127.5 * scales),
        "filters": rng.normal(size=(4, 1 if shape[1] == 1 else 3, 8, 8)).astype("f4"),
    }
    steps = [("Transpose", [], {"perm": [0, 3, 1, 2]})] * is_last + [
        ("Sub", ["middle"], {})
    ] * scales
    steps += [("Conv", ["filters"], {"strides": [16, 16]}), ("Relu", [], {}), ("Flatten", [], {})]
    nodes = [
        helper.make_node(kind, [f"x{n}", *more], [f"x{n + 1}"], **how)
        for n, (kind, more, how) in enumerate(steps)
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, lengths)]
        for name, lengths in (("x0", shape), (f"x{len(steps)}", None))
    ]
    constants = [numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items()]
    graph = helper.make_graph(nodes, "faces", *ends, constants)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )


def by_hand(network, batch):
    session = onnxruntime.InferenceSession(str(network))
    name = session.get_inputs()[0].name
    return [session.run(None, {name: one[None].astype("f4")})[0].ravel() for one in batch]


@pytest.fixture
def tinted(photos, yunet):
    for path in sorted(photos[0].glob("*/*"))[:14]:
        colours = np.asarray(Image.open(path).convert("RGB")) * [1, 0.8, 0.6]
        write_images("in", [colours.astype(np.uint8)], [path.parent.name], int(path.stem[-4:]))
    bigsub.ingest("in", "crops", Reading(detect=True, color=True))
    return np.asarray(bigsub.open_store("crops").images).astype(float)


@pytest.mark.parametrize(
    ("built", "options", "fed"),
    [
        ({}, [], lambda x: x.transpose(0, 3, 1, 2) / 127.5 - 1),
        ({"scales": True}, [], lambda x: x.transpose(0, 3, 1, 2)),
        (
            {"shape": (1, 112, 112, 3)},
            ["--channels", "bgr", "--input-range", "0:1"],
            lambda x: x[..., ::-1] / 255,
        ),
    ],
)
def test_a_network_gives_what_it_does_by_hand_on_the_same_crop(cli, tinted, built, options, fed):
    write_network("net.onnx", **built)
    cli("ingest", "in", "store", "--detect", "--features", "net.onnx", *options)
    expected = by_hand("net.onnx", fed(tinted))
    assert_allclose(bigsub.open_store("store").images, expected, atol=1e-5 * np.max(expected))


@pytest.mark.parametrize("features", ["lbp", "net.onnx"])
def test_a_cluster_learns_the_same_from_photos(tinted, features):
    write_network("net.onnx")
    here = bigsub.learn("in", "here", features=features)
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        compute = bigsub.Compute(scheduler=cluster)
        there = bigsub.learn("in", "there", features=features, compute=compute)
    assert here.added == there.added == len(tinted)
    assert_array_equal(*(bigsub.open_store(f"{at}/store").images for at in ("here", "there")))
    assert_allclose(
        *(bigsub.load(f"{at}/model").components_ for at in ("here", "there")), atol=1e-4
    )


def test_so_does_a_trained_network(cli, tinted, yunet):
    """The detector itself is one, if it is given a size that it can take."""
    model = onnx.load(yunet)
    for length in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        length.dim_value = 128
    onnx.save(model, "trained.onnx")
    how = "--features", "trained.onnx", "--channels", "bgr", "--input-range", "0:255"
    cli("learn", "in", "people", *how)
    cli("ingest", "in", "large", "--detect", "--color", "--size", 128)
    crops = np.asarray(bigsub.open_store("large").images)[..., ::-1].transpose(0, 3, 1, 2)
    expected = np.array(by_hand("trained.onnx", crops))
    assert expected.std(axis=0).max() > 1e-3
    assert_allclose(bigsub.open_store("people/store").images, expected, atol=1e-5)
    np.save("ready.npy", expected[9])
    [found] = cli.json("identify", "people/model", "ready.npy")["results"]
    assert found["matches"][0]["name"] == bigsub.open_store("large").names[9]
    assert cli.json("run", "people/job.toml")["status"] == "unchanged"


def test_a_changed_network_or_setting_is_an_error(cli):
    images, labels = faces(3, 4)
    write_images("in", images, labels)
    write_network("net.onnx", (4, 1, 32, 48))
    cli("ingest", "in", "store", "--features", "net.onnx")
    cli("fit", "store", "model", "-k", 3)
    same = "ingest", "in", "store", "--features", "net.onnx"
    assert "--input-range" in cli.error(*same, "--input-range", "0:1")
    onnx.save(onnx.load("net.onnx"), "parted.onnx", save_as_external_data=True, size_threshold=0)
    assert "single file" in cli.error("ingest", "in", "new", "--features", "parted.onnx")
    np.save("wide.npy", np.random.default_rng(0).random((5, 128)))
    assert "rows of 24 features" in cli.error("identify", "model", "wide.npy")
    write_network("net.onnx", (4, 1, 32, 48), seed=1)
    assert "has changed" in cli.error(*same)
    assert "has changed" in cli.error("identify", "model", "in")
    cli("ingest", "in", "other", "--features", "net.onnx")
    assert "same options" in cli.error("evaluate", "model", "other")
    cli("fit", "other", "second", "-k", 3)
    assert "same options" in cli.error("merge", "model", "second", "both")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--features hog", "pixels, lbp, or an .onnx file"),
        ("--features absent.onnx", "no file absent.onnx"),
        ("--features junk.onnx", "junk.onnx is no network"),
        ("--features lbp --color", "Leave out --color"),
        ("--features lbp --channels bgr", "for an .onnx file"),
        ("--features junk.onnx --input-range 255", "such as 0:255"),
        ("--detect --align junk.onnx", "only one"),
    ],
)
def test_options_that_cannot_apply(cli, options, words):
    write_images("in", *faces(2, 2))
    Path("junk.onnx").write_bytes(b"junk")
    assert words in cli.error("ingest", "in", "store", *options.split())
