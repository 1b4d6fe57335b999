import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from bigsub.storage.ids import IdSet
from tests.support import faults, oracles
from tests.support.data import classes, pixels

ROWS, LABELS = classes(300, 12, 30)


def add(name, rows, labels=None):
    np.save(name, rows)
    np.save("labels.npy", labels if labels is not None else [])
    bigsub.ingest(name, "store", bigsub.Reading(labels="none" if labels is None else "labels.npy"))


def assert_scatters(rows, sets):
    assert_allclose(bigsub.load("model").get_scatters(), oracles.scatters(rows, sets), atol=1e-8)


def test_a_catch_up_reads_only_new_rows_and_shares_untouched_pages(cli, small_steps):
    add("a.npy", ROWS[:298], LABELS[:298])
    cli("fit", "store", "model", "--method", "icdca")
    before = len(list(Path("model/objects").iterdir()))
    add("b.npy", ROWS[298:], LABELS[298:])
    assert cli.json("fit", "store", "model")["rows_read"] == 2
    assert len(list(Path("model/objects").iterdir())) <= before + 6 < 1.5 * before
    assert_scatters(ROWS, LABELS)
    assert "Nothing is new" in cli("fit", "store", "model").out


def test_a_corrected_label_redoes_only_its_shelf(cli, small_steps):
    add("a.npy", ROWS, wrong := np.r_[LABELS[0] + 1, LABELS[1:]])
    cli("fit", "store", "model", "--method", "icdca")
    assert_scatters(ROWS, wrong)
    add("a.npy", ROWS, LABELS)
    assert 0 < cli.json("fit", "store", "model")["rows_read"] < 100
    assert_scatters(ROWS, LABELS)


def write_links(pairs, kind="must", name="links.csv"):
    Path(name).write_text("".join(f"a.npy:{a},a.npy:{b},{kind}\n" for a, b in pairs))
    return "--constraints", name


def test_links_arrive_late_and_can_be_withdrawn(cli):
    add("a.npy", ROWS)
    assert "Give labels or must-links" in cli.error("fit", "store", "model", "--method", "icdca")
    first = [(0, 1), (2, 3), (4, 5)]
    assert cli.json("fit", "store", "model", *write_links(first))["rows_read"] == 6
    late = write_links([(1, 2), (5, 6)], name="late.csv")
    assert cli.json("fit", "store", "model", *late)["rows_read"] == 1
    assert_scatters(ROWS[:7], [0, 0, 0, 0, 1, 1, 1])
    assert not cli.json("fit", "store", "model", *write_links(first))["published"]
    message = cli.error("fit", "store", "model", *write_links([(0, 3)], "cannot", "no.csv"))
    assert "a.npy:0 - a.npy:1 - a.npy:2 - a.npy:3" in message
    cli("fit", "store", "model", *write_links(first[:2]))
    assert_scatters(ROWS[[0, 1, 2, 3, 5, 6]], [0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (
            "\ufeffMine\r\n\r\nKind;A;B\r\nMust-Link;a.npy:0;a.npy:1\r\nCANNOT;a.npy:0;a.npy:2",
            "",
        ),
        (
            "a.npy:0,a.npy:1,must\na.npy:0,a.npy:2,maybe\n",
            "Line 2 of links.csv: the kind is 'maybe'",
        ),
        ("a.npy:0,a.npy:1,must\na.npy:0,b.npy:2,must\n", "no image 'b.npy:2'"),
        ("image1,image2,same\na.npy:0,a.npy:1,1\na.npy:0,a.npy:2,-1\n", ""),
        ("a.npy:0 a.npy:1 must 1\na.npy:0 a.npy:2 cannot 1\n", ""),
        ("a.npy:0,a.npy:1,1,0\na.npy:0,a.npy:2,0,1\n", "Several columns"),
        ("a.npy:0,a.npy:1\n", "three columns"),
    ],
)
def test_constraint_files_as_people_save_them(cli, text, problem):
    add("a.npy", ROWS)
    Path("links.csv").write_text(text, newline="")
    command = "fit", "store", "model", "--method", "icdca", "--constraints", "links.csv"
    if problem:
        assert problem in cli.error(*command)
    else:
        assert "3 images form 2 sets" in cli(*command).out


@pytest.mark.parametrize("method", ["fisher", "icdca"])
def test_a_killed_fit_ends_as_an_unbroken_one(small_steps, method):
    add("a.npy", pixels(300), LABELS)
    options = {"method": method, "n_components": 3, "spare": 5}
    bigsub.fit("store", "unbroken", **options, compute=bigsub.Compute(1))
    redone = []
    for kill_at in (20, 200, 400):
        shutil.rmtree("model", ignore_errors=True)
        assert faults.was_killed("fit", "store", "model", **options, kill_at=kill_at)
        redone.append(bigsub.fit("store", "model", **options).rows_read)
        assert_array_equal(bigsub.load("model").components_, bigsub.load("unbroken").components_)
    assert redone[0] > redone[1] > redone[2]


def test_scattered_rows_are_read_singly_and_checked():
    add("a.npy", images := pixels(400, (30, 20)))
    chosen = bigsub.open_store("store").rows.select(IdSet.of(np.arange(0, 400, 20)))
    assert_array_equal(chosen.read(), images[::20].reshape(20, -1))
    [chunk] = Path("store/parts").glob("*/images/c/0/0/0")
    content = bytearray(chunk.read_bytes())
    content[600] ^= 1
    chunk.write_bytes(content)
    assert len(chosen.read()) == 20
    content[20 * 600] ^= 1
    chunk.write_bytes(content)
    with pytest.raises(bigsub.BigsubError, match="fails its checksum"):
        chosen.read()
