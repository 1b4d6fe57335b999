"""Who is in each image, and which files and options count."""

import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import bigsub
from tests.support.data import faces, write_images

IMAGES, LABELS = faces(4, 3)


def labels(path="store"):
    return bigsub.open_store(path).labels.tolist()


def folders(*names):
    write_images("in", IMAGES[: len(names)], names)


def test_one_file_of_labels_is_for_all_the_sources_together(cli):
    np.save("a.npy", IMAGES[:6])
    np.save("b.npy", IMAGES[6:])
    np.save("half.npy", LABELS[:6].astype(str))
    Path("all.txt").write_text("\n".join(LABELS))
    assert "6 labels for 12" in cli.error(
        "ingest", "a.npy", "b.npy", "store", "--labels", "half.npy"
    )
    cli("ingest", "a.npy", "b.npy", "store", "--labels", "all.txt")
    assert labels() == LABELS.tolist()


def test_a_table_of_names_tells_its_sources_apart(cli):
    for number in range(2):
        write_images(".", IMAGES[number:][:1], [f"s{number}"])
    Path("both.csv").write_text("s0/0000.png,ann\ns1/0000.png,bo\n")
    Path("bare.csv").write_text("0000.png,ann\n")
    cli("ingest", "s0", "s1", "store", "--labels", "both.csv")
    cli("ingest", "s1", "one", "--labels", "both.csv")
    assert (labels(), labels("one")) == (["ann", "bo"], ["bo"])
    assert "several images" in cli.error("ingest", "s0", "s1", "other", "--labels", "bare.csv")


@pytest.mark.parametrize(
    "layout",
    [
        "ann/frontal ann/profile bo/frontal bo/profile",
        "ann/session1/left ann/session2/left bo/2026-01-05 bo/2026-01-06",
        "ann ann/holiday bo bo/2026-01-05",
        "ann/20260105 ann/20260106 bo/20260107 bo/misc",
        "seg_train/ann seg_test/ann training_set/bo dev/bo",
        "20260105/ann 20260106/ann 20260105/bo 20260106/bo",
        "day1/ann day2/ann day1/bo day2/bo",
        "test/ann train/ann test/bo train/bo",
    ],
)
def test_folders_for_views_and_sessions_are_no_people(cli, layout):
    folders(*layout.split())
    cli("ingest", "in", "store")
    store = bigsub.open_store("store")
    assert sorted(store.labels) == ["ann", "ann", "bo", "bo"]
    assert all(label in name for label, name in zip(store.labels, store.names, strict=True))


def test_a_person_can_have_such_a_name(cli):
    folders("bo", "val")
    cli("ingest", "in", "store")
    assert labels() == ["bo", "val"]


def test_folders_that_could_be_read_two_ways(cli):
    folders("ann/hell", "ann/vorn", "bo/hell", "bo/vorn")
    assert "ann/hell and bo/hell may show one person or two" in cli.error("ingest", "in", "store")
    cli("ingest", "in", "store", "--labels", "folder")
    assert labels() == ["hell", "vorn"] * 2
    cli("ingest", "in", "store", "--labels", "parent")
    assert labels() == ["ann", "ann", "bo", "bo"]
    write_images("videos", IMAGES[:5], ["ann/0", "ann/1", "bo/2", "bo/3", "bo/0"])
    assert "ann/0 and bo/0" in cli.error("ingest", "videos", "other")


@pytest.mark.parametrize("kind", ["cls", "json", "txt"])
def test_a_webdataset_shard(cli, kind):
    with tarfile.open("shard-000000.tar", "w") as archive:
        for number, image in enumerate(IMAGES):
            Image.fromarray(image).save(picture := io.BytesIO(), "PNG")
            label = {"cls": f"{number // 3}\n", "json": json.dumps({"label": number // 3})}
            for suffix, content in {
                "png": picture.getvalue(),
                kind: label.get(kind, "A face").encode(),
            }.items():
                member = tarfile.TarInfo(f"{number:06d}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    cli("ingest", "shard-000000.tar", "store")
    assert labels() == ["" if kind == "txt" else str(number // 3) for number in range(12)]


@pytest.mark.parametrize("form", ["{};{}", "{} {}", "{};{};", "{},{}", "{1}\t{0}"])
@pytest.mark.parametrize("heading", [False, True])
def test_a_list_of_paths_and_labels_is_no_table_of_features(cli, form, heading):
    write_images("set/photos", IMAGES, LABELS)
    rows = [(f"photos/{label}/{row:04d}.png", row // 3) for row, label in enumerate(LABELS)]
    lines = [form.format(*row) for row in [("path", "label")] * heading + rows]
    Path("set/list.csv").write_text("\n".join(lines))
    cli("ingest", "set/list.csv", "store")
    assert_array_equal(bigsub.open_store("store").images, IMAGES)
    assert labels() == [str(label) for _, label in rows]
    Path("set/photos/p0/0001.png").unlink()
    assert "0001.png cannot be read" in cli.error("ingest", "set/list.csv", "other")


def test_a_pattern_looks_at_the_path_only_if_it_has_a_slash(cli):
    Path("in/batch7").mkdir(parents=True)
    for name, image in zip(["s1_a.png", "stray.png"], IMAGES, strict=False):
        Image.fromarray(image).save(f"in/batch7/{name}")
    cli("ingest", "in", "store", "--label-pattern", r"(\d+)")
    assert labels() == ["1", ""]


def test_images_that_were_put_out_of_use_stay_out_unless_asked_for(cli):
    folders("ann", "ann")
    Path("in/ann/0001.png").rename("in/ann/0001.png.bad")
    outcome = cli("ingest", "in", "store")
    assert ("Added 1 image" in outcome.out, "--include '*.bad'" in outcome.err) == (True, True)
    assert cli.json("ingest", "in", "store", "--include", "*.bad")["added"] == 1


@pytest.mark.parametrize(
    "command",
    [
        "in --label-column 2",
        "in --drop 1",
        "in --dataset images",
        "in --axis 0",
        "in --shape 64x56",
        "in --order column",
        "in --fill-missing",
        "x.npy --label-column 2",
        "x.npy --exclude *0*",
        "x.npy --order column",
        "t.csv --dataset images",
        "t.csv --axis 1",
        "t.csv --include *",
    ],
)
def test_an_option_that_cannot_apply_is_refused(cli, command):
    folders("ann")
    np.save("x.npy", IMAGES)
    Path("t.csv").write_text("1,2,a\n3,4,b\n")
    source, option, *value = command.split()
    assert option in cli.error("ingest", source, "store", option, *value)


@pytest.mark.parametrize(
    ("options", "keys", "problem"),
    [
        ("--method ccipca --refine 1", 'method = "ccipca"\nrefine = 1', "--refine"),
        ("--method kpca --degree 2", 'method = "kpca"\ndegree = 2', "--degree"),
        (
            "--method kpca --kernel cosine --gamma 2",
            'method = "kpca"\nkernel = "cosine"\ngamma = 2',
            "--gamma",
        ),
        ("--kernel poly", 'kernel = "poly"', "--kernel does not apply to --method pca"),
        (
            "--method pca --constraints links.csv",
            'method = "pca"\nconstraints = "links.csv"',
            "--constraints",
        ),
    ],
)
def test_fit_and_run_refuse_the_same_settings_before_any_work(cli, options, keys, problem):
    folders(*LABELS)
    Path("links.csv").write_text("0000.png,0003.png,cannot\n")
    Path("job.toml").write_text(f'sources = "in"\nstore = "store"\nmodel = "m"\n[fit]\n{keys}\n')
    assert f"`{problem.split()[0].strip('-')}` does not apply" in cli.error("run", "job.toml")
    assert not Path("store").exists()
    cli("ingest", "in", "store")
    assert problem in cli.error("fit", "store", "m", *options.split())


def test_a_job_needs_no_method_where_fit_needs_none(cli):
    folders(*LABELS)
    cli("ingest", "in", "store")
    cli("fit", "store", "kernel", "--method", "kpca", "--kernel", "poly")
    Path("links.csv").write_text("0000.png,0003.png,cannot\n")
    for model, key in {"kernel": 'kernel = "poly"', "linked": 'constraints = "links.csv"'}.items():
        Path("job.toml").write_text(f'store = "store"\nmodel = "{model}"\n[fit]\n{key}\n')
        cli("run", "job.toml")
    assert bigsub.info("linked").method == "icdca"


@pytest.mark.parametrize("with_photos", [True, False])
def test_a_jobs_inbox_can_hold_arrays_and_archives(cli, with_photos):
    write_images("work", IMAGES[6:9], LABELS[6:9])
    Path("in/monday").mkdir(parents=True)
    np.savez("in/monday/a.npz", images=IMAGES[:6], labels=LABELS[:6].astype(str))
    with tarfile.open("in/b.tar", "w") as archive:
        archive.add("work/p2", "p2")
    np.save("in/times.npy", np.arange(3))
    Path("in/README.txt").write_text("Drop files here.")
    Path("in/_SUCCESS").touch()
    np.save("in/one-image.npy", IMAGES[0])
    Path("in/broken.npz").write_bytes(b"PK")
    if with_photos:
        Path("in/p3").mkdir()
        np.save("in/p3/0000.npy", np.ones((68, 2)))
    write_images("in", IMAGES[9:][: 3 * with_photos], LABELS[9:][: 3 * with_photos])
    Path("job.toml").write_text(
        'sources = "in"\nstore = "store"\nmodel = "m"\nsettle_seconds = 0\n'
    )
    result = cli.json("run", "job.toml")
    assert sorted(labels()) == LABELS[: 9 + 3 * with_photos].tolist()
    assert [bad["name"] for bad in result["bad"]] == ["broken.npz", "one-image.npy"]
    assert cli.json("run", "job.toml")["added"] == 0
    by_hand = cli("ingest", "in", "other", "--skip-bad")
    assert ("only if given as a source" in by_hand.err) == with_photos
    assert len(labels("other")) == (3 if with_photos else 9)


def test_notes_beside_images_in_folders_are_no_labels(cli):
    folders("ann", "bo")
    for path in list(Path("in").rglob("*.png")):
        path.with_suffix(".json").write_text('{"class": "face", "yaw": NaN}')
    with tarfile.open("x.tar", "w") as archive:
        archive.add("in")
    cli("ingest", "x.tar", "store")
    assert labels() == ["ann", "bo"]


def test_a_list_with_a_title_and_a_further_column(cli):
    folders("a", "b")
    Path("list.csv").write_text(
        "My photos,,\npath,age,label\nin/a/0000.png,30,7\nin/b/0001.png,41,8\n"
    )
    assert cli.json("ingest", "list.csv", "store")["image_shape"] == [64, 56]
    assert labels() == ["7", "8"]
