"""Finding and aligning the faces in real photos."""

import hashlib
import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import pillow_heif
import pytest
from PIL import ExifTags, Image

import bigsub
from bigsub import Reading
from bigsub.ingestion import detection, networks
from bigsub.storage.image_format import ImageFormat


@pytest.fixture
def photo(photos, yunet):
    return Image.open(photos[0] / "Bill_Clinton/Bill_Clinton_0001.jpg").convert("RGB")


def crops_of(source, **how):
    shutil.rmtree("crops", ignore_errors=True)
    bigsub.ingest(source, "crops", Reading(detect=True, **how))
    return np.asarray(bigsub.open_store("crops").images)


def likeness(one, other):
    return np.corrcoef(one.ravel(), other.ravel())[0, 1]


def test_the_landmarks_of_a_crop_lie_on_the_template(photo, yunet):
    stored = ImageFormat((112, 112), "uint8", detector=networks.network_at(yunet))
    [crop] = crops_of([photo.rotate(20)])
    [face] = detection.find_faces(Image.fromarray(crop), stored)
    (factor, _), *_ = np.linalg.lstsq(np.vander(detection.TEMPLATE, 2), face.landmarks)
    assert abs(factor - 1) < 0.1 and abs((face.landmarks - detection.TEMPLATE).mean()) < 5
    assert crops_of([photo], size="56x48", color=True).shape == (1, 56, 48, 3)


def test_a_detector_for_one_size_gives_the_same_crop(photo, yunet):
    """The published file is fixed at 640x640, and the tests' copy is not."""
    model = onnx.load(yunet)
    lengths = model.graph.input[0].type.tensor_type.shape.dim
    for length, fixed in zip(lengths, (1, 3, 640, 640), strict=True):
        length.dim_value = fixed
    onnx.save(model, "fixed.onnx")
    assert likeness(crops_of([photo]), crops_of([photo], detector="fixed.onnx")) > 0.999


def test_phone_photos_give_the_same_crop(photo):
    large = Image.new("RGB", (4000, 3000), "grey")
    large.paste(photo.resize((1500, 1500), Image.Resampling.BICUBIC), (2200, 300))
    small = Image.new("RGB", (4000, 3000), "grey")
    small.paste(photo, (700, 1900))
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Path("in").mkdir()
    small.save("in/far.jpg")
    large.transpose(Image.Transpose.ROTATE_90).save("in/turned.jpg", exif=exif)
    turned = pillow_heif.from_pillow(photo.transpose(Image.Transpose.ROTATE_90))
    turned.save("in/phone.HEIC", exif=exif.tobytes(), quality=90)
    [plain], found = crops_of([photo]), crops_of("in")
    assert len(found) == 3
    assert min(likeness(plain, crop) for crop in found) > 0.93


def test_a_photo_with_no_face_is_a_bad_file(cli, photo):
    Path("in").mkdir()
    photo.save("in/1.png")
    Image.linear_gradient("L").save("in/wall.png")
    Image.new("RGB", (3000, 1)).save("in/xline.png")
    assert "wall.png cannot be read: no face" in cli.error("ingest", "in", "store", "--detect")
    result = cli.json("ingest", "in", "store", "--detect", "--skip-bad")
    assert (result["added"], [bad["name"] for bad in result["bad"]]) == (
        1,
        ["wall.png", "xline.png"],
    )


def test_of_several_faces_the_main_one_is_stored(photos, photo):
    other = Image.open(next((photos[0] / "Adrien_Brody").iterdir()))
    group = Image.new("RGB", (640, 300))
    group.paste(photo, (200, 20))
    group.paste(other.resize((190, 190)), (0, 50))
    alone, beside, found = crops_of([photo, other, group])
    assert likeness(alone, found) > 0.85 > 0.6 > likeness(beside, found)


def test_arrays_of_photos_are_prepared_as_files_are(photo):
    pair = np.stack([np.asarray(photo.convert("L")), np.zeros((250, 250), np.uint8)])
    np.save("photos.npy", pair / 255)
    found = crops_of("photos.npy", skip_bad=True)
    assert np.array_equal(found, crops_of([photo.convert("L")]))


def test_a_store_keeps_its_detector_and_refuses_another(cli, photos, yunet, monkeypatch):
    monkeypatch.delenv("BIGSUB_DETECTOR")
    first, second, third, fourth = sorted(photos[0].iterdir())[:4]
    shutil.copyfile(yunet, "mine.onnx")
    cli("ingest", first, "store", "--detector", "mine.onnx", "--features", "lbp")
    assert cli.json("ingest", second, "store")["added"] == 7
    cli("fit", "store", "model", "-k", 5)
    assert "Leave out --features" in cli.error("ingest", third, "store", "--features", "pixels")

    Path("moved").mkdir()
    shutil.move("mine.onnx", "moved")
    assert "BIGSUB_NETWORKS" in cli.error("identify", "model", third)
    with monkeypatch.context() as patch:
        patch.setenv("BIGSUB_NETWORKS", "moved")
        assert cli.json("identify", "model", third)["results"][0]["box"]
        cli("ingest", second, "store", "--detector", "mine.onnx")

    Path("mine.onnx").write_bytes(yunet.read_bytes() + b"\0")
    for command in (
        ("identify", "model", third),
        ("evaluate", "model", third),
        ("ingest", third, "store"),
    ):
        assert "mine.onnx has changed" in cli.error(*command)
    assert cli.json("ingest", fourth, "store", "--detector", "moved/mine.onnx")["n_images"] == 21
    assert cli.json("info", "store")["detector"] == str(Path("moved/mine.onnx").absolute())


def test_a_file_that_is_no_detector_is_named(cli, photos):
    Path("junk.onnx").write_bytes(b"junk")
    error = cli.error("ingest", photos[0], "store", "--detector", "junk.onnx")
    assert "junk.onnx is not a YuNet" in error


@pytest.mark.parametrize("is_genuine", [True, False])
def test_the_detector_is_fetched_once_and_checked(real, is_genuine):
    content, asked = (real / "models/yunet_n_dynamic.onnx").read_bytes(), []
    digest = hashlib.sha256(content).hexdigest()

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append((self.path, self.headers.get("Authorization")))
            self.send_response(200)
            headers = {
                "ETag": f'"{digest}"',
                "X-Repo-Commit": "a" * 40,
                "Content-Length": len(content),
            }
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        environment |= {
            "HF_HOME": "hub",
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "dummy",
            "no_proxy": "*",
        }
        script = "from bigsub.ingestion import networks as n; "
        script += f"n.YUNET_SHA256 = {digest!r}; " * is_genuine + "print(n.usual_detector().sha256)"

        def fetch():
            command = [sys.executable, "-c", script]
            return subprocess.run(command, env=environment, capture_output=True, text=True)

        first, requests = fetch(), len(asked)
        second = fetch()
        hub.shutdown()
    path = f"/{networks.YUNET_REPOSITORY}/resolve/main/{networks.YUNET_FILE}"
    assert (path, None) in asked and not any(token for _, token in asked)
    assert len(asked) == requests
    for run in (first, second):
        assert digest in run.stdout if is_genuine else "not the published" in run.stderr


def test_with_no_network_the_error_says_what_to_fetch(photos):
    command = [sys.executable, "-m", "bigsub", "learn", photos[0], "people"]
    environment = os.environ | {"HF_HOME": "empty", "BIGSUB_DETECTOR": ""}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 1
    assert all(word in run.stderr for word in (networks.YUNET_FILE, "Hugging Face", "--detector"))


@pytest.mark.parametrize("longest", [300, 450, 640, 900, 1280, 2400])
def test_small_faces_are_found_down_to_the_stated_size(photos, yunet, longest):
    stored = ImageFormat((112, 112), "uint8", detector=networks.network_at(yunet))
    # In these photos, a face has two fifths of the width.
    side, scene = round(2.5 * max(30, longest / 40)), Image.new("L", (longest, longest), 128)
    for number, person in enumerate(sorted(photos[0].iterdir())[:9]):
        corner = (number % 3 * longest // 3, number // 3 * longest // 3)
        scene.paste(Image.open(min(person.iterdir())).resize((side, side)), corner)
    assert len(detection.find_faces(scene, stored)) >= 8


def test_a_tilted_head_is_set_upright(photo):
    plain, *tilted = crops_of(
        [photo.rotate(angle, Image.Resampling.BICUBIC) for angle in (0, 25, -25)]
    )
    assert min(likeness(plain[20:-10, 20:-20], crop[20:-10, 20:-20]) for crop in tilted) > 0.9
