import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bigsub
from bigsub.data.opening import open_data
from bigsub.storage.buckets import client_of, environment
from bigsub.storage.locations import place
from pipelines.sandbox.processes import Processes
from pipelines.sandbox.s3 import FAULTS, REFUSALS, SECRET
from tests.support.data import faces, pixels, store_of, write_images

ROWS, LABELS = pixels(400), np.arange(400) % 20


def upload(*names):
    for name in map(Path, names):
        for path in [name] if name.is_file() else filter(Path.is_file, name.rglob("*")):
            place(f"s3://faces/{path}").write(path.read_bytes())


def test_every_method_gives_its_local_result(cli, s3, small_steps, monkeypatch):
    monkeypatch.setattr("bigsub.storage.parts.PART_ROWS", 200)
    monkeypatch.setattr("bigsub.storage.pacing.LEAST_SECONDS", 1)
    monkeypatch.setattr("bigsub.methods.discriminant.partitions.MOST_PAGE_SLOTS", 8)
    monkeypatch.setattr("bigsub.methods.discriminant.partitions.MOST_PARTITION_ROWS", 200)
    ways = ["pca", "pca --schedule stream", "kpca", "kpca --landmarks 60", "fisher", "icdca"]
    for store in ("store", "s3://faces/store"):
        store_of(store, ROWS, LABELS)
    with Processes(2) as cluster:
        for number, way in enumerate(ways):
            options = "-k", 4, "--spare", 4, "--block-size", 32, "--method", *way.split()
            remote, where = f"s3://faces/m{number}", ("--scheduler", cluster.address)
            cli("fit", "store", f"m{number}", *options)
            cli("fit", "s3://faces/store", remote, *options, *where)
            here, there = (
                bigsub.load(model).transform(ROWS[:9]) for model in (f"m{number}", remote)
            )
            assert_array_equal(there, here)
        accuracy = cli.json("evaluate", remote, "s3://faces/store", *where)["accuracy"]
    assert accuracy == cli.json("evaluate", f"m{number}", "store")["accuracy"]


def test_sources_in_a_bucket(cli, s3):
    images, labels = faces(3, 2)
    write_images("in", images, labels)
    shutil.make_archive("in", "zip", "in")
    np.save("x.npy", images)
    cli("ingest", "in", "local")
    for out in ("x.h5", "x.zarr", "x.npz"):
        cli("export", "local", out)
    upload(*(names := ["in", "in.zip", "x.npy", "x.h5", "x.zarr", "x.npz"]))
    for number, name in enumerate(names):
        cli("ingest", f"s3://faces/{name}", f"store{number}")
        assert_array_equal(bigsub.open_store(f"store{number}").images, images)
        assert cli.json("ingest", f"s3://faces/{name}", f"store{number}")["added"] == 0
    assert cli.json("fit", "s3://faces/x.zarr", "model")["n_samples"] == 6


def test_no_credential_enters_a_task_a_file_or_a_message(cli, s3, monkeypatch):
    store_of("s3://faces/store", ROWS, LABELS)
    cli("export", "s3://faces/store", "x.zarr")
    upload("x.zarr")
    for data in ("s3://faces/store", "s3://faces/x.zarr"):
        task = pickle.dumps(open_data(data).rows)
        assert b"dummy" not in task
        assert_array_equal(pickle.loads(task).read(), ROWS.reshape(400, -1))
    cli("fit", "s3://faces/store", "s3://faces/model", "-k", 3)
    assert not any(b"dummy" in file.read() for file, *_ in place("s3://faces").files())
    assert SECRET not in cli.error("info", f"s3://dummy-key:{SECRET}@faces/store")
    assert "no bucket s3://absent" in cli.error("info", "s3://absent/store")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert "needs AWS_ACCESS_KEY_ID" in cli.error("info", "s3://faces/store")


@pytest.mark.parametrize("fault", FAULTS)
def test_passing_errors_are_retried_and_a_commit_is_made_once(s3, fault):
    s3.faults.extend(
        (fault, where) for where in ("PUT /faces/store/parts", "PUT /faces/store/commits")
    )
    assert store_of("s3://faces/store", ROWS, LABELS).version == 1
    s3.faults.extend([(fault, "/images/c/")] * 2)
    assert_array_equal(bigsub.open_store("s3://faces/store").images, ROWS)
    assert (s3.n_broken, len(s3.commits)) == (4, 1)


def test_retries_have_a_bound(cli, s3, monkeypatch):
    monkeypatch.setattr("bigsub.storage.buckets.RETRY_SECONDS", 0.2)
    s3.faults.extend([("error", "")] * 100)
    assert "cannot be reached" in cli.error("info", "s3://faces/store")
    assert 1 < s3.n_broken < 6


def test_retries_outlast_an_outage_of_a_minute(cli, s3, monkeypatch):
    store_of("s3://faces/store", ROWS, LABELS)
    pauses = []

    def sleep(seconds):
        pauses.append(seconds)
        if sum(pauses) > 60:
            s3.faults.clear()

    clock = SimpleNamespace(sleep=sleep, monotonic=lambda: sum(pauses))
    monkeypatch.setattr("bigsub.storage.buckets.time", clock, raising=False)
    s3.faults.extend([("error", "")] * 1000)
    assert "Trying for up to 90 s" in cli("info", "s3://faces/store").err


@pytest.mark.parametrize("fault", REFUSALS)
def test_a_put_that_the_server_wants_again_is_sent_again(s3, fault):
    s3.faults.extend([(fault, "PUT /faces/store/commits")] * 5)
    assert store_of("s3://faces/store", ROWS, LABELS).version == 1
    s3.faults.append(("RequestTimeout", "PUT /faces/model/objects"))
    assert bigsub.fit("s3://faces/store", "s3://faces/model", n_components=2).version == 1
    assert s3.n_broken == 6


def test_a_server_that_ignores_conditional_puts_is_refused_before_any_write(cli, s3):
    s3.ignores_conditions = True
    np.save("x.npy", ROWS)
    for command in ("ingest", "fit"):
        assert "If-None-Match" in cli.error(command, "x.npy", "s3://faces/out")
    assert not place("s3://faces").files()


def test_odd_objects_are_bad_files_and_markers_are_none(cli, s3):
    write_images("in", *faces(2, 2))
    upload("in")
    photo = Path("in/p0/0000.png").read_bytes()
    for marker in ("in/", "in/p0/", "in/nobody/", "store/"):
        s3.put(marker)
    s3.put("in/p0/empty.png")
    s3.put("in/p0/cold.png", photo, x_amz_storage_class="GLACIER")
    assert "cold.png cannot be read: It is archived" in cli.error("ingest", "s3://faces/in", "s")
    s3.put("in/p1//odd.png", photo)
    result = cli.json("ingest", "s3://faces/in", "s3://faces/store", "--skip-bad")
    assert result["added"] == 4
    assert [bad["name"] for bad in result["bad"]] == ["p0/cold.png", "p0/empty.png", "p1//odd.png"]


@pytest.mark.parametrize("store", ["store", "s3://faces/store"])
def test_four_racing_writers_lose_and_duplicate_nothing(s3, store):
    for number in range(5):
        np.save(f"{number}.npy", ROWS[80 * number :][:80])

    def write(number):
        return sum(bigsub.ingest(f"{n}.npy", store).added for n in (number, 4, (number + 1) % 4))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(write, range(4))) == 400
    held = bigsub.open_store(store)
    assert sorted(map(bytes, np.asarray(held.images))) == sorted(map(bytes, ROWS))
    bigsub.verify(store)


def test_forgetting_in_a_bucket(s3):
    store_of("s3://faces/store", ROWS, np.where(LABELS == 3, "Zelda", LABELS))
    bigsub.fit("s3://faces/store", "s3://faces/model", method="icdca")
    bigsub.forget("s3://faces/store", label="Zelda")
    bigsub.fit("s3://faces/store", "s3://faces/model")
    assert not any(b"Zelda" in file.read() for file, *_ in place("s3://faces").files())


def test_a_short_fault_run():
    command = [sys.executable, "-m", "pipelines.faults", "--faults", "20", "--seed", "3"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "20 faults" in done.stdout


def test_keys_with_any_letters(cli, s3):
    people = ["José", "a b+c", "100%", "[x]#1"]
    write_images("in", faces(4, 1)[0], people)
    for path in Path("in").rglob("*.png"):
        s3.put(quote(str(path)), path.read_bytes())
    cli("ingest", "s3://faces/in", "s3://faces/größe/store")
    assert sorted(bigsub.open_store("s3://faces/größe/store").labels) == sorted(people)


def test_outputs_can_go_to_a_bucket(cli, s3):
    store_of("store", ROWS, LABELS)
    cli("fit", "store", "model", "-k", 4)
    for name in ("f.npy", "f.csv", "f.npz", "f.h5", "f.zarr"):
        cli("transform", "model", "store", name)
        cli("transform", "model", "store", remote := f"s3://faces/out/{name}", "--rows", ":9")
        assert "exists" in cli.error("transform", "model", "store", remote)
        cli("transform", "model", "store", remote, "--overwrite")
    for name in ("f.npy", "f.csv"):
        assert place(f"s3://faces/out/{name}").read() == Path(name).read_bytes()
    for name in ("f.h5", "f.zarr"):
        written = open_data(bigsub.Data(f"s3://faces/out/{name}", "features")).rows
        assert_array_equal(written.read(), np.load("f.npy"))
    for command, name in {"draw": "m.png", "export": "m.h5", "report": "m.html"}.items():
        cli(command, "model", f"s3://faces/out/{name}")
        assert place(f"s3://faces/out/{name}").size() > 1000
    cli("export", "store", array := "s3://faces/x.zarr")
    for out in (array, array.replace("s3", "s3a")):
        assert "destroy the input" in cli.error("transform", "model", array, out, "--overwrite")


def test_forget_deletes_a_report_in_a_bucket(cli, s3):
    write_images("photos", *faces(4, 4))
    outputs = 'report = "s3://faces/r.html"\nmetrics = "s3://faces/m.json"\n'
    Path("job.toml").write_text(
        f'sources = "photos"\nstore = "s"\nmodel = "m"\nsettle_seconds = 0\n{outputs}'
    )
    cli("run", "job.toml")
    assert sorted(place("s3://faces").list()) == ["m.json", "r.html"]
    cli("forget", "job.toml", "--label", bigsub.open_store("s").labels[0], "--yes")
    assert not place("s3://faces").list()


def test_a_profile_gives_the_keys_the_region_and_the_server(cli, s3, monkeypatch):
    endpoint = s3.environment["AWS_ENDPOINT_URL"]
    Path("config").write_text(f"[profile lab]\nregion = eu-west-3\nendpoint_url = {endpoint}\n")
    Path("keys").write_text(
        f"[lab]\naws_access_key_id = dummy-lab\naws_secret_access_key = {SECRET}\n"
    )
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "ENDPOINT_URL"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(Path("config").absolute()))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(Path("keys").absolute()))
    assert "or a profile" in cli.error("info", "s3://faces/store")
    monkeypatch.setenv("AWS_PROFILE", "other")
    assert "profile other cannot be used" in cli.error("info", "s3://faces/store")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    # No request is made until the client is known to point at the test's own server.
    assert client_of("s3://faces", 0, environment(), os.getpid()).config["endpoint"] == endpoint
    store_of("s3://faces/store", ROWS[:40], LABELS[:40])
    assert "dummy-lab/" in s3.signed
    assert "/eu-west-3/" in s3.signed
