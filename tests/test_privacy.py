"""Other users of the machine stay out."""

import os
import stat
from pathlib import Path

import numpy as np
import psutil
import pytest

import bigsub
from tests.support.data import faces, pixels, store_of

OUTPUTS = {
    "r.html": ("report", "model"),
    "e.png": ("draw", "model"),
    "m.npz": ("export", "model"),
    "s.zarr": ("export", "store"),
    "s.h5": ("export", "store"),
    "f.csv": ("transform", "model", "store"),
}


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(*names):
    paths = (path for name in map(Path, names) for path in (name, *name.rglob("*")))
    return {stat.S_IMODE(path.stat().st_mode) & 0o777 for path in paths}


@pytest.mark.parametrize("workers", [None, 2])
def test_a_local_fit_opens_no_socket(small_steps, workers):
    np.save("x.npy", pixels(600))
    before, opened = set(psutil.Process().net_connections("all")), set()

    def look(*_):
        opened.update(set(psutil.Process().net_connections("all")) - before)

    compute = bigsub.Compute(workers=workers)
    bigsub.fit("x.npy", "model", n_components=4, spare=4, compute=compute, progress=look)
    assert not opened


def test_new_stores_and_models_are_private(cli):
    Path("model").mkdir()
    store_of("store", *faces())
    cli("split", "store", "train", "test", "--per-label", 4)
    cli("fit", "train", "model", "-k", 4)
    cli("evaluate", "model", "test")
    bigsub.load("model").save("saved")
    assert modes("store", "train", "test", "model", "saved") == {0o700, 0o600}


def test_what_was_shared_with_a_group_stays_shared(cli):
    os.umask(0o077)
    Path("store").mkdir()
    Path("store").chmod(0o2750)
    store_of("store", *faces())
    cli("fit", "store", "model", "-k", 4)
    for path in (Path("model"), *Path("model").rglob("*")):
        path.chmod(0o750 if path.is_dir() else 0o640)
    store_of("store", *faces(seed=1))
    cli("fit", "store", "model")
    assert modes("store", "model") == {0o750, 0o640}


@pytest.mark.parametrize("out", OUTPUTS)
def test_an_output_is_private_or_as_open_as_the_one_that_it_replaces(cli, out):
    store_of("store", *faces())
    cli("fit", "store", "model", "-k", 4)
    for _ in range(2):
        cli(*OUTPUTS[out], out, "--overwrite")
        assert modes(out) <= {0o700, 0o600}
    Path(out).chmod(0o750 if Path(out).is_dir() else 0o640)
    cli(*OUTPUTS[out], out, "--overwrite")
    assert modes(out) <= {0o750, 0o640}


def test_root_does_not_lock_the_owner_out(cli):
    if os.geteuid():
        pytest.skip("only root can give files away")
    store_of("store", *faces())
    cli("fit", "store", "model", "-k", 4)
    cli("report", "model", "r.html")
    for path in Path().rglob("*"):
        os.chown(path, 4321, 4322)
    cli("forget", "store", "--label", "p1", "--yes")
    cli("report", "model", "r.html", "--overwrite", "--test", "store")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in Path().rglob("*")} == {
        (4321, 4322)
    }
