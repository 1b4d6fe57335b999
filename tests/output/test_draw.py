import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import pairwise_distances, roc_auc_score

import bigsub
from bigsub.messages import silent
from bigsub.methods.published import Published
from bigsub.output.faces import legible
from bigsub.output.subject import open_subject
from bigsub.storage.image_format import ImageFormat
from tests.support.data import faces, read_yale_b, store_of

IMAGES, LABELS = faces(8, 6)
WORDS = {
    "components": "mean",
    "spectrum": "variance",
    "reconstructions": "k = 12",
    "cmc": "rank k",
    "roc": "true accepts, %",
}


@pytest.fixture(autouse=True)
def model(in_scratch_folder):
    store_of("store", IMAGES[::2], LABELS[::2])
    store_of("test", IMAGES[1::2], LABELS[1::2])
    bigsub.fit("store", "model", n_components=12)


@pytest.mark.parametrize("kind", WORDS)
def test_each_kind_in_each_format_has_the_chosen_size(cli, kind):
    test = ["--test", "test"] * (kind in ("cmc", "roc"))
    for name in ("a.png", "a.svg", "a.pdf", "b.pdf"):
        cli("draw", "model", name, "--kind", kind, *test, "--width", "10,16 cm", "--height", "3in")
    picture, svg = Image.open("a.png"), ElementTree.parse("a.svg").getroot()
    assert picture.size == (800, 600) and np.asarray(picture.convert("L")).std() > 10
    assert (svg.get("width"), svg.get("height")) == ("288pt", "216pt")
    assert WORDS[kind] in [text.strip() for text in svg.itertext()]
    assert re.search(rb"MediaBox \[ 0 0 288 216 \]", Path("a.pdf").read_bytes())
    assert Path("a.pdf").read_bytes() == Path("b.pdf").read_bytes()


def test_the_roc_is_scikit_learns():
    model = bigsub.load("model")
    gaps = pairwise_distances(model.transform(IMAGES[1::2]), model.transform(IMAGES[::2]))
    area = roc_auc_score((LABELS[1::2, None] == LABELS[::2]).ravel(), -gaps.ravel())
    with open_subject(Published.open("model"), "test", None, silent) as subject:
        assert f"curve is {area:.3f}" in subject.roc().text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--kind cmc", "Give them as --test"),
        ("--kind spectrum --count 3", "--count does not apply"),
        ("--width 3.5", "an inch or more"),
        ("--width 100in", "12,000 pixels"),
        ("--kind pie", "must be one of"),
    ],
)
def test_mistakes_are_named(cli, options, words):
    assert words in cli.error("draw", "model", "a.png", *options.split())
    assert not Path("a.png").exists()


def test_dark_photographs_become_legible_and_others_stay(real):
    images, _ = read_yale_b(real)
    order, stored = np.argsort(images.mean(axis=(1, 2))), ImageFormat((57, 47), "uint8")
    for image in images[order[20:400:10]]:
        shown = np.asarray(legible(image.ravel(), stored))
        assert image.mean() < 40 < 60 < shown.mean() and shown.std() > 25
    assert np.array_equal(legible(images[order[-1]].ravel(), stored), images[order[-1]])


def test_the_worst_mistakes_on_yale_b_show_faces(real):
    images, labels = read_yale_b(real)
    store_of("known", images[::3], labels[::3])
    store_of("held", images[1::3], labels[1::3])
    bigsub.fit("known", "yale", n_components=50)
    with open_subject(Published.open("yale"), "held", None, silent) as subject:
        section = subject.mistakes(8)
    shown = [np.asarray(tile.picture) for pair in section.groups for tile in pair]
    assert len(shown) == 16 and "left out" in section.text
    assert all(picture.mean() > 50 and len(np.unique(picture)) > 10 for picture in shown)
