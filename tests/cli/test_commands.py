import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bigsub
from tests.support.data import faces, write_images

README = Path(__file__).parents[2] / "README.md"


def test_the_demo_catches_up_and_can_run_twice(cli):
    cli("demo")
    result = cli.json("demo")
    assert [day["fit"]["rows_read"] for day in result["days"]] == [600, 600]
    assert 0.6 < result["days"][0]["accuracy"] < result["accuracy"] < 0.98
    assert np.asarray(Image.open(result["picture"])).std() > 20


def test_the_demo_overwrites_nothing_of_the_users(cli):
    Path("mine/faces").mkdir(parents=True)
    assert "would overwrite" in cli.error("demo", "mine")


def test_the_readme_takes_orl_to_an_accuracy_and_a_picture(cli, real):
    Path("orl").symlink_to(real / "orl")
    block = re.search(r"```sh\n(bigsub ingest orl.*?)```", README.read_text(), re.DOTALL)[1]
    commands = [shlex.split(line, comments=True)[1:] for line in block.splitlines()]
    printed = "".join(cli(*command).out for command in commands)
    assert len(commands) <= 5
    assert 90 < float(re.search(r"Accuracy ([\d.]+)%: \d+ of 200", printed)[1]) < 100
    assert Path("eigenfaces.png").exists()


def test_info_has_the_documented_keys(cli):
    np.save("x.npy", np.random.default_rng(0).normal(size=(9, 4, 3)))
    cli("ingest", "x.npy", "store")
    cli("fit", "store", "model", "-k", 2)
    store = {"kind": "store", "version": 1, "n_images": 9, "image_shape": [4, 3], "n_labels": 0}
    model = {"kind": "model", "version": 1, "method": "pca", "n_components": 2, "n_samples": 9}
    assert cli.json("info", "store").items() >= store.items()
    assert cli.json("info", "model").items() >= model.items()
    assert "2 components from 9 images" in cli("info", "model").out
    assert "is a store, not a model" in cli.error("evaluate", "store", "model")


def test_commands_import_only_what_they_need():
    np.save("x.npy", np.eye(4))
    script = "import sys, bigsub.cli.main as m; m.app(standalone_mode=False); print(*sys.modules)"

    def imported(*arguments):
        command = [sys.executable, "-c", script, *arguments]
        return set(
            subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        )

    assert not imported("--help") & {"numpy", "zarr"}
    assert not imported("fit", "x.npy", "model") & {"sklearn", "distributed"}


def test_ctrl_c_has_its_own_status(cli, monkeypatch, request):
    # A shell starts its background jobs with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    monkeypatch.setattr("bigsub.verify", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    assert cli.attempt("verify", "store").status == 130


def test_small_jobs_do_not_pay_for_a_slow_import(cli):
    write_images("in", *faces())
    cli("ingest", "in", "store")
    for command in ("fit store model", "transform model store x.npy", "identify model in/p0"):
        line = [sys.executable, "-X", "importtime", "-m", "bigsub", *command.split()]
        imports = subprocess.run(line, capture_output=True, text=True, check=True).stderr
        assert " numpy\n" in imports
        assert not re.findall(r" (zarr|dask|scipy|sklearn)\n", imports)


def test_only_the_command_spells_a_setting_as_a_flag(cli):
    np.save("x.npy", np.eye(4))
    error = cli.error("fit", "x.npy", "model", "--half-life", 0)
    assert "--half-life must be" in error
    with pytest.raises(ValueError, match="`half_life` must be"):
        bigsub.fit("x.npy", "model", half_life=0)
    with pytest.raises(ValueError, match="`batch_size` must be"):
        bigsub.IncrementalPCA(batch_size=0).fit(np.eye(4))
    with pytest.raises(ValueError, match="Do you mean half_life"):
        bigsub.fit("x.npy", "model", halflife=3)
    root = Path(bigsub.__file__).parent
    for path in set(root.rglob("*.py")) - {*root.glob("cli/*.py"), root / "execution/slurm.py"}:
        code = re.sub(r'""".*?"""', "", path.read_text(), flags=re.DOTALL)
        assert not re.search(r"--[a-z{]", code), path
