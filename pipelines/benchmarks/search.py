"""A `Recognizer` against a million images, and the `identify` command against 100,000.

Search time depends only on the features, so the gallery is the faces, shifted and shrunk.
"""

import numpy as np
from PIL import Image
from sklearn.neighbors import NearestNeighbors

import bigsub
from pipelines.benchmarks import harness
from pipelines.benchmarks.harness import Options, median, print_table, seconds_of

GALLERY, COMMAND_GALLERY, PROBES = 1_000_000, 100_000, 1000


def run(options: Options) -> None:
    faces, scratch, repeats = (
        np.load(options.faces, mmap_mode="r"),
        options.scratch,
        options.repeats,
    )
    height, width = faces.shape[1] // 6 - 1, faces.shape[2] // 6 - 1
    shifts = range(-(-(GALLERY + PROBES) // len(faces)))
    rows = np.concatenate([faces[:, s % 6 :: 6, s // 6 :: 6][:, :height, :width] for s in shifts])
    known, probes = rows[:GALLERY], rows[-PROBES:]
    np.savez(scratch / "gallery.npz", images=known, labels=np.arange(GALLERY) // 10)
    bigsub.ingest(scratch / "gallery.npz", scratch / "store")
    bigsub.fit(scratch / "store", model := scratch / "model", n_components=options.k)
    recognizer, estimator = bigsub.Recognizer(model), bigsub.load(model)
    search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(
        estimator.transform(known).astype("f4")
    )
    table = []
    for some in (probes[:1], probes):
        features = estimator.transform(some).astype("f4")
        named = [found.matches[0].name.rpartition(":")[2] for found in recognizer.identify(some)]
        same = np.mean(np.array(named, int) == search.kneighbors(features)[1][:, 0])
        ours = seconds_of(lambda s=some: recognizer.identify(s), 3 * repeats)
        theirs = seconds_of(lambda f=features: search.kneighbors(f), 3 * repeats)
        table.append(
            [
                f"{len(some):,}",
                f"{ours:.3f} s",
                f"{theirs:.3f} s",
                f"{theirs / ours:.1f}×",
                f"{same:.1%}",
            ]
        )
    print_table(["Probes", "`Recognizer`", "`NearestNeighbors`", "Lead", "Same answer"], table)

    Image.fromarray(faces[-1]).save(probe := scratch / "probe.png")
    bigsub.fit(
        bigsub.Data(options.faces, rows=f":{COMMAND_GALLERY}"),
        scratch / "full",
        n_components=options.k,
    )
    bigsub.identify(scratch / "full", probe)
    seconds = median(lambda: harness.bigsub("identify", scratch / "full", probe), 5).seconds
    print(f"`bigsub identify`, cached gallery of {COMMAND_GALLERY:,}: {seconds:.2f} s.")
