import io
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from sklearn.metrics.pairwise import rbf_kernel

import bigsub
from tests.support.data import faces, file_contents, pixels, read_table, write_images

IMAGES, LABELS = pixels(12, (20, 18)), np.arange(12) // 3


def stored(path="store"):
    store = bigsub.open_store(path)
    return np.asarray(store.images), store.labels.tolist()


def assert_stored(images, labels):
    assert_array_equal(stored()[0], images)
    assert stored()[1] == [str(label) for label in labels]


def upright(rows, side):
    return rows.reshape(-1, side, side).transpose(0, 2, 1)


def test_the_real_arrays(cli, real):
    coil, yale = (
        scipy.io.loadmat(real / name) for name in ("COIL20.mat", "formats/Yale_64x64.mat")
    )
    frontal, poses = (np.load(real / f"yaleb/{n}.npz") for n in ("frontal_57x47", "poses_30x20"))
    olivetti = np.load(real / "formats/olivetti_faces.npz")
    with (
        h5py.File(real / "formats/ORL_32x32.mat") as orl,
        h5py.File(real / "formats/faces.hdf5") as f,
    ):
        expected = {
            "COIL20.mat": (upright(coil["X"], 32), coil["Y"].ravel()),
            "formats/Yale_64x64.mat": (upright(yale["fea"], 64), yale["gnd"].ravel()),
            "formats/ORL_32x32.mat": (upright(orl["fea"][:].T, 32), orl["gnd"][0].astype(int)),
            "formats/faces.hdf5": (f["faces"][:], f["isface"][:]),
            "formats/olivetti_faces.npz": (olivetti["imagens"], olivetti["rotulos"]),
            "yaleb/frontal_57x47.npz": (frontal["images"], frontal["labels"]),
            "yaleb/poses_30x20.npz": (poses["images"], poses["labels"]),
        }
    for name, (images, labels) in expected.items():
        cli("ingest", real / name, store := Path(name).stem)
        assert_array_equal(stored(store)[0], images)
        assert stored(store)[1] == list(map(str, labels))
    for store in ("Yale_64x64", "ORL_32x32"):
        # An upright face is its own mirror image from left to right, and not from top to bottom.
        face = stored(store)[0].mean(axis=0)
        assert np.abs(face - face[:, ::-1]).mean() < np.abs(face - face[::-1]).mean()


def test_the_real_folders(cli, real):
    gifs = cli.json("ingest", real / "formats/yale_a", "store", "--labels", "filename")
    assert (gifs["added"], gifs["passed_over"], gifs["n_labels"]) == (22, 1, 2)
    first = Image.open(real / "formats/yale_a/subject01.centerlight").convert("L")
    assert_array_equal(stored()[0][0], first)
    cropped = real / "yaleb/CroppedYale"
    assert "Ambient" in cli.error("ingest", cropped, "b")
    result = cli.json("ingest", cropped, "b", "--exclude", "*ambient*")
    assert result["added"] == sum("Ambient" not in p.name for p in cropped.glob("*/*.pgm"))
    assert (result["image_shape"], result["n_labels"]) == ([192, 168], 2)


@pytest.mark.parametrize(
    ("name", "file", "options"),
    [
        ("iris", "bezdekIris.data", []),
        ("pima", "pima-indians-diabetes.data.csv", []),
        ("breast", "breast-cancer-wisconsin.data", ["--drop", 1, "--skip-bad"]),
    ],
)
def test_the_real_tables(cli, real, name, file, options):
    if options:
        assert "16 rows with a number missing: line 24 has '?' in column 7" in cli.error(
            "ingest", real / "uci" / file, "store"
        )
        assert "looks like an ID" in cli("ingest", real / "uci" / file, "other", "--skip-bad").err
    cli("ingest", real / "uci" / file, "store", *options)
    assert_stored(*read_table(real, name))


def test_each_damaged_file_is_refused_by_name(cli, real):
    cli("ingest", real / "orl/s1", "store")
    before, damaged = file_contents("store"), sorted((real / "damaged").iterdir())
    assert len(damaged) == 4
    for path in damaged:
        assert path.name in cli.error("ingest", path, "store")
        assert file_contents("store") == before


def save_h5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_zarr(version):
    group = zarr.create_group("x.zarr", zarr_format=version)
    group.create_array("pictures", data=IMAGES, chunks=(5, 7, 7))
    group.create_array("who", data=LABELS)


BY_COLUMNS = IMAGES.transpose(0, 2, 1).reshape(12, -1)
ARRAYS = {
    "x.npz": lambda: np.savez(a=IMAGES, b=LABELS, file="x.npz"),
    "packed.npz": lambda: np.savez_compressed("packed.npz", a=IMAGES[..., None], b=LABELS),
    "fortran.npz": lambda: np.savez("fortran.npz", a=np.asfortranarray(IMAGES), b=LABELS),
    "flat.npz --shape 20x18": lambda: np.savez("flat.npz", a=IMAGES.reshape(12, -1), b=LABELS),
    "f.h5 --shape 20x18 --order column": lambda: save_h5("f.h5", a=BY_COLUMNS, b=LABELS),
    "first.h5": lambda: save_h5("first.h5", a=IMAGES[:, None], b=LABELS),
    "grey.h5": lambda: save_h5("grey.h5", a=np.stack([IMAGES] * 3, axis=3), b=LABELS),
    "stack.mat": lambda: scipy.io.savemat(
        "stack.mat", {"a": np.moveaxis(IMAGES, 0, 2), "b": LABELS}
    ),
    "columns.mat --shape 20x18": lambda: scipy.io.savemat(
        "columns.mat", {"a": BY_COLUMNS.T, "b": LABELS.astype(str).astype(object)}
    ),
    "x.zarr": lambda: save_zarr(2),
    "./x.zarr": lambda: save_zarr(3),
}


@pytest.mark.parametrize("command", ARRAYS)
def test_arrays_however_they_lie(cli, small_steps, command):
    ARRAYS[command]()
    cli("ingest", command.split()[0], "store", *command.split()[1:])
    assert_stored(IMAGES, LABELS)


def test_unclear_arrays_list_the_candidates_and_no_pickle_is_loaded(cli):
    np.savez("x.npz", train=IMAGES, test=IMAGES[:4], who=LABELS.astype(object))
    assert "train (12x20x18 uint8), test (4x20x18 uint8)" in cli.error("ingest", "x.npz", "store")
    assert "who.npy is a pickle" in cli.error("ingest", "x.npz", "store", "--dataset", "train")


@pytest.mark.parametrize("name", ["in.tar", "in.tar.gz", "IN.TXZ"])
def test_tar_archives_whole_and_cut_short(cli, name):
    write_images("in", IMAGES, LABELS.astype(str))
    with tarfile.open(name, {"r": "w", "z": "w:gz", "Z": "w:xz"}[name[-1]]) as archive:
        archive.add("in", "../../escape")
    cli("ingest", name, "store")
    assert_stored(IMAGES, LABELS)
    assert bigsub.open_store("store").names[0] == "escape/0/0000.png"
    Path(name).write_bytes(Path(name).read_bytes()[: 2048 if name == "in.tar" else 3000])
    assert f"{name} cannot be read" in cli.error("ingest", name, "other")


def test_archives_that_expand_too_far_are_refused_unread(cli, monkeypatch):
    monkeypatch.setattr("bigsub.data.files.FREE_EXPANSION", 1000)
    zeros = bytes(1 << 24)
    with zipfile.ZipFile("x.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.bmp", zeros)
    with tarfile.open("x.tgz", "w:gz") as archive:
        member = tarfile.TarInfo("a.bmp")
        member.size = len(zeros)
        archive.addfile(member, io.BytesIO(zeros))
    np.savez_compressed("x.npz", np.zeros((64, 512, 512), "u1"))
    for name in ("x.zip", "x.tgz", "x.npz"):
        assert "expands to more than the limit" in cli.error("ingest", name, "store")


def test_colour_is_kept_when_asked_for(cli):
    colours = np.stack([pixels(12, seed=seed) for seed in range(3)], axis=3)
    write_images("in", colours, LABELS.astype(str))
    cli("ingest", "in", "store", "--color")
    assert_stored(colours, LABELS)
    cli("fit", "store", "model", "-k", 3)
    assert cli.json("identify", "model", "in/0/0000.png")["results"][0]["matches"]
    cli("draw", "model", "out.png")


def test_size_crops_unless_told_to_stretch(cli):
    wide = Image.new("L", (200, 100))
    ImageDraw.Draw(wide).ellipse((70, 20, 130, 80), 255)
    wide.save("disc.png")
    for store, options, width in (("a", [], 30), ("b", ["--stretch"], 15)):
        cli("ingest", "disc.png", store, "--size", "50x50", *options)
        disc = stored(store)[0][0] > 127
        assert (disc.any(0).sum(), disc.any(1).sum()) == pytest.approx((width, 30), abs=1)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{0},{1},{2},{3},{4},{5},{6}"),
        ("f,mx,my,lx,ly,rx,ry,mouth_visibility,left_eyebrow_x", "{0},{5},{6},{1},{2},{3},{4},1,9"),
        (
            "file;mouth_x;mouth_y;Left Eye X;Left Eye Y;rightEyeX;rightEyeY",
            "{0};{5};{6};{3};{4};{1};{2}",
        ),
        (
            "2\nlefteye_x lefteye_y righteye_x righteye_y nose_x nose_y "
            "leftmouth_x leftmouth_y rightmouth_x rightmouth_y",
            "{0}  {1} {2}  {3} {4}  0 0  {5} {6}  {5} {6}",
        ),
    ],
)
def test_alignment_brings_eyes_and_mouth_to_their_places(cli, header, line):
    Path("in").mkdir()
    given = {"a.png": [100, 120, 220, 140, 140, 260], "b.png": [300, 60, 340, 40, 345, 100]}
    for name, points in given.items():
        image = Image.new("L", (400, 320))
        for (x, y), grey in zip(np.reshape(points, (3, 2)), (255, 170, 85), strict=True):
            ImageDraw.Draw(image).circle((x, y), 6, grey)
        image.save(f"in/{name}")
    lines = [header, *(line.format(name, *points) for name, points in given.items())]
    Path("eyes.txt").write_text("\n".join(lines))
    cli("ingest", "in", "store", "--align", "eyes.txt", "--size", "100x100")
    assert_allclose(stored()[0][:, [40, 40, 76], [30, 70, 50]], [[255, 170, 85]] * 2, atol=10)
    cli("fit", "store", "model")
    assert "give --align" in cli.error("identify", "model", "in/a.png")
    found = cli("identify", "model", "in/a.png", "--align", "eyes.txt")
    assert "to a.png" in found.out
    Image.new("L", (9, 9)).save("in/c.png")
    assert "c.png cannot be read" in cli.error("ingest", "in", "store", "--align", "eyes.txt")


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,José\n-0.25,1000,007\n3,4e1,x\n",
        "\ufeffIn May\r\n\r\nA;B;LABEL\r\n1,5;2;José\r\n;;\r\n-0,25;1.000;007\r\n3;40;x\r\n",
        'Class,a,b\nJosé,1.5,2\n007,-.25,"1,000"\nx,3,40\n',
        "400,410,label\n1.5,2,José\n-0.25,1000,007\n3,40,x\n",
        ",a,,b,who\n0,1.5,,2,José\n1,-0.25,,1000,007\n2,3,,40,x\n",
        "# a b who\n1.5 2 José\n-0.25 1000 007\n3 40 x\n",
        "sep=|\n1.5|2|José\n-0.25|1000|007\n3|40|x\n",
        "1.5  2 José\n-0.25 1000 007\n  3 40 x\n",
        "a\tb\twho\n1,5\t2\tJosé\n-0,25\t1000\t007\n3\t40\tx\n",
    ],
)
def test_tables_as_people_save_them(cli, text):
    Path("t.csv").write_text(text, newline="")
    cli("ingest", "t.csv", "store")
    assert_stored([[1.5, 2], [-0.25, 1000], [3, 40]], ["José", "007", "x"])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a;b\n1,234;5\n2;6\n", "1,234 on line 2, where the mark may stand for"),
        ("1,5;2\n2.5;3\n", "one decimal mark"),
        ("a,b,c\n1,,x\n2,3,y\n4,5,y\n", "line 2 has nothing in column b"),
        ("?,?,3\n2,3,4\n4,5,6\n", "line 1 has '?' in column 1"),
        ("a,b,c\n#DIV/0!,2,x\n2,3,y\n4,5,y\n", "line 2 has '#DIV/0!' in column a"),
        ("ca. 1,2,x\n2,3,y\n4,5,y\n", "line 1 has 'ca. 1' in column 1"),
        ("1,2\n1,2,3,x\n2,3,4,y\n4,5,6,y\n", "line 1 has nothing in column 3"),
        ("a,b,c\n1,u,x\n2,v,y\n", "column b holds text"),
    ],
)
def test_unclear_tables_name_the_cause(cli, text, problem):
    Path("t.csv").write_text(text)
    assert problem in cli.error("ingest", "t.csv", "store")


def test_columns_keep_their_numbers_and_classes_their_names(cli):
    Path("t.csv").write_text("".join(f"{n}.5,,7,{n},{n % 2 * 2 - 1}.0\n" for n in range(6)))
    cli("ingest", "t.csv", "store", "--drop", 3)
    assert_stored([[n + 0.5, n] for n in range(6)], [-1, 1] * 3)


def test_labels_beside_an_array_are_not_guessed_in_silence(cli):
    np.savez("x.npz", images=IMAGES, age=LABELS, widths=np.arange(18))
    assert "from the array age" in cli("ingest", "x.npz", "store").err
    assert_stored(IMAGES, LABELS)
    np.savez("y.npz", images=IMAGES, age=LABELS, labels=LABELS[1:])
    assert "11 labels for 12 images" in cli.error("ingest", "y.npz", "other")
    Path("l.csv").write_text("".join(f"x.npz/images:{n},p{n}\n" for n in reversed(range(12))))
    cli("ingest", "x.npz", "store", "--labels", "l.csv")
    assert_stored(IMAGES, [f"p{n}" for n in range(12)])


def test_tiffs_of_32_bits_or_many_pages(cli):
    Image.fromarray(IMAGES[0].astype("i4")).save("a.tif")
    cli("ingest", "a.tif", "store")
    assert_array_equal(stored()[0], IMAGES[:1])
    Image.fromarray(IMAGES[0]).save(
        "b.tif", save_all=True, append_images=[Image.fromarray(IMAGES[1])]
    )
    cli("ingest", "b.tif", "store")
    assert_array_equal(stored()[0], IMAGES[[0, 0, 1]])


def test_a_later_table_is_matched_by_its_headings(cli):
    for name, text in {
        "a": "x,y,label\n1,2,p",
        "b": "Y,Label,X\n4,q,3",
        "c": "x,z,label\n5,6,r",
    }.items():
        Path(f"{name}.csv").write_text(text)
    cli("ingest", "a.csv", "b.csv", "store")
    assert_stored([[1, 2], [3, 4]], "pq")
    assert "same headings" in cli.error("ingest", "c.csv", "store")


@pytest.mark.parametrize("out", ["out.zarr", "out.h5", "out.npz"])
def test_an_exported_store_comes_back_whole(cli, out):
    write_images("in", IMAGES, ["José", "007", "=1+1"] * 4)
    cli("ingest", "in", "first")
    cli("export", "first", out)
    cli("ingest", out, "store")
    assert_stored(*stored("first"))
    assert_array_equal(bigsub.open_store("store").names, bigsub.open_store("first").names)
    cli("export", "first", "out.csv")
    assert set(pd.read_csv("out.csv", dtype=str)["label"]) == {"José", "007", "'=1+1"}


@pytest.mark.parametrize("way", ["pca", "fisher", "icdca", "kpca", "kpca --landmarks 20"])
def test_plain_numpy_can_apply_an_exported_model(cli, way):
    images, labels = faces()
    write_images("in", images, labels)
    cli("ingest", "in", "store")
    cli("fit", "store", "model", "-k", 4, "--method", *way.split())
    cli("export", "model", "out.npz")
    cli("export", "model", "out.h5")
    rows = images.reshape(len(images), -1).astype(float)
    with h5py.File("out.h5") as hdf5:
        for file in (np.load("out.npz"), hdf5):
            held = {name: file[name][()] for name in file}
            if "points" in held:
                kernel = rbf_kernel(rows, held["points"], gamma=float(held["gamma"]))
                features = kernel @ held["coefficients"].T - held["offsets"]
            else:
                features = (rows - held["mean"]) @ held["components"].T
            expected = bigsub.load("model").transform(images)
            assert_allclose(features, expected, atol=1e-4 * np.abs(expected).max())
