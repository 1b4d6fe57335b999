"""A year of nightly runs; and, on a large array, the cost of forgetting one person."""

import numpy as np
from PIL import Image

import bigsub
from bigsub.storage.locations import resolve
from pipelines.benchmarks import harness
from pipelines.benchmarks.exact import ExactPca
from pipelines.benchmarks.harness import Options, fresh_fit, print_table

NIGHTS, A_NIGHT, A_PERSON = 365, 50, 10
#: These nights are timed as whole commands. The others run in this process.
TIMED = (range(9, 12), range(NIGHTS - 2, NIGHTS + 1))
LEAST_ROWS_TO_FORGET = 100_000
JOB = 'sources = "photos"\nstore = "store"\nmodel = "model"\nsettle_seconds = 0\n[fit]\nk = {}\n'


def run(options: Options) -> None:
    faces = np.load(options.faces, mmap_mode="r")
    (_forgetting if len(faces) >= LEAST_ROWS_TO_FORGET else _year)(faces, options)


def _year(faces: np.ndarray, options: Options) -> None:
    scratch, faces, table = options.scratch, faces[: NIGHTS * A_NIGHT], []
    labels = np.load(options.labels)
    (job := scratch / "job.toml").write_text(JOB.format(options.k))
    seconds = {}
    for night in range(1, NIGHTS + 1):
        for row in range((night - 1) * A_NIGHT, night * A_NIGHT):
            (folder := scratch / "photos" / str(labels[row])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(faces[row]).save(folder / f"{row}.pgm")
        if any(night in nights for nights in TIMED):
            seconds[night] = harness.bigsub("run", job).seconds
        else:
            bigsub.run(job)
        for nights in (nights for nights in TIMED if night == nights[-1]):
            sizes = (
                f"{resolve(scratch / name).size() / 1e6:.0f} MB" for name in ("store", "model")
            )
            times = np.median([seconds[n] for n in nights]), harness.bigsub("run", job).seconds
            table.append([nights[1], *(f"{t:.2f} s" for t in times), *sizes])
    print_table(["Night", "A run", "With nothing new", "Store", "Model"], table)
    bigsub.fit(scratch / "store", scratch / "once", n_components=options.k)
    exact = ExactPca(np.asarray(bigsub.open_store(scratch / "store").images), options.k)
    errors = (
        exact.excess_error(bigsub.load(scratch / name).components_) for name in ("model", "once")
    )
    kept = bigsub.info(scratch / "model").n_samples
    print(
        "Excess error: {:.1e} night by night, {:.1e} at once;".format(*errors), f"{kept:,} images."
    )


def _forgetting(faces: np.ndarray, options: Options) -> None:
    store, model = options.scratch / "store", options.scratch / "model"
    np.save(labels := options.scratch / "labels.npy", np.arange(len(faces)) // A_PERSON)
    harness.bigsub("ingest", options.faces, store, "--labels", labels)
    whole = fresh_fit(store, model, "-k", options.k).seconds
    erased = harness.bigsub("forget", store, "--label", len(faces) // A_PERSON // 3, "--yes")
    assert bigsub.info(model).n_samples == len(faces) - A_PERSON
    print(f"A whole fit: {whole:.1f} s. `forget`, with the refit: {erased.seconds:.1f} s.")
