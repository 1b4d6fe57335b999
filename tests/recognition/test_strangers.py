import errno
import io
import itertools
import shutil
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score, top_k_accuracy_score
from sklearn.neighbors import NearestNeighbors

import bigsub
from bigsub import Recognizer
from bigsub.methods.projection import Linear
from bigsub.storage.local import Local
from tests.support.data import (
    faces,
    file_contents,
    read_table,
    split_by_person,
    store_of,
    write_images,
)

IMAGES, LABELS = faces(14, 8)
KNOWN, TRAIN = np.arange(112) < 72, np.arange(112) % 8 < 5


@pytest.fixture
def model():
    store_of("train", IMAGES[KNOWN & TRAIN], LABELS[KNOWN & TRAIN])
    store_of("test", IMAGES[~(KNOWN & TRAIN)], LABELS[~(KNOWN & TRAIN)])
    bigsub.fit("train", "model", n_components=12)
    return bigsub.load("model")


def test_every_measure_agrees_with_an_independent_one(cli, model):
    result = cli.json("evaluate", "model", "test", "--false-accept", 0.1, "--top", 4)
    gaps = cdist(model.transform(IMAGES), model.transform(IMAGES[KNOWN & TRAIN]))
    by_person, truth = gaps.reshape(112, 9, 5).min(axis=2), np.arange(112) // 8
    mates, strangers = by_person[KNOWN & ~TRAIN], by_person[~KNOWN].min(axis=1)
    ranks = [top_k_accuracy_score(truth[KNOWN & ~TRAIN], -mates, k=k) for k in range(1, 5)]
    assert result["rank_accuracy"] == pytest.approx(ranks)
    assert (result["n_images"], result["n_unenrolled"]) == (27, 40)
    assert result["false_accept_rate"] == np.mean(strangers <= result["threshold"]) == 0.1
    named = (mates.argmin(axis=1) == truth[KNOWN & ~TRAIN]) & (
        mates.min(axis=1) <= result["threshold"]
    )
    assert result["identification_rate"] == pytest.approx(named.mean())
    assert "takes 99 at least" in cli.error("evaluate", "model", "test", "--false-accept", 0.01)


def test_a_kept_threshold_turns_strangers_away(cli, model):
    write_images("strangers", IMAGES[~KNOWN], LABELS[~KNOWN])

    def named(*options):
        results = cli.json("identify", "model", "strangers", *options)["results"]
        return sum(bool(result["matches"]) for result in results)

    assert (named(), named("--threshold", 1)) == (40, 0)
    cli(
        "evaluate", "model", "test", "--false-accept", 0.1, "--keep-threshold", "--metric", "cosine"
    )
    assert (named(), named("--threshold", "inf")) == (4, 40)
    assert "holds for" in cli.error("identify", "model", "strangers", "--metric", "euclidean")
    store_of("train", IMAGES[5:6], LABELS[5:6])
    old = cli.json("evaluate", "model", "test")["threshold"]
    cli("fit", "train", "model")
    new = cli.json("evaluate", "model", "test", "--false-accept", 0.1)["threshold"]
    assert old != new == cli.json("evaluate", "model", "test")["threshold"]
    assert named() == 4


def test_no_threshold_outlives_its_features(cli, model, caplog):
    keep = "evaluate", "model", "test", "--false-accept", 0.1, "--keep-threshold"
    cli(*keep)
    bigsub.IncrementalPCA(12, whiten=True).fit(bigsub.open_store("train")).save("model")
    assert bigsub.identify("model", IMAGES[0]).threshold is None
    assert "no threshold" in caplog.text
    cli(*keep)
    shutil.rmtree("test")
    store_of("train", IMAGES[5:6], LABELS[5:6])
    assert "no threshold" in cli("fit", "train", "model").err
    assert bigsub.identify("model", IMAGES[0]).threshold is None


def test_a_jobs_threshold_follows_its_gate_at_once(cli, model):
    for rate in (0.1, 0.3):
        job = f'store = "train"\nmodel = "model"\ntest = "test"\n[gate]\nfalse_accept = {rate}\n'
        Path("job.toml").write_text(job)
        assert not cli.json("run", "job.toml")["published"]
        assert cli.json("evaluate", "model", "test")["false_accept_rate"] == rate
    before = file_contents("model")
    cli("run", "job.toml")
    assert file_contents("model") == before


@pytest.mark.parametrize("classifier", ["neighbor", "mean"])
def test_an_image_that_is_known_is_named_as_it_is_labelled(model, classifier):
    recognizer = Recognizer("model", classifier=classifier)
    recognizer.enroll([IMAGES[-1]], "new")
    found = recognizer.identify([IMAGES[-1]])[0].matches[0]
    assert (found.label, found.distance) == ("new", pytest.approx(0, abs=1e-3))
    assert bigsub.identify("model", IMAGES[0])[0].matches[0].name.endswith(":0")


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES, errno.EROFS])
def test_a_gallery_that_cannot_be_kept_is_not_missed(cli, model, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "No")

    with monkeypatch.context() as patch:
        patch.setattr(Local, "write", refuse)
        answers = bigsub.identify("model", IMAGES), bigsub.evaluate("model", "test")
    assert answers == (bigsub.identify("model", IMAGES), bigsub.evaluate("model", "test"))


def test_a_gallery_that_is_evicted_during_use_is_made_again(model):
    expected, apply = bigsub.evaluate("model", "test"), Linear.apply
    evict = partial(shutil.rmtree, "model/galleries", ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Linear, "apply", lambda *given: evict() or apply(*given))
        assert bigsub.evaluate("model", "test") == expected


def test_a_threshold_holds_for_other_strangers_on_orl(orl):
    images, labels = orl
    rates = []
    for seed in range(12):
        people = np.random.default_rng(seed).permutation(np.unique(labels))
        known, first, second = (np.isin(labels, some) for some in np.split(people, [26, 33]))
        train = known & split_by_person(labels, 5, seed)
        store_of(f"train{seed}", images[train], labels[train])
        store_of(f"test{seed}", images[(known & ~train) | first], labels[(known & ~train) | first])
        bigsub.fit(f"train{seed}", f"model{seed}", n_components=50)
        bigsub.evaluate(f"model{seed}", f"test{seed}", false_accept=0.05, keep_threshold=True)
        rates += [
            bool(found.matches) for found in Recognizer(f"model{seed}").identify(images[second])
        ]
    assert 0.02 < np.mean(rates) < 0.12


def test_what_is_no_face_is_flagged(orl, real):
    train = split_by_person(orl[1], 5, seed=0) & (orl[1] < "s4")
    store_of("train", orl[0][train], orl[1][train])
    bigsub.fit("train", "model", method="fisher")
    things = (255 * read_table(real, "coil")[0][::72]).astype("u1").reshape(-1, 32, 32)
    noise = np.random.default_rng(0).integers(0, 256, (112, 92), np.uint8)

    def flagged(images):
        return np.mean([found.not_a_face for found in Recognizer("model").identify(images)])

    assert flagged(orl[0][~train]) < 0.01
    assert flagged([noise, np.full_like(noise, 120)]) == 1
    assert flagged(list(things)) > 0.7


def test_pairs_in_each_form(cli):
    names = [f"p{row // 8}_{row % 8 + 1:04d}" for row in range(112)]
    Path("in/lists").mkdir(parents=True)
    for name, image in zip(names, IMAGES, strict=True):
        Image.fromarray(image).save(f"in/{name}.png")
    cli("ingest", "in", "store", "--labels", "filename")
    cli("fit", "store", "model", "-k", 12)
    pairs = [
        [(8 * f + n, 8 * f + n + step) for n in range(6)] for f in range(10) for step in (1, 8)
    ]
    lfw = ["10\t6"]
    for number, some in enumerate(pairs):
        lines = "".join(f"{names[a]} {names[b]}\n" for a, b in some)
        Path(f"in/lists/{number // 2 + 1:02d}_test_{['same', 'diff'][number % 2]}.txt").write_text(
            lines
        )
        for a, b in some:
            lfw.append(f"p{a // 8}\t{a % 8 + 1}\t" + f"p{b // 8}\t" * (number % 2) + f"{b % 8 + 1}")
    Path("pairs.txt").write_text("\n".join(lfw))
    ends, same, fold = np.reshape(pairs, (-1, 2)), np.arange(120) % 12 < 6, np.arange(120) // 12
    kinds = np.where(same, "same", "different")
    Path("t.csv").write_text(
        "".join(f"{names[a]},{names[b]},{k}\n" for (a, b), k in zip(ends, kinds, strict=True))
    )

    features = bigsub.load("model").transform(IMAGES)
    gaps, accuracies = np.linalg.norm(features[ends[:, 0]] - features[ends[:, 1]], axis=1), []
    for held_out in (fold == number for number in range(10)):
        cuts = [np.mean(two) for two in itertools.pairwise(np.sort(gaps[~held_out]))]
        best = max(cuts, key=lambda cut: np.sum(((gaps <= cut) == same)[~held_out]))
        accuracies.append(np.mean(((gaps <= best) == same)[held_out]))
    for file in ("in", "pairs.txt", "t.csv"):
        result = cli.json("evaluate", "model", "store", "--pairs", file)
        assert result["auc"] == pytest.approx(roc_auc_score(same, -gaps))
        assert file == "t.csv" or result["fold_accuracies"] == pytest.approx(accuracies)
    assert "not a held-out accuracy" in cli("evaluate", "model", "store", "--pairs", "in").out


def test_the_lists_in_the_lfw_archive(cli, real):
    cli("ingest", real / "lfwcrop_grey.zip", "store", "--labels", "filename")
    cli("fit", "store", "model", "-k", 30, "--rows", "0:2000")
    result = cli.json("evaluate", "model", "store", "--pairs", real / "lfwcrop_grey.zip")
    assert (result["n_pairs"], len(result["fold_accuracies"])) == (6000, 10)
    assert 0.53 < result["accuracy"] < 0.7


def test_a_recognizer_takes_images_in_any_form(model):
    recognizer, image, file = Recognizer("model"), IMAGES[6], io.BytesIO()
    Image.fromarray(image).save(file, "PNG")
    Path("a.png").write_bytes(file.getvalue())
    forms = [
        image,
        image.ravel(),
        image / 255,
        Image.fromarray(image),
        file.getvalue(),
        "a.png",
    ]
    search = NearestNeighbors(n_neighbors=1).fit(model.transform(IMAGES[KNOWN & TRAIN]))
    expected = search.kneighbors(model.transform(image[None]))[0].item()
    answers = [*recognizer.identify(forms), *(recognizer.identify(form)[0] for form in forms)]
    assert [found.matches[0].distance for found in answers] == pytest.approx([expected] * 12)
    assert len(recognizer.identify([])) == 0


@pytest.mark.parametrize("classifier", ["neighbor", "mean"])
def test_an_enrolled_person_outlasts_a_new_version(model, classifier):
    recognizer, probe = Recognizer("model", classifier=classifier), IMAGES[104] ^ 1
    recognizer.enroll(IMAGES[104], "José")
    assert recognizer.identify(probe)[0].matches[0].label == "José"
    store_of("train", IMAGES[5:6], LABELS[5:6])
    bigsub.fit("train", "model")
    answer = recognizer.identify(probe)
    assert (answer.version, answer[0].matches[0].label) == (2, "José")
    recognizer.unenroll("José")
    assert recognizer.identify(probe)[0].matches[0].label != "José"


@pytest.mark.parametrize("method", ["pca", "kpca"])
def test_threads_never_fail_or_mix_versions_while_they_are_published_and_pruned(method):
    probes, expected, seen, done = IMAGES[-3:], {}, [], threading.Event()

    def publish(number):
        store_of("train", IMAGES[12 * number :][:12], LABELS[12 * number :][:12])
        version = bigsub.fit("train", "model", method=method, n_components=5).version
        features = bigsub.load("model").transform
        expected[version] = cdist(features(probes), features(IMAGES[: 12 * number + 12])).min(
            axis=1
        )
        bigsub.clean("model", keep=1)

    def ask():
        while not done.wait(0.005):
            try:
                seen.append(recognizer.identify(probes))
            except Exception as error:
                seen.append(error)

    publish(0)
    recognizer, pinned = Recognizer("model"), Recognizer("model", version=1)
    threads = [threading.Thread(target=ask) for _ in range(3)]
    for thread in threads:
        thread.start()
    try:
        for number in range(1, 7):
            publish(number)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    seen += [recognizer.identify(probes), pinned.identify(probes)]
    assert not [answer for answer in seen if isinstance(answer, Exception)]
    assert (seen[-2].version, seen[-1].version) == (7, 1)
    assert len({answer.version for answer in seen}) > 2
    for answer in seen:
        distances = [found.matches[0].distance for found in answer]
        assert distances == pytest.approx(expected[answer.version], rel=1e-4)
