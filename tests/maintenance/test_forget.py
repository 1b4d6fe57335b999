import io
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bigsub
from bigsub.maintenance.choosing import parse_time
from tests.support import faults, oracles
from tests.support.data import faces, file_contents, pixels, store_of, write_images

SECRET = "Zelda-Forgettable"
ROWS = pixels(600)
LABELS = np.where((np.arange(600) >= 400) & (np.arange(600) < 410), SECRET, np.arange(600) % 40)
KEPT = LABELS != SECRET
WAYS = {
    "pca": {},
    "stream": {"schedule": "stream"},
    "fixed": {"center": "fixed"},
    "fading": {"half_life": 200},
    "exact": {"method": "kpca"},
    "landmarks": {"method": "kpca", "landmarks": 60},
    "fisher": {"method": "fisher", "spare": 360},
    "icdca": {"method": "icdca", "spare": 360},
}


def traces(*folders, rows=ROWS[~KEPT]):
    """Files that hold the label, or the rows or their mean in any type that bigsub stores."""
    images = [*rows.reshape(len(rows), -1), rows.mean(axis=0).ravel()]
    tombstones = [
        image[:60].astype(kind).tobytes() for image in images for kind in ("u1", "f4", "f8")
    ]
    tombstones += [SECRET.encode(code) for code in ("utf-8", "utf-32-le")]
    files = (item for folder in folders for item in file_contents(folder).items())
    return [path for path, content in files if any(mark in content for mark in tombstones)]


@pytest.mark.parametrize("way", WAYS)
def test_after_forget_a_model_is_as_if_it_had_never_met_the_person(
    cli, small_steps, monkeypatch, way
):
    monkeypatch.setattr("bigsub.storage.parts.PART_ROWS", 200)
    settings = {"n_components": 4, "spare": 12} | WAYS[way]
    store_of("store", ROWS[:500], LABELS[:500])
    bigsub.fit("store", "model", **settings)
    store_of("store", ROWS[500:], LABELS[500:])
    bigsub.fit("store", "model")
    recognizer, probe = bigsub.Recognizer("model"), ROWS[400] + 1e-3
    assert recognizer.identify(probe)[0].matches[0].label == SECRET
    assert traces("store")
    assert traces("model")

    read = []
    assert (
        bigsub.forget("store", label=SECRET, progress=lambda *step: read.append(step)).removed == 10
    )
    for answer in (
        recognizer.identify(probe, top=50),
        bigsub.identify("model", probe, top=50),
    ):
        assert SECRET not in [match.label for match in answer[0].matches]
    assert not traces("store", "model")
    assert [entry["version"] for entry in bigsub.info("model").history] == [3]
    assert max(total for stage, _, total in read if stage == "fit") < (
        300 if way in ("pca", "fixed", "fisher", "icdca") else 591
    )

    store_of("never", ROWS[KEPT], LABELS[KEPT])
    bigsub.fit("never", "innocent", **settings)
    ours, theirs = bigsub.load("model"), bigsub.load("innocent")
    assert ours.n_samples_seen_ == 590
    if hasattr(ours, "error_bound_"):
        name = "eigenvalues_" if "method" in settings else "explained_variance_"
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=ours.error_bound_.variance)
    else:
        assert_allclose(np.abs(ours.transform(ROWS)), np.abs(theirs.transform(ROWS)), atol=1e-4)
    if way == "pca":
        assert_allclose(ours.mean_, oracles.flat(ROWS[KEPT]).mean(axis=0))


def test_forget_shows_what_would_go_and_asks(cli, monkeypatch):
    store_of("store", ROWS, LABELS)
    for answer, left in (("", 600), ("no\n", 600), ("y\n", 590)):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        outcome = cli.attempt("forget", "store", "--label", SECRET)
        assert f"{SECRET}: 10" in outcome.err
        assert (len(bigsub.open_store("store")), outcome.status) == (left, left == 600)
    assert "Do you mean 17?" in cli.error("forget", "store", "--label", "17x", "--yes")


def test_forgotten_images_stay_out_under_any_name_until_readmitted(cli):
    write_images("in", *faces(3, 2))
    cli("ingest", "in", "store")
    cli("forget", "store", "--name", "p0/0000.png", "--label", "p1", "--yes")
    shutil.copytree("in/p1", "in/copy")
    result = cli.json("ingest", "in", "store")
    assert (result["added"], result["forgotten"], result["n_images"]) == (0, 5, 3)
    assert cli.json("ingest", "in", "store", "--readmit")["added"] == 5


def test_a_sliding_window_and_then_nothing(cli, monkeypatch):
    with monkeypatch.context() as past:
        past.setattr("bigsub.storage.draft.now", lambda: "2020-05-17T10:00:00+00:00")
        store_of("store", ROWS[:300], LABELS[:300])
    store_of("store", ROWS[300:], LABELS[300:])
    cli("clean", "store")
    cli("fit", "store", "model", "-k", 4)
    assert cli.json("forget", "store", "--before", "2020-05-01", "--yes")["removed"] == 0
    assert cli.json("forget", "store", "--before", "90d", "--yes")["removed"] == 300
    assert cli.json("fit", "store", "model")["n_samples"] == 300
    assert "is now empty" in cli("forget", "store", "--ingest", 2, "--yes").err
    assert not list(Path("model/objects").iterdir())
    store_of("store", pixels(20, seed=1), LABELS[:20])
    result = cli.json("fit", "store", "model")
    assert (result["version"], result["n_components"]) == (3, 4)


def test_a_copy_forgets_on_its_own_and_other_galleries_are_purged(cli):
    store_of("a/store", ROWS[:300], LABELS[:300])
    store_of("known", ROWS[300:], LABELS[300:])
    cli("fit", "a/store", "a/model", "-k", 4)
    bigsub.identify("a/model", ROWS[0], gallery="known")
    assert traces("a")
    bigsub.forget("known", label=SECRET)
    assert not traces("a")
    shutil.copytree("a", "b")
    bigsub.forget("b/store", label="7")
    assert "7" not in [
        match.label for match in bigsub.identify("b/model", ROWS[7], top=50)[0].matches
    ]


def test_dates_in_any_clear_spelling():
    for text in (
        "2026-03-31",
        "31.03.2026",
        "3/31/2026",
        "31 March 2026",
        "2026/03/31",
        "20260331",
    ):
        assert parse_time(text) == datetime(2026, 3, 31).astimezone()
    assert parse_time("2026-03-04").month == 3
    assert parse_time("7 days") < datetime.now().astimezone() - timedelta(days=6)
    for text, problem in {
        "03/04/2026": "day or month",
        "March": "not a complete",
        "soon": "not a complete",
    }.items():
        with pytest.raises(ValueError, match=problem):
            parse_time(text)


def test_a_killed_forget_or_ingest_leaves_nothing_after_the_next(cli):
    store_of("start", ROWS[:500], LABELS[:500])
    np.savez("more.npz", images=ROWS[400:410][::-1], labels=LABELS[400:410])
    assert faults.was_killed("ingest", "more.npz", "start", kill_at=20)
    for kill_at in range(1, 500, 9):
        shutil.rmtree("store", ignore_errors=True)
        shutil.copytree("start", "store")
        was_killed = faults.was_killed("forget", "store", label=SECRET, kill_at=kill_at)
        assert len(bigsub.open_store("store")) in (490, 500)
        cli.attempt("forget", "store", "--label", SECRET, "--yes")
        assert not traces("store")
        if not was_killed:
            break


def test_a_job_forgets_everywhere_and_a_correction_overrides_its_gate(cli):
    images, labels = faces(5, 12)
    labels[:12], train = SECRET, np.arange(60) % 12 < 8
    write_images("photos", images[train], labels[train])
    store_of("out/test", images[~train], labels[~train])
    job = 'sources = "../photos"\nstore = "s"\nmodel = "m"\ntest = "test"\nreport = "r.html"\n'
    Path("out/job.toml").write_text(job := job + "settle_seconds = 0\n")
    cli("run", "out/job.toml")
    assert SECRET in Path("out/r.html").read_text()
    assert cli.json("forget", "out/job.toml", "--label", SECRET, "--yes")["removed"] == 12
    assert not traces("out", rows=images[:12])
    bigsub.relabel("out/test", "p1", label="p2")
    bigsub.relabel("out/s", "p4", name="p2/0016.png")
    Path("out/job.toml").write_text(job + "[gate]\nmin_accuracy = 0.99\n")
    assert cli.attempt("run", "out/job.toml").status == 3
    assert (bigsub.info("out/m").version, bigsub.info("out/m").n_samples) == (3, 32)
    assert not traces("out", rows=images[:12])
