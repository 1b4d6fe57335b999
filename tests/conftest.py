import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from bigsub.cli.main import main
from tests.support import data, faults

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# The tests already run on every core.
threadpool_limits(1, "blas")
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# No test fetches the face detector.
os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="Count a skip as a failure.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome, report.longrepr = "failed", f"A skip is not allowed here: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def real():
    folder = Path(os.environ.get("BIGSUB_DATA", "")).absolute()
    if not (folder / "orl").is_dir():
        pytest.skip("BIGSUB_DATA does not name the folder of real data")
    return folder


@pytest.fixture
def yunet(real, monkeypatch):
    monkeypatch.setenv("BIGSUB_DETECTOR", str(path := real / "models/yunet_n_dynamic.onnx"))
    return path


@pytest.fixture(scope="session")
def photos(real, tmp_path_factory):
    return data.photo_folders(real, tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def orl(real):
    return data.read_orl(real)


@pytest.fixture(scope="session")
def lfw(real):
    return data.read_lfw(real)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture
def small_steps(monkeypatch):
    """Short runs, small parts and a checkpoint at every step, so that small data meets them all."""
    for target, value in faults.SMALL_STEPS.items():
        monkeypatch.setattr(target, value)


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Command:
    def __init__(self, capsys):
        self.capsys = capsys

    def attempt(self, *arguments):
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *self.capsys.readouterr())

    def __call__(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").out)

    def error(self, *arguments):
        outcome = self.attempt(*arguments)
        assert outcome.status == 1, outcome
        assert not outcome.out
        return outcome.err


@pytest.fixture
def cli(capsys):
    return Command(capsys)
