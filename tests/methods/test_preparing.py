"""Weights, standardised columns, a share of the variance and missing values."""

from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bigsub
from bigsub import IncrementalPCA
from bigsub.errors import InputError
from bigsub.methods.pca.state import PcaState
from bigsub.storage.model import Model
from tests.support import faults
from tests.support.data import decaying, faces, pixels, write_images


def fed(model, rows, size, weights=None):
    for start in range(0, len(rows), size):
        some = slice(start, start + size)
        model.partial_fit(rows[some], sample_weight=None if weights is None else weights[some])
    return model


def assert_certified(model, rows):
    true = np.linalg.eigvalsh(np.cov(rows.T.astype(float)))[::-1][: model.n_components_]
    least, most = model.error_bound_.variances.T
    assert np.all((least <= true) & (true <= most))
    return true


def mixed(n, d, seed=0, rank=8, noise=0.3):
    """Of low rank, in very different units, and far from the origin."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n, rank)) * np.geomspace(3, 1, rank) @ rng.normal(size=(rank, d))
    return (rows + noise * rng.normal(size=(n, d)) + 30) * 10.0 ** rng.uniform(-3, 3, d)


@pytest.mark.parametrize("size", [1, 37, 300])
def test_a_weight_is_so_many_copies(size):
    rows, weights = decaying(300, 12), np.random.default_rng(0).integers(0, 4, 300)
    weights[0], weights[37:80] = 2, 0
    ours, copies = fed(IncrementalPCA(4), rows, size, weights), np.repeat(rows, weights, axis=0)
    theirs = PCA(4).fit(copies)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_)
    assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-8)
    assert_certified(ours, copies)


def test_weights_that_add_up_to_one():
    rows, weights = decaying(300, 12), np.random.default_rng(0).dirichlet(np.ones(300))
    true = np.linalg.eigvalsh(np.cov(rows.T, aweights=weights))[::-1]
    assert_allclose(
        IncrementalPCA(4).fit(rows, sample_weight=weights).explained_variance_, true[:4]
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_certificate_covers_every_combination(seed):
    rng = np.random.default_rng(seed)
    rows = mixed(int(rng.choice([700, 9000])), int(rng.choice([20, 300])), seed)
    rows = rows.astype(rng.choice(["f4", "f8"]))
    rows[-3:, 0] *= 50
    weights = rng.integers(0, 3, len(rows)) if seed % 2 else np.ones(len(rows), int)
    model = IncrementalPCA(5, standardize=True, tolerance=1e-4 if seed % 3 == 0 else None)
    fed(model, rows, 150, weights) if seed % 3 == 1 else model.fit(rows, sample_weight=weights)
    copies = np.repeat(rows, weights, axis=0).astype(float)
    true = assert_certified(model, copies / model.scale_)
    assert_allclose(model.explained_variance_, true, rtol=model.tolerance or 0.01)
    assert_allclose(model.scale_, copies.std(axis=0), rtol=1e-4)


@pytest.mark.parametrize("size", [1, 50, 400])
def test_standardize_is_standard_scaler_and_pca(size):
    rows = mixed(400, 12)
    rows[:, 3], rows[:200, 4] = 0.1, 7
    ours, scaler = fed(IncrementalPCA(5, standardize=True), rows, size), StandardScaler().fit(rows)
    theirs = PCA(5).fit(standard := scaler.transform(rows))
    assert_allclose(ours.components_, theirs.components_, atol=1e-7)
    assert_allclose(features := ours.transform(rows), theirs.transform(standard), atol=1e-6)
    rebuilt = scaler.inverse_transform(theirs.inverse_transform(features))
    assert_allclose(ours.inverse_transform(features), rebuilt, rtol=1e-6)
    assert_allclose(ours.var_, rows.var(axis=0), rtol=1e-7, atol=1e-20)


@pytest.mark.parametrize(("width", "share"), [(30, 0.9), (700, 0.5), (700, 0.9)])
@pytest.mark.parametrize("size", [500, 1500])
def test_a_share_of_the_variance(width, share, size):
    rows = np.random.default_rng(0).normal(size=(1500, width)) * np.arange(1, width + 1) ** -0.5
    ours, exact = fed(IncrementalPCA(share), rows, size), PCA(share).fit(rows)
    assert exact.n_components_ <= ours.n_components_ <= 1.15 * exact.n_components_
    assert ours.explained_variance_ratio_[:-1].sum() < share <= ours.explained_variance_ratio_.sum()
    assert_certified(ours, rows)


@pytest.mark.parametrize("wrong", [0.0, 1.0, 1.5, -0.5])
def test_other_fractions_are_refused(wrong):
    with pytest.raises(ValueError, match="n_components"):
        IncrementalPCA(wrong).fit(decaying(20, 4))


@pytest.mark.parametrize("size", [20, 900])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_imputing_finds_the_subspace(size, dtype):
    whole = mixed(900, 60, noise=0.01).astype(dtype)
    gaps = np.random.default_rng(1).random(whole.shape) < 0.3
    given = np.where(gaps, np.nan, whole)
    model = fed(IncrementalPCA(8, standardize=True, missing="impute"), given, size)
    errors = (model.inverse_transform(model.transform(given)) - whole) / whole.std(axis=0)
    assert np.sqrt(np.mean(errors[gaps] ** 2)) < 0.1
    assert_array_equal(np.isnan(given), gaps)
    assert_allclose(model.transform(np.ma.array(whole, mask=gaps)), model.transform(given))


def test_completion_is_the_mean_of_the_posterior():
    model = IncrementalPCA(4, missing="impute").fit(rows := decaying(300, 12))
    row, known = rows[0] - model.mean_, np.arange(12) % 3 > 0
    largest_left = PCA(5).fit(rows).explained_variance_[4]
    covariance = model.get_covariance() + (largest_left - model.noise_variance_) * np.eye(12)
    row[~known] = covariance[~known][:, known] @ np.linalg.solve(
        covariance[known][:, known], row[known]
    )
    found = model.transform([np.where(known, rows[0], np.nan), np.full(12, np.nan)])
    assert_allclose(found, [model.components_ @ row, np.zeros(4)], atol=1e-2)


def test_only_imputing_takes_nan_and_nothing_takes_infinity():
    rows = decaying(50, 6)
    rows[7, 2] = np.nan
    with pytest.raises(ValueError, match="Row 7"):
        IncrementalPCA(2, standardize=True).fit(rows)
    model = IncrementalPCA(2, missing="impute").fit(rows)
    assert_allclose(model.transform(scipy.sparse.csr_array(rows)), model.transform(rows))
    rows[3, 0] = np.inf
    for call in model.fit, model.transform:
        with pytest.raises(ValueError, match="Row 3"):
            call(rows)


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(IncrementalPCA(2, standardize=True))


@pytest.mark.parametrize("weights", [[1, 2], [-1] * 20, [np.nan] * 20, [0] * 20, ["a"] * 20])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="weight"):
        IncrementalPCA(2).fit(decaying(20, 4), sample_weight=weights)


@pytest.mark.parametrize("source", ["w", "w.npy", "w.txt", "w.csv"])
def test_weights_on_the_command(cli, source):
    rows, weights = decaying(60, 8), np.arange(60) % 4 / 2
    np.savez("x.npz", x=rows, w=weights)
    np.save("w.npy", weights)
    np.savetxt("w.txt", weights)
    lines = (
        f"x.npz/x:{n};{weights[n]}\n".replace(f";{n % 4 // 2}.", f";{n % 4 // 2},")
        for n in range(60)
    )
    Path("w.csv").write_text("Name;Weight\n" + "".join(reversed(list(lines))))
    cli("fit", "x.npz", "m", "-k", 3, "--weights", source, "--rows", ":40")
    cli("fit", "x.npz", "m")
    expected = IncrementalPCA(3).fit(rows, sample_weight=weights)
    assert_allclose(bigsub.load("m").explained_variance_, expected.explained_variance_)


def test_changed_weights_are_learnt_and_forget_needs_no_file(cli):
    images, labels = faces(4, 5)
    write_images(Path("photos"), images, labels)
    cli("ingest", "photos", "store")
    cli("fit", "store", "m", "-k", 3)
    np.save("w.npy", weights := np.arange(1, 21))
    cli("fit", "store", "m", "--weights", "w.npy")
    Path("w.npy").unlink()
    kept = (stored := bigsub.open_store("store").rows).labels() != labels[0]
    expected = PCA(3).fit(np.repeat(stored.read()[kept], weights[kept], axis=0))
    cli("forget", "store", "--label", labels[0], "--yes")
    assert_allclose(bigsub.load("m").explained_variance_, expected.explained_variance_, rtol=1e-4)


def test_the_options_on_the_command_and_in_a_job(cli):
    rows = mixed(300, 10)
    np.save("x.npy", np.where(np.eye(300, 10), np.nan, rows))
    assert "Row 0" in cli.error("fit", "x.npy", "plain")
    cli("fit", "x.npy", "m", "-k", 0.9, "--standardize", "--whiten", "--missing", "impute")
    cli("transform", "m", "x.npy", "f.npy")
    assert_allclose(np.load("f.npy").std(axis=0, ddof=1), 1, rtol=0.01)
    np.save("x.npy", rows)
    np.save("w.npy", np.arange(300) % 2 + 1)
    Path("job.toml").write_text(
        'sources = ["x.npy"]\nstore = "s"\nmodel = "j"\n'
        '[fit]\nk = 0.9\nstandardize = true\nweights = "w.npy"\n'
    )
    cli("run", "job.toml")
    expected = IncrementalPCA(0.9, standardize=True).fit(rows, sample_weight=np.load("w.npy"))
    assert_allclose(bigsub.load("j").explained_variance_, expected.explained_variance_)


def test_prepared_models_are_not_merged():
    one, other = (IncrementalPCA(2, standardize=True).fit(mixed(50, 9, seed)) for seed in (0, 1))
    with pytest.raises(ValueError, match="cannot be merged"):
        one.merge(other)


def test_a_share_is_reached_with_no_spare_components():
    rows = np.random.default_rng(0).normal(size=(900, 400))
    assert IncrementalPCA(0.8, spare=0).fit(rows).explained_variance_ratio_.sum() >= 0.8


def test_values_too_large_to_standardize():
    with pytest.raises(ValueError, match="too large"):
        IncrementalPCA(2, standardize=True).fit(decaying(20, 4) * 1e200)


@pytest.mark.parametrize("kill_at", [25, 60, 130])
def test_a_killed_fit_with_every_option_resumes(small_steps, kill_at):
    np.save("x.npy", np.where(np.eye(600, 300), np.nan, mixed(600, 300)))
    np.save("w.npy", np.arange(600) % 3)
    options = {"standardize": True, "missing": "impute", "weights": "w.npy", "tolerance": 1e-5}
    bigsub.fit("x.npy", "calm", n_components=0.9, **options)
    assert faults.was_killed("fit", "x.npy", "model", n_components=0.9, kill_at=kill_at, **options)
    bigsub.fit("x.npy", "model", n_components=0.9, **options)
    assert_array_equal(bigsub.load("model").components_, bigsub.load("calm").components_)


def test_constant_columns_stay_so_when_they_are_completed():
    rows = load_digits().data
    gappy = np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)
    model = IncrementalPCA(10, standardize=True, missing="impute").fit(gappy)
    assert_array_equal(model.scale_[[0, 32, 39]], 1)


def test_rows_of_no_weight_prepare_nothing():
    rows = np.where(np.eye(500, 10)[::-1], np.nan, mixed(500, 10))
    rows[:5] = 1e20
    model = IncrementalPCA(3, standardize=True, missing="impute")
    expected = model.fit(rows[5:]).explained_variance_
    found = model.fit(rows, sample_weight=np.arange(500) >= 5).explained_variance_
    assert_allclose(found, expected, rtol=0.01)


def test_a_saved_weighted_model_knows_its_rows(cli):
    np.save("x.npy", rows := decaying(100, 6))
    IncrementalPCA(2).fit(rows, sample_weight=np.arange(100) % 5).save("m")
    assert "count twice" in cli.error("fit", "x.npy", "m")


def interrupt(stage, done, total):
    if stage == "fit" and done > total / 4:
        raise KeyboardInterrupt


@pytest.fixture
def store(small_steps):
    bigsub.ingest(pixels(1200), "store", labels=np.arange(1200) // 100)
    return bigsub.open_store("store").rows.read()


def test_forget_reaches_what_an_unfinished_fit_has_sampled(store):
    def origin():
        model = Model("m")
        return model.objects.read(model.head.state, PcaState).preparation.origin

    with pytest.raises(KeyboardInterrupt):
        bigsub.fit("store", "m", progress=interrupt, n_components=3, standardize=True)
    assert_allclose(origin(), store.mean(axis=0), rtol=1e-6)
    count = Model("m").head.n_samples
    assert count < 1100 and len(bigsub.forget("store", label="11").models) == 1
    assert_allclose(origin(), store[:count].mean(axis=0), rtol=1e-6)


def test_an_interrupted_forget_keeps_the_weights_in_their_places(store):
    np.save("w.npy", weights := np.arange(1200) % 7)
    bigsub.fit("store", "m", n_components=3, weights="w.npy", tolerance=1e-4)
    Path("w.npy").rename("moved.npy")
    with pytest.raises(KeyboardInterrupt):
        bigsub.forget("store", label="0", progress=interrupt)
    bigsub.forget("store", label="0")
    assert_certified(bigsub.load("m"), np.repeat(store[100:], weights[100:], axis=0))
    bigsub.fit("store", "m", weights="moved.npy")
    assert_certified(bigsub.load("m"), np.repeat(store[100:], weights[100:], axis=0))


def test_forgetting_all_that_has_weight_empties_the_model(store):
    np.save("w.npy", 2 * (np.arange(1200) < 100))
    bigsub.fit("store", "m", n_components=3, weights="w.npy")
    bigsub.forget("store", label="0")
    assert Model("m").published is None


def gappy_people(seed):
    """Pictures of eight people, and the same with a fifth of their pixels missing."""
    rng = np.random.default_rng(seed)
    people, labels = np.random.default_rng(0).uniform(60, 190, (8, 12, 10)), np.arange(160) % 8
    whole = (people[labels] + rng.normal(0, 9, (160, 12, 10))).astype(np.float32)
    return whole, np.where(rng.random(whole.shape) < 0.2, np.nan, whole), labels


def test_a_job_learns_from_rows_with_gaps_and_its_model_names_them(cli):
    Path("in").mkdir()
    (_, first, labels), (_, second, _), (whole, held, _) = map(gappy_people, (1, 2, 3))
    np.savez("held.npz", images=held, labels=labels)
    assert "NaN" in cli.error("ingest", "held.npz", "test")
    cli("ingest", "held.npz", "test", "--keep-gaps")
    Path("job.toml").write_text(
        'sources = ["in"]\nstore = "s"\nmodel = "m"\ntest = "test"\nreport = "r.html"\n'
        'settle_seconds = 0\n[fit]\nk = 7\nmissing = "impute"\n'
    )
    for night, (images, people) in enumerate([(first, labels), (second[:, ::-1], labels + 8)]):
        np.savez(f"in/{night}.npz", images=images, labels=people)
        result = cli.json("run", "job.toml")
        assert (result["status"], result["added"], result["error"]) == ("published", 160, None)
    assert result["accuracy"] > 0.95
    assert result["drift"]["reconstruction_increase"] > 1
    assert_array_equal(bigsub.open_store("s").images[:160], first)
    expected = PCA(7).fit(
        np.vstack([gappy_people(1)[0], gappy_people(2)[0][:, ::-1]]).reshape(320, -1)
    )
    assert_allclose(bigsub.load("m").explained_variance_, expected.explained_variance_, rtol=0.1)
    for images in (whole, held):
        named = [found.matches[0].label for found in bigsub.identify("m", images[:16])]
        assert named == list(map(str, labels[:16]))
    assert "contains NaN" in cli.error("fit", "s", "plain")
    cli("forget", "job.toml", "--label", 3, "--yes")
    assert bigsub.load("m").n_samples_seen_ == 300
    assert bigsub.enroll("m", "new", held[:2, :, ::-1]).added == 2


@pytest.mark.parametrize("stored", [np.uint8, np.float32])
def test_gaps_are_filled_on_the_models_own_scale(cli, stored):
    (whole, _, labels), (_, gappy, _) = gappy_people(1), gappy_people(2)
    np.savez("whole.npz", images=whole.astype(stored), labels=labels)
    cli("ingest", "whole.npz", "s")
    cli("fit", "s", "m", "-k", 7, "--missing", "impute")
    for name, images in {"greys": gappy, "shares": gappy / 255}.items():
        np.save(f"{name}.npy", images)
        cli("transform", "m", f"{name}.npy", f"of-{name}.npy")
        named = [found.matches[0].label for found in bigsub.identify("m", images[:16])]
        assert named == list(map(str, labels[:16]))
    assert_allclose(np.load("of-shares.npy"), np.load("of-greys.npy"), atol=0.01)
    for useless in (np.nan * gappy[0], np.nan_to_num(gappy[0], nan=np.inf)):
        with pytest.raises(InputError, match="must hold finite numbers"):
            bigsub.identify("m", useless)
    cli("fit", "s", "plain", "-k", 7)
    assert "Row 0 contains NaN" in cli.error("transform", "plain", "shares.npy", "out.npy")


def test_a_gap_changes_the_features_of_no_other_row(cli):
    whole = gappy_people(1)[0].astype(np.uint8)
    np.save("greys.npy", whole)
    cli("fit", "greys.npy", "m", "-k", 7, "--missing", "impute")
    shares = np.random.default_rng(0).random(whole.shape)
    np.save("whole.npy", shares)
    shares[-1, 0, 0] = np.nan
    np.save("gappy.npy", shares)
    for name in ("whole", "gappy"):
        cli("transform", "m", f"{name}.npy", f"of-{name}.npy")
    assert_allclose(np.load("of-gappy.npy")[:-1], np.load("of-whole.npy")[:-1], atol=0.01)


def test_gaps_widen_a_store_of_bytes():
    whole, gappy, _ = gappy_people(1)
    gappy[0], gappy[1, 0, 0] = np.nan, np.inf
    bigsub.ingest(whole.astype(np.uint8), "s")
    result = bigsub.ingest(gappy, "s", bigsub.Reading(keep_gaps=True, skip_bad=True))
    assert len(result.bad) == 2
    assert_array_equal(bigsub.open_store("s").images, np.r_[whole.astype(np.uint8), gappy[2:]])


def test_empty_cells_are_gaps_and_other_text_is_not(cli):
    rows = [f"{n}.5,{n % 3},{n % 5},a" for n in range(20)]
    Path("t.csv").write_text("\n".join(["x,y,z,class", *rows, "1,?,,b", "2,NA,7o,b"]))
    assert "'7o' in column z" in cli.error("ingest", "t.csv", "s", "--keep-gaps")
    assert cli.json("ingest", "t.csv", "s", "--keep-gaps", "--skip-bad")["added"] == 21
    assert_array_equal(bigsub.open_store("s").images[-1], [1, np.nan, np.nan])
