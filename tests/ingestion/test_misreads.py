"""Files that could be misread in silence: their text, values, axes and holes."""

import io
import os
import shutil
import struct
import unicodedata
import zipfile
from pathlib import Path

import dask.array
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import bigsub
from tests.support.data import faces, pixels, write_images

FACES, PEOPLE = faces(10, 4)
SQUARE = FACES[:, 4:60]
ROWS, NUMBERS = pixels(40), np.arange(40) // 10


def stored(path="store"):
    return np.asarray(bigsub.open_store(path).images)


def labels(path="store"):
    return bigsub.open_store(path).labels.tolist()


def encoded(image, format, **options):
    Image.fromarray(image).save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


# Text


@pytest.mark.parametrize("rows", [4, 8, 100])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_taken_for_a_code_page(cli, rows, encoding):
    names = ["刘洋", "Fred", "Carl", "Dana"] * (rows // 4)
    lines = (f"{row * 0.37:.3f},{row * 1.1:.3f},{name}\n" for row, name in enumerate(names))
    Path("t.csv").write_text("".join(lines), encoding)
    assert "was read as" not in cli("ingest", "t.csv", "store").err
    assert labels() == names


def test_text_that_is_cut_within_a_letter(cli):
    Path("t.csv").write_bytes("1,2,José\n3,4,José".encode()[:-1])
    assert "cut short" in cli.error("ingest", "t.csv", "store")


def test_a_code_page_is_named(cli):
    Path("t.csv").write_text("a,b,label\n1,2,Peña\n3,4,João\n", "cp1252")
    assert "was read as Windows-1252" in cli("ingest", "t.csv", "store").err
    assert labels() == ["Peña", "João"]


def test_a_zip_that_does_not_say_that_its_names_are_utf8(cli):
    with zipfile.ZipFile("x.zip", "w") as archive:
        for name, image in zip(["Jos##/1.png", "M%ller/1.png"], FACES, strict=False):
            archive.writestr(name, encoded(image, "PNG"))
    content = Path("x.zip").read_bytes().replace(b"Jos##", "José".encode())
    Path("x.zip").write_bytes(content.replace(b"M%ller", "Müller".encode("cp437")))
    cli("ingest", "x.zip", "store")
    assert labels() == ["José", "Müller"]
    assert cli.json("forget", "store", "--name", "José/1.png", "--yes")["removed"] == 1


def test_accents_composed_or_not_are_one_person(cli):
    forms = [unicodedata.normalize(form, "José") for form in ("NFC", "NFD")]
    for source, form in zip("ab", forms, strict=True):
        write_images(source, FACES[:2], [form] * 2)
    np.savez("x.npz", images=FACES[2:4], labels=forms)
    result = cli.json("ingest", "a", "b", "x.npz", "store")
    assert (result["added"], result["n_labels"]) == (4, 1)
    cli("relabel", "store", "--name", "x.npz/images:0", "--to", forms[1])
    assert set(labels()) == {forms[0]}
    assert len(bigsub.Fisherfaces().fit(ROWS, [*forms, "Bo", "Bo"] * 10).classes_) == 2


# Values


def test_features_are_never_rescaled_by_their_range(cli):
    rng = np.random.default_rng(0)
    large, small = 200 * rng.random((30, 128)), rng.random((30, 128))
    np.save("large.npy", large)
    np.save("small.npy", small)
    cli("ingest", "large.npy", "small.npy", "store")
    assert_array_equal(stored(), np.vstack([large, small]))
    cli("fit", "large.npy", "model", "-k", 3)
    cli("transform", "model", "small.npy", "f.npy")
    assert_allclose(np.load("f.npy"), bigsub.load("model").transform(small))
    np.save("bytes.npy", large.astype("u1"))
    assert "ingest them with --shape" in cli.error("ingest", "bytes.npy", "small.npy", "other")


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("first", "then"), [("f2", "f4"), ("f4", "f8"), ("u1", "f4"), ("i2", "i8")]
)
def test_a_store_widens_for_values_that_it_could_not_hold(cli, first, then, at_once):
    rng = np.random.default_rng(0)
    narrow, wide = (
        (200 * rng.random((90, 300))).astype(first),
        (9e4 * rng.random((20, 300))).astype(then),
    )
    np.save("narrow.npy", narrow)
    np.save("wide.npy", wide)
    if not at_once:
        cli("ingest", "narrow.npy", "store")
        cli("fit", "store", "model", "-k", 3)
    assert f"will hold {np.dtype(then)}" in cli("ingest", "narrow.npy", "wide.npy", "store").err
    for _ in range(2):
        assert_array_equal(stored(), both := np.vstack([narrow, wide]))
        cli("clean", "store")
    cli("fit", "store", "model", "-k", 3)
    assert_allclose(bigsub.load("model").mean_, both.mean(axis=0, dtype="f8"))


def test_pictures_past_the_scale_of_the_first_are_not_clipped(cli, monkeypatch):
    monkeypatch.setattr("bigsub.data.arrays.array_data.SLAB_BYTES", 1)
    np.save("a.npy", FACES)
    np.save("b.npy", np.concatenate([FACES[:9] / 255, FACES[9:]]))
    assert "one scale" in cli.error("ingest", "a.npy", "b.npy", "store")


@pytest.mark.parametrize("options", [[], ["--size", "32x28"], ["--equalize"], ["--color"]])
@pytest.mark.parametrize(("gain", "offset"), [(4, 0), (3, 29000)])
def test_deep_pictures_keep_their_greys(cli, gain, offset, options):
    deep = FACES[:8].astype("u2") * gain + offset
    deep[:, 0, 0] = 0
    write_images("in", deep, PEOPLE[:8])
    cli("ingest", "in", "store", *options)
    assert all(len(np.unique(image)) > 100 for image in stored())
    if not options:
        assert_allclose(stored() * 257, deep, rtol=1e-6)
    cli("fit", "store", "model", "-k", 3)
    found = bigsub.identify("model", "in/p1/0005.png")[0].matches[0]
    assert (found.name, found.distance) == ("p1/0005.png", pytest.approx(0, abs=1e-3))


def test_deep_pictures_are_not_crushed_into_a_store_of_bytes(cli):
    write_images("bytes", FACES[:4], PEOPLE[:4])
    write_images("deep", FACES[4:8].astype("u2") * 4, PEOPLE[4:8])
    cli("ingest", "bytes", "store")
    assert "into a new store" in cli.error("ingest", "deep", "store")


def tiff(content, shape, bits, photometric):
    tags = {256: shape[1], 257: shape[0], 258: bits, 259: 1, 262: photometric, 273: 8}
    tags |= {277: 1, 278: shape[0], 279: len(content)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(content)) + content + directory


@pytest.mark.parametrize(("bits", "photometric"), [(12, 1), (16, 0), (8, 0)])
def test_tiffs_of_12_bits_or_with_white_for_zero(cli, bits, photometric):
    values = np.rint(FACES[0] * ((2**bits - 1) / 255)).astype(int)
    values = values if photometric else 2**bits - 1 - values
    if bits == 12:
        content = np.packbits(values[..., None] >> np.arange(12)[::-1] & 1).tobytes()
    else:
        content = values.astype(f"<u{bits // 8}").tobytes()
    Path("x.tif").write_bytes(tiff(content, values.shape, bits, photometric))
    cli("ingest", "x.tif", "store")
    assert_array_equal(stored()[0], FACES[0])


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_what_a_mask_hides_is_never_used(dtype):
    rows = np.ma.array(ROWS.astype(dtype), mask=np.zeros(ROWS.shape, bool))
    model = bigsub.IncrementalPCA(2).fit(rows)
    model.save("model")
    rows[7, 3, 3] = np.ma.masked
    for given in (rows, list(rows), dask.array.from_array(rows, chunks=5)):
        for call in (model.partial_fit, model.transform):
            with pytest.raises(ValueError, match=r"Row 7 .* masked"):
                call(given)
    np.save("x.npy", ROWS)
    with pytest.raises(ValueError, match="finite"):
        bigsub.identify("model", rows[7], gallery="x.npy")


@pytest.mark.parametrize("kind", ["string", "Int64", "category", "object", "masked", "list"])
def test_labels_that_are_missing_in_any_way(kind):
    given = [None if row % 10 == 0 else row // 10 for row in range(40)]
    y = {
        "masked": lambda: np.ma.array([9 if v is None else v for v in given], mask=pd.isna(given)),
        "list": lambda: [pd.NA if v is None else v for v in given],
    }.get(kind, lambda: pd.Series(given, dtype="Int64").astype(kind))()
    model = bigsub.ICDCA().fit(ROWS, y)
    assert list(map(int, model.classes_)) == [0, 1, 2, 3]
    assert_array_equal(model.components_, bigsub.ICDCA().fit(ROWS, given).components_)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP"])
def test_a_picture_that_was_cut_short_and_padded(cli, format):
    whole = encoded(FACES[0], format)
    Path("padded.jpg").write_bytes(whole + bytes(500))
    Path("cut.jpg").write_bytes(whole[: len(whole) * 2 // 3] + bytes(4 * len(whole)))
    cli("ingest", "padded.jpg", "store")
    assert "cannot be read" in cli.error("ingest", "cut.jpg", "store")


def test_a_mistyped_exif_tag_spoils_nothing(cli):
    entries = struct.pack("<HHIHH", 0x112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Path("x.jpg").write_bytes(encoded(np.rot90(FACES[0]), "JPEG", exif=exif, quality=100))
    cli("ingest", "x.jpg", "store")
    assert_allclose(stored()[0].astype(int), FACES[0], atol=3)


@pytest.mark.parametrize("name", ["x.gif", "x.png", "x.webp"])
def test_an_animation_is_not_taken_for_its_first_frame(cli, name):
    first, *rest = map(Image.fromarray, FACES[:3])
    first.save(name, save_all=True, append_images=rest)
    assert "several frames" in cli.error("ingest", name, "store")


# Axes


def by_columns(images):
    return images.transpose(0, 2, 1).reshape(len(images), -1).astype(float)


@pytest.mark.parametrize("is_turned", [True, False])
def test_a_matlab_matrix_of_400_faces_either_way_round(cli, orl, is_turned):
    images = orl[0][:, 24:88, 14:78]
    scipy.io.savemat("x.mat", {"X": by_columns(images).T if is_turned else by_columns(images)})
    cli("ingest", "x.mat", "store")
    assert_array_equal(stored(), images)


def test_matlab_columns_that_are_not_square(cli):
    scipy.io.savemat("x.mat", {"X": by_columns(FACES).T})
    assert "3584 images or 40" in cli.error("ingest", "x.mat", "store")
    cli("ingest", "x.mat", "store", "--shape", "64x56")
    assert_array_equal(stored(), FACES)


@pytest.mark.parametrize("rows", [1000, 1024])
def test_a_matlab_table_whose_rows_are_alike_stays_as_it_is(cli, rows):
    rng = np.random.default_rng(0)
    table = np.repeat(rng.normal(size=(8, 30)), rows // 8, axis=0) + rng.normal(0, 0.2, (rows, 30))
    scipy.io.savemat("x.mat", {"fea": table, "W": scipy.sparse.eye_array(rows, format="csc")})
    cli("ingest", "x.mat", "store")
    assert_array_equal(stored(), table)


@pytest.mark.parametrize("axis", [0, 2])
def test_a_stack_that_looks_turned_is_not_guessed(cli, orl, axis):
    images = orl[0][::5]
    np.save("x.npy", np.moveaxis(images, 0, axis))
    scipy.io.savemat("x.mat", {"X": np.moveaxis(images, 0, axis)})
    usual, turned = ("x.mat", "x.npy") if axis else ("x.npy", "x.mat")
    assert "Give --axis" in cli.error("ingest", turned, "store")
    cli("ingest", turned, "store", "--axis", axis)
    cli("ingest", usual, "other")
    assert_array_equal([stored(), stored("other")], [images] * 2)
    assert cli.json("fit", "x.npy", "model")["n_samples"] == len(np.load("x.npy"))


@pytest.mark.parametrize("form", [2, 3, "h5"])
@pytest.mark.parametrize("order", ["time y x", "y x time", "time x y"])
def test_arrays_with_named_axes_as_xarray_writes_them(cli, form, order):
    order = order.split()
    arrays = {"time": np.arange(40), "y": np.arange(56), "x": np.arange(56)}
    arrays["img"] = SQUARE.transpose([list(arrays).index(name) for name in order])
    if form == "h5":
        with h5py.File("x.h5", "w") as file:
            file.update(arrays)
            for axis, name in zip(file["img"].dims, order, strict=True):
                axis.attach_scale(file[name])
    else:
        group = zarr.create_group("x.zarr", zarr_format=form)
        for name, values in arrays.items():
            axes = order if name == "img" else [name]
            named = (
                {"dimension_names": axes}
                if form == 3
                else {"attributes": {"_ARRAY_DIMENSIONS": axes}}
            )
            group.create_array(name, data=values, **named)
    cli("ingest", "x.h5" if form == "h5" else "x.zarr", "store")
    assert_array_equal(stored(), SQUARE)
    assert set(labels()) == {""}


@pytest.mark.parametrize("version", [5, 7.3])
def test_a_sparse_matlab_matrix(cli, version):
    features = scipy.sparse.random_array((40, 30), density=0.2, format="csc", rng=0)
    if version == 5:
        scipy.io.savemat("x.mat", {"fea": features, "gnd": NUMBERS[:, None]})
    else:
        with h5py.File("x.mat", "w", userblock_size=512) as file:
            file["gnd"] = NUMBERS[None].astype(float)
            group = file.create_group("fea")
            group.attrs["MATLAB_sparse"] = 40
            group.update({"data": features.data, "ir": features.indices, "jc": features.indptr})
        with Path("x.mat").open("r+b") as file:
            file.write(b"MATLAB 7.3".ljust(124) + b"\0\2IM")
    cli("ingest", "x.mat", "store")
    assert_array_equal(stored(), features.toarray())
    assert labels() == list(map(str, NUMBERS))


def test_labels_are_never_taken_for_the_data(cli):
    scipy.io.savemat("x.mat", {"fea": {"pixels": ROWS}, "gnd": NUMBERS[:, None]})
    assert "no array of numbers" in cli.error("ingest", "x.mat", "store")


# Holes


def zarr_lacking(key, labels=NUMBERS + 1, rows=ROWS, **layout):
    group = zarr.create_group("x.zarr")
    group.create_array("images", data=rows, **layout)
    group.create_array("labels", data=labels, chunks=(10,))
    if key:
        Path("x.zarr", key).unlink()
    return "x.zarr"


def hdf5_unwritten():
    with h5py.File("x.h5", "w") as file:
        images = file.create_dataset("images", ROWS.shape, "u1", chunks=(10, 10, 18))
        images[:10], images[10:20, :10], images[20:] = ROWS[:10], ROWS[10:20, :10], ROWS[20:]
    return "x.h5"


def hdf5_virtual(lost=1):
    layout = h5py.VirtualLayout(ROWS.shape, "u1")
    for part in range(4):
        with h5py.File(f"part{part}.h5", "w") as file:
            file["x"] = ROWS[10 * part :][:10]
        layout[10 * part : 10 * part + 10] = h5py.VirtualSource(f"part{part}.h5", "x", (10, 20, 18))
    with h5py.File("x.h5", "w") as file:
        file.create_virtual_dataset("images", layout)
    Path(f"part{lost}.h5").unlink(missing_ok=True)
    return "x.h5"


def zarr_shard_half_written(index_location):
    shards = {"shape": (30, 20, 18), "index_location": index_location}
    images = zarr.create_array(
        "x.zarr", shape=ROWS.shape, dtype="u1", chunks=(5, 20, 9), shards=shards
    )
    images[:10], images[20:] = ROWS[:10], ROWS[20:]
    return "x.zarr"


HOLED = {
    "within a shard": lambda: zarr_shard_half_written("end"),
    "within a shard whose index is first": lambda: zarr_shard_half_written("start"),
    "tile": lambda: zarr_lacking("images/c/1/1/0", chunks=(10, 10, 9)),
    "shard": lambda: zarr_lacking("images/c/1/0/0", chunks=(5, 20, 18), shards=(10, 20, 18)),
    "labels": lambda: zarr_lacking("labels/c/1", chunks=(10, 20, 18)),
    "unwritten": hdf5_unwritten,
    "virtual": hdf5_virtual,
}


@pytest.mark.parametrize("kind", HOLED)
def test_what_is_not_in_the_file_is_never_read_as_zeros(cli, kind):
    name = HOLED[kind]()
    for command in ("ingest", "fit"):
        assert "Rows 10 to 19" in cli.error(command, name, "out")
    assert len(cli.json("ingest", name, "store", "--skip-bad")["bad"]) == 10
    assert_array_equal(stored(), np.delete(ROWS, range(10, 20), 0))
    assert cli.json("fit", name, "model", "--rows", "20:")["n_samples"] == 20


def test_an_estimator_never_reads_a_hole_as_zeros():
    zarr_lacking("images/c/1/1", rows=ROWS.reshape(40, -1), chunks=(10, 100))
    with h5py.File(hdf5_unwritten()) as file:
        for array in (zarr.open_array("x.zarr/images"), file["images"]):
            with pytest.raises(ValueError, match="Rows 10 to 19"):
                bigsub.IncrementalPCA(2).fit(array)


def test_the_user_can_say_that_absent_chunks_are_blank(cli):
    rows = ROWS * (np.arange(40) != 25).astype("u1")[:, None, None]
    name = zarr_lacking(None, NUMBERS, rows, chunks=(1, 20, 18))
    assert "Rows 0 to 9, 25" in cli.error("ingest", name, "store")
    cli("ingest", name, "store", "--fill-missing")
    assert_array_equal(stored(), rows)
    assert labels() == list(map(str, NUMBERS))
    cli("fit", name, "model", "--fill-missing", "-k", 3)
    assert not cli.json("fit", name, "model")["published"]
    assert cli.json("evaluate", "model", name)["n_images"] == 40


def test_a_zarr_array_is_found_from_any_working_folder():
    zarr.create_array("x.zarr", data=ROWS, chunks=(10, 10, 9))
    task = bigsub.estimators.inputs.as_dataset(zarr.open_array("x.zarr"), bigsub.IncrementalPCA())
    Path("elsewhere").mkdir()
    os.chdir("elsewhere")
    assert_array_equal(task.read(), ROWS.reshape(40, -1))
    shutil.rmtree("../x.zarr")
    with pytest.raises(ValueError, match="missing"):
        task.read()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("version", [2, 3])
def test_stale_consolidated_metadata(cli, version):
    zarr.create_group("x.zarr", zarr_format=version).create_array("images", data=ROWS[:20])
    zarr.consolidate_metadata("x.zarr")
    zarr.open_array("x.zarr/images").append(ROWS[20:])
    assert cli.json("ingest", "x.zarr", "store")["added"] == 40


def test_an_empty_shard_is_no_blank_one_and_a_linked_folder_no_hole(cli):
    name = zarr_lacking(None, chunks=(5, 20, 18), shards=(10, 20, 18))
    Path(name, "images/c").rename("chunks")
    Path(name, "images/c").symlink_to(Path("chunks").absolute())
    assert cli.json("ingest", name, "store")["added"] == 40
    Path("chunks/1/0/0").write_bytes(b"")
    assert "c/1/0/0 is missing" in cli.error("ingest", name, "other")


def test_packed_values_are_refused(cli):
    zarr.create_array("x.zarr", data=ROWS, attributes={"scale_factor": 0.1})
    assert "scale_factor" in cli.error("ingest", "x.zarr", "store")


# Changes


@pytest.mark.parametrize("method", ["pca", "fisher"])
def test_rows_that_are_overwritten_anywhere_are_noticed(cli, small_steps, monkeypatch, method):
    monkeypatch.setattr("bigsub.data.arrays.array_data.WINDOW_BYTES", 1)
    rows = pixels(600)
    np.save("y.npy", np.arange(600) % 5)
    np.save("x.npy", rows[:500])
    np.save("y500.npy", np.arange(500) % 5)
    cli("fit", "x.npy", "model", "--labels", "y500.npy", "--method", method, "-k", 3)
    np.save("x.npy", rows)
    assert cli.json("fit", "x.npy", "model", "--labels", "y.npy")["rows_read"] == 100
    Path("x.npy").touch()
    assert not cli.json("fit", "x.npy", "model")["published"]
    bigsub.identify("model", rows[0])
    edited = np.load("x.npy", mmap_mode="r+")
    edited[5] = 0
    edited.flush()
    assert "has changed" in cli.error("fit", "x.npy", "model")
    with pytest.raises(ValueError, match="has changed"):
        bigsub.identify("model", rows[0])


def test_a_change_in_a_virtual_datasets_source_is_noticed(cli, monkeypatch):
    monkeypatch.setattr("bigsub.data.arrays.array_data.WINDOW_BYTES", 1)
    monkeypatch.setattr("bigsub.data.arrays.array_data.SAMPLE_WINDOWS", 0)
    cli("fit", hdf5_virtual(lost=None), "model", "-k", 3)
    with h5py.File("part1.h5", "r+") as file:
        file["x"][3] = 0
    assert "has changed" in cli.error("fit", "x.h5", "model")
