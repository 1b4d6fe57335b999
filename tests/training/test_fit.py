import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from bigsub import Compute
from bigsub.errors import InputError
from tests.support import faults, oracles
from tests.support.data import file_contents, pixels, store_of

ROWS = pixels(600)
SMALL = {"n_components": 4, "spare": 4}


def add(name, rows, store="store"):
    np.save(name, rows)
    bigsub.ingest(name, store)


def components(model="model"):
    return bigsub.load(model).components_


def test_fit_reads_only_what_is_new(cli):
    add("a.npy", ROWS[:400])
    assert cli.json("fit", "store", "model", "-k", 10)["rows_read"] == 400
    add("b.npy", ROWS[400:])
    # Proof that the old images are not read: they are not there.
    first = bigsub.open_store("store").rows.parts[0]
    shutil.rmtree(f"store/parts/{first.id}/images")
    result = cli.json("fit", "store", "model")
    assert (result["rows_read"], result["n_samples"], result["version"]) == (200, 600, 2)
    assert oracles.excess_error(ROWS, components()) < 1e-5


def test_with_nothing_new_nothing_is_written(cli):
    add("a.npy", ROWS)
    cli("fit", "store", "model", "-k", 5)
    before = file_contents("model")
    assert "Nothing is new" in cli("fit", "store", "model", "-k", 5).out
    assert file_contents("model") == before


@pytest.mark.parametrize("option", [("-k", 6), ("--center", "none"), ("--spare", 3)])
def test_a_contradicting_setting_is_an_error(cli, option):
    add("a.npy", ROWS)
    cli("fit", "store", "model", "-k", 5)
    assert f"{option[0]} {option[1]}" in cli.error("fit", "store", "model", *option)


def test_another_store_is_not_taken_for_the_models_own(cli):
    add("a.npy", ROWS[:100])
    shutil.copytree("store", "fork")
    add("b.npy", ROWS[100:200])
    add("c.npy", ROWS[200:], "fork")
    cli("fit", "store", "model", "-k", 5)
    assert "other data" in cli.error("fit", "fork", "model")


@pytest.mark.parametrize("center", ["running", "fixed", "none"])
def test_each_centring_gives_its_batch_answer_across_runs(cli, small_steps, center):
    rows = pixels(700, (3, 2)) // 2 + (np.arange(700) // 6).astype("u1")[:, None, None]
    np.save("x.npy", rows)
    cli("fit", "x.npy", "model", "-k", 6, "--center", center, "--block-size", 16)
    flat = oracles.flat(rows)
    origin = {"running": flat.mean(axis=0), "fixed": flat[:16].mean(axis=0), "none": 0}[center]
    expected = oracles.batch_pca(flat - origin, center=False)[0]
    assert_allclose(bigsub.load("model").singular_values_ ** 2, expected, rtol=1e-9)


def test_one_worker_and_two_give_the_same_model(small_steps):
    add("a.npy", ROWS)
    for workers in (1, 2):
        bigsub.fit("store", f"model{workers}", **SMALL, compute=Compute(workers))
    assert_array_equal(components("model1"), components("model2"))
    assert oracles.excess_error(ROWS, components("model1")) < 0.02


def test_refine_applies_to_one_call(cli, small_steps):
    add("a.npy", ROWS)
    true = oracles.batch_pca(ROWS)[0][:4] / 599
    cli("fit", "store", "model", "-k", 4, "--spare", 4)
    rough = bigsub.load("model").explained_variance_
    assert cli.json("fit", "store", "model", "--refine", 2)["rows_read"] == 1200
    model = bigsub.load("model")
    assert np.max(true - model.explained_variance_) < 0.2 * np.max(true - rough)
    assert np.all(true >= model.explained_variance_ - model.error_bound_.rounding)
    add("b.npy", pixels(50, seed=1))
    assert cli.json("fit", "store", "model")["rows_read"] == 50


def test_fit_killed_at_any_point_ends_as_an_unbroken_one(small_steps):
    add("a.npy", ROWS[:100])
    bigsub.fit("store", "start", **SMALL)
    add("b.npy", ROWS[100:400])
    shutil.copytree("start", "unbroken")
    bigsub.fit("store", "unbroken", refine=1)
    redone = []
    for kill_at in range(1, 5000, 47):
        shutil.copytree("start", model := f"model{kill_at}")
        if not faults.was_killed("fit", "store", model, refine=1, kill_at=kill_at):
            break
        bigsub.verify(model)
        assert bigsub.load(model).n_samples_seen_ in (100, 400)
        redone.append(bigsub.fit("store", model, refine=1).rows_read)
        assert_array_equal(components(model), components("unbroken"))
        assert bigsub.verify(model).n_groups == len(list(Path(model, "objects").iterdir()))
    assert redone == sorted(redone, reverse=True)
    assert len(set(redone)) > 6


def test_two_fits_at_once_corrupt_nothing(small_steps):
    add("a.npy", ROWS)
    bigsub.fit("store", "alone", **SMALL)
    for model in ("model0", "model1", "model2"):
        racers = [faults.start("fit", "store", model, **SMALL) for _ in range(2)]
        assert sorted(map(faults.finish, racers)) in ([0, 0], [0, 3])
        bigsub.verify(model)
        assert_array_equal(components(model), components("alone"))


def save_npy(rows):
    np.save("x.npy", rows)
    return "x.npy"


def save_hdf5(rows):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("set/faces", data=rows, chunks=(50, 7, 5))
    return "x.h5"


def save_zarr(rows):
    zarr.create_array("x.zarr", data=rows, chunks=(50, 7, 5), overwrite=True)
    return "x.zarr"


@pytest.mark.parametrize("save", [save_npy, save_hdf5, save_zarr])
def test_data_in_place_catches_up_and_notices_changes(cli, small_steps, save):
    path = save(ROWS[:400])
    cli("fit", path, "model", "-k", 4, "--spare", 12, "--rows", "0:300")
    assert cli.json("fit", save(ROWS), "model")["rows_read"] == 300
    assert oracles.excess_error(ROWS, components()) < 2e-3
    changed = ROWS.copy()
    changed[123, 4, 5] ^= 1
    for rows in (changed, ROWS[:599], ROWS.astype("f4"), ROWS[:, :19]):
        assert "has changed" in cli.error("fit", save(rows), "model")


def test_a_missing_chunk_is_never_read_as_black(cli):
    zarr.create_array("x.zarr", data=ROWS, chunks=(100, 20, 18))
    Path("x.zarr/c/3/0/0").unlink()
    assert "c/3/0/0 is missing" in cli.error("fit", "x.zarr", "model")


def test_nan_names_its_row_and_a_repair_lets_the_fit_go_on(cli, small_steps):
    rows = ROWS.astype("f4")
    cli("fit", save_npy(rows[:100]), "model", "-k", 4, "--spare", 4)
    before = components()
    rows[555, 0, 0] = np.inf
    assert "Row 555" in cli.error("fit", save_npy(rows), "model")
    assert_array_equal(components(), before)
    rows[555, 0, 0] = 0
    assert cli.json("fit", save_npy(rows), "model")["n_samples"] == 600


def test_more_components_than_exist_is_said_plainly(cli):
    assert "only 4 components, not 100" in cli("fit", save_npy(ROWS[:5]), "model").err
    assert cli.json("fit", save_npy(ROWS[:1]), "single")["n_components"] == 1


def test_too_little_memory_is_refused_with_both_numbers(cli):
    message = cli.error("fit", save_npy(ROWS), "model", "--memory", "50MB")
    assert "needs about 2" in message
    assert "only 50 MB" in message


def test_lfw_excess_error(lfw):
    np.save("lfw.npy", lfw[0])
    bigsub.fit("lfw.npy", "model", n_components=100)
    assert oracles.excess_error(lfw[0], components()) <= 6e-4


@pytest.mark.parametrize(
    "command",
    [
        "transform model d.zarr/images d.zarr",
        "transform model d.zarr link.zarr",
        "transform model other.npy labels.npy --labels labels.npy",
        "transform model other.npy x.h5",
        "export model x.h5",
    ],
)
def test_no_output_replaces_an_input(cli, command):
    zarr.create_group("d.zarr").create_array("images", data=ROWS)
    Path("link.zarr").symlink_to("d.zarr")
    np.save("other.npy", ROWS)
    np.save("labels.npy", np.arange(len(ROWS)))
    with h5py.File("x.h5", "w") as file:
        file["images"] = ROWS
    cli("fit", "x.h5", "model", "-k", 3)
    before = file_contents(".")
    assert "would destroy the input" in cli.error(*command.split(), "--overwrite")
    assert file_contents(".") == before


@pytest.mark.parametrize("wrong", [{"whiten": 1}, {"method": "ccipca", "amnesic": "a"}])
def test_a_setting_of_the_wrong_type_makes_no_model(wrong):
    np.save("x.npy", np.eye(9))
    with pytest.raises(ValueError, match=f"`{[*wrong][-1]}`"):
        bigsub.fit("x.npy", "model", **wrong)
    assert bigsub.fit("x.npy", "model", n_components=np.int64(2)).version == 1


def test_a_dry_run_writes_nothing_when_a_tables_units_change(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(80, 5))
    store_of("store", rows[:40], np.arange(40) % 4)
    bigsub.fit("store", "model", method="fisher")
    store_of("store", rows[40:] * [1e6, 1, 1, 1, 1], np.arange(40) % 4)
    monkeypatch.setattr("bigsub.storage.local.Local.write", lambda *_: 1 / 0)
    assert bigsub.fit("store", "model", dry_run=True).rows == 40


def test_an_array_in_place_of_a_path_points_to_the_estimators():
    with pytest.raises(InputError, match="use an estimator"):
        bigsub.fit(np.ones((9, 4)), "model")
