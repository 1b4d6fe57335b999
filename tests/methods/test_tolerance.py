"""Refining passes, and the accuracy that users ask for."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import KernelPCA

import bigsub
from pipelines import certificates
from tests.support import faults
from tests.support.data import decaying, faces, pixels, store_of, write_images

ROWS = pixels(600)
SMALL = "-k", 5, "--spare", 3


@pytest.mark.parametrize("first", range(0, 132, 33))
def test_no_bound_is_violated(first):
    outcomes = list(map(certificates.try_case, range(first, first + 33)))
    assert sum("refused" in outcome for outcome in outcomes) < 5


@pytest.mark.parametrize("field", ["variances", "angles", "subspace_angles", "excess", "relative"])
def test_that_check_can_fail(field):
    model = bigsub.IncrementalPCA(5, spare=0, batch_size=20).fit(ROWS)
    certificates.check(model, ROWS)
    faces, bound = model._fitted().projection, model.error_bound_
    too_tight = replace(bound, **{field: getattr(bound, field) * 1e-6})
    model._fitted().projection = replace(faces, bound=too_tight)
    with pytest.raises(AssertionError):
        certificates.check(model, ROWS)


def test_one_pass_makes_the_certificate_of_real_faces_tight(lfw):
    rows = lfw[0][:, 8:-8, 8:-8]
    certificates.check(model := bigsub.IncrementalPCA(100, refine=1).fit(rows[:6000]), rows[:6000])
    lows, highs = model.error_bound_.variances.T
    assert np.all(highs / lows < np.repeat([1.001, 1.05], 50))
    assert np.sum(model.error_bound_.angles < 0.1) >= 80
    assert model.components_.dtype == np.float32


def test_a_long_sweep_certifies_its_first_components_tightly():
    rows = decaying(20_000, 2100, rate=0.9).astype(np.float32)
    rows += np.random.default_rng(0).normal(0, 0.01, rows.shape).astype(np.float32)
    model = bigsub.IncrementalPCA(5).fit(rows)
    space = model._fitted().state.fold.open
    assert model.error_bound_.variance < space.dropped / len(rows) / 3
    true = np.linalg.eigvalsh(np.cov(rows.T))[::-1][:5]
    assert np.all(
        (model.error_bound_.variances[:, 0] <= true) & (true <= model.error_bound_.variances[:, 1])
    )


def test_a_subspace_is_certified_where_its_components_are_not():
    rng = np.random.default_rng(0)
    rows = np.linalg.qr(rng.normal(size=(400, 300)))[0] * np.r_[9, 9, 9, np.full(297, 0.3)]
    bound = bigsub.IncrementalPCA(3, center="none", refine=1).fit(rows).error_bound_
    assert np.all(bound.angles == np.pi / 2)
    assert bound.subspace_angle(3) < 1e-3
    with pytest.raises(ValueError, match="from 1 to 3"):
        bound.subspace_angle(4)


@pytest.mark.parametrize("method", ["pca", "kpca"])
def test_a_tolerance_stays_with_the_model_and_can_be_changed(cli, small_steps, method):
    def fit(*more):
        result = cli.json("fit", "store", "model", *more)
        certificates.check(bigsub.load("model"), np.asarray(bigsub.open_store("store").images))
        return result["summary"]["error_bound"]["relative"]

    store_of("store", ROWS[:400], np.arange(400) // 20)
    assert fit("--method", method, *SMALL) > 1e-2 > fit("--tolerance", 1e-2)
    assert fit("--tolerance", 1e-7) < 1e-7
    assert "Nothing is new" in cli("fit", "store", "model").out
    np.save("more.npy", ROWS[400:])
    cli("ingest", "more.npy", "store")
    assert fit() < 1e-7
    cli("forget", "store", "--label", 3, "--yes")
    assert fit() < 1e-7
    cli("report", "model", "report.html")
    for text in (cli("info", "model").out, Path("report.html").read_text()):
        assert "is within" in text


def test_a_job_keeps_its_tolerance(cli):
    write_images("in", *faces(20, 10))
    job = 'sources = "in"\nstore = "s"\nmodel = "m"\nsettle_seconds = 0\n'
    Path("job.toml").write_text(f"{job}[fit]\nk = 5\nspare = 2\ntolerance = 1e-4")
    cli("run", "job.toml")
    assert bigsub.load("m").error_bound_.worst < 1e-4


def test_what_cannot_be_reached_is_not_published(cli, small_steps):
    np.save("x.npy", ROWS)
    cli("fit", "x.npy", "model", *SMALL)
    assert "only to within" in cli.error("fit", "x.npy", "model", "--tolerance", 1e-17)
    assert bigsub.info("model").version == 1
    assert cli.json("fit", "x.npy", "model", "--tolerance", 1e-6)["version"] == 2
    landmarks = "--method", "kpca", "--landmarks", 30, "--tolerance", 1e-4
    assert "landmarks" in cli.error("fit", "x.npy", "kernel", *SMALL, *landmarks)
    assert "has not finished" in cli.error("transform", "kernel", "x.npy", "out.npy")
    assert "above 0" in cli.error("fit", "x.npy", "other", "--tolerance", 0)


def test_rows_that_cannot_be_read_again_fail_the_call_and_leave_the_model():
    model = bigsub.IncrementalPCA(5, spare=3, tolerance=1e-4).partial_fit(ROWS[:300])
    before = model.components_
    with pytest.raises(ValueError, match=r"only to within .* cannot be read again"):
        model.partial_fit(ROWS[300:])
    assert model.components_ is before
    certificates.check(model.set_params(tolerance=None).partial_fit(ROWS[300:]), ROWS)


@pytest.mark.parametrize("method", ["pca", "kpca"])
def test_a_kill_during_any_pass_changes_nothing(small_steps, method):
    np.save("x.npy", ROWS)
    patches = {"bigsub.methods.kpca.refinement.RUN_ROWS": 200}
    settings = {"method": method, "n_components": 5, "spare": 3}
    bigsub.fit("x.npy", "start", **settings)
    left = set()
    for kill_at in (None, *range(20, 2000, 45)):
        shutil.copytree("start", model := f"model{kill_at}")
        options = {"tolerance": 1e-8, "patches": patches}
        was_killed = faults.was_killed("fit", "x.npy", model, kill_at=kill_at, **options)
        left.add(len(list(Path(model, "commits").iterdir())))
        assert faults.finish(faults.start("fit", "x.npy", model, **options)) == 0
        features = (bigsub.load(name).transform(ROWS[:9]) for name in (model, "modelNone"))
        assert_array_equal(*features)
        if kill_at and not was_killed:
            break
    assert len(left) > 4


@pytest.mark.parametrize("kernel", ["rbf", "poly", "cosine"])
def test_a_refined_kernel_model_gives_the_batch_features(small_steps, kernel):
    rows = ROWS.reshape(600, -1) / 255
    model = bigsub.IncrementalKernelPCA(5, kernel=kernel, spare=2, tolerance=1e-9).fit(rows[:500])
    batch = KernelPCA(5, kernel=kernel, gamma=model.gamma_, eigen_solver="dense").fit(rows[:500])
    assert_allclose(model.eigenvalues_, batch.eigenvalues_, rtol=1e-9)
    assert_allclose(abs(model.transform(rows[500:])), abs(batch.transform(rows[500:])), atol=1e-5)


def test_landmarks_add_far_less_than_all_that_they_miss(lfw):
    rows = lfw[0][:2000]
    one, two = (bigsub.IncrementalKernelPCA(10, landmarks=256, refine=n).fit(rows) for n in (0, 1))
    assert two.error_bound_.variance < one.error_bound_.variance / 2 < one.error_bound_.missed / 10
    certificates.check(two, rows)


def test_sparse_rows_are_refined_without_being_made_dense(monkeypatch):
    rows = scipy.sparse.random_array((900, 700), density=0.02, rng=0).tocsr()
    rows = (rows * 0.97 ** np.arange(700)).tocsr()
    monkeypatch.setattr("bigsub.data.dataset.Dataset.blocks", None)
    model = bigsub.IncrementalPCA(5, tolerance=1e-8).fit(rows)
    certificates.check(model, rows.toarray())


def assert_holds(bound, true):
    least, most = bound.variances.T
    assert np.all((least <= true[: len(least)]) & (true[: len(least)] <= most))


@pytest.mark.parametrize("seed", range(4))
def test_data_from_a_usual_seed_owes_nothing_to_the_trials(seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.standard_normal((400, 400)).T)[0].T
    rows = rng.standard_normal((1500, 400)) * np.where(np.arange(400) < 112, 30, 1) @ axes
    model = bigsub.IncrementalPCA(120, spare=10, batch_size=200, tolerance=0.01).fit(rows)
    assert_holds(model.error_bound_, np.linalg.eigvalsh(np.cov(rows.T))[::-1])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shape", [(5, 8), (3, 2), (100, 3)])
@pytest.mark.filterwarnings("ignore:The data has only")
def test_kernel_passes_do_not_magnify_rounding(seed, shape):
    rows = np.random.default_rng(seed).normal(size=shape) + 1000
    model = bigsub.IncrementalKernelPCA(2, kernel="linear", refine=3).fit(rows)
    assert_holds(model.error_bound_, np.linalg.svdvals(rows - rows.mean(axis=0)) ** 2)


@pytest.mark.filterwarnings("ignore:The data has only")
def test_a_kernel_tolerance_covers_the_components_that_are_lacking():
    rows = np.random.default_rng(0).normal(size=(250, 2)) * [1, 0.6]
    model = bigsub.IncrementalKernelPCA(10, kernel="poly", landmarks=30, tolerance=0.01)
    assert model.fit(rows).error_bound_.worst <= 0.01


def test_kernel_passes_with_rows_of_almost_no_weight():
    rows = np.random.default_rng(0).normal(size=(1500, 20))
    once, twice = (
        bigsub.IncrementalKernelPCA(4, center="fixed", half_life=10, refine=passes).fit(rows)
        for passes in (0, 1)
    )
    assert_allclose(twice.eigenvalues_, once.eigenvalues_, rtol=1e-3)


def test_a_half_life_is_not_refined_out_of_order(cli):
    np.save("x.npy", ROWS)
    cli("fit", "x.npy", "m", *SMALL, "--half-life", 200, "--rows", "100:")
    assert "in the order" in cli.error("fit", "x.npy", "m", "--refine", 1)
    cli("fit", "x.npy", "m")
    assert "in the order" in cli.error("fit", "x.npy", "m", "--tolerance", 0.01)


@pytest.mark.parametrize("refine", [0, 1])
@pytest.mark.parametrize("row", [np.float32(np.random.default_rng(0).normal(size=300)), [0.1]])
@pytest.mark.filterwarnings("ignore:The data has only")
def test_constant_rows_with_a_half_life(row, refine):
    model = bigsub.IncrementalPCA(1, batch_size=40, half_life=2, refine=refine)
    assert model.fit(np.tile(row, (250, 1))).error_bound_.variances.max() < 1e-9


def test_certificates_at_extreme_scales():
    rows = np.random.default_rng(0).normal(size=(400, 300))
    huge = bigsub.IncrementalPCA(3).fit((rows + 1000) * 1e150)
    assert_holds(huge.error_bound_, np.linalg.eigvalsh(np.cov(rows.T))[::-1] * 1e300)
    assert huge.explained_variance_.all()
    tiny = bigsub.IncrementalKernelPCA(3).fit(np.float32(rows * 1e-25))
    true = KernelPCA(3, kernel="rbf", gamma=tiny.gamma_ * 1e-50).fit(rows).eigenvalues_
    assert_allclose(tiny.eigenvalues_, true, atol=tiny.error_bound_.variance + 1e-5)
