import errno
import json
import os
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bigsub
from bigsub.execution import compute
from bigsub.ingestion import attempt
from bigsub.storage import editing
from bigsub.training import gate, retraining
from tests.support import faults
from tests.support.data import faces, file_contents, store_of, write_images

IMAGES, LABELS = faces(8, 40)
NIGHT = np.arange(320) % 40 // 5
JOB = """
sources = ["photos"]
store = "store"
model = "model"
test = "held-out"
settle_seconds = 0
keep_versions = 3
[fit]
method = "icdca"
[gate]
max_drop = 0.2
"""


def arrive(night, scrambled=False):
    labels = np.roll(LABELS[night == NIGHT], 5 * scrambled)
    write_images("work/photos", IMAGES[night == NIGHT], labels, start=100 * night)


@pytest.fixture
def job():
    write_images("test", IMAGES[NIGHT == 7], LABELS[NIGHT == 7])
    bigsub.ingest("test", "work/held-out")
    Path("work/job.toml").write_text(JOB)
    arrive(0)
    arrive(1)
    assert bigsub.run("work/job.toml").status == "published"
    return "work/job.toml"


def gallery_names():
    results = bigsub.identify("work/model", IMAGES ^ 1).results
    return {found.matches[0].name for found in results}


def test_a_night_reads_only_what_is_new_and_a_quiet_one_writes_nothing(cli, job):
    arrive(2)
    result = cli.json("run", job)
    assert (result["added"], result["rows_read"], result["version"]) == (40, 40, 2)
    assert result == json.loads(Path("work/job.metrics.json").read_text())
    assert result["accuracy"] == bigsub.evaluate("work/model", "work/held-out").accuracy
    assert len(result["drift"]["angles"]) == 7
    before = file_contents("work/model"), file_contents("work/store")
    assert "Nothing is new. Version 2 stays." in cli("run", job).out
    assert (file_contents("work/model"), file_contents("work/store")) == before


def test_a_scrambled_batch_is_set_aside_and_the_next_night_publishes(cli, job):
    arrive(2, scrambled=True)
    outcome = cli.attempt("run", job)
    assert outcome.status == 3
    assert "match their labels" in outcome.out
    assert cli.json("run", job)["status"] == "unchanged"
    arrive(3)
    assert cli.json("run", job)["n_samples"] == 120
    assert not [name for name in gallery_names() if "/02" in name]
    assert cli.json("info", "work/store")["set_aside"] == {"2": 40}
    for path in list(Path("work/photos").glob("*/02*")):
        path.rename(f"work/photos/p{int(path.stem) % 100 // 5}/{path.name}")
    result = cli.json("run", job)
    assert (result["relabelled"], result["n_samples"]) == (40, 160)
    assert not cli.json("info", "work/store")["set_aside"]


def test_scrambled_labels_of_new_people_fail_too(cli, job):
    images, labels = faces(8, 8, seed=9)
    write_images("work/photos", images, np.random.default_rng(0).permutation("new-" + labels))
    assert "new people match each other" in cli.attempt("run", job).out


def without_a_test_store():
    Path("work").mkdir()
    Path(job := "work/job.toml").write_text(
        JOB.replace('test = "held-out"', "").partition("[fit]")[0]
    )
    arrive(0)
    bigsub.run(job)
    return job


def test_new_people_whose_images_match_need_no_gallery():
    job = without_a_test_store()
    images, labels = faces(8, 8, seed=9)
    write_images("work/photos", images, "new-" + labels)
    assert bigsub.run(job).n_samples == 104
    assert not Path("work/model/galleries").exists()


@pytest.mark.parametrize("scrambled", [False, True])
def test_the_usual_accuracy_is_measured_only_for_a_doubtful_batch(monkeypatch, scrambled):
    job, measured = without_a_test_store(), []
    monkeypatch.setattr(retraining, "score", lambda *a: measured.append(a) or gate.score(*a))
    arrive(1, scrambled)
    assert bigsub.run(job).status == ("gate_failed" if scrambled else "published")
    assert len(measured) == scrambled


@pytest.mark.parametrize("min_agreement", [None, 0.4])
def test_labels_that_pass_at_full_accuracy_pass_at_any(min_agreement):
    settings = gate.Gate(min_agreement=min_agreement)
    for agreed in range(41):
        some, none = gate.Agreement(40, agreed), gate.Agreement(0, 0)
        for known, new in [(some, none), (none, some)]:
            fails = [
                bool(gate._label_failures(settings, known, new, 0.2, usual))
                for usual in np.linspace(0, 1, 21)
            ]
            assert fails == sorted(fails)


def test_only_new_files_count_towards_starting_processes(job, monkeypatch):
    started = []
    monkeypatch.setattr(attempt, "FEW_SMALL_FILES", 50)
    monkeypatch.setattr(attempt, "PARCEL_ROWS", 16)
    monkeypatch.setattr(
        compute, "process_pool", lambda *a: started.append(a) or compute.thread_pool(*a)
    )
    for nights, pools in [((2,), 0), ((3, 4), 1)]:
        for night in nights:
            arrive(night)
        taken = bigsub.ingest("work/photos", "work/store", compute=bigsub.Compute(workers=2))
        assert (taken.added, len(started)) == (40 * len(nights), pools)


def test_a_large_part_is_not_copied_for_a_few_small_ones():
    store_of("store", IMAGES[:100], LABELS[:100])
    [large] = Path("store/parts").iterdir()
    for row in range(100, 116):
        store_of("store", IMAGES[row : row + 1], LABELS[row : row + 1])
        editing.compact(bigsub.open_store("store").rows.folder)
    assert large.exists()
    assert bigsub.info("store").n_parts == 2
    bigsub.clean("store")
    assert bigsub.info("store").n_parts == 1
    assert_array_equal(bigsub.open_store("store").images, IMAGES[:116])


def test_a_small_first_model_lets_many_new_people_in(cli):
    Path("job.toml").write_text(JOB.replace("max_drop = 0.2", ""))
    write_images("test", IMAGES[NIGHT == 7], LABELS[NIGHT == 7])
    cli("ingest", "test", "held-out")
    write_images("photos", IMAGES[[0, 1, 40, 41]], LABELS[[0, 1, 40, 41]])
    cli("run", "job.toml")
    write_images("photos", IMAGES[NIGHT == 1][10:], LABELS[NIGHT == 1][10:], start=100)
    assert cli.json("run", "job.toml")["n_samples"] == 34


def test_renaming_a_person_brings_back_nothing_and_restoring_keeps_the_ingest(cli, job):
    arrive(2, scrambled=True)
    bigsub.run(job)
    assert cli.json("relabel", job, "--label", "p1", "--to", "Ann")["changed"] == 20
    assert cli.json("run", job)["n_samples"] == 80
    cli("restore", job, "--ingest", 2)
    assert cli.json("forget", job, "--ingest", 2, "--yes")["removed"] == 40


def test_what_a_rollback_withdrew_faces_the_gate_again(cli, job):
    arrive(2, scrambled=True)
    cli("ingest", "work/photos", "work/store")
    cli("fit", "work/store", "work/model")
    cli("rollback", job, 1)
    assert cli.json("run", job)["version"] == 1
    cli("forget", job, "--name", "p7/0039.png", "--yes")
    arrive(3)
    result = bigsub.run(job)
    assert (result.n_samples, result.rejected_ingests) == (119, [2])
    assert bigsub.run(job).status == "unchanged"


def test_neither_a_moved_link_nor_a_lack_of_strangers_stops_a_run(cli, job):
    Path("work/links.csv").write_text("p0/0000.png,p1/0005.png,cannot\n")
    linked = JOB.replace('"icdca"', '"icdca"\nconstraints = "links.csv"')
    Path(job).write_text(linked + "false_accept = 0.1\n")
    assert "cannot be measured" in cli("run", job).err
    Path("work/photos/p0/0000.png").rename("work/photos/p2/0000.png")
    assert "left out" in cli("run", job).err


def test_a_worse_model_is_not_published_and_its_batch_can_be_restored(cli, job):
    Path(job).write_text(JOB + "min_accuracy = 1.0\n")
    bigsub.relabel("work/held-out", "p1", name="p0/0000.png")
    arrive(2)
    assert "below 100.0%" in cli.attempt("run", job).out
    info = cli.json("info", "work/model")
    assert (info["version"], info["checkpoint_samples"]) == (1, None)
    Path(job).write_text(JOB)
    cli("restore", "work/store", "--ingest", 2)
    assert cli.json("run", job)["n_samples"] == 120


def test_a_corrected_label_takes_effect(cli, job):
    Path("work/photos/Ann").mkdir()
    Path("work/photos/p0/0000.png").rename("work/photos/Ann/0000.png")
    cli("relabel", "work/store", "--name", "p1/0005.png", "--to", "Bo")
    for _ in range(2):
        assert cli.json("run", job)["n_samples"] == 80
        found = bigsub.identify("work/model", IMAGES[[0, 40]] ^ 1)
        assert [identity.matches[0].label for identity in found] == ["Ann", "Bo"]
    assert {"Ann", "Bo"} < set(bigsub.load("work/model").classes_)


def test_a_file_that_is_being_copied_is_left_for_the_next_run(cli, job):
    Path(job).write_text(JOB.replace("settle_seconds = 0", "settle_seconds = 0.5"))
    arrive(2)
    growing, cut, done = *sorted(Path("work/photos/p0").glob("02*"))[:2], threading.Event()
    whole = cut.read_bytes()
    cut.write_bytes(whole[:200])

    def copy():
        while not done.wait(0.05):
            growing.touch()

    threading.Thread(target=copy).start()
    try:
        result = cli.json("run", job)
    finally:
        done.set()
    assert (result["added"], result["left_for_later"], len(result["bad"])) == (38, 1, 1)
    cut.write_bytes(whole)
    assert cli.json("run", job)["added"] == 2


def test_versions_keep_their_signs_are_pruned_and_can_be_rolled_back(cli, job):
    Path(job).write_text(JOB.replace('"model"', '"pca"').replace('"icdca"', '"pca"\nk = 30'))
    components = []
    for night in range(2, 6):
        arrive(night)
        cli("run", job)
        components.append(bigsub.load("work/pca").components_)
    assert np.all(np.vecdot(components[1:], components[:-1]) >= 0)
    assert np.all(components[0].max(axis=1) > -components[0].min(axis=1))
    assert [entry["version"] for entry in cli.json("info", "work/pca")["history"]] == [2, 3, 4]
    cli("rollback", "work/pca", 2)
    assert (
        cli.json("run", job)["version"] == cli.json("fit", "work/store", "work/pca")["version"] == 2
    )
    assert_array_equal(bigsub.load("work/pca").components_, components[1])
    assert_array_equal(bigsub.load("work/pca", version=4).components_, components[3])
    assert "has no version 1" in cli.error("rollback", "work/pca", 1)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("max_drop", "maxdrop", "maxdrop is not among the keys of [gate]. Do you mean max_drop?"),
        ("sources", "source", "Do you mean sources?"),
        ("0.2", "20", "a share from 0 to 1"),
        ("= 3", '= "3"', "Expected int, got str - at keep_versions"),
        (
            '"icdca"',
            '"icdca"\ngamma = 1',
            "`gamma` does not apply to `method='icdca'`. It is for kpca",
        ),
        ('"icdca"', '"pca"', "cannot go on with `method='pca'`"),
        ('"photos"', '"fotos"', "There is no"),
        ('test = "held-out"', "", "needs held-out images"),
        ("[gate]", "[gate", "not valid TOML"),
    ],
)
def test_a_job_file_is_checked_before_any_work(cli, job, old, new, problem):
    arrive(2)
    Path(job).write_text(JOB.replace(old, new))
    assert problem in cli.error("run", job)
    assert len(bigsub.open_store("work/store")) == 80


def test_small_parts_are_joined_under_a_reader_and_leftovers_go(job):
    early = bigsub.open_store("work/store")
    expected = np.asarray(early.images)
    for number in range(9):
        write_images("work/photos", IMAGES[10 + number :][:1], ["p0"], start=900 + number)
        bigsub.run(job)
    assert bigsub.info("work/store").n_parts == 3
    assert_array_equal(early.images, expected)
    assert_array_equal(bigsub.open_store("work/store", version=1).images, expected)
    old, recent = (Path("work/store/parts", digit * 32) for digit in "01")
    old.mkdir(), recent.mkdir()
    os.utime(old, (0, time.time() - 2 * 86400))
    bigsub.clean("work/store")
    assert (old.exists(), recent.exists()) == (False, True)


def assert_recovers(folder):
    bigsub.verify(f"{folder}/model")
    assert bigsub.evaluate(f"{folder}/model", f"{folder}/held-out").accuracy > 0.7
    assert bigsub.run(f"{folder}/job.toml").n_samples == 120
    assert len(bigsub.open_store(f"{folder}/store")) == 120


@pytest.mark.parametrize("scrambled", [False, True])
def test_a_run_killed_at_any_point_leaves_the_model_usable(job, scrambled):
    if scrambled:
        arrive(3)
        bigsub.run(job)
    arrive(2, scrambled)
    shutil.copytree("work", "start")
    for kill_at in range(1, 5000, 47):
        shutil.rmtree("work")
        shutil.copytree("start", "work")
        if not faults.was_killed("run", Path(job).absolute(), kill_at=kill_at):
            break
        assert_recovers("work")
    assert kill_at > 100


def test_a_full_disk_at_any_point_leaves_the_model_usable(cli, job, monkeypatch):
    arrive(2)
    shutil.copytree("work", "start")
    for room in range(0, 5000, 43):
        shutil.rmtree("work")
        shutil.copytree("start", "work")
        left = iter(range(room))

        def fsync(_, left=left):
            if next(left, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as full:
            full.setattr(os, "fsync", fsync)
            outcome = cli.attempt("run", job)
        if outcome.status == 0:
            break
        assert "No space left" in outcome.err
        assert_recovers("work")
    assert room > 100


def test_two_runs_at_once(job):
    arrive(2)
    racers = [faults.start("run", Path(job).absolute()) for _ in range(2)]
    assert sorted(map(faults.finish, racers)) in ([0, 0], [0, 3])
    assert_recovers("work")


@pytest.mark.parametrize("name", ["laptop", "nightly"])
def test_the_example_jobs(cli, name):
    write_images("photos", IMAGES[NIGHT < 3], LABELS[NIGHT < 3])
    write_images("test", IMAGES[NIGHT == 7], LABELS[NIGHT == 7])
    cli("ingest", "test", "held-out", "--size", "112x92")
    shutil.copy(Path(__file__).parents[2] / f"pipelines/jobs/{name}.toml", "job.toml")
    assert cli.json("run", "job.toml")["n_samples"] == 120
    assert "Spectrum" in Path("report.html").read_text()


def test_a_failed_report_does_not_hide_that_the_version_was_published(cli, job):
    Path(job).write_text('report = "page/report.html"' + JOB)
    Path("work/page").touch()
    arrive(2)
    outcome = cli.attempt("run", job)
    assert (outcome.status, "Published version 2" in outcome.out) == (1, True)
    assert "the report failed" in outcome.err
    metrics = json.loads(Path("work/job.metrics.json").read_text())
    assert (metrics["status"], metrics["version"], "page" in metrics["error"]) == (
        "published",
        2,
        True,
    )
