"""After any commands and kills, a finished `forget` leaves nothing of the person.

Their images alone have a last pixel that is not black. So any mean, basis, scatter or landmark that
owes them anything shows it in its last column.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import zarr

import bigsub
from bigsub.storage import editing
from bigsub.storage.erased import Tombstones
from bigsub.storage.ids import IdSet
from bigsub.storage.locations import resolve
from tests.support import faults
from tests.support.data import file_contents, pixels, store_of

SECRET, WIDTH, BATCH = "Zelda-Forgettable", 360, 128
SWEEPING = {
    "bigsub.methods.pca.summarizer.LEAST_SWEEP_ROWS": 48,
    "bigsub.methods.pca.summarizer.TRIAL_TILES": 1,
    "bigsub.methods.pca.sizing.SWEPT_RUN_ROWS": 32,
    "bigsub.linalg.probe.MOST_ROWS_A_DIRECTION": 0,
    "bigsub.linalg.probe.LEAST_ROWS_A_DIRECTION": 2,
}
SUMMING = {
    "bigsub.methods.pca.sizing.SUMMED_ROWS": 64,
    "bigsub.methods.pca.sizing.LEAST_ROWS_A_COLUMN": 0,
    "bigsub.methods.pca.sizing.SWEEP_OVERHEAD": WIDTH,
}
WAYS = {
    "update": ({}, {}),
    "sweeps": ({}, SWEEPING),
    "scatter": ({}, SUMMING | {"bigsub.methods.pca.sizing.SUMMARY_SHARE": 0}),
    "refined": ({"refine": 1}, {}),
    "stream": ({"schedule": "stream"}, {}),
    "fixed": ({"center": "fixed"}, {}),
    "fading": ({"half_life": 200}, {}),
    "exact": ({"method": "kpca"}, {}),
    "landmarks": ({"method": "kpca", "landmarks": 40}, {}),
    "fisher": ({"method": "fisher"}, SWEEPING),
    "icdca": ({"method": "icdca"}, {}),
    "ccipca": ({"method": "ccipca", "spare": None}, {}),
}


def write_batch(number, rng, *, shows_person):
    images = pixels(BATCH, seed=number)
    labels = (np.arange(BATCH) % 8).astype(str).astype(object)
    images[:, -1, -1] = 0
    if shows_person:
        theirs = rng.integers(BATCH - 6) + np.arange(6)
        images[theirs, -1, -1], labels[theirs] = 255, SECRET
    names = [f"{label}/{number}-{row}" for row, label in enumerate(labels)]
    np.savez(f"{number}.npz", images=images, labels=labels.astype(str), names=names)
    return images[labels == SECRET]


def traces(person):
    marks = [SECRET.encode(), *(image.tobytes() for image in person)]
    for path, content in file_contents("out").items():
        if any(mark in content for mark in marks):
            yield path
        shape = json.loads(content).get("shape", [0]) if path.name == "zarr.json" else [0]
        if WIDTH in shape and 0 not in shape:
            values = np.moveaxis(zarr.open_array("out" / path.parent)[:], shape.index(WIDTH), -1)
            if np.abs(values[..., -1]).max() > 1e-9 * max(np.abs(values).max(), 1):
                yield path


class History:
    """Commands at random, some of which are killed."""

    def __init__(self, settings, patches, rng):
        self.settings, self.patches, self.rng = settings, patches, rng
        self.person, self.batches = [], 0

    def do(self, command, *arguments, **options):
        if self.rng.random() < 0.4:
            kill_at = int(np.exp(self.rng.uniform(1, 6)))
            started = faults.start(
                command, *arguments, kill_at=kill_at, patches=self.patches, **options
            )
            return faults.finish(started)
        with suppress(bigsub.errors.InputError):
            getattr(bigsub, command)(*arguments, **options)

    def next_batch(self, shows_person):
        self.batches += 1
        self.person += list(write_batch(self.batches, self.rng, shows_person=shows_person))
        return f"{self.batches}.npz"

    def ingest(self):
        self.do("ingest", self.next_batch(self.rng.random() < 0.5), "out/store")

    def fit(self):
        self.do("fit", "out/store", "out/model", **self.settings)

    def split_and_fit(self):
        self.do("split", "out/store", "out/a/train", "out/b/test", fraction=0.7)
        self.do("fit", "out/a/train", "out/c/model", **self.settings)

    def identify(self):
        self.do("identify", "out/model", pixels(1), gallery=self.rng.choice(["out/b/test", None]))

    def rollback(self):
        self.do("rollback", "out/model", 1)

    def set_aside_and_restore(self):
        ingest = int(self.rng.integers(2)) + 1
        ids = IdSet.span(BATCH * (ingest - 1), BATCH * ingest)
        editing.set_aside(resolve("out/store"), ids)
        if self.rng.random() < 0.5:
            self.fit()
        self.do("restore", "out/store", ingest)

    def relabel(self):
        self.do("relabel", "out/store", "1", label="2")

    def clean(self):
        self.do("clean", self.rng.choice(["out/store", "out/model"]))

    def forget_another(self):
        self.do("forget", "out/store", label="3")

    def save(self):
        with suppress(bigsub.errors.InputError):
            bigsub.load("out/model").save("out/d/saved")


STEPS = [name for name in vars(History) if name[0] != "_" and name not in ("do", "next_batch")]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BIGSUB_FORGET_SEEDS", 2))))
@pytest.mark.parametrize("way", WAYS)
def test_a_finished_forget_leaves_no_trace(small_steps, monkeypatch, way, seed):
    settings, patches = WAYS[way]
    patches = patches | {"bigsub.storage.parts.PART_ROWS": 64}
    patches |= {"bigsub.methods.discriminant.partitions.MOST_PAGE_SLOTS": 1}
    for target, value in patches.items():
        monkeypatch.setattr(target, value)
    rng = np.random.default_rng([seed, *way.encode()])
    history = History({"n_components": 3, "spare": 5} | settings, patches, rng)
    for shows_person in (seed % 2, True):
        bigsub.ingest(history.next_batch(shows_person), "out/store")
        bigsub.fit("out/store", "out/model", **history.settings)
    assert any(path.parts[:2] == ("model", "objects") for path in traces([])) or way == "exact"
    for step in rng.choice([*STEPS, "fit", "split_and_fit"], 7):
        getattr(history, step)()

    for kill_at in (*np.exp(rng.uniform(0, 6, 2)).astype(int), None):
        options = {"label": SECRET, "kill_at": kill_at, "patches": patches}
        if (status := faults.finish(faults.start("forget", "out/store", **options))) >= 0:
            break
    assert status == 0 or not Path("out/store/forgetting").exists()
    assert not list(traces(history.person))

    # Their files are still in the sources, and look new once they are touched.
    Path("2.npz").touch()
    history.do("ingest", "2.npz", "out/store")
    assert not list(traces(history.person))
    for path in ("out/store", "out/model"):
        bigsub.verify(path)
    refit = bigsub.fit("out/store", "out/model")
    assert refit.n_samples == len(bigsub.open_store("out/store"))
    assert not list(traces(history.person))


@pytest.mark.parametrize(
    ("way", "step"), [("sweeps", "sweep_sums.ByteAdder"), ("scatter", "scatter._ByteTotals")]
)
def test_those_ways_take_their_paths(small_steps, monkeypatch, way, step):
    for target, value in WAYS[way][1].items():
        monkeypatch.setattr(target, value)
    monkeypatch.setattr(f"bigsub.linalg.{step}.add", lambda *_: 1 / 0)
    write_batch(1, None, shows_person=False)
    bigsub.ingest("1.npz", "store")
    with pytest.raises(ZeroDivisionError):
        bigsub.fit("store", "model", n_components=3, spare=5)


def test_a_sweep_keeps_no_trace_of_the_rows_that_its_probe_was_learnt_from(
    small_steps, monkeypatch
):
    for target, value in SWEEPING.items():
        monkeypatch.setattr(target, value)
    monkeypatch.setattr("bigsub.storage.parts.PART_ROWS", 2000)
    monkeypatch.setattr("bigsub.storage.pacing.LEAST_SECONDS", 9)
    images, reads = pixels(2000), []
    for row in range(0, 2000, 37):
        components = []
        for noise in (0, 1):
            given = images.copy()
            given[row] ^= noise
            store, model = f"store{row}-{noise}", f"model{row}-{noise}"
            store_of(store, given, np.arange(2000) == row)
            bigsub.fit(store, model, n_components=3, spare=5)
            editing.erase(resolve(store), IdSet.span(row, row + 1), Tombstones())
            reads.append(bigsub.fit(store, model).rows_read)
            components.append(bigsub.load(model).components_)
        assert np.array_equal(*components)
        if min(reads) < 500 and max(reads) == 1999:
            return
    pytest.fail(f"The rows did not lie both within and outside the probe's sample: {reads}")
