"""`forget` in all that was made from a store."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bigsub
from bigsub.output.subject import Subject
from bigsub.storage import editing
from bigsub.storage.ids import IdSet
from bigsub.storage.local import Local
from bigsub.storage.locations import resolve
from tests.support import faults
from tests.support.data import faces, file_contents, pixels, store_of, write_images

SECRET = "Zelda-Forgettable"
IMAGES, LABELS = faces(5, 8)
LABELS[:8] = SECRET
FORGET = "forget", "work/store", "--label", SECRET, "--yes"


def traces(folder="."):
    tombstones = [SECRET.encode(), *(image.tobytes() for image in IMAGES[:8])]
    files = ((path, held) for path, held in file_contents(folder).items() if path.suffix != ".npz")
    return [path for path, content in files if any(mark in content for mark in tombstones)]


def named(model):
    return {match.label for match in bigsub.identify(model, IMAGES[0], top=9)[0].matches}


@pytest.fixture
def readme(cli):
    store_of("work/store", IMAGES, LABELS)
    cli("split", "work/store", "a/train", "b/test", "--per-label", 5)
    cli("fit", "a/train", "c/model", "--method", "icdca")
    cli("evaluate", "c/model", "b/test")
    assert SECRET in named("c/model")


def test_splits_their_splits_and_all_models_forget(cli, readme):
    cli("split", "a/train", "d/train", "d/test", "--per-label", 3)
    cli("relabel", "d/train", "--label", SECRET, "--to", "alias")
    cli("fit", "d/train", "e/model", "-k", 3)
    store_of("b/test", IMAGES[:1] ^ 1, LABELS[:1])
    outcome = cli(*FORGET)
    assert "To be refitted" in outcome.err
    assert outcome.out.count("Removed them from") == 2
    assert not traces()
    assert named("c/model") == named("e/model") == set(LABELS[8:])
    assert (bigsub.info("c/model").n_samples, bigsub.info("e/model").n_samples) == (20, 12)
    assert store_of("d/test", IMAGES, LABELS).forgotten == 8
    cli("split", "work/store", "later", "rest", "--per-label", 2)
    assert store_of("later", IMAGES, LABELS).forgotten == 8


@pytest.mark.parametrize("choice", [("--name", "x.npz/images:0"), ("--ingest", 1)])
def test_any_choice_reaches_the_splits(cli, choice):
    np.savez("x.npz", images=IMAGES[:16], labels=LABELS[:16].astype(str))
    cli("ingest", "x.npz", "store")
    store_of("store", IMAGES[16:], LABELS[16:])
    cli("split", "store", "a/train", "a/test", "--per-label", 4)
    cli("forget", "store", *choice, "--yes")
    names = [name for half in ("a/train", "a/test") for name in bigsub.open_store(half).names]
    assert sorted(names) == sorted(bigsub.open_store("store").names)
    assert len(names) == (39 if choice[0] == "--name" else 24)


@pytest.mark.parametrize("broken", ["c/model", "a/train"])
def test_what_cannot_be_changed_is_named_and_the_next_call_goes_on(cli, readme, broken):
    manifest = next(Path(broken, "manifests").iterdir())
    content = manifest.read_bytes()
    manifest.write_bytes(b"")
    for _ in range(2):
        assert f"{Path(broken).absolute()}: " in cli.error(*FORGET)
    assert not traces("work") + traces("b")
    assert "has not finished" in cli("verify", "work/store").err
    assert "No image" in cli.error("forget", "work/store", "--label", "Zelda", "--yes")
    manifest.write_bytes(content)
    cli(*FORGET)
    assert not traces()
    assert "No image" in cli.error(*FORGET)


def test_renamed_and_deleted_models(cli, readme):
    cli("fit", "work/store", "work/old-name", "-k", 3)
    Path("work/old-name").rename("work/new-name")
    shutil.rmtree("c")
    assert [Path(name).name for name in cli.json(*FORGET)["missing"]] == ["model", "old-name"]
    assert bigsub.info("work/new-name").n_samples == 32
    cli("clean", "a/train")
    assert not cli.json("forget", "a/train", "--label", "p1", "--yes")["missing"]


def test_a_backup_of_the_store_touches_nothing_of_the_original(cli, readme):
    cli("fit", "work/store", "work/model", "-k", 3)
    shutil.copytree("work/store", "work/backup")
    cli("forget", "work/backup", "--label", SECRET, "--yes")
    assert SECRET in named("c/model") & named("work/model")


def test_a_refit_takes_no_new_rows_and_keeps_a_rollback(cli):
    for rows in (slice(0, 24), slice(24, 32)):
        store_of("work/store", IMAGES[rows], LABELS[rows])
        cli("fit", "work/store", "model", "-k", 3)
    cli("rollback", "model", 1)
    store_of("work/store", IMAGES[32:], LABELS[32:])
    cli(*FORGET)
    assert [(v["version"], v["n_samples"]) for v in bigsub.info("model").history] == [(3, 16)]


def test_versions_from_before_the_person_stay(cli):
    for rows in (slice(8, 40), slice(0, 8)):
        store_of("work/store", IMAGES[rows], LABELS[rows])
        cli("fit", "work/store", "model", "-k", 3)
    cli("rollback", "model", 1)
    cli(*FORGET)
    assert [version["version"] for version in bigsub.info("model").history] == [1]
    assert not traces()


def test_a_version_goes_that_held_the_rows_before_they_were_set_aside_and_restored(cli):
    for rows in (slice(8, 40), slice(0, 8)):
        store_of("work/store", IMAGES[rows], LABELS[rows])
        cli("fit", "work/store", "model", "--method", "fisher")
    cli("rollback", "model", 1)
    editing.set_aside(resolve("work/store"), IdSet.span(32, 40))
    cli("restore", "work/store", "--ingest", 2)
    cli(*FORGET)
    cli("fit", "work/store", "model")
    assert not traces()


def test_a_label_that_was_given_by_mistake_goes_too(cli):
    store_of("work/store", IMAGES[8:], np.where(LABELS[8:] == "p1", SECRET, LABELS[8:]))
    cli("fit", "work/store", "model", "--method", "fisher")
    cli("relabel", "work/store", "--label", SECRET, "--to", "p1")
    store_of("work/store", IMAGES[:8], LABELS[:8])
    cli(*FORGET)
    assert not traces()


def test_models_saved_from_python(cli):
    store_of("work/store", IMAGES, LABELS)
    model = bigsub.IncrementalPCA(3, whiten=True).fit(bigsub.open_store("work/store"))
    model.save("a/plain")
    model.partial_fit(IMAGES[8:]).save("b/taught")
    assert "fitted in Python" in cli.error(*FORGET)
    assert (bigsub.load("a/plain").n_samples_seen_, bigsub.load("a/plain").whiten) == (32, True)
    with pytest.raises(ValueError, match="has since forgotten"):
        model.save("again")
    bigsub.IncrementalPCA(3).fit(IMAGES[8:]).save("b/taught")
    cli(*FORGET)
    assert [version["n_samples"] for version in bigsub.info("b/taught").history] == [32]


def test_a_jobs_report_goes_when_its_store_forgets(cli):
    store_of("work/store", IMAGES, LABELS)
    Path("job.toml").write_text('store = "work/store"\nmodel = "model"\nreport = "r.html"\n')
    cli("run", "job.toml")
    assert Path("r.html") in traces()
    cli(*FORGET)
    assert not traces()


@pytest.mark.parametrize("is_first", [True, False])
def test_a_fit_that_is_under_way_commits_nothing_of_the_person(cli, is_first):
    store_of("work/store", IMAGES[8:], LABELS[8:])
    if not is_first:
        cli("fit", "work/store", "model", "--method", "fisher")
    store_of("work/store", IMAGES[:8], LABELS[:8])

    def forget_once_read(stage, done, total):
        if stage == "fit" and done == total:
            bigsub.forget("work/store", label=SECRET)

    with pytest.raises(bigsub.errors.ConflictError):
        bigsub.fit("work/store", "model", method="fisher", progress=forget_once_read)
    assert not traces()
    assert cli.json("fit", "work/store", "model", "--method", "fisher")["n_samples"] == 32


def test_an_exact_kernel_model_is_never_used_without_some_of_its_images(cli, monkeypatch):
    store_of("work/store", IMAGES, LABELS)
    cli("fit", "work/store", "a/model", "--method", "kpca", "-k", 3)
    shutil.move("a", "unknown")
    cli(*FORGET)
    assert "since been forgotten" in cli.error("transform", "unknown/model", "work/store", "f.npy")
    with pytest.raises(ValueError, match="has since forgotten"):
        bigsub.load("unknown/model").transform(IMAGES)
    assert cli.json("fit", "work/store", "unknown/model")["n_samples"] == 32


@pytest.mark.parametrize("command", ["fit", "clean", "verify"])
def test_deletions_that_a_kill_cut_off_are_finished(cli, monkeypatch, command):
    store_of("work/store", IMAGES, LABELS)
    cli("fit", "work/store", "a/model", "--method", "fisher")
    shutil.move("a", "unknown")
    cli(*FORGET)
    with monkeypatch.context() as killed:
        killed.setattr(Local, "delete", lambda *_: None)
        cli("fit", "work/store", "unknown/model")
    assert traces()
    cli(command, *["work/store"] * (command == "fit"), "unknown/model")
    assert not traces()


def test_a_touched_file_of_theirs_never_reaches_the_disk(cli, monkeypatch):
    write_images("in", IMAGES, LABELS)
    cli("ingest", "in", "work/store")
    cli(*FORGET)
    for path in Path("in").rglob("*.png"):
        path.touch()
    written, write = [], Local.write
    monkeypatch.setattr(Local, "write", lambda *given: written.append(given[1]) or write(*given))
    assert cli.json("ingest", "in", "work/store")["forgotten"] == 8
    assert not written


def test_only_the_persons_part_of_an_ingests_checkpoint_is_lost(cli):
    labels = np.where(np.arange(96) < 8, SECRET, "other")
    np.savez("x.npz", images=pixels(96), labels=labels)
    assert faults.was_killed("ingest", "x.npz", "work/store", kill_at=200)
    parts = bigsub.storage.manifest.store_log(resolve("work/store")).head().manifest.staged
    assert len(parts) > 2
    assert "No image" in cli.error("forget", "work/store", "--label", "typo", "--yes")
    assert len(list(Path("work/store/parts").iterdir())) == len(parts)
    cli(*FORGET)
    assert not traces()
    assert len(list(Path("work/store/parts").iterdir())) == len(parts) - 1
    assert cli.json("ingest", "x.npz", "work/store")["added"] == 88


def test_a_name_stands_for_one_file(cli):
    for number, folder in enumerate(["s1", "s2", "day1/ann", "day2/ann"]):
        write_images(".", IMAGES[number : number + 1], [folder], start=1)
    cli("ingest", "s1", "s2", "day1", "day2", "store")
    assert "Several images" in cli.error("forget", "store", "--name", "0001.png", "--yes")
    assert "Several images" in cli.error("forget", "store", "--name", "x/ann/0001.png", "--yes")
    assert cli.json("relabel", "store", "--name", "s2/0001.png", "--to", "bo")["changed"] == 1
    for name in ("s1/0001.png", "day2/ann/0001.png"):
        assert cli.json("forget", "store", "--name", name, "--yes")["removed"] == 1
        assert "No image" in cli.error("forget", "store", "--name", name, "--yes")
    assert_array_equal(bigsub.open_store("store").images, IMAGES[1:3])


def test_many_names_are_chosen_in_one_pass(monkeypatch):
    class Counted(str):
        uses = 0

        def __hash__(self):
            Counted.uses += 1
            return super().__hash__()

    np.save("x.npy", np.arange(4000.0).reshape(2000, 2))
    bigsub.ingest("x.npy", "store")
    read = bigsub.storage.groups.CheckedArray.__getitem__

    def counting(array, rows):
        values = read(array, rows)
        return np.array([*map(Counted, values)], object) if array.name == "names" else values

    monkeypatch.setattr("bigsub.storage.groups.CheckedArray.__getitem__", counting)
    with pytest.raises(ValueError, match="Nothing was forgotten"):
        bigsub.forget("store", name=[f"x.npy:{n}" for n in range(200)], confirm=lambda _: False)
    assert 0 < Counted.uses < 10 * 2000


@pytest.mark.parametrize("is_redone", [True, False])
def test_a_model_whose_split_was_deleted_is_named(cli, readme, is_redone):
    cli("split", "a/train", "d/train", "d/test", "--per-label", 3)
    shutil.rmtree("a")
    shutil.rmtree("b")
    if is_redone:
        cli("split", "work/store", "a/train", "b/test", "--per-label", 7)
    assert "model: The store that it was fitted on has been deleted" in cli.error(*FORGET)
    shutil.rmtree("c")
    cli(*FORGET)
    assert not traces()


def test_a_model_that_is_ahead_of_a_restored_store_is_named(cli):
    store_of("work/store", IMAGES[:24], LABELS[:24])
    cli("fit", "work/store", "model", "--method", "fisher")
    shutil.copytree("work/store", "backup")
    store_of("work/store", IMAGES[24:], LABELS[24:])
    cli("fit", "work/store", "model")
    shutil.rmtree("work/store")
    shutil.move("backup", "work/store")
    assert "set back" in cli.error(*FORGET)
    cli("rollback", "model", 1)
    cli(*FORGET)
    assert not traces()


def test_a_model_that_is_fitted_while_the_splits_are_erased(cli, readme, monkeypatch):
    erase = editing.erase

    def fit_first(folder, *given):
        if folder.name.endswith("a/train"):
            bigsub.fit("a/train", "late/model", method="fisher")
        return erase(folder, *given)

    monkeypatch.setattr(editing, "erase", fit_first)
    bigsub.forget("work/store", label=SECRET)
    assert not traces()


def test_a_report_that_is_being_made_does_not_outlive_a_forget(cli, monkeypatch):
    store_of("work/store", IMAGES, LABELS)
    Path("job.toml").write_text('store = "work/store"\nmodel = "model"\nreport = "r.html"\n')
    last_step = Subject.versions

    def then_forget(*given):
        section = last_step(*given)
        bigsub.forget("work/store", label=SECRET)
        return section

    with monkeypatch.context() as patch:
        patch.setattr(Subject, "versions", then_forget)
        assert "taken out" in bigsub.run("job.toml").error
    assert not traces()


def test_the_draft_of_a_report_that_was_killed_goes(cli):
    store_of("work/store", IMAGES, LABELS)
    Path("job.toml").write_text('store = "work/store"\nmodel = "model"\nreport = "r.html"\n')
    cli("run", "job.toml")
    Path("r.html").unlink()
    assert faults.was_killed("run", "job.toml", kill_at=1)
    assert any(path.name == "r.html" for path in traces())
    cli(*FORGET)
    assert not traces()


def test_a_model_that_was_away_is_purged_when_it_is_back(cli, readme):
    shutil.move("c", "away")
    cli(*FORGET)
    shutil.move("away", "c")
    assert cli.json("forget", "work/store", "--before", "9d", "--yes")["models"]
    assert not traces()


def test_what_has_taken_a_models_place_is_left_alone(cli, readme):
    shutil.rmtree("c/model")
    write_images("c/model/galleries", IMAGES[8:9], ["wedding"])
    Path("work/loop").symlink_to("loop")
    before = file_contents("c")
    cli(*FORGET)
    assert file_contents("c") == before


def test_a_model_that_was_moved_out_of_reach_gives_nothing_of_them_away(cli, readme):
    shutil.move("c", "far")
    assert "Not found" in cli(*FORGET).err
    assert SECRET not in named("far/model")
    with pytest.raises(ValueError, match="has since forgotten"):
        bigsub.load("far/model")
    for command, out in {"export": "m.npz", "draw": "m.png", "report": "m.html"}.items():
        assert "has since forgotten" in cli.error(command, "far/model", out)
    cli("fit", "a/train", "far/model")
    assert SECRET not in bigsub.load("far/model").classes_
