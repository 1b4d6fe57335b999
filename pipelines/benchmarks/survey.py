"""Every feature beside its fastest peer, on inputs that are drawn from a seed."""

import math
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.neighbors import NearestNeighbors

import bigsub
from pipelines.benchmarks import cases, harness, inputs, jobs
from pipelines.benchmarks.cases import Action, Case, Row, solved
from pipelines.benchmarks.harness import Options

SECONDS = 0.4
#: The values in a small input. A large one has those that its feature's entry gives.
SMALL = 3e3, 2e5
TYPES = "uint8", "float16", "float32", "float64"
ORDERS = "C order", "Fortran order", "every other row", "every other column"
METHODS = {
    "pca": bigsub.IncrementalPCA,
    "kpca": bigsub.IncrementalKernelPCA,
    "fisher": bigsub.Fisherfaces,
    "icdca": bigsub.ICDCA,
    "ccipca": bigsub.CCIPCA,
}
MOST_EXACT_KERNEL_ROWS, LANDMARKS = 4000, 512
COPY = "machine rate: copying the array's file"


class Draw:
    """One feature's input. Its name is part of the seed, so `--only` draws the same one."""

    def __init__(self, options: Options, work: str, values: tuple[float, float], at: Path) -> None:
        self.options, self.work, self.values, self.at = options, work, values, at
        self.rng = np.random.default_rng([options.seed, zlib.crc32(work.encode())])
        self.data, self.labels, self.out = at / "rows.npy", at / "labels.npy", at / "out"

    def between(self, low: float, high: float) -> int:
        return round(math.exp(self.rng.uniform(math.log(low), math.log(max(low, high)))))

    def make(self, only_pictures: bool = False, most_rows: float = math.inf) -> None:
        """Draws the rows `X`, labels `y`, `k` and `batch`, and saves the first two."""
        rng, values = self.rng, self.between(*self.values)
        dtype = "uint8" if only_pictures else str(rng.choice(TYPES))
        self.order = str(rng.choice(ORDERS))
        self.are_pictures = dtype == "uint8" or rng.random() < 0.3
        if self.are_pictures:
            height = self.between(
                *np.minimum([8 if values < 1e6 else 24, 128], (values / 50) ** 0.5)
            )
            shape = height, round(height * rng.uniform(0.75, 1))
        else:
            shape = (self.between(4 if values < 1e6 else 16, min(2048, values / 50)),)
        n = int(min(max(values // math.prod(shape), 60), most_rows))
        if self.are_pictures:
            faces = np.load(self.options.faces, mmap_mode="r")
            rows = inputs.pictures(faces, n, shape).astype(dtype, copy=False)
        else:
            rows = inputs.embeddings(n, shape[0], dtype, rng)
        self.k = self.between(2, min(200, math.prod(shape) / 2, n / 8))
        self.batch = self.between(max(self.k, n / 100), n / 4)
        self.y = inputs.classes(rows, self.between(3, min(100, n / 10)), rng)
        self.X = inputs.laid_out(rows, self.order)
        np.save(self.data, self.X)
        np.save(self.labels, self.y)

    def race(self, case: Case, *more: str, from_files: bool = False) -> Row:
        # A file has no strides.
        is_packed = (from_files or case.interface == "command") and self.order in ORDERS[2:]
        kind = "faces" if self.are_pictures else "synthetic"
        shown = cases.describe(self.X, kind, ORDERS[0] if is_packed else self.order, *more)
        return cases.race(self.work, shown, case, SECONDS * self.options.scale)

    def command(self, words: list[Any], peer: str, job: partial) -> Case:
        theirs = partial(harness.whole, job.func, *job.args)
        return Case(partial(harness.bigsub, *words), {peer: theirs}, "command")

    def both(
        self, ours: Action, words: list[Any], peer: str, job: partial, *more: str, **options: Any
    ) -> Iterator[Row]:
        """Work from files to files, as a function and as a command."""
        for case in (Case(ours, {peer: job}), self.command(words, peer, job)):
            yield self.race(
                replace(case, **{"reset": self.clear} | options), *more, from_files=True
            )

    def clear(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()

    def store(self, path: Path) -> Path:
        bigsub.ingest(self.data, path, bigsub.Reading(labels=self.labels))
        return path

    def copying(self) -> partial:
        return partial(jobs.copy, self.data, self.out)

    def photos(self, count: int) -> Path:
        for number, (image, label) in enumerate(zip(self.X[:count], self.y, strict=False)):
            (folder := self.at / "photos" / f"p{label}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{number}.png", compress_level=1)
        return self.at / "photos"


def learning(method: str, adds: bool, draw: Draw) -> Iterator[Row]:
    """`fit`, or with `adds`, `partial_fit`. A method with no incremental peer meets a refit."""
    draw.make(most_rows={"kpca": 20_000, "ccipca": 5000}.get(method, math.inf))
    X, y, k, batch, kind = draw.X, draw.y, draw.k, draw.batch, METHODS[method]
    settings, peers = _settings(method, draw)
    is_pca = method in ("pca", "ccipca")
    shown = [f"k={k}"] if settings["n_components"] else [f"{len(set(y))} classes"]
    shown += [f"{LANDMARKS} landmarks"] * bool(settings.get("landmarks"))
    added = [f"the last {batch:,} added"] * adds

    def fresh() -> Any:
        return solved(kind(**settings).fit(X, y))

    if is_pca and adds:
        case = cases.pca_stream(X, k, batch, kind)
    elif is_pca:
        case = replace(cases.pca_fit(X, k), ours=fresh)
    else:
        fits = {peer: partial(jobs.learn, peer, X, y, settings) for peer in peers}
        case = cases.one_more(kind(**settings), X, y, batch, fits) if adds else Case(fresh, fits)
    yield (row := draw.race(case, *shown, *([f"{batch:,} a call"] if is_pca and adds else added)))

    model, theirs, old = draw.at / "model", draw.at / "peer.pickle", len(X) - batch
    words = ["fit", draw.data, model, "--method", method]
    words += ["--labels", draw.labels] * (method in ("fisher", "icdca"))
    for name, value in settings.items():
        flag = "-k" if name == "n_components" else f"--{name.replace('_', '-')}"
        words += [flag, value] if value else [flag, "none"] * (name == "landmarks")
    job = partial(jobs.fit, row.peer, draw.data, draw.labels, settings, theirs)
    if adds:
        # The file grows, as it does between two nights.
        np.save(draw.data, X[:old]), np.save(draw.labels, y[:old])
        harness.bigsub(*words)
        np.save(draw.data, X), np.save(draw.labels, y)
        shutil.copytree(model, draw.at / "old")
    if adds and is_pca:
        jobs.save(jobs.learn(row.peer, X[:old], None, settings), draw.at / "old.pickle")
        job = partial(jobs.catch_up, draw.at / "old.pickle", draw.data, old, theirs)

    def reset() -> None:
        shutil.rmtree(model, ignore_errors=True)
        if adds:
            shutil.copytree(draw.at / "old", model)

    def components(measured: harness.Measured) -> np.ndarray:
        return (bigsub.load(model) if measured.result else jobs.load(theirs)).components_

    command = draw.command(words, row.peer, job)
    command = replace(command, exact=case.exact, components=components, reset=reset)
    yield draw.race(command, *shown, *added)


def _settings(method: str, draw: Draw) -> tuple[dict[str, Any], list[str]]:
    """Those of the estimator, and the peers of a method other than PCA."""
    n, d = len(draw.X), draw.X[0].size
    if method == "kpca":
        gamma = 1 / (2 * d * float(draw.X[:500].var(axis=0, dtype=float).mean()))
        settings = {"n_components": draw.k, "gamma": gamma, "landmarks": None}
        if n > MOST_EXACT_KERNEL_ROWS:
            return settings | {"landmarks": LANDMARKS}, ["Nystroem and PCA"]
        solvers = ["arpack", "randomized"] + ["dense"] * (n < 1000)
        return settings, [f"KernelPCA, {solver}" for solver in solvers]
    if method == "fisher" and draw.are_pictures:
        return {"n_components": None, "n_pca": min(100, d, n // 2)}, ["PCA and LDA"]
    if method in ("fisher", "icdca"):
        return {"n_components": None}, ["LDA, eigen"] * (n > 2 * d) + ["LDA, svd"]
    return {"n_components": draw.k}, []


def ingest_array(draw: Draw) -> Iterator[Row]:
    draw.make()
    words = ["ingest", draw.data, store := draw.out / "store", "--labels", draw.labels]
    yield from draw.both(partial(draw.store, store), words, COPY, draw.copying())


def ingest_photos(draw: Draw) -> Iterator[Row]:
    draw.make(only_pictures=True, most_rows=5000)
    paths = draw.photos(len(draw.X)), draw.out / "store"
    job = partial(jobs.gather, paths[0], draw.out / "rows.npy")
    yield from draw.both(partial(bigsub.ingest, *paths), ["ingest", *paths], "Pillow", job, "PNG")


def transform(draw: Draw) -> Iterator[Row]:
    draw.make()
    training = draw.X[: 8 * draw.k]
    yield draw.race(cases.pca_transform(training, draw.X, draw.k), f"k={draw.k}")
    model, theirs = _saved(draw)
    job = partial(jobs.transform, theirs, draw.data, out := draw.out / "features.npy")
    command = draw.command(["transform", model, draw.data, out], "PCA", job)
    yield draw.race(replace(command, reset=draw.clear), f"k={draw.k}")


def load(draw: Draw) -> Iterator[Row]:
    draw.make()
    model, theirs = _saved(draw)
    case = Case(lambda: solved(bigsub.load(model)), {"pickle": partial(jobs.load, theirs)})
    yield draw.race(case, f"k={draw.k}")


def _saved(draw: Draw) -> tuple[Path, Path]:
    """A few rows do, since the time to use a model does not depend on how many it has seen."""
    training, paths = draw.X[: 8 * draw.k], (draw.at / "model", draw.at / "peer.pickle")
    bigsub.IncrementalPCA(draw.k).fit(training).save(paths[0])
    jobs.save(jobs.learn("randomized", training, None, {"n_components": draw.k}), paths[1])
    return paths


def identify(draw: Draw) -> Iterator[Row]:
    model, theirs = _recognizers(draw)
    count = draw.between(1, min(1000, len(draw.X)))
    ours, probes, shown = bigsub.Recognizer(model), draw.X[:count], f"k={draw.k}, {count} named"
    peers = {"PCA and NearestNeighbors": partial(jobs.nearest, jobs.load(theirs), probes, 1)}
    yield draw.race(Case(partial(ours.identify, probes), peers), shown)
    job = partial(jobs.identify, theirs, photos := draw.photos(count))
    yield draw.race(draw.command(["identify", model, photos], *peers, job), shown)


def evaluate(draw: Draw) -> Iterator[Row]:
    model, theirs = _recognizers(draw)
    count = draw.between(20, min(5000, len(draw.X)))
    # Mirrored, so that they are not the gallery's own images.
    np.save(test := draw.at / "test.npy", draw.X[:count, :, ::-1])
    np.save(labels := draw.at / "test-labels.npy", draw.y[:count])
    yield from draw.both(
        partial(bigsub.evaluate, model, bigsub.Data(test, labels=labels)),
        ["evaluate", model, test, "--labels", labels],
        "PCA and NearestNeighbors",
        partial(jobs.evaluate, theirs, test, labels),
        f"k={draw.k}, {count:,} tested",
    )


def _recognizers(draw: Draw) -> tuple[Path, Path]:
    """Both sides have projected their gallery beforehand."""
    draw.make(only_pictures=True)
    model, theirs = draw.at / "model", draw.at / "peer.pickle"
    bigsub.fit(draw.store(draw.at / "store"), model, n_components=draw.k)
    bigsub.identify(model, draw.X[:1])
    pca = jobs.learn("randomized", draw.X[: 8 * draw.k], None, {"n_components": draw.k})
    search = NearestNeighbors().fit(pca.transform(jobs.floats(draw.X)))
    jobs.save((pca, search, draw.y), theirs)
    return model, theirs


def forget(draw: Draw) -> Iterator[Row]:
    draw.make()
    store, label = draw.out / "store", str(draw.y[0])
    yield from draw.both(
        partial(bigsub.forget, store, label=label),
        ["forget", store, "--label", label, "--yes"],
        COPY,
        draw.copying(),
        f"{np.sum(draw.y == draw.y[0]):,} erased",
        reset=lambda: (draw.clear(), draw.store(store)),
    )


def split(draw: Draw) -> Iterator[Row]:
    draw.make()
    paths = draw.store(draw.at / "store"), draw.out / "train", draw.out / "test"
    ours = partial(bigsub.split, *paths, fraction=0.7)
    yield from draw.both(ours, ["split", *paths, "--fraction", 0.7], COPY, draw.copying())


def export(draw: Draw) -> Iterator[Row]:
    draw.make()
    suffix = draw.rng.choice([".npy", ".npz", ".h5", ".zarr"])
    paths = draw.store(draw.at / "store"), draw.out / f"rows{suffix}"
    ours = partial(bigsub.export, *paths)
    yield from draw.both(ours, ["export", *paths], COPY, draw.copying(), f"to {suffix}")


#: Each with the most values in a large input, which its slower side does in a second or two.
FEATURES: dict[str, tuple[Callable[[Draw], Iterator[Row]], float]] = {
    "ingest an array": (ingest_array, 6e7),
    "ingest photos": (ingest_photos, 1e7),
    **{
        f"{method} {call}": (partial(learning, method, call == "partial_fit"), values)
        for method, sizes in {
            "pca": (1e8, 2e7),
            "kpca": (1e7, 1e7),
            "fisher": (2e7, 2e7),
            "icdca": (1e7, 1e7),
            "ccipca": (3e6, 3e6),
        }.items()
        for call, values in zip(("fit", "partial_fit"), sizes, strict=True)
    },
    "transform": (transform, 1e8),
    "identify": (identify, 6e7),
    "evaluate": (evaluate, 6e7),
    "forget": (forget, 3e7),
    "split": (split, 6e7),
    "export": (export, 6e7),
    "load": (load, 2e7),
}


def run(options: Options) -> None:
    rows = []
    for name, (feature, most) in FEATURES.items():
        for size, values in (("small", SMALL), ("large", (most / 3, most))):
            if cases.is_wanted(options, work := f"{name}, {size}"):
                low, high = (max(count * options.scale, SMALL[0]) for count in values)
                with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
                    rows += feature(Draw(options, work, (low, high), Path(folder)))
    cases.print_rows([row.cells for row in sorted(rows, key=lambda row: row.lead)])
