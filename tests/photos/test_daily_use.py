"""`learn`, and what follows it."""

import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bigsub
from tests.support.data import faces, store_of, write_images


@pytest.fixture(scope="module")
def learnt(photos, real, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt") / "people"
    return folder, bigsub.learn(photos[0], folder, detector=real / "models/yunet_n_dynamic.onnx")


def test_its_figures_hold_on_photos_and_strangers_that_it_never_saw(photos, learnt):
    folder, result = learnt
    found = bigsub.evaluate(folder / "model", photos[1])
    assert (result.n_images, result.n_labels, found.n_images, found.n_bad) == (700, 100, 300, 0)
    assert found.accuracy >= 0.82 and found.identification_rate >= 0.55
    assert found.accuracy - 0.1 < result.accuracy < found.interval[1]
    assert found.threshold == result.threshold and 0.015 < found.false_accept_rate < 0.075


def test_identify_answers_for_each_face(photos, learnt):
    names, group = ["Bill_Clinton", "Adrien_Brody"], Image.new("RGB", (900, 400), "white")
    for left, name in zip((330, 20), names, strict=True):
        group.paste(Image.open(min((photos[0] / name).iterdir())), (left, 80))
    recognizer = bigsub.Recognizer(learnt[0] / "model")
    *found, blank = recognizer.identify([np.asarray(group), Image.new("L", (99, 99))])
    assert [face.matches[0].label for face in found if face.matches] == names
    left, top, width, height = found[0].box
    assert left < 455 < left + width < 580 and 80 < top < 205 < top + height
    assert (blank.image, blank.matches, blank.not_a_face, blank.box) == ("image 1", [], True, None)
    with pytest.raises(ValueError, match="No face was found"):
        recognizer.enroll(Image.new("L", (99, 99)), "nobody")


def test_match_tells_pairs_apart(photos, learnt):
    known = [sorted(person.iterdir()) for person in sorted(photos[1].iterdir())]
    known = [own for own in known if len(own) > 1][:40]
    same = [bigsub.match(learnt[0] / "model", *own[:2]).same for own in known]
    others = [bigsub.match(learnt[0] / "model", a[0], b[0]).same for a, b in pairwise(known)]
    assert np.mean(same) > 0.7 and np.mean(others) < 0.2


def test_the_report_shows_faces_and_both_error_rates(cli, photos, learnt):
    result = cli.json("report", learnt[0] / "model", "page.html", "--test", photos[1])
    page, found = Path("page.html").read_text(), bigsub.evaluate(learnt[0] / "model", photos[1])
    assert result["n_photographs"] == 16 and page.count("<img") == 16 + 24
    for rates in (learnt[1], found):
        errors = 1 - rates.identification_rate, rates.false_accept_rate
        assert "<td>{:.1%}</td><td>{:.1%}</td>".format(*errors) in page


def test_the_job_takes_the_next_batch_and_forgetting_keeps_a_threshold(cli, photos, yunet):
    people = sorted(photos[0].iterdir())
    for person in people[:12]:
        shutil.copytree(person, Path('in "quotes" é', person.name))
    first = cli.json("learn", 'in "quotes" é', "people", "--false-accept", 0.1)
    assert cli.json("learn", 'in "quotes" é', "people", "--false-accept", 0.1) == first | {
        "added": 0
    }
    for person in people[:16]:
        shutil.copytree(
            photos[1] / person.name, Path('in "quotes" é', person.name), dirs_exist_ok=True
        )
    Path("people/job.toml").write_text("settle_seconds = 0\n" + Path("people/job.toml").read_text())
    ran = cli.json("run", "people/job.toml")
    assert (ran["status"], ran["added"]) == ("published", 48) and ran["accuracy"] > 0.8
    cli("forget", "people/job.toml", "--label", people[0].name, "--yes")
    [version] = cli.json("info", "people/model")["history"]
    assert version["n_samples"] == 122 and 0 < version["threshold"] < 1


@pytest.mark.parametrize(("people", "each"), [(2, 8), (3, 2), (3, 4), (4, 1), (12, 1)])
def test_few_photos_give_what_can_be_measured(cli, people, each):
    write_images("in", *faces(people, each))
    result = cli.json("learn", "in", "people", "--no-detect")
    assert (result["accuracy"] is None) == (each == 1)
    assert (result["threshold"] is None) == (people == 2 or people * each < 12)
    assert result["threshold"] is None or result["false_accept_rate"] > 0.08
    assert bigsub.identify("people/model", "in/p1")[0].matches[0].label == "p1"


def test_one_person_is_refused(cli):
    write_images("in", *faces(1, 4))
    assert "two people" in cli.error("learn", "in", "people", "--no-detect")


@pytest.mark.parametrize("method", ["pca", "kpca", "icdca"])
def test_an_enrolled_person_stays_until_forgotten(cli, method):
    images, labels = faces(13, 6)
    store_of("store", images[:72], labels[:72])
    cli("fit", "store", "model", "--method", method)
    recognizer = bigsub.Recognizer("model")

    def named():
        found = [bigsub.identify("model", images[72]), recognizer.identify(images[72])]
        return {one[0].matches[0].label for one in found}

    write_images("new", images[72:], labels[72:])
    assert cli.json("enroll", "model", "José", "new") == {
        "label": "José",
        "added": 6,
        "n_images": 6,
    }
    assert cli.json("enroll", "model", "José", "new")["added"] == 0
    assert named() == {"José"}
    about = cli.json("info", "model", "--people")
    assert (about["version"], about["n_samples"], about["people"]["José"]) == (1, 72, 6)
    cli("forget", "store", "--label", "p0", "--yes")
    assert named() == {"José"} and cli.json("info", "model")["n_samples"] == 66
    cli("forget", "store", "--label", "José", "--yes")
    files = (path for top in ("store", "model") for path in Path(top).rglob("*") if path.is_file())
    assert not any("José".encode() in path.read_bytes() for path in files)
    assert "José" not in named()
    assert "--readmit" in cli.attempt("enroll", "model", "José", "new").err


def test_enrolling_takes_any_form_of_image_and_all_or_none(cli):
    images, labels = faces(4, 4)
    store_of("store", images[:8], labels[:8])
    cli("fit", "store", "model", "-k", 4)
    content = Path(write_images("new", images[8:9], ["x"]), "x/0000.png").read_bytes()
    for given in (content, images[9], [Image.fromarray(images[10]), images[11]], images[12:14]):
        result = bigsub.enroll("model", 7, given)
    assert (result.label, result.n_images) == ("7", 6)
    Path("new/x/1.png").write_bytes(content[:70])
    assert "Nothing was added" in cli.error("enroll", "model", "y", "new")
    bigsub.IncrementalPCA(3).fit(images).save("bare")
    assert "nowhere to keep" in cli.error("enroll", "bare", "y", "new")


def test_a_folder_or_an_archive_is_evaluated_as_its_store_is(cli, tmp_path, monkeypatch):
    images, labels = faces(6, 6)
    store_of("store", images[::2], labels[::2])
    cli("fit", "store", "model", "-k", 8)
    cli("ingest", write_images("held", images[1::2], labels[1::2]), "test")
    Path("held/p0/broken.png").write_bytes(b"broken")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    expected = cli.json("evaluate", "model", "test") | {"n_bad": 1}
    for source in ("held", shutil.make_archive("held", "zip", "held")):
        assert cli.json("evaluate", "model", source) == expected
    assert not list(scratch.iterdir())


def test_a_model_carries_its_metric_and_refuses_a_threshold_of_another(cli):
    store_of("store", *faces(12, 4))
    for name, metric in {"pca": "euclidean", "icdca": "cosine", "fisher": "cosine"}.items():
        cli("fit", "store", name, "--method", name)
        assert cli.json("info", name)["metric"] == metric
        probe = faces(12, 5)[0][4]
        assert bigsub.identify(name, probe) == bigsub.identify(name, probe, metric=metric)
    assert "accept everyone" in cli.error("evaluate", "icdca", "store", "--threshold", 800)


def test_learning_again_and_the_job_share_their_options(cli):
    images, labels = faces(5, 4)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Path(f"in/{'ab'[number % 2]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"in/{'ab'[number % 2]}/{label}_{number}.png")
    shutil.move("in/a/p1_4.png", "later.png")
    cli("learn", "in", "people", "--no-detect", "--exclude", "p0*", "--false-accept", 0.2)
    Path("people/job.toml").write_text("# mine\n" + Path("people/job.toml").read_text())
    assert cli.json("learn", "in", "people", "--labels", "filename")["n_labels"] == 4
    cli("relabel", "people/store", "--label", "p4", "--to", "four")
    shutil.move("later.png", "in/a/p1_4.png")
    assert "no faces are looked for" in cli("learn", "in", "people").err
    people = cli.json("info", "people/model", "--people")["people"]
    assert people == dict.fromkeys(["four", "p1", "p2", "p3"], 4)
    job = Path("people/job.toml").read_text()
    assert job.startswith("# mine") and "false_accept = 0.2" in job and '"filename"' in job
    assert "not cropped from photos" in cli.error("learn", "in", "people", "--detect")
    assert "Do you mean" in cli.error("identify", "people", "in")


def test_a_photo_under_two_people_leaves_the_figures_alone(cli):
    write_images("in", *faces(8, 5))
    before = cli.json("learn", "in", "one", "--no-detect")
    for person in ("p3", "p5", "p6"):
        shutil.copy("in/p1/0005.png", f"in/{person}/both.png")
    after = cli.json("learn", "in", "two", "--no-detect")
    assert after["n_held_out"] == before["n_held_out"] and after["accuracy"] > 0.95


def test_wrongly_enrolled_images_fail_the_gate(cli):
    images, labels = faces(9, 10)
    write_images("in", images[:80], labels[:80])
    cli("learn", "in", "people", "--no-detect")
    write_images("new", images[80:], labels[80:])
    assert "name first" in cli.error("enroll", "people/model", *Path("new/p8").iterdir())
    outcome = cli("enroll", "people/model", " p1 ", "new/p8")
    assert "of p1, who now has 20" in outcome.out and "Note" not in outcome.err
    assert cli.attempt("run", "people/job.toml").status == 3
    assert cli.json("info", "people/model", "--people")["people"]["p1"] == 10


def test_a_few_people_are_named_and_enrolling_lets_no_crowd_in(photos, yunet):
    people = sorted(photos[0].iterdir())
    bigsub.ingest(photos[1], "test", bigsub.Reading(detect=True, features="lbp"))
    named = []
    for start in (0, 3, 6, 9):
        for person in people[start : start + 3]:
            shutil.copytree(person, Path(f"in{start}", person.name))
        bigsub.learn(f"in{start}", f"people{start}")
        named.append(bigsub.evaluate(f"people{start}/model", "test").identification_rate)
    assert np.mean(named) > 0.35
    bigsub.enroll("people0/model", people[5].name, people[5])
    assert bigsub.evaluate("people0/model", "test").false_accept_rate < 0.2
