"""Data that is read where it lies, in many files."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import bigsub
from bigsub.data.opening import open_data
from bigsub.storage.locations import place
from pipelines.sandbox.s3 import s3_server
from tests.support import faults
from tests.support.data import decaying

ROWS, LABELS = decaying(660, 12).astype(np.float32), np.arange(660) % 5


def npy(stem, rows, labels):
    np.save(f"{stem}.npy", rows)
    np.save(f"{stem}.labels.npy", labels)


def hdf5(stem, rows, labels):
    with h5py.File(f"{stem}.h5", "w") as file:
        file["x"], file["labels"] = rows, labels


def parquet(stem, labels, **columns):
    others = {"id": range(len(labels)), "url": ["text"] * len(labels), "label": labels}
    pq.write_table(pa.table(others | columns), f"{stem}.parquet", row_group_size=25)


WRITERS = {
    "npy": npy,
    "npz": lambda stem, rows, labels: np.savez_compressed(stem, x=rows, y=labels),
    "hdf5": hdf5,
    "lists": lambda stem, rows, labels: parquet(stem, labels, embedding=pa.array(list(rows))),
    "tensors": lambda stem, rows, labels: parquet(
        stem, labels, embedding=pa.FixedShapeTensorArray.from_numpy_ndarray(rows)
    ),
    "columns": lambda stem, rows, labels: parquet(
        stem, labels, **{f"f{number}": column for number, column in enumerate(rows.T)}
    ),
}


def write(kind, numbers=range(11)):
    Path("shards").mkdir(exist_ok=True)
    for number in numbers:
        some = slice(60 * number, 60 * number + 60)
        WRITERS[kind](f"shards/part-{number}", ROWS[some], LABELS[some])


@pytest.mark.parametrize("kind", WRITERS)
def test_shards_give_the_model_of_a_store_and_take_new_ones(cli, small_steps, kind):
    write(kind, range(7))
    Path("shards/_SUCCESS").touch()
    cli("fit", "shards", "model", "--method", "fisher")
    write(kind, range(7, 11))
    assert cli.json("fit", "shards", "model")["rows_read"] == 240
    rows = open_data("shards/part-*").rows
    assert_array_equal(rows.read(), ROWS)
    assert_array_equal(rows.labels().astype(int), LABELS)
    bigsub.ingest(ROWS, "store", labels=LABELS)
    cli("fit", "store", "stored", "--method", "fisher")
    ours, theirs = (abs(bigsub.load(name).transform(ROWS)) for name in ("model", "stored"))
    assert_allclose(ours, theirs, atol=1e-4)
    assert cli.json("evaluate", "model", "shards")["n_images"] == 660
    assert cli.json("ingest", "shards", "copy")["n_labels"] == 5
    assert_array_equal(bigsub.open_store("copy").images, ROWS)


@pytest.mark.parametrize("kind", ["npy", "npz", "lists"])
def test_shards_in_a_bucket(cli, kind, monkeypatch):
    write(kind, range(3))
    with s3_server() as s3:
        for name, value in s3.environment.items():
            monkeypatch.setenv(name, value)
        for file in Path("shards").iterdir():
            place(f"s3://faces/{file}").upload(file)
        for data in ("s3://faces/shards", "s3://faces/sh*/part-*"):
            assert_array_equal(open_data(data).rows.read(), ROWS[:180])
        assert cli.json("fit", data, "model", "--method", "fisher")["n_samples"] == 180


@pytest.mark.parametrize("kind", ["npy", "npz", "hdf5", "lists"])
def test_a_damaged_or_missing_shard_is_named(cli, kind):
    write(kind)
    cli("fit", "shards", "model", "-k", 2)
    [file] = (one for one in Path("shards").glob("part-4.*") if "labels" not in one.name)
    os.truncate(file, file.stat().st_size // 2)
    assert file.name in cli.error("fit", "shards", "other")
    file.unlink()
    assert f"{file.name} is missing" in cli.error("fit", "shards", "other")
    assert f"{file.name} is missing" in cli.error("fit", "shards", "model", "--fill-missing")
    assert cli.json("fit", "shards", "other", "--fill-missing")["n_samples"] == 600


def test_a_shard_that_changes_or_comes_too_early_is_named(cli):
    write("npy", range(1, 4))
    cli("fit", "shards", "model", "-k", 2)
    Path("shards/part-2.npy").touch()
    assert "Nothing is new" in cli("fit", "shards", "model").out
    write("npy", [0])
    assert "part-0.npy comes before part-1.npy" in cli.error("fit", "shards", "model")
    Path("shards/part-0.npy").unlink()
    np.save("shards/part-2.npy", ROWS[:60])
    assert "part-2.npy has been written" in cli.error("fit", "shards", "model")
    np.save("shards/part-2.npy", ROWS[:60, :5])
    assert "part-2.npy (5)" in cli.error("fit", "shards", "other")


def test_a_killed_fit_of_shards_resumes(small_steps):
    write("lists")
    bigsub.fit("shards", "calm", n_components=3, spare=1)
    assert faults.was_killed("fit", "shards", "model", n_components=3, spare=1, kill_at=60)
    assert bigsub.fit("shards", "model").rows_read < 660
    assert_array_equal(bigsub.load("model").components_, bigsub.load("calm").components_)


def test_parquet_that_is_unclear_or_ragged_is_explained(cli):
    parquet("two", LABELS, a=pa.array(list(ROWS)), b=pa.array(list(ROWS[:, :4])))
    assert "a, b. Pick one with --dataset" in cli.error("fit", "two.parquet", "model")
    assert bigsub.fit(bigsub.Data("two.parquet", "b", labels="url"), "model").n_components == 4
    parquet("ragged", LABELS, a=pa.array([*ROWS[:-1], ROWS[-1, :3]]))
    assert "differ in length" in cli.error("fit", "ragged.parquet", "other")
    pd.DataFrame({"a": [1.0, None, 3], "b": [1.0, 2, 4]}, index=[7, 3, 5]).to_parquet("gap.parquet")
    assert "Row 1 contains NaN" in cli.error("fit", "gap.parquet", "other")


def test_a_sparse_file_is_never_made_dense(cli, monkeypatch):
    rows = scipy.sparse.random_array((900, 700), density=0.02, rng=0).tocsr()
    scipy.sparse.save_npz("x.npz", rows.tocsc())
    expected = bigsub.IncrementalPCA(5).fit(rows)
    monkeypatch.setattr("bigsub.methods.pca.summarizer.absorb", None)
    cli("fit", "x.npz", "model", "-k", 5)
    shutil.copy("x.npz", "y.npz")
    Path("y.npz").replace("x.npz")
    assert "Nothing is new" in cli("fit", "x.npz", "model").out
    cli("transform", "model", "x.npz", "f.npy")
    assert_allclose(np.load("f.npy"), expected.transform(rows), atol=1e-6)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_xarray_is_read_by_its_named_axes(chunked):
    images = ROWS.reshape(-1, 3, 4)
    array = xarray.DataArray(images, dims=["time", "y", "x"]).transpose("x", "y", "time")
    model = bigsub.IncrementalPCA(3).fit(array := array.chunk(time=100) if chunked else array)
    assert_allclose(model.transform(array), bigsub.IncrementalPCA(3).fit_transform(ROWS), atol=1e-4)


def test_estimators_take_an_iterable_of_batches():
    def batches():
        return zip(np.array_split(ROWS, 30), np.array_split(LABELS, 30), strict=True)

    for kind in (bigsub.IncrementalPCA, bigsub.Fisherfaces):
        ours, theirs = kind(3).fit(map(list, batches())), kind(3).fit(ROWS, LABELS)
        assert_allclose(ours.transform(ROWS), theirs.transform(ROWS), atol=1e-4)
    model = bigsub.IncrementalPCA(3).fit(iter([ROWS[:2], ROWS[2:]]))
    for bad, problem in (([], "no batches"), ([ROWS, ROWS * np.nan], "NaN")):
        with pytest.raises(ValueError, match=problem):
            model.fit(iter(bad))
    assert model.n_samples_seen_ == 660


def test_no_shard_is_dropped_for_its_name():
    np.save("train.npy", np.eye(5, 4))
    np.save("unlabelled.npy", np.eye(7, 4))
    assert bigsub.fit("*.npy", "m", n_components=2).n_samples == 12


def test_a_column_is_not_both_a_weight_and_a_feature(cli):
    pq.write_table(pa.table({"a": [1.0, 2, 4], "b": [3.0, 1, 2], "weight": [1, 2, 3]}), "x.parquet")
    assert "one of the features" in cli.error("fit", "x.parquet", "m", "--weights", "weight")


def test_the_batches_of_an_autoencoder():
    batches = np.random.default_rng(0).normal(size=(3, 50, 6))
    assert bigsub.IncrementalPCA(2).fit((one, one) for one in batches).n_samples_seen_ == 150
