import time

import numpy as np
import pytest
import scipy.sparse

from pipelines import benchmark
from pipelines.benchmarks import cases, harness
from pipelines.benchmarks.exact import ExactPca, ScatterPca
from tests.support import oracles
from tests.support.data import pixels


@pytest.mark.parametrize("n", [100, 5000])
def test_the_benchmarks_excess_error_is_the_defined_one(n):
    rows = pixels(n)
    rough = oracles.batch_pca(rows[:40])[1][:6]
    assert ExactPca(rows, 6).excess_error(rough) == pytest.approx(
        oracles.excess_error(rows, rough), abs=1e-6
    )
    assert np.abs(ExactPca(rows, 6).excess_error(oracles.batch_pca(rows)[1][:6])) < 1e-6


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_so_is_that_of_narrow_and_sparse_rows(form):
    rows = pixels(300).reshape(300, -1)
    rough = oracles.batch_pca(rows[:40])[1][:6]
    error = ScatterPca(form(rows), 6).excess_error(rough)
    assert error == pytest.approx(oracles.excess_error(rows, rough))


@pytest.fixture
def table(tmp_path, monkeypatch, capsys):
    """Runs the benchmark at a tiny scale on synthetic images, and returns its table's rows."""
    np.save(faces := tmp_path / "faces.npy", pixels(300))
    monkeypatch.setattr(cases, "REST_SECONDS", 0)
    monkeypatch.setattr(cases, "TURN_SECONDS", 0)

    def run(*words):
        monkeypatch.setattr("sys.argv", ["benchmark", str(faces), "--scale=0.001", *words])
        benchmark.main()
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        headings, _, *rows = (line[2:-2].split(" | ") for line in lines)
        return [dict(zip(headings, row, strict=True)) for row in rows]

    return run


@pytest.mark.parametrize("work", ["pca fit", "icdca partial_fit", "evaluate", "forget"])
def test_the_survey_times_both_interfaces_and_shows_the_worst_lead_first(table, work):
    rows = table("--suite=survey", f"--only={work}, small")
    assert sorted(row["Interface"] for row in rows) == ["Python", "command"]
    leads = [float(row["Lead"].rstrip("×")) for row in rows]
    assert leads == sorted(leads)
    for row in rows:
        assert ("machine rate" in row["Peer"]) == (work == "forget")
        assert bool(row["Excess errors"]) == (work == "pca fit")


def test_the_surveys_draw_depends_on_the_seed_and_not_on_the_other_rows(table):
    def inputs(seed, only):
        return {row["Input"] for row in table("--suite=survey", f"--seed={seed}", f"--only={only}")}

    assert inputs(1, "load, large") < inputs(1, "load") != inputs(2, "load")


def test_each_target_is_judged(table, monkeypatch):
    monkeypatch.delenv("BIGSUB_DATA", raising=False)
    rows = table("--suite=targets", "-k=5")
    assert len(rows) == 28
    assert [row["Met"] in ("yes", "NO") for row in rows] == [bool(row["Target"]) for row in rows]
    assert all(("MB" in row["bigsub"]) == ("sparse" in row["Work"]) for row in rows)


def test_an_inaccurate_peer_is_passed_over_and_a_hopeless_one_is_stopped():
    rows = pixels(300)
    right, rough = (oracles.batch_pca(some)[1][:6] for some in (rows, rows[:40]))
    peers = {"rough": lambda: rough, "right": lambda: right, "hopeless": lambda: time.sleep(3600)}
    case = cases.Case(lambda: right, peers, exact=ScatterPca(rows, 6), components=np.asarray)
    assert cases.race("fit", "synthetic", case, 0).peer == "right"


def test_a_baseline_is_not_shadowed_by_the_working_directory(tmp_path, monkeypatch):
    (package := tmp_path / "old" / "bigsub").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text("print('\"old\"')")
    monkeypatch.chdir(harness.ROOT)
    assert harness.bigsub("info", root=package.parent).result == "old"


@pytest.mark.parametrize(("suite", "count"), [("shards", 4), ("packs", 4), ("imputing", 2)])
def test_the_suites_of_formats_and_options(table, suite, count):
    rows = table(f"--suite={suite}", "-k=5", "--repeats=1")
    assert [row["Time"].endswith(" s") for row in rows] == [True] * count
